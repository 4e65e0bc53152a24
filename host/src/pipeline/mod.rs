//! One APPID at work: a thread for its intake, and one for each sink. A slow disk, a spinning
//! plugin or a dead destination therefore holds up only its own thread.

mod courier;
mod watcher;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use edgebus_core::intake::{Intake, IntakeSettings, Pace, Stage};
use edgebus_core::outbox::SinkState;
use edgebus_core::store::Store;
use edgebus_core::tail::{FileSource, TailerSettings};
use edgebus_core::throttle::Throttle;

use self::courier::Courier;
use self::watcher::Watcher;
use crate::clock;
use crate::config::{App, Config, PluginConfig};
use crate::data_dir::{DataDir, app_folder};
use crate::os::{self, SystemDisk};
use crate::plugins::{Runtime, SinkPlugin, StageKind, StartError, WasmStage};

const REOPEN_WAIT: Duration = Duration::from_secs(1);
/// After this many steps without a rest, freed memory is worth giving back.
const BURST_STEPS: u32 = 8;

pub struct Pipeline {
    appid: String,
    data_dir: PathBuf,
    quota_bytes: u64,
    open_files_max: usize,
    sources: Vec<FileSource>,
    stages: Vec<WasmStage>,
    sinks: Vec<Sink>,
}

struct Sink {
    name: String,
    plugin: SinkPlugin,
    parallel: usize,
}

pub struct Running {
    thread: JoinHandle<()>,
    signals: Arc<Signals>,
}

#[derive(Default)]
struct Signals {
    stop: AtomicBool,
    stopped: AtomicBool,
}

impl Running {
    pub fn stop(&self) {
        self.signals.stop.store(true, Ordering::Relaxed);
        self.thread.thread().unpark();
    }

    /// The thread that started the pipeline is unparked when this turns true.
    pub fn has_stopped(&self) -> bool {
        self.signals.stopped.load(Ordering::Acquire)
    }
}

impl Pipeline {
    /// Starts each plugin once, so that a mistake in its settings shows before anything is read.
    pub fn load(
        config: &Config,
        app: &App,
        runtime: &mut Runtime,
        data_dir: &DataDir,
        open_files_max: usize,
    ) -> anyhow::Result<Pipeline> {
        let locate = |plugin: &PluginConfig, error| match error {
            StartError::Settings { key, message } => config.plugin_error(plugin, &key, &message),
            StartError::Other(message) => config.plugin_error(plugin, "", &message),
        };
        let enrichers = app.enrichers.iter().zip(1..).map(|(enricher, number)| (enricher, StageKind::Enricher(number)));
        let (mut stages, mut sinks) = (Vec::new(), Vec::new());
        for (plugin, kind) in [(&app.parser, StageKind::Parser)].into_iter().chain(enrichers) {
            stages.push(WasmStage::load(runtime, &app.id, kind, plugin).map_err(|error| locate(plugin, error))?);
        }
        for sink in &app.sinks {
            let plugin = SinkPlugin::load(runtime, &app.id, sink).map_err(|error| locate(&sink.plugin, error))?;
            sinks.push(Sink { name: sink.name.clone(), plugin, parallel: sink.parallel });
        }
        let (appid, data_dir, sources) = (app.id.clone(), data_dir.root().to_owned(), app.sources.clone());
        Ok(Pipeline { appid, data_dir, quota_bytes: app.quota_bytes, open_files_max, sources, stages, sinks })
    }

    pub fn start(self) -> io::Result<Running> {
        let (signals, starter) = (Arc::new(Signals::default()), thread::current());
        let shared = signals.clone();
        let thread = thread::Builder::new().name(self.appid.clone()).spawn(move || {
            self.run(&shared.stop);
            shared.stopped.store(true, Ordering::Release);
            Thread::unpark(&starter);
        })?;
        Ok(Running { thread, signals })
    }

    fn run(self, stop: &AtomicBool) {
        let Some((store, mut intake, states)) = self.open_patiently(stop) else { return };
        let start = |(sink, state)| Courier::start(&self.appid, sink, state, &store).expect("a thread can be started");
        let couriers: Vec<_> = self.sinks.into_iter().zip(states).map(start).collect();
        let mut stages: Vec<_> = self.stages.into_iter().map(|stage| Box::new(stage) as Box<dyn Stage>).collect();
        let mut watcher = Watcher::start();
        let (mut news, mut busy_steps) = (store.news(), BURST_STEPS);
        while !stop.load(Ordering::Relaxed) {
            let now = clock::now();
            let surveys = now.tick >= intake.survey_at();
            if surveys {
                watcher.pass_on(intake.tailer());
            }
            let pace = intake.step(&mut stages, now);
            if surveys {
                watcher.follow(intake.tailer());
            }
            if std::mem::replace(&mut news, store.news()) != news {
                couriers.iter().for_each(Courier::ring);
            }
            let Pace::Idle { by } = pace else {
                busy_steps += 1;
                continue;
            };
            if std::mem::take(&mut busy_steps) >= BURST_STEPS && by > intake.survey_at() {
                os::release_memory();
            }
            while !stop.load(Ordering::Relaxed) {
                let wait = if watcher.has_news() { by.min(intake.survey_at()) } else { by } - clock::now().tick;
                if wait.is_zero() {
                    break;
                }
                thread::park_timeout(wait);
            }
        }
        watcher.pass_on(intake.tailer());
        if let Err(error) = intake.stop(&mut stages, clock::now()) {
            log::warn!("{error}; the last lines stay in their files until the next start");
        }
        couriers.iter().for_each(Courier::stop);
        couriers.into_iter().for_each(Courier::join);
    }

    /// A full or read-only disk may recover, and nobody may be there to start the collector again.
    fn open_patiently(&self, stop: &AtomicBool) -> Option<(Arc<Store>, Intake, Vec<SinkState>)> {
        let mut errors = Throttle::new(1, "attempts to open the buffer failed");
        while !stop.load(Ordering::Relaxed) {
            match self.open() {
                Ok(opened) => return Some(opened),
                Err(error) => errors.log(
                    clock::now().tick,
                    log::Level::Error,
                    format_args!("cannot open the buffer: {error}. Trying again each second"),
                ),
            }
            thread::park_timeout(REOPEN_WAIT);
        }
        None
    }

    fn open(&self) -> io::Result<(Arc<Store>, Intake, Vec<SinkState>)> {
        let store = Store::create(Arc::new(SystemDisk), &app_folder(&self.data_dir, &self.appid))?;
        let (sources, data_dir) = (self.sources.clone(), self.data_dir.clone());
        let tailer = TailerSettings { sources, data_dir, open_files_max: self.open_files_max, seed: clock::random() };
        let sinks = self.sinks.iter().map(|sink| sink.name.clone()).collect();
        let (intake, states) =
            Intake::open(&store, IntakeSettings { tailer, sinks, quota_bytes: self.quota_bytes }, clock::now())?;
        Ok((store, intake, states))
    }
}
