//! `run --once`: the progress bar, and when and how it ends.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::hub::Hub;
use super::removal;
use crate::logging;
use crate::output::{Findings, count, say, size};
use crate::status::AppStatus;

pub const POLL: Duration = Duration::from_millis(100);

pub struct Import {
    patience: Duration,
    /// Drawn only on a terminal.
    bar: ProgressBar,
    /// The work done, and since when that has been so.
    done: (u64, Instant),
}

impl Import {
    pub fn new(patience: Duration) -> Import {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} read, {eta} left; {msg}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        logging::share_terminal(&bar);
        Import { patience, bar, done: (0, Instant::now()) }
    }

    /// Gives the exit code once there is nothing more to wait for.
    pub fn poll(&mut self, hub: &Hub) -> Option<ExitCode> {
        // Asked first, so that the figures below include all that was read.
        let is_read_up = hub.apps().iter().all(|handle| handle.is_read_up() || handle.is_paused());
        let apps = hub.progress(0);
        let sum = |figure: fn(&AppStatus) -> u64| apps.iter().map(figure).sum::<u64>();
        let (read, waiting) =
            (sum(|app| app.buffer.read_bytes), sum(|app| if app.is_paused { 0 } else { app.backlog_records() }));
        self.bar.set_length(read + sum(|app| app.files.as_ref().map_or(0, |files| files.unread_bytes)));
        self.bar.set_position(read);
        self.bar.set_message(format!("{} to send", count(waiting, "record")));

        let done = read
            + sum(|app| {
                app.buffer.set_aside_records + app.buffer.sinks.iter().map(|sink| sink.delivered_records).sum::<u64>()
            });
        // A large upload shows no progress until it ends, but a stalled one times out and is a problem.
        let is_uploading = waiting > 0 && apps.iter().all(|app| app.problems.is_empty());
        if done != self.done.0 || is_uploading {
            self.done = (done, Instant::now());
        }
        let is_finished = is_read_up && waiting == 0;
        if !is_finished && self.done.1.elapsed() < self.patience {
            return None;
        }
        self.bar.finish_and_clear();
        let mut findings = Findings::default();
        // The last sinks may have finished since their figures were taken.
        hub.progress(0).iter().for_each(|app| sum_up(app, &mut findings));
        if is_finished {
            removal::sweep(&hub.apps());
        } else {
            let patience = humantime::format_duration(self.patience);
            findings.problem(format_args!(
                "gave up after {patience} without progress; nothing is lost, and the next run goes on"
            ));
        }
        Some(findings.exit_code())
    }
}

fn sum_up(app: &AppStatus, findings: &mut Findings) {
    let (appid, buffer) = (&app.appid, &app.buffer);
    let mut parts = vec![format!("read {} ({})", count(buffer.read_records, "line"), size(buffer.read_bytes))];
    parts.extend(
        buffer
            .sinks
            .iter()
            .map(|sink| format!("delivered {} to {}", count(sink.delivered_records, "record"), sink.name)),
    );
    parts.extend(
        buffer.dropped_records.iter().map(|(stage, dropped)| format!("the {stage} dropped {dropped} on purpose")),
    );
    say(format_args!("APPID {appid}: {}", parts.join(", ")));
    let set_aside = count(buffer.set_aside_records, "record");
    let set_aside =
        (buffer.set_aside_records > 0).then(|| format!("{set_aside} set aside; see `edgebus dead-letters list`"));
    let paused = app.is_paused.then(|| "it is paused; run `edgebus resume`".to_owned());
    let unread = app.files.iter().flat_map(|files| files.unmatched.iter().chain(&files.last_gap));
    for problem in app.problems.iter().chain(&set_aside).chain(&paused).chain(unread) {
        findings.problem(format_args!("APPID {appid}: {problem}"));
    }
}
