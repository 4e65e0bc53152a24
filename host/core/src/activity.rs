//! What an APPID has done since its pipeline started, kept for `status` and the metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::{Now, Tick};

/// A rate looks back by one to two of these.
const WINDOW: Duration = Duration::from_secs(5);
const FILE_RATES_MAX: usize = 128;
/// A lone burst is spread over this long.
const SPAN_MIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Activity {
    pub read_bytes: Meter,
    pub read_records: u64,
    /// By path, for files that were read lately.
    pub file_bytes: BTreeMap<String, Meter>,
    pub set_aside: u64,
    /// By stage.
    pub dropped: BTreeMap<String, u64>,
    /// Why reading waits: for room, for a write to succeed, and for each source that fails.
    pub no_room: Option<String>,
    pub write_error: Option<String>,
    pub failing_sources: BTreeMap<String, String>,
    pub last_error: Option<LastError>,
    pub sinks: BTreeMap<String, SinkActivity>,
}

impl Activity {
    pub fn add_read(&mut self, path: String, bytes: u64, now: Tick) {
        self.read_bytes.add(bytes, now);
        if self.file_bytes.len() >= FILE_RATES_MAX {
            let stalest = self.file_bytes.iter().min_by_key(|(_, meter)| meter.added_at).map(|(path, _)| path.clone());
            stalest.and_then(|path| self.file_bytes.remove(&path));
        }
        self.file_bytes.entry(path).or_default().add(bytes, now);
    }
}

#[derive(Default)]
pub(crate) struct SinkActivity {
    pub delivered: Meter,
    pub failed_attempts: u64,
    pub is_failing: bool,
    pub last_error: Option<LastError>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LastError {
    pub unix_ms: u64,
    pub message: String,
}

impl LastError {
    pub fn new(now: Now, message: impl Into<String>) -> Option<LastError> {
        Some(LastError { unix_ms: now.unix_ms, message: message.into() })
    }
}

/// A total, and how fast it has grown lately.
#[derive(Default)]
pub(crate) struct Meter {
    pub total: u64,
    added_at: Tick,
    /// Earlier totals, the older one first.
    marks: [(Tick, u64); 2],
}

impl Meter {
    pub fn add(&mut self, amount: u64, now: Tick) {
        if now - self.added_at >= 2 * WINDOW {
            self.marks = [(now, self.total); 2];
        } else if now - self.marks[1].0 >= WINDOW {
            self.marks = [self.marks[1], (now, self.total)];
        }
        (self.total, self.added_at) = (self.total + amount, now);
    }

    pub fn per_second(&self, now: Tick) -> f64 {
        let (since, earlier) = self.marks[0];
        let recent = if now - self.added_at < 2 * WINDOW { self.total - earlier } else { 0 };
        recent as f64 / (now - since).max(SPAN_MIN).as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_follows_the_last_seconds() {
        let (mut meter, at) = (Meter::default(), |second| Tick::default() + Duration::from_secs(second));
        (100..130).for_each(|second| meter.add(1000, at(second)));
        assert_eq!(meter.per_second(at(130)), 1000.0);
        (130..145).for_each(|second| meter.add(10, at(second)));
        assert_eq!([meter.per_second(at(145)), meter.per_second(at(155))], [10.0, 0.0]);
    }
}
