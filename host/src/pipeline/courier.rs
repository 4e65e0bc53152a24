//! A sink's thread: it carries the outbox's attempts through plugin instances, one for each request
//! in flight.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use edgebus_core::clock::Tick;
use edgebus_core::outbox::{Attempt, Outbox, Outcome, SinkState};
use edgebus_core::store::Store;
use smol::channel::{Receiver, Sender};
use smol::future::FutureExt;
use smol::{LocalExecutor, Timer};

use super::handle::Signals;
use super::load::Sink;
use crate::config::App;
use crate::net::Spill;
use crate::plugins::SinkInstance;
use crate::{clock, locked};

/// How long a stopping sink may go on starting requests. What is left waits in the WAL.
const LAST_REQUESTS: Duration = Duration::from_secs(2);
/// The contract fixes these words.
const FOREIGN_PLAN: &str = "this batch was planned by another plugin";
/// How long spill files are kept after the last request.
const SPILL_KEPT: Duration = Duration::from_secs(1);
/// The log's summaries are due even while nothing else is.
const SLEEP_MAX: Duration = Duration::from_secs(60);

pub struct Courier {
    /// Closing it asks for a stop.
    bell: Sender<()>,
    thread: JoinHandle<()>,
}

impl Courier {
    pub fn start(
        app: &App,
        sink: Sink,
        state: SinkState,
        store: &Arc<Store>,
        signals: &Arc<Signals>,
    ) -> io::Result<Courier> {
        let ((bell, rung), store, signals) = (smol::channel::bounded(1), store.clone(), signals.clone());
        let quota_bytes = app.quota_bytes;
        let thread = thread::Builder::new().name(app.id.clone()).spawn(move || {
            let outbox =
                Arc::new(Mutex::new(Outbox::new(state, sink.plugin.batching(1.0, quota_bytes), clock::random())));
            let lanes = (0..sink.parallel)
                .map(|_| Lane { spill: Spill::new(&store), instance: None, is_bloated: false })
                .collect();
            let round = Round {
                sink,
                store,
                signals,
                quota_bytes,
                outbox,
                idle: RefCell::new(lanes),
                ended_at: Cell::default(),
                ended: smol::channel::bounded(1),
            };
            let executor = LocalExecutor::new();
            smol::block_on(executor.run(round.dispatch(&executor, rung)));
        })?;
        Ok(Courier { bell, thread })
    }

    /// The WAL has news.
    pub fn ring(&self) {
        // A bell that is ringing already needs no more.
        let _ = self.bell.try_send(());
    }

    pub fn stop(&self) {
        self.bell.close();
    }

    pub fn join(self) {
        self.thread.join().expect("a panic ends the process");
    }
}

/// What one request in flight needs.
struct Lane {
    spill: Arc<Spill>,
    instance: Option<SinkInstance>,
    /// A guest's memory never shrinks, so only a new instance gives back what a giant record took.
    is_bloated: bool,
}

struct Round {
    sink: Sink,
    store: Arc<Store>,
    signals: Arc<Signals>,
    quota_bytes: u64,
    /// The plugin stores its progress there from inside a call.
    outbox: Arc<Mutex<Outbox>>,
    idle: RefCell<Vec<Lane>>,
    ended_at: Cell<Tick>,
    /// Rung when an attempt ends.
    ended: (Sender<()>, Receiver<()>),
}

impl Round {
    async fn dispatch<'a>(&'a self, executor: &LocalExecutor<'a>, bell: Receiver<()>) {
        let (mut stop_at, mut deadline, mut alarm) = (None, None, (None, Timer::never()));
        loop {
            let now = clock::now();
            if bell.is_closed() {
                stop_at.get_or_insert(now.tick);
            }
            // An upload of objects can take long, and the open batch is still to be closed after it.
            let is_uploading = self.sink.plugin.makes_objects && self.idle.borrow().len() < self.sink.parallel;
            if stop_at.is_some() && !is_uploading {
                deadline.get_or_insert(now.tick + LAST_REQUESTS);
            }
            let is_due = |deadline| now.tick >= deadline || locked(&self.outbox).is_settled();
            let is_over = deadline.map_or(stop_at.is_some(), is_due);
            let has_lane = !is_over && !self.signals.paused.load(Relaxed) && !self.idle.borrow().is_empty();
            let hurry = deadline.is_some() || self.signals.read_up.load(Relaxed);
            if let Some(attempt) = has_lane.then(|| locked(&self.outbox).poll(now, hurry)).flatten() {
                let lane = self.idle.borrow_mut().pop().expect("a lane is idle");
                executor.spawn(self.carry(lane, attempt)).detach();
                // The plugin's look at these records decides whether the next may go too.
                smol::future::yield_now().await;
                continue;
            }
            let all_idle = self.idle.borrow().len() == self.sink.parallel;
            // A limit can draw a request out for minutes. The next start repeats it, with the same ids.
            let give_up_at = stop_at.filter(|_| self.sink.is_limited).map(|stop_at| stop_at + LAST_REQUESTS * 2);
            if (all_idle && deadline.is_some()) || give_up_at.is_some_and(|at| now.tick >= at) {
                break;
            }
            let mut wake_at = locked(&self.outbox).wake_at(now).filter(|_| has_lane).unwrap_or(now.tick + SLEEP_MAX);
            wake_at = give_up_at.map_or(wake_at, |at| at.min(wake_at));
            let (release_at, (_, pressed)) = (self.ended_at.get() + SPILL_KEPT, self.store.news());
            if now.tick >= release_at || pressed {
                self.idle.borrow().iter().for_each(|lane| lane.spill.release());
            } else {
                wake_at = wake_at.min(release_at);
            }
            let rung = async { if stop_at.is_none() { _ = bell.recv().await } else { smol::future::pending().await } };
            let ended = async { _ = self.ended.1.recv().await };
            // Setting a timer wakes the reactor's thread, so one that is still right is kept.
            if alarm.0.replace(wake_at) != Some(wake_at) {
                alarm.1.set_after(wake_at - now.tick);
            }
            let due = async {
                (&mut alarm.1).await;
                alarm.0 = None;
            };
            rung.or(ended).or(due).await;
        }
        let backlog = locked(&self.outbox).backlog();
        if backlog > 0 {
            log::info!("sink {}: {backlog} records stay in the buffer until the next start", self.sink.name);
        }
    }

    async fn carry(&self, mut lane: Lane, mut attempt: Attempt) {
        let (Ok(outcome) | Err(outcome)) = self.try_to_send(&mut lane, &mut attempt).await;
        // Halves would upload what is done again, under other names.
        let outcome = match outcome {
            Outcome::TooLarge(reason) | Outcome::Rejected(reason)
                if self.sink.plugin.makes_objects && locked(&self.outbox).may_be_sent_in_part(&attempt) =>
            {
                Outcome::Retry(reason)
            }
            outcome => outcome,
        };
        let now = clock::now();
        locked(&self.outbox).finish(attempt, outcome, now);
        // Until then it may know which part of a batch is stored.
        if lane.is_bloated && !locked(&self.outbox).has_open_batch() {
            (lane.instance, lane.is_bloated) = (None, false);
        }
        self.idle.borrow_mut().push(lane);
        self.ended_at.set(now.tick);
        let _ = self.ended.0.try_send(());
    }

    /// The lane gets its instance back only if all went well with that.
    async fn try_to_send(&self, lane: &mut Lane, attempt: &mut Attempt) -> Result<Outcome, Outcome> {
        let retry = |error: io::Error| Outcome::Retry(error.to_string());
        let mut instance = match lane.instance.take() {
            Some(instance) => instance,
            None => self
                .sink
                .plugin
                .instantiate(lane.spill.clone())
                .await
                .map_err(|error| Outcome::Retry(error.to_string()))?,
        };
        let plan = match attempt.plan.take() {
            Some(plan) => plan,
            None => instance.plan().await?,
        };
        attempt.plan = Some(plan.clone());
        locked(&self.outbox).commit(attempt).map_err(retry)?;
        if let Err(not_ready) = instance.begin(&plan, &attempt.records).await? {
            if not_ready.reason().is_some_and(|reason| reason.starts_with(FOREIGN_PLAN)) {
                locked(&self.outbox).forget_plan(attempt);
            }
            lane.instance = Some(instance);
            return Ok(not_ready);
        }
        loop {
            let Some(mut chunk) = locked(&self.outbox).read(attempt).map_err(retry)? else {
                break;
            };
            lane.is_bloated |= chunk.has_giant();
            let (rejects, ordered) = instance.write(&mut chunk).await?;
            locked(&self.outbox).written(attempt, &chunk, &rejects, ordered, clock::now()).map_err(retry)?;
        }
        let is_clear = locked(&self.outbox).clear_to_send(attempt);
        let (outbox, records) = (self.outbox.clone(), attempt.records.clone());
        let save_plan = Box::new(move |plan| locked(&outbox).save_progress(&records, plan));
        let (outcome, spread) = if is_clear { instance.finish(save_plan).await? } else { (Outcome::NotSent, None) };
        if let Some(spread) = spread {
            locked(&self.outbox).set_batching(self.sink.plugin.batching(spread, self.quota_bytes));
        }
        // One that has not sent still holds its body, and with that its spill file.
        lane.instance = is_clear.then_some(instance);
        Ok(outcome)
    }
}
