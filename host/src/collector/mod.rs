//! The running collector. Its main thread starts, replaces and stops pipelines, one event at a
//! time. Questions are answered beside it, from the [`Hub`], so they never wait for a pipeline.

pub mod cutover;

mod hub;
mod metrics;
mod once;
mod removal;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use edgebus_core::intake::{Choice, Fate, Sorted};
use edgebus_core::store::FORMAT_WITH_REPLAYS;

use self::cutover::FirstRead;
use self::hub::Hub;
use self::metrics::MetricsServer;
use self::once::Import;
use crate::config::{App, Config};
use crate::control::{self, Reply};
use crate::data_dir::{self, DataDir};
use crate::output::mask;
use crate::pipeline::{Handle, Pipeline};
use crate::plugins::Runtime;
use crate::{locked, logging, os};

/// How long a start waits for each pipeline's first look at its files, so that its warnings are seen.
const FIRST_LOOK_WAIT: Duration = Duration::from_secs(1);
const DATA_DIR_CHECK: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(2);

pub enum Event {
    Stop,
    Reload(Option<Reply>),
    SortOutLetters { appid: Option<String>, choice: Choice, fate: Fate, reply: Reply },
}

pub type Events = (mpsc::Sender<Event>, mpsc::Receiver<Event>);

pub struct Options {
    pub from: Option<FirstRead>,
    /// Read the files once, and give up after this long without progress.
    pub once: Option<Duration>,
    pub logs_to_file: bool,
    pub is_in_foreground: bool,
}

struct Collector {
    config: Config,
    data_dir: DataDir,
    runtime: Runtime,
    hub: Arc<Hub>,
    metrics: Option<MetricsServer>,
    once: bool,
}

/// Calls `on_up` once it is collecting, and returns when it has stopped.
pub fn run(
    config: Config,
    data_dir: &Path,
    options: Options,
    (sender, events): Events,
    on_up: impl FnOnce(),
) -> Result<ExitCode> {
    let mut collector = Collector::start(config, data_dir, &options, sender)?;
    on_up();
    let mut import = options.once.map(Import::new);
    let mut sweeps = removal::Sweeps::new();
    let exit_code = loop {
        if let Some(exit_code) = import.as_mut().and_then(|import| import.poll(&collector.hub)) {
            break exit_code;
        }
        let wait = if import.is_some() { once::POLL } else { sweeps.poll(&collector.hub) };
        if collector.data_dir.is_gone() {
            log::error!("the data folder {} was removed or moved; stopping", data_dir.display());
            break ExitCode::FAILURE;
        }
        match events.recv_timeout(wait.min(DATA_DIR_CHECK)) {
            Ok(Event::Stop) | Err(RecvTimeoutError::Disconnected) => {
                log::info!("stopping once the requests in flight are answered; a second signal stops at once");
                // An import that is cut short has not imported what is there.
                break if import.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
            }
            Ok(Event::Reload(reply)) => {
                let outcome = collector.reload();
                if let Some(reply) = reply {
                    reply.send(outcome);
                }
            }
            Ok(Event::SortOutLetters { appid, choice, fate, reply }) => {
                reply.send(collector.sort_out_letters(appid.as_deref(), &choice, fate));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    };
    stop_all(&collector.hub.apps());
    log::info!("stopped");
    // Held until the process has ended, which is what `stop` waits for.
    std::mem::forget(collector.data_dir);
    Ok(exit_code)
}

fn stop_all(handles: &[Arc<Handle>]) {
    handles.iter().for_each(|handle| handle.stop());
    handles.iter().for_each(|handle| handle.join());
}

/// Replays or purges the dead letters of a pipeline that is not running.
pub fn sort_out_letters(
    pipeline: &mut Pipeline,
    data_dir: &DataDir,
    choice: &Choice,
    fate: Fate,
) -> Result<(String, Sorted)> {
    let appid = mask(&pipeline.app.id);
    if !data_dir::app_store(data_dir.root(), &pipeline.app.id).has_run()? {
        return Ok((appid, Sorted::default()));
    }
    if fate == Fate::Replay {
        data_dir.set_format(FORMAT_WITH_REPLAYS)?;
    }
    let sorted = pipeline.sort_out_letters(data_dir.root(), choice, fate);
    Ok((appid.clone(), sorted.with_context(|| format!("APPID {appid}: stopped part way, with nothing lost"))?))
}

impl Collector {
    fn start(config: Config, data_dir: &Path, options: &Options, events: mpsc::Sender<Event>) -> Result<Collector> {
        cutover::insist(&config, data_dir, options.from.is_some())?;
        let data_dir = DataDir::open(data_dir)?;
        if options.logs_to_file {
            logging::also_to_file(data_dir.root());
        }
        let hub = Arc::new(Hub::new(&config, data_dir.root(), options.is_in_foreground, events));
        let serving = hub.clone();
        if let Err(error) = control::listen(data_dir.root(), move |request, reply| serving.serve(request, reply)) {
            log::warn!("commands cannot reach this collector ({error}); a signal still stops it");
        }
        os::release_code();
        let mut runtime = Runtime::new(data_dir::cache(data_dir.root()))?;
        let pipelines =
            config.apps.iter().map(|app| Pipeline::load(&config, app, &mut runtime)).collect::<Result<Vec<_>>>()?;
        runtime.prune_cache();
        let metrics = config.settings.metrics.map(|address| MetricsServer::start(address, &hub)).transpose()?;
        if let Some(from) = options.from {
            cutover::apply(&config, &data_dir, &mut runtime, from)?;
        }
        let collector = Collector { config, data_dir, runtime, hub, metrics, once: options.once.is_some() };
        os::release_code();
        collector.launch(pipelines)?;
        collector.mention_removed_apps();
        let (version, config, data) = (env!("CARGO_PKG_VERSION"), collector.config.path(), collector.data_dir.root());
        log::info!("edgebus {version} is running with {}; data in {}", config.display(), data.display());
        Ok(collector)
    }

    /// Puts each in the place of the stopped one with its APPID, and waits until it is up.
    fn launch(&self, pipelines: Vec<Pipeline>) -> Result<()> {
        let start = |pipeline: Pipeline| pipeline.start(self.data_dir.root(), self.once);
        let started =
            pipelines.into_iter().map(start).collect::<Result<Vec<_>, _>>().context("cannot start a thread")?;
        let known = [&started[..], &self.hub.apps()].concat();
        let handle_of = |app: &App| known.iter().find(|handle| handle.app.id == app.id).cloned();
        self.hub.set_apps(self.config.apps.iter().filter_map(handle_of).collect());
        while started.iter().any(|handle| handle.store().is_none()) {
            std::thread::sleep(POLL);
        }
        let deadline = Instant::now() + FIRST_LOOK_WAIT;
        let patience = || deadline.saturating_duration_since(Instant::now());
        for handle in started {
            while handle.ask(patience(), |intake| intake.tailer().has_surveyed()) == Some(false) {}
        }
        Ok(())
    }

    fn mention_removed_apps(&self) {
        for appid in self.hub.removed_appids() {
            log::warn!("APPID {appid} is not in the config; its backlog stays in the data folder until it is back");
        }
    }

    /// Gives a line for each APPID.
    fn reload(&mut self) -> Result<Vec<String>> {
        let outcome = self.try_reload();
        let error = outcome.as_ref().err().map(crate::describe);
        match &error {
            Some(error) => {
                error.lines().chain(["the config in force stays"]).for_each(|line| log::error!("reload: {line}"))
            }
            None => outcome.iter().flatten().for_each(|line| log::info!("reload: {line}")),
        }
        locked(&self.hub.in_force).reload_error = error;
        os::release_memory();
        outcome
    }

    /// All that can fail comes before anything is stopped.
    fn try_reload(&mut self) -> Result<Vec<String>> {
        let (config, running) = (Config::load(self.config.path())?, self.hub.apps());
        cutover::insist(&config, self.data_dir.root(), false)?;
        let is_same = |one: &App, other: &App| (&one.id, one.fingerprint) == (&other.id, other.fingerprint);
        self.runtime.forget_files();
        let (mut pipelines, mut lines) = (Vec::new(), Vec::new());
        for app in &config.apps {
            let old = running.iter().find(|handle| handle.app.id == app.id);
            let is_unchanged = old.is_some_and(|old| is_same(&old.app, app));
            if !is_unchanged {
                pipelines.push(Pipeline::load(&config, app, &mut self.runtime)?);
            }
            let change = old.map_or("started", |_| if is_unchanged { "unchanged" } else { "restarted" });
            lines.push(mask(&format!("APPID {}: {change}", app.id)));
        }
        if config.settings.metrics != self.config.settings.metrics {
            self.metrics = MetricsServer::replace(&mut self.metrics, config.settings.metrics, &self.hub)?;
        }
        let mut outdated = running;
        outdated.retain(|old| !config.apps.iter().any(|app| is_same(&old.app, app)));
        stop_all(&outdated);
        let removed = outdated.iter().filter(|old| config.app(&old.app.id).is_none());
        lines.extend(removed.map(|old| mask(&format!("APPID {}: stopped; its backlog stays", old.app.id))));
        locked(&self.hub.in_force).lines.clone_from(&config.lines);
        locked(&self.hub.in_force).setup.metrics = config.settings.metrics;
        self.config = config;
        self.launch(pipelines).map(|()| lines)
    }

    /// The pipeline is stopped meanwhile, so that no sink writes to a file that is being taken out.
    fn sort_out_letters(&mut self, appid: Option<&str>, choice: &Choice, fate: Fate) -> Result<Vec<(String, Sorted)>> {
        let mut results = Vec::new();
        for app in self.config.apps_named(appid)? {
            if !self.hub.has_letters(&app.id) {
                results.push((mask(&app.id), Sorted::default()));
                continue;
            }
            let mut pipeline = Pipeline::load(&self.config, app, &mut self.runtime)?;
            stop_all(&Vec::from_iter(self.hub.apps().into_iter().filter(|handle| handle.app.id == app.id)));
            let sorted = sort_out_letters(&mut pipeline, &self.data_dir, choice, fate);
            self.launch(vec![pipeline])?;
            results.push(sorted?);
        }
        Ok(results)
    }
}
