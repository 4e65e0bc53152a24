//! One APPID at work: a thread for its intake, and one for each sink. A slow disk, a spinning
//! plugin or a dead destination therefore holds up only its own thread.

mod courier;
mod handle;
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
pub use load::{Pipeline, load_stages};

use self::courier::Courier;
use self::handle::{Errand, Signals};
use self::watcher::Watcher;
use crate::clock;
use crate::config::App;
use crate::data_dir::{app_folder, pause_file};
use crate::os::{self, SystemDisk};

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
    let settings = IntakeSettings { tailer, sinks: app.sink_names(), quota_bytes: app.quota_bytes };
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
        let start = |(sink, state)| {
            Courier::start(&self.app.id, sink, state, &store, signals).expect("a thread can be started")
        };
        let couriers: Vec<_> = self.sinks.into_iter().zip(states).map(start).collect();
        let mut round = Round { intake, stages: &mut self.stages, watcher: Watcher::start(), signals };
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
            if std::mem::take(&mut busy_steps) >= BURST_STEPS && by > round.intake.survey_at() {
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
    signals: &'a Signals,
}

impl Round<'_> {
    fn step(&mut self, once: bool) -> Pace {
        let (now, intake) = (clock::now(), &mut self.intake);
        intake.is_paused = self.signals.paused.load(Relaxed) || self.signals.read_up.load(Relaxed);
        let surveys = now.tick >= intake.survey_at();
        if surveys {
            self.watcher.pass_on(intake.tailer());
        }
        let pace = intake.step(self.stages, now);
        if surveys {
            self.watcher.follow(intake.tailer());
        }
        if once && pace != Pace::Busy && intake.tailer().is_caught_up() {
            intake.is_paused = true;
            self.signals.read_up.store(true, Release);
        }
        pace
    }

    fn stop(mut self) {
        self.watcher.pass_on(self.intake.tailer());
        if let Err(error) = self.intake.stop(self.stages, clock::now()) {
            log::warn!("{error}; the last lines stay in their files until the next start");
        }
    }
}
