//! A running pipeline, as other threads see it. Only [`Handle::join`] waits on it without a limit.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{JoinHandle, Thread};
use std::time::Duration;

use edgebus_core::intake::Intake;
use edgebus_core::store::Store;

use crate::config::App;
use crate::locked;
use crate::plugins::Feed;

/// Work for the intake's thread, between two steps.
pub(super) type Errand = Box<dyn FnOnce(&mut Intake) + Send>;

#[derive(Default)]
pub(super) struct Signals {
    pub stop: AtomicBool,
    pub paused: AtomicBool,
    /// A run that reads once has read all.
    pub read_up: AtomicBool,
    /// Ends the intake's rest.
    pub nudged: AtomicBool,
    /// One for each network source, once those have started.
    pub feeds: Mutex<Vec<Arc<Feed>>>,
    store: Mutex<Option<Result<Arc<Store>, String>>>,
}

impl Signals {
    pub fn nudge(&self, intake: &Thread) {
        self.nudged.store(true, Release);
        intake.unpark();
    }

    pub fn opened(&self, store: Result<Arc<Store>, String>) {
        *locked(&self.store) = Some(store);
    }
}

pub struct Handle {
    pub app: App,
    signals: Arc<Signals>,
    errands: mpsc::Sender<Errand>,
    thread: Thread,
    joinable: Mutex<Option<JoinHandle<()>>>,
}

impl Handle {
    pub(super) fn new(
        app: App,
        signals: Arc<Signals>,
        errands: mpsc::Sender<Errand>,
        thread: JoinHandle<()>,
    ) -> Handle {
        Handle { app, signals, errands, thread: thread.thread().clone(), joinable: Mutex::new(Some(thread)) }
    }

    /// The open buffer, or why it cannot be opened. Nothing before the first try has ended.
    pub fn store(&self) -> Option<Result<Arc<Store>, String>> {
        locked(&self.signals.store).clone()
    }

    /// Gives nothing if the intake does not get to it in time, or has stopped.
    pub fn ask<T: Send + 'static>(
        &self,
        patience: Duration,
        errand: impl FnOnce(&mut Intake) -> T + Send + 'static,
    ) -> Option<T> {
        self.store()?.ok()?;
        // An errand that nobody waits for any more is passed over.
        let (waiting, (answer, answered)) = (Arc::new(()), mpsc::sync_channel(1));
        let asker = Arc::downgrade(&waiting);
        self.errands.send(Box::new(move |intake| _ = asker.upgrade().map(|_| answer.send(errand(intake))))).ok()?;
        self.nudge();
        answered.recv_timeout(patience).ok()
    }

    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        locked(&self.signals.feeds).clone()
    }

    pub fn is_paused(&self) -> bool {
        self.signals.paused.load(Relaxed)
    }

    pub fn set_paused(&self, paused: bool) {
        if self.signals.paused.swap(paused, Relaxed) != paused {
            log::info!("APPID {} {}", self.app.id, if paused { "is paused" } else { "has resumed" });
        }
        self.nudge();
    }

    pub fn is_read_up(&self) -> bool {
        self.signals.read_up.load(Acquire)
    }

    pub fn stop(&self) {
        self.signals.stop.store(true, Relaxed);
        self.nudge();
    }

    pub fn join(&self) {
        if let Some(thread) = locked(&self.joinable).take() {
            thread.join().expect("a panic ends the process");
        }
    }

    fn nudge(&self) {
        self.signals.nudge(&self.thread);
    }
}
