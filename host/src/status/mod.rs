//! What `status`, the metrics and `run --once` know: from the running pipelines, or from the data
//! folder. The names are those of `status --json`.

mod files;
mod letters;
mod prometheus;
mod text;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use edgebus_core::intake::Intake;
use edgebus_core::report::{BufferReport, FilesReport, LastError, seconds_left};
pub use files::look_at;
pub use letters::{LetterCounter, Letters};
pub use prometheus::exposition;
use serde::{Deserialize, Serialize};
pub use text::print;

use crate::config::{App, Config};
use crate::data_dir::{self, app_store, pause_file};
use crate::output::mask;
use crate::pipeline::{Handle, tailer_settings};
use crate::{clock, logging};

/// After this the files are left out, so that a stuck intake cannot hide the rest.
const INTAKE_WAIT: Duration = Duration::from_secs(1);

#[derive(Deserialize, Serialize)]
pub struct Status {
    pub version: String,
    /// `None` if no collector is running.
    pub process: Option<Process>,
    pub config: String,
    pub data_dir: String,
    pub apps: Vec<AppStatus>,
}

#[derive(Deserialize, Serialize)]
pub struct Process {
    pub pid: u32,
    pub started_unix_ms: u64,
    /// Why the last reload was refused.
    pub reload_error: Option<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct AppStatus {
    pub appid: String,
    /// `None` if it is not in the config.
    pub quota_bytes: Option<u64>,
    pub is_paused: bool,
    /// What holds up reading or delivery now.
    pub problems: Vec<String>,
    /// Until the files are read, at the present rate.
    pub seconds_left: Option<u64>,
    #[serde(flatten)]
    pub buffer: BufferReport,
    /// `None` if the intake is too busy to say.
    pub files: Option<FilesReport>,
    /// Those of network sources, by source and then by partition or the like.
    pub unread_records: BTreeMap<String, BTreeMap<String, u64>>,
    pub dead_letters: Letters,
}

impl Status {
    /// Adds the dead letters, and masks secrets.
    pub fn new(
        process: Option<Process>,
        config: &Path,
        data_dir: &Path,
        mut apps: Vec<AppStatus>,
        letters: &mut LetterCounter,
    ) -> Status {
        for app in &mut apps {
            letters.add_to(app, &app_store(data_dir, &app.appid));
            app.texts().for_each(|text| *text = mask(text));
        }
        let [config, data_dir] = [config, data_dir].map(|path| mask(&path.display().to_string()));
        Status { version: env!("CARGO_PKG_VERSION").to_owned(), process, config, data_dir, apps }
    }

    /// For when no collector is running.
    pub fn of_stored(config: &Config, data_dir: &Path, files_max: usize) -> Result<Status> {
        let mut appids: Vec<_> = config.apps.iter().map(|app| app.id.clone()).collect();
        appids.extend(data_dir::appids(data_dir)?.into_iter().filter(|appid| config.app(appid).is_none()));
        let stored = |appid: &String| AppStatus::of_stored(data_dir, appid, config.app(appid), files_max);
        let apps = logging::silently(|| appids.iter().map(stored).collect());
        Ok(Status::new(None, config.path(), data_dir, apps, &mut LetterCounter::default()))
    }
}

impl AppStatus {
    pub fn of_running(handle: &Handle, files_max: usize) -> AppStatus {
        let files = handle.ask(INTAKE_WAIT, move |intake| intake.tailer().report(files_max));
        let buffer = handle
            .store()
            .transpose()
            .map(|store| store.map(|store| store.report(&handle.app.sink_names(), clock::now())));
        let buffer = buffer.map(Option::unwrap_or_default);
        let mut status = AppStatus {
            is_paused: handle.is_paused(),
            ..AppStatus::new(&handle.app.id, Some(&handle.app), buffer, files)
        };
        for (config, feed) in handle.app.network_sources.iter().zip(handle.feeds()) {
            let (source, state) = (&config.source.name, feed.state());
            let problem = |(name, problem): (&String, &String)| {
                format!("source {}: {problem}", format!("{source} {name}").trim_end())
            };
            status.problems.extend(state.problems.iter().map(problem));
            status
                .unread_records
                .insert(source.clone(), state.lags.iter().map(|(name, &lag)| (mask(name), lag)).collect());
        }
        status
    }

    /// `app` is its config, if it has one.
    pub fn of_stored(data_dir: &Path, appid: &str, app: Option<&App>, files_max: usize) -> AppStatus {
        let (store, now) = (app_store(data_dir, appid), clock::now());
        let tailer =
            Intake::peek(&store, tailer_settings(app.map(App::file_sources).unwrap_or_default(), data_dir, 1), now);
        let (buffer, files) = match tailer {
            Ok(mut tailer) => {
                let files = app.map(|_| {
                    tailer.survey(now);
                    tailer.report(files_max)
                });
                (Ok(store.report(&app.map(App::sink_names).unwrap_or_default(), now)), files)
            }
            Err(error) => (Err(format!("cannot read the buffer: {error}")), None),
        };
        AppStatus { is_paused: pause_file(data_dir, appid).exists(), ..AppStatus::new(appid, app, buffer, files) }
    }

    fn new(
        appid: &str,
        app: Option<&App>,
        buffer: Result<BufferReport, String>,
        mut files: Option<FilesReport>,
    ) -> AppStatus {
        let mut problems = Vec::from_iter(buffer.as_ref().err().cloned());
        let mut buffer = buffer.unwrap_or_default();
        problems.append(&mut buffer.holdups);
        if let Some(files) = &mut files {
            files::explain(files);
            problems.extend_from_slice(&files.unreadable);
            for file in &mut files.files {
                file.bytes_per_second = buffer.file_bytes_per_second.get(&file.path).copied().unwrap_or_default();
                file.seconds_left =
                    seconds_left(file.unread_bytes, file.bytes_per_second).filter(|_| !file.waits_for_line_end);
            }
        }
        let failing = buffer.sinks.iter().filter(|sink| sink.is_failing);
        problems.extend(
            failing.filter_map(|sink| Some(format!("sink {}: {}", sink.name, sink.last_error.as_ref()?.message))),
        );
        AppStatus {
            appid: appid.to_owned(),
            quota_bytes: app.map(|app| app.quota_bytes),
            problems,
            seconds_left: files
                .as_ref()
                .and_then(|files| seconds_left(files.unread_bytes, buffer.read_bytes_per_second)),
            buffer,
            files,
            ..AppStatus::default()
        }
    }

    /// For the configured sinks.
    pub fn backlog_records(&self) -> u64 {
        self.buffer.sinks.iter().filter(|sink| sink.is_configured).map(|sink| sink.backlog_records).sum()
    }

    /// All that may repeat a part of the config.
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let errors = self.buffer.sinks.iter_mut().map(|sink| &mut sink.last_error).chain([&mut self.buffer.last_error]);
        let about_files = self.files.iter_mut().flat_map(|files| {
            let own = files.files.iter_mut().flat_map(|file| [&mut file.path].into_iter().chain(&mut file.last_error));
            own.chain(&mut files.unreadable)
                .chain(&mut files.unmatched)
                .chain(&mut files.last_warning)
                .chain(&mut files.last_gap)
        });
        let errors = errors.flatten().map(|LastError { message, .. }| message);
        errors.chain(about_files).chain(&mut self.problems).chain(&mut self.dead_letters.last).chain([&mut self.appid])
    }
}

/// The figures are a plugin's, so their sum may not fit.
fn total_lag(lags: &BTreeMap<String, u64>) -> u64 {
    lags.values().fold(0, |sum, &lag| sum.saturating_add(lag))
}
