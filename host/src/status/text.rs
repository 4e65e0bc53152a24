//! The status for people.

use edgebus_core::report::{FileReport, FilesReport, LastError, SinkReport};
use indicatif::HumanCount;

use super::{AppStatus, Status, total_lag};
use crate::clock;
use crate::output::{Findings, count, say, size, span};

pub fn print(status: &Status) {
    let mut findings = Findings::default();
    match &status.process {
        Some(process) => {
            let (version, pid, since) = (&status.version, process.pid, ago(process.started_unix_ms));
            let doing = if status.apps.is_empty() { "starting" } else { "running" };
            say(format_args!("edgebus {version} is {doing}: process {pid}, started {since}, with {}", status.config));
            for line in process.reload_error.iter().filter_map(|error| error.lines().next()) {
                findings
                    .problem(format_args!("the last reload was refused, and the config before it is in force: {line}"));
            }
        }
        None => findings.problem(format_args!("edgebus is not running with {}", status.data_dir)),
    }
    status.apps.iter().for_each(|app| print_app(app, status.process.is_some(), &mut findings));
}

fn print_app(app: &AppStatus, is_running: bool, findings: &mut Findings) {
    say("");
    let state = match app.quota_bytes {
        None => " is not in the config; `edgebus backlog` moves or purges what it has left",
        Some(_) if app.is_paused => " is paused; `edgebus resume` lets it go on",
        Some(_) => "",
    };
    say(format_args!("APPID {}{state}", app.appid));
    app.problems.iter().for_each(|problem| findings.add("  held up", Err(problem.clone())));
    match &app.files {
        // An APPID with only network sources.
        Some(files) if files.file_count == 0 && files.unmatched.is_empty() => {}
        Some(files) => print_files(app, files, findings),
        None if app.quota_bytes.is_some() => {
            findings.add("  files", Ok("not known now: the intake does not answer".to_owned()))
        }
        None => {}
    }
    for (source, lags) in &app.unread_records {
        let (behind, rate) = (total_lag(lags), app.buffer.read_bytes_per_second);
        let text = format!("{} read", count(app.buffer.read_records, "record"))
            + &some(!lags.is_empty(), || format!("{} behind", HumanCount(behind)));
        findings
            .add(&format!("  source {source}"), Ok(text + &some(rate >= 1.0, || format!("{}/s", size(rate as u64)))));
        lags.iter().for_each(|(name, &lag)| say(format_args!("    {name}: {} behind", HumanCount(lag))));
    }
    let quota = app.quota_bytes.map(|quota| format!(" of {}", size(quota))).unwrap_or_default();
    findings.add("  buffer", Ok(format!("{}{quota}{}", size(app.buffer.wal_bytes), earlier(&app.buffer.last_error))));
    for sink in &app.buffer.sinks {
        let letters = app.dead_letters.by_stage.get(&format!("sink {}", sink.name)).copied().unwrap_or(0);
        let text = describe_sink(sink, is_running) + &some(letters > 0, || count(letters, "dead letter"));
        let error = earlier(&sink.last_error.clone().filter(|_| !sink.is_failing));
        findings.add(&format!("  sink {}", sink.name), if sink.is_configured { Ok(text + &error) } else { Err(text) });
    }
    for (stage, &records) in &app.buffer.dropped_records {
        findings.add("  dropped", Ok(format!("{} on purpose, by the {stage}", count(records, "record"))));
    }
    let stages: Vec<_> =
        app.dead_letters.by_stage.iter().map(|(stage, count)| format!("{count} from the {stage}")).collect();
    let letters = app.dead_letters.last.as_ref().map(|last| format!("{}; the last: {last}", stages.join(", ")));
    findings.add("  dead letters", letters.map_or(Ok("none".to_owned()), Err));
}

fn print_files(app: &AppStatus, files: &FilesReport, findings: &mut Findings) {
    let progress = progress(files.size_bytes, files.unread_bytes, app.buffer.read_bytes_per_second, app.seconds_left);
    findings.add("  files", Ok(format!("{}: {progress}", count(files.file_count, "file"))));
    files.files.iter().for_each(|file| say(format_args!("    {}: {}", file.path, describe_file(file))));
    if let Some(more @ 1..) = files.file_count.checked_sub(files.files.len() as u64) {
        say(format_args!("    and {more} more; --all lists them"));
    }
    files.unmatched.iter().for_each(|unmatched| findings.problem(format_args!("    {unmatched}")));
    let is_news = |_: &&String| files.unmatched.is_empty() && files.file_count > 0;
    files.last_warning.iter().filter(is_news).for_each(|warning| say(format_args!("    last warning: {warning}")));
}

fn describe_file(file: &FileReport) -> String {
    progress(file.size_bytes, file.unread_bytes, file.bytes_per_second, file.seconds_left)
        + &some(file.waits_for_line_end, || "its last line has no line end yet".to_owned())
        + &some(file.dead_letters > 0, || count(file.dead_letters, "dead letter"))
}

fn describe_sink(sink: &SinkReport, is_running: bool) -> String {
    let waiting = format!("{} waiting", count(sink.backlog_records, "record"));
    if !sink.is_configured {
        return waiting + ", and it is not in the config; see `edgebus backlog`";
    }
    waiting
        + &some(is_running, || format!("{} delivered", HumanCount(sink.delivered_records)))
        + &some(sink.records_per_second >= 0.5, || format!("{}/s", HumanCount(sink.records_per_second.round() as u64)))
        + &left(sink.seconds_left)
        + &some(sink.failed_attempts > 0, || count(sink.failed_attempts, "failed attempt"))
}

fn progress(bytes: u64, unread: u64, per_second: f64, seconds_left: Option<u64>) -> String {
    format!("{}% of {} read", ((bytes - unread) * 100).checked_div(bytes).unwrap_or(100), size(bytes))
        + &some(unread > 0, || format!("{} behind", size(unread)))
        + &some(per_second >= 1.0, || format!("{}/s", size(per_second as u64)))
        + &left(seconds_left)
}

/// One more item of a list, or nothing.
fn some(condition: bool, item: impl FnOnce() -> String) -> String {
    if condition { format!(", {}", item()) } else { String::new() }
}

fn left(seconds: Option<u64>) -> String {
    seconds.map(|seconds| format!(", {} left", span(seconds))).unwrap_or_default()
}

fn earlier(error: &Option<LastError>) -> String {
    error.as_ref().map(|error| format!("; last error {}: {}", ago(error.unix_ms), error.message)).unwrap_or_default()
}

fn ago(unix_ms: u64) -> String {
    format!("{} ago", span(clock::now().unix_ms.saturating_sub(unix_ms) / 1000))
}
