//! Sizes and times in settings, written as in the host's own keys.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::SettingsError;

/// A setting that is a number, or text with a unit. The default is a setting that is left out.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Quantity(Value);

impl Quantity {
    /// Bytes, or text such as `64KiB`.
    pub fn size(&self, key: &str, default: usize, range: RangeInclusive<usize>) -> Result<usize, SettingsError> {
        let size = match &self.0 {
            Value::Null => return Ok(default),
            Value::String(text) => parse_size::parse_size(text).ok(),
            other => other.as_u64(),
        };
        size.and_then(|size| usize::try_from(size).ok()).filter(|size| range.contains(size)).ok_or_else(|| {
            let (least, most) = range.into_inner();
            SettingsError::new(key, format!("give a size from {least} to {most} bytes, such as \"4MiB\""))
        })
    }

    /// Seconds, or text such as `15m`.
    pub fn time(
        &self,
        key: &str,
        default: Duration,
        range: RangeInclusive<Duration>,
    ) -> Result<Duration, SettingsError> {
        let time = match &self.0 {
            Value::Null => return Ok(default),
            Value::String(text) => text.parse().map(Duration::from_secs).or(humantime::parse_duration(text)).ok(),
            other => other.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        };
        time.filter(|time| range.contains(time)).ok_or_else(|| {
            let [least, most] = [range.start(), range.end()].map(|time| humantime::format_duration(*time));
            SettingsError::new(key, format!("give a time from \"{least}\" to \"{most}\""))
        })
    }
}
