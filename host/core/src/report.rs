//! Where an APPID stands, as `status --json` prints it. The names are part of that output.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use crate::activity::LastError;
use crate::activity::SinkActivity;
use crate::clock::Now;
use crate::store::Store;

/// Totals count from the pipeline's start.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct BufferReport {
    pub wal_bytes: u64,
    pub read_bytes: u64,
    pub read_records: u64,
    pub read_bytes_per_second: f64,
    #[serde(skip)]
    pub file_bytes_per_second: BTreeMap<String, f64>,
    pub set_aside_records: u64,
    /// By the stage that dropped them on purpose.
    pub dropped_records: BTreeMap<String, u64>,
    /// Why reading waits.
    #[serde(skip)]
    pub holdups: Vec<String>,
    pub last_error: Option<LastError>,
    pub sinks: Vec<SinkReport>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct SinkReport {
    pub name: String,
    pub is_configured: bool,
    pub backlog_records: u64,
    pub delivered_records: u64,
    pub records_per_second: f64,
    /// At this rate, for the backlog.
    pub seconds_left: Option<u64>,
    pub failed_attempts: u64,
    /// No attempt has succeeded since the last error.
    pub is_failing: bool,
    pub last_error: Option<LastError>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct FilesReport {
    pub file_count: u64,
    pub size_bytes: u64,
    pub unread_bytes: u64,
    /// Those furthest behind first, then the newest.
    pub files: Vec<FileReport>,
    /// Files and folders.
    pub unreadable: Vec<String>,
    /// Patterns that no file matches.
    pub unmatched: Vec<String>,
    pub last_warning: Option<String>,
    /// The last warning about bytes that will not be read.
    pub last_gap: Option<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct FileReport {
    pub path: String,
    pub source: String,
    pub size_bytes: u64,
    /// A gzip file counts as unread until it is read to its end.
    pub unread_bytes: u64,
    /// The unread bytes are a last line that waits for its line end.
    pub waits_for_line_end: bool,
    /// The tailer knows none of the rest.
    pub bytes_per_second: f64,
    pub seconds_left: Option<u64>,
    pub dead_letters: u64,
    pub last_error: Option<String>,
}

/// Nothing if there is no amount left, or no progress.
pub fn seconds_left(amount: u64, per_second: f64) -> Option<u64> {
    (amount > 0 && per_second > 0.0).then(|| (amount as f64 / per_second).ceil() as u64)
}

impl Store {
    /// `sinks` are the configured ones.
    pub fn report(&self, sinks: &[String], now: Now) -> BufferReport {
        let (shared, idle) = (self.shared(), SinkActivity::default());
        let activity = &shared.activity;
        let sink = |name: &String| {
            let doings = activity.sinks.get(name).unwrap_or(&idle);
            let backlog_records = shared.journals.get(name).map_or(0, |journal| journal.backlog(shared.synced));
            let records_per_second = doings.delivered.per_second(now.tick);
            SinkReport {
                name: name.clone(),
                is_configured: sinks.contains(name),
                backlog_records,
                delivered_records: doings.delivered.total,
                records_per_second,
                seconds_left: seconds_left(backlog_records, records_per_second).filter(|_| !doings.is_failing),
                failed_attempts: doings.failed_attempts,
                is_failing: doings.is_failing,
                last_error: doings.last_error.clone(),
            }
        };
        let names = sinks.iter().chain(shared.journals.keys().filter(|name| !sinks.contains(name)));
        let holdups = activity.write_error.iter().chain(&activity.no_room).chain(activity.failing_sources.values());
        BufferReport {
            wal_bytes: shared.segments.iter().map(|(start, end)| end - start).sum(),
            read_bytes: activity.read_bytes.total,
            read_records: activity.read_records,
            read_bytes_per_second: activity.read_bytes.per_second(now.tick),
            file_bytes_per_second: activity
                .file_bytes
                .iter()
                .map(|(path, meter)| (path.clone(), meter.per_second(now.tick)))
                .collect(),
            set_aside_records: activity.set_aside,
            dropped_records: activity.dropped.clone(),
            holdups: holdups.cloned().collect(),
            last_error: activity.last_error.clone(),
            sinks: names.map(sink).filter(|sink| sink.is_configured || sink.backlog_records > 0).collect(),
        }
    }
}
