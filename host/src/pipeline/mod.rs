//! One APPID at work: a thread for its intake, and one for each sink and network source. A slow disk, a spinning
//! plugin or a dead destination therefore holds up only its own thread.

mod courier;
mod handle;
mod inlet;
mod load;
mod watcher;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use edgebus_core::intake::{Choice, Fate, Intake, IntakeSettings, Pace, Sorted, Stage};
use edgebus_core::outbox::SinkState;
use edgebus_core::store::Store;
use edgebus_core::tail::{FileSource, TailerSettings};
use edgebus_core::throttle::Throttle;
pub use handle::Handle;
pub use load::{Pipeline, Sink, load_stages};

use self::courier::Courier;
use self::handle::{Errand, Signals};
use self::inlet::Inlet;
use self::watcher::Watcher;
use crate::clock;
use crate::config::App;
use crate::data_dir::{app_folder, pause_file};
use crate::locked;
use crate::os::{self, SystemDisk};
use crate::plugins::{Feed, Mode};

const STOP_POLL: Duration = Duration::from_millis(10);
const REOPEN_WAIT: Duration = Duration::from_secs(1);
/// After this many steps without a rest, freed memory is worth giving back.
const BURST_STEPS: u32 = 8;
/// Descriptors kept for the process, and for each APPID's buffer, watcher and connections.
const PROCESS_FILES: usize = 32;
const APP_FILES: usize = 16;
const OPEN_LOGS: std::ops::RangeInclusive<usize> = 4..=128;

type Opened = (Arc<Store>, Intake, Vec<SinkState>);

/// For one of `apps` APPIDs.
pub fn tailer_settings(sources: Vec<FileSource>, data_dir: &Path, apps: usize) -> TailerSettings {
    let share = os::open_files_limit().saturating_sub(PROCESS_FILES) / apps;
    let open_files_max = (share.saturating_sub(APP_FILES) / 2).clamp(*OPEN_LOGS.start(), *OPEN_LOGS.end());
    TailerSettings { sources, data_dir: data_dir.to_owned(), open_files_max, seed: clock::random() }
}

/// The data folder must be locked.
pub fn open(app: &App, tailer: TailerSettings) -> io::Result<Opened> {
    let store = Store::create(Arc::new(SystemDisk), &app_folder(&tailer.data_dir, &app.id))?;
    let network_sources = app.network_sources.iter().map(|config| config.source.clone()).collect();
    let settings = IntakeSettings { tailer, network_sources, sinks: app.sink_names(), quota_bytes: app.quota_bytes };
    let (intake, states) = Intake::open(&store, settings, clock::now())?;
    Ok((store, intake, states))
}

impl Pipeline {
    /// With `once`, it stops reading when it has all that the files hold.
    pub fn start(self, data_dir: &Path, once: bool) -> io::Result<Arc<Handle>> {
        let (signals, (errands, inbox)) = (Arc::new(Signals::default()), mpsc::channel());
        signals.paused.store(pause_file(data_dir, &self.app.id).exists(), Relaxed);
        let (app, shared, data_dir) = (self.app.clone(), signals.clone(), data_dir.to_owned());
        let thread =
            thread::Builder::new().name(app.id.clone()).spawn(move || self.run(data_dir, once, &shared, &inbox))?;
        Ok(Arc::new(Handle::new(app, signals, errands, thread)))
    }

    /// Comes before [`start`](Self::start).
    pub fn sort_out_letters(&mut self, data_dir: &Path, choice: &Choice, fate: Fate) -> io::Result<Sorted> {
        let (_, mut intake, _) = self.open(data_dir)?;
        intake.sort_out_letters(&mut self.stages, &self.app.sink_names(), (choice, fate), clock::now())
    }

    fn open(&self, data_dir: &Path) -> io::Result<Opened> {
        open(&self.app, tailer_settings(self.sources.clone(), data_dir, self.apps))
    }

    fn run(mut self, data_dir: PathBuf, once: bool, signals: &Arc<Signals>, inbox: &mpsc::Receiver<Errand>) {
        let Some((store, mut intake, states)) = self.open_patiently(&data_dir, signals) else { return };
        signals.opened(Ok(store.clone()));
        if once {
            intake.tailer().read_once();
        }
        let start =
            |(sink, state)| Courier::start(&self.app, sink, state, &store, signals).expect("a thread can be started");
        let couriers: Vec<_> = self.sinks.into_iter().zip(states).map(start).collect();
        let inlets = self.network_sources.into_iter().map(|plugin| {
            let (shared, intake) = (Arc::downgrade(signals), thread::current());
            let feed =
                Arc::new(Feed::new(move || shared.upgrade().into_iter().for_each(|signals| signals.nudge(&intake))));
            locked(&signals.feeds).push(feed.clone());
            Inlet::start(&self.app.id, plugin, feed, if once { Mode::Once } else { Mode::Follow })
                .expect("a thread can be started")
        });
        let watcher = Watcher::start(!self.sources.is_empty());
        let mut round = Round { intake, stages: &mut self.stages, watcher, inlets: inlets.collect(), signals };
        let (mut news, mut busy_steps) = (Default::default(), BURST_STEPS);
        while !signals.stop.load(Relaxed) {
            inbox.try_iter().for_each(|errand| errand(&mut round.intake));
            let pace = round.step(once);
            let latest = (store.news(), signals.paused.load(Relaxed), signals.read_up.load(Acquire));
            if std::mem::replace(&mut news, latest) != latest {
                couriers.iter().for_each(Courier::ring);
            }
            let Pace::Idle { by } = pace else {
                busy_steps += 1;
                continue;
            };
            let has_freed = round.stages.iter_mut().fold(false, |has_freed, stage| stage.rest() | has_freed);
            if (std::mem::take(&mut busy_steps) >= BURST_STEPS && by > round.intake.survey_at()) || has_freed {
                os::release_memory();
            }
            while !signals.stop.load(Relaxed) && !signals.nudged.swap(false, Acquire) {
                let wait =
                    if round.watcher.has_news() { by.min(round.intake.survey_at()) } else { by } - clock::now().tick;
                if wait.is_zero() {
                    break;
                }
                thread::park_timeout(wait);
            }
        }
        round.stop();
        couriers.iter().for_each(Courier::stop);
        couriers.into_iter().for_each(Courier::join);
    }

    /// A full or read-only disk may recover, and nobody may be there to start the collector again.
    fn open_patiently(&self, data_dir: &Path, signals: &Signals) -> Option<Opened> {
        let mut errors = Throttle::new(1, "attempts to open the buffer failed");
        while !signals.stop.load(Relaxed) {
            match self.open(data_dir) {
                Ok(opened) => return Some(opened),
                Err(error) => {
                    let message = format!("cannot open the buffer: {error}. Trying again each second");
                    errors.log(clock::now().tick, log::Level::Error, &message);
                    signals.opened(Err(message));
                }
            }
            thread::park_timeout(REOPEN_WAIT);
        }
        None
    }
}

/// The intake, with what drives it.
struct Round<'a> {
    intake: Intake,
    stages: &'a mut [Box<dyn Stage>],
    watcher: Watcher,
    inlets: Vec<Inlet>,
    signals: &'a Signals,
}

impl Round<'_> {
    fn step(&mut self, once: bool) -> Pace {
        self.intake.is_paused = self.signals.paused.load(Relaxed) || self.signals.read_up.load(Relaxed);
        self.receive();
        let (now, intake) = (clock::now(), &mut self.intake);
        let surveys = now.tick >= intake.survey_at();
        if surveys {
            self.watcher.pass_on(intake.tailer());
        }
        let pace = intake.step(self.stages, now);
        if surveys {
            self.watcher.follow(intake.tailer());
        }
        self.inlets.iter_mut().enumerate().for_each(|(index, inlet)| inlet.tell(index, intake));
        let pace = if self.inlets.iter().all(|inlet| inlet.feed.is_empty()) { pace } else { Pace::Busy };
        if once && pace != Pace::Busy && intake.tailer().is_caught_up() && self.inlets.iter().all(Inlet::is_finished) {
            intake.is_paused = true;
            self.signals.read_up.store(true, Release);
        }
        pace
    }

    fn receive(&mut self) {
        self.inlets
            .iter_mut()
            .enumerate()
            .for_each(|(index, inlet)| inlet.take_in(index, &mut self.intake, self.stages));
    }

    /// Network sources go first, since they wait to acknowledge what they have handed over.
    fn stop(mut self) {
        self.inlets.iter().for_each(|inlet| inlet.feed.stop());
        while !self.inlets.iter().all(|inlet| inlet.has_ended() && inlet.feed.is_empty()) {
            self.intake.sync_now(clock::now());
            self.receive();
            thread::park_timeout(STOP_POLL);
        }
        self.watcher.pass_on(self.intake.tailer());
        if let Err(error) = self.intake.stop(self.stages, clock::now()) {
            log::warn!("{error}; the last lines stay in their files until the next start");
        }
    }
}
