//! A network source's thread, and the intake's end of its feed.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edgebus_core::intake::{Intake, Receipt, Stage};
use edgebus_core::throttle::Throttle;
use smol::Timer;
use smol::future::FutureExt;

use crate::clock;
use crate::plugins::{Feed, Mode, SourcePlugin, Submitted};

const RESTART_WAIT: std::ops::Range<Duration> = Duration::from_millis(250)..Duration::from_secs(30);
/// An instance that has run this long has got past what ended the one before.
const RECOVERED: Duration = Duration::from_secs(10);
/// The contract gives a stopping source five seconds.
const STOP_WAIT: Duration = Duration::from_secs(6);
const STOP_POLL: Duration = Duration::from_millis(250);
/// Taken in at a time, so that files and other sources get their turns.
const CHUNKS_PER_TURN: usize = 16;

pub struct Inlet {
    pub feed: Arc<Feed>,
    thread: JoinHandle<()>,
    /// Tickets that are in the WAL and not synced.
    unsynced: VecDeque<(u64, Receipt)>,
}

impl Inlet {
    pub fn start(appid: &str, plugin: Arc<SourcePlugin>, feed: Arc<Feed>, mode: Mode) -> io::Result<Inlet> {
        let shared = feed.clone();
        let thread = thread::Builder::new()
            .name(appid.to_owned())
            .spawn(move || smol::block_on(supervise(&plugin, &shared, mode)))?;
        Ok(Inlet { feed, thread, unsynced: VecDeque::new() })
    }

    /// `index` is its place among the network sources.
    pub fn take_in(&mut self, index: usize, intake: &mut Intake, stages: &mut [Box<dyn Stage>]) {
        let mut is_awaited = false;
        for Submitted { ticket, chunk, is_urgent } in std::iter::from_fn(|| self.feed.take()).take(CHUNKS_PER_TURN) {
            match intake.receive(index, chunk, stages, clock::now()) {
                Some(receipt) => self.unsynced.push_back((ticket, receipt)),
                None => self.feed.lose(ticket),
            }
            is_awaited |= is_urgent;
        }
        if is_awaited {
            intake.sync_now(clock::now());
        }
        self.tell(index, intake);
    }

    /// Tells the source what is synced, and whether there is room.
    pub fn tell(&mut self, index: usize, intake: &mut Intake) {
        while let Some(&(ticket, receipt)) = self.unsynced.front() {
            match intake.is_synced(receipt) {
                Some(false) => break,
                Some(true) => self.feed.confirm(ticket),
                None => self.unsynced.drain(..).for_each(|(ticket, _)| self.feed.lose(ticket)),
            }
            self.unsynced.pop_front();
        }
        self.feed.set_room(intake.has_room_for(index, clock::now()));
    }

    /// Whether the source has handed over all that it had, and that is synced.
    pub fn is_finished(&self) -> bool {
        self.feed.state().is_finished && self.feed.is_empty() && self.unsynced.is_empty()
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }
}

/// Runs one instance after another, until the feed stops or all records are read.
async fn supervise(plugin: &SourcePlugin, feed: &Arc<Feed>, mode: Mode) {
    let (mut errors, mut wait) = (Throttle::new(5, format!("failures of source {}", plugin.name)), RESTART_WAIT.start);
    while feed.begin_instance() {
        let began = Instant::now();
        let outcome = plugin.run(feed, mode).or(watch(feed)).await;
        let is_broken = feed.end_instance(outcome.is_ok() && mode == Mode::Once);
        match outcome {
            Ok(()) if feed.is_stopping() || feed.state().is_finished => {
                feed.set_problem("", None);
                return;
            }
            // The intake has said why.
            Ok(()) if is_broken => {}
            outcome => {
                let reason = outcome.err().unwrap_or_else(|| "the plugin has returned unasked".to_owned());
                errors.warn(clock::now().tick, format_args!("source {}: {reason}. Trying again", plugin.name));
                feed.set_problem("", Some(&reason));
            }
        }
        wait = if began.elapsed() >= RECOVERED { RESTART_WAIT.start } else { (wait * 2).min(RESTART_WAIT.end) };
        let until = Instant::now() + wait;
        while !feed.is_stopping() && Instant::now() < until {
            feed.news().or(async { _ = Timer::at(until).await }).await;
        }
    }
}

/// Clears the last failure once the instance has lasted, and ends one that does not stop when asked.
async fn watch(feed: &Feed) -> Result<(), String> {
    let mut recovered_at = Some(Instant::now() + RECOVERED);
    while !feed.is_stopping() {
        Timer::after(if recovered_at.is_some() { STOP_POLL } else { STOP_WAIT }).await;
        if recovered_at.take_if(|recovered_at| Instant::now() >= *recovered_at || feed.has_submitted()).is_some() {
            feed.set_problem("", None);
        }
    }
    Timer::after(STOP_WAIT).await;
    Err("the plugin did not return when it was asked to stop".to_owned())
}
