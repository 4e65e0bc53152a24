//! A time zone, whose rules the host supplies.

use edgebus_sdk::SettingsError;
use edgebus_sdk::clock::{ZoneSpan, zone_span_at};

use crate::scan::Cursor;
use crate::{DAY_SECONDS, SECOND_US};

/// A log's times lie close together, so a few spans spare nearly every call to the host.
const SPANS_MAX: usize = 8;
/// The years 1 to 9998. The host knows no rules at the very ends of the calendar.
const KNOWN_SECONDS: (i64, i64) = (-62_135_596_800, 253_370_764_799);
pub(crate) const OFFSET_HOURS_MAX: i32 = 18;

pub struct Zone {
    name: String,
    /// The latest first.
    spans: Vec<ZoneSpan>,
}

impl Zone {
    /// From the setting `time_zone`.
    pub fn new(setting: Option<&str>) -> Result<Zone, SettingsError> {
        let name = setting.unwrap_or_default().trim();
        let mut cursor = Cursor(name.as_bytes());
        let span = match cursor.offset() {
            Some(offset_seconds) if cursor.0.is_empty() => ZoneSpan { seconds: i64::MIN..i64::MAX, offset_seconds },
            _ => zone_span_at(name, 0)
                .map_err(|error| SettingsError::new("time_zone", error + ", or an offset like +08:00"))?,
        };
        Ok(Zone { name: name.to_owned(), spans: vec![span] })
    }

    /// The seconds that are added to UTC at this instant.
    #[inline]
    pub fn offset_at(&mut self, unix_us: i64) -> i32 {
        let seconds = unix_us.div_euclid(SECOND_US).clamp(KNOWN_SECONDS.0, KNOWN_SECONDS.1);
        match self.spans.iter().find(|span| span.seconds.contains(&seconds)) {
            Some(span) => span.offset_seconds,
            None => self.ask_host(seconds),
        }
    }

    #[cold]
    fn ask_host(&mut self, seconds: i64) -> i32 {
        let span = zone_span_at(&self.name, seconds).expect("the host knew this zone before");
        self.spans.truncate(SPANS_MAX - 1);
        self.spans.insert(0, span);
        self.spans[0].offset_seconds
    }

    /// The offset of a time on this zone's clocks. One that they skip or repeat gets the offset
    /// from before the change.
    #[inline]
    pub(crate) fn offset_of_wall(&mut self, wall_us: i64) -> i32 {
        let before = self.offset_at(wall_us - DAY_SECONDS * SECOND_US);
        let found = self.offset_at(wall_us - i64::from(before) * SECOND_US);
        if found == before || self.offset_at(wall_us - i64::from(found) * SECOND_US) == found { found } else { before }
    }
}

/// The seconds in a `#zone_offset`, which is a number of hours such as `8` or `-3.5`.
pub fn offset_of_hours(hours: &[u8]) -> Option<i32> {
    let mut cursor = Cursor(hours.trim_ascii());
    let sign = cursor.sign().unwrap_or(1);
    let whole = cursor.number(1, 2).filter(|&whole| whole <= OFFSET_HOURS_MAX)?;
    let millionths = if cursor.take(b'.') { cursor.fraction_us()? } else { 0 };
    cursor.0.is_empty().then_some(sign * (whole * 60 + (millionths * 60 + 500_000) / 1_000_000) * 60)
}
