//! The status in Prometheus's text format.

use std::fmt::Write;

use edgebus_core::report::{FilesReport, SinkReport};

use super::{AppStatus, Status, total_lag};

/// Values of one APPID, each with the value of the metric's own label if it has one.
type Samples<'a> = Vec<(Option<&'a str>, u64)>;

pub fn exposition(status: &Status) -> String {
    let mut text = String::new();
    let mut family = |name: &str, label: &str, help: &str, samples: &dyn Fn(&AppStatus) -> Samples<'_>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP edgebus_{name} {help}\n# TYPE edgebus_{name} {kind}");
        for app in &status.apps {
            for (own, value) in samples(app) {
                let own = own.map(|own| format!(",{label}={}", quoted(own))).unwrap_or_default();
                let _ = writeln!(text, "edgebus_{name}{{appid={}{own}}} {value}", quoted(&app.appid));
            }
        }
    };
    let one = |value| vec![(None, value)];
    let files =
        |app: &AppStatus, value: fn(&FilesReport) -> u64| app.files.iter().map(|files| (None, value(files))).collect();
    family("healthy", "", "1 if nothing holds up reading or delivery.", &|app| one(app.problems.is_empty().into()));
    family("paused", "", "1 if the APPID is paused by command.", &|app| one(app.is_paused.into()));
    family("files", "", "Files that are followed.", &|app| files(app, |files| files.file_count));
    family("unread_bytes", "", "Bytes in files that are not read yet.", &|app| files(app, |files| files.unread_bytes));
    family("unread_records", "source", "Records at a network source that are not read yet.", &|app| {
        app.unread_records.iter().map(|(source, lags)| (Some(source.as_str()), total_lag(lags))).collect()
    });
    family("read_bytes_total", "", "Bytes read.", &|app| one(app.buffer.read_bytes));
    family("read_records_total", "", "Records read.", &|app| one(app.buffer.read_records));
    family("wal_bytes", "", "Size of the write-ahead log.", &|app| one(app.buffer.wal_bytes));
    family("quota_bytes", "", "Disk space that the APPID may take.", &|app| {
        app.quota_bytes.map(one).unwrap_or_default()
    });
    family("set_aside_records_total", "", "Records put into dead letters.", &|app| one(app.buffer.set_aside_records));
    family("dead_letters", "", "Dead letters that are kept.", &|app| one(app.dead_letters.count));
    family("dropped_records_total", "stage", "Records dropped on purpose.", &|app| {
        app.buffer.dropped_records.iter().map(|(stage, &records)| (Some(stage.as_str()), records)).collect()
    });
    family("sink_backlog_records", "sink", "Records waiting for the sink.", &|app| {
        sinks(app, |sink| sink.backlog_records)
    });
    family("sink_delivered_records_total", "sink", "Records delivered.", &|app| {
        sinks(app, |sink| sink.delivered_records)
    });
    family("sink_failed_attempts_total", "sink", "Attempts that failed.", &|app| {
        sinks(app, |sink| sink.failed_attempts)
    });
    family("sink_failing", "sink", "1 from a failure until a delivery.", &|app| {
        sinks(app, |sink| sink.is_failing.into())
    });
    text
}

fn sinks(app: &AppStatus, value: fn(&SinkReport) -> u64) -> Samples<'_> {
    app.buffer.sinks.iter().map(|sink| (Some(sink.name.as_str()), value(sink))).collect()
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
