//! The queue between a source instance and the intake's thread.
//!
//! Tickets count up through all of a source's instances. If a chunk is not stored, the feed takes
//! and confirms nothing more until a new instance runs, which gets those records from its server again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard};

use edgebus_core::chunk::{Chunk, GIANT_BYTES};
use smol::channel::{Receiver, Sender};

use super::bindings::intake::IntakeState;
use crate::locked;

const CHUNKS_MAX: usize = 64;
const NAMES_MAX: usize = 4096;
const TEXT_CHARS_MAX: usize = 1000;

pub struct Feed {
    state: Mutex<State>,
    /// Rung for the source, when its state or what is synced may have changed.
    bell: (Sender<()>, Receiver<()>),
    wake_intake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
pub struct State {
    queue: VecDeque<Submitted>,
    issued: u64,
    synced: u64,
    /// The tickets up to here were earlier instances'.
    base: u64,
    has_room: bool,
    is_broken: bool,
    is_stopping: bool,
    /// An instance has returned at the end of its records.
    pub is_finished: bool,
    pub lags: BTreeMap<String, u64>,
    /// The one without a name is why the last instance ended.
    pub problems: BTreeMap<String, String>,
}

pub struct Submitted {
    pub ticket: u64,
    pub chunk: Chunk,
    pub is_urgent: bool,
}

impl State {
    fn for_source(&self) -> IntakeState {
        let bytes: usize = self.queue.iter().map(|submitted| submitted.chunk.records.data.len()).sum();
        match () {
            () if self.is_stopping || self.is_broken => IntakeState::Stopping,
            () if !self.has_room => IntakeState::HeldBack,
            () if bytes >= GIANT_BYTES || self.queue.len() >= CHUNKS_MAX => IntakeState::Busy,
            () => IntakeState::Open,
        }
    }
}

impl Feed {
    pub fn new(wake_intake: impl Fn() + Send + Sync + 'static) -> Feed {
        Feed { state: Mutex::default(), bell: smol::channel::bounded(1), wake_intake: Box::new(wake_intake) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Rings the bell if that changes what the source sees.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let (before, result) = ((state.for_source(), state.synced), change(&mut state));
        if before != (state.for_source(), state.synced) {
            let _ = self.bell.0.try_send(());
        }
        result
    }
}

/// The intake's side.
impl Feed {
    pub fn take(&self) -> Option<Submitted> {
        self.change(|state| state.queue.pop_front())
    }

    pub fn is_empty(&self) -> bool {
        self.state().queue.is_empty()
    }

    pub fn set_room(&self, has_room: bool) {
        self.change(|state| state.has_room = has_room);
    }

    pub fn confirm(&self, ticket: u64) {
        self.change(|state| state.synced = ticket);
    }

    /// `ticket` is not stored, so none of its instance's later ones may be confirmed.
    pub fn lose(&self, ticket: u64) {
        self.change(|state| {
            if ticket > state.base {
                state.is_broken = true;
                state.queue.clear();
            }
        });
    }

    pub fn stop(&self) {
        self.change(|state| state.is_stopping = true);
    }
}

/// The source's side.
impl Feed {
    /// Says whether an instance is to run.
    pub fn begin_instance(&self) -> bool {
        let mut state = self.state();
        (state.base, state.is_broken) = (state.issued, false);
        state.lags.clear();
        state.problems.retain(|name, _| name.is_empty());
        !state.is_stopping
    }

    /// Says whether it ended because a chunk was not stored.
    pub fn end_instance(&self, has_all: bool) -> bool {
        let mut state = self.state();
        let is_broken = state.is_broken;
        state.is_finished = has_all && !is_broken;
        drop(state);
        (self.wake_intake)();
        is_broken
    }

    pub fn has_submitted(&self) -> bool {
        let state = self.state();
        state.issued > state.base
    }

    pub fn is_stopping(&self) -> bool {
        self.state().is_stopping
    }

    pub(super) fn intake_state(&self) -> IntakeState {
        self.state().for_source()
    }

    pub(super) fn submit(&self, chunk: Chunk, is_urgent: bool) -> Option<u64> {
        let mut state = Some(self.state()).filter(|state| state.for_source() == IntakeState::Open)?;
        state.issued += 1;
        let (ticket, base) = (state.issued, state.base);
        state.queue.push_back(Submitted { ticket, chunk, is_urgent });
        drop(state);
        (self.wake_intake)();
        Some(ticket - base)
    }

    pub(super) fn synced(&self) -> u64 {
        let state = self.state();
        state.synced.saturating_sub(state.base)
    }

    pub async fn news(&self) {
        let _ = self.bell.1.recv().await;
    }

    pub(super) fn set_lag(&self, name: &str, records: Option<u64>) {
        set(&mut self.state().lags, name, records);
    }

    /// Says whether that is news.
    pub fn set_problem(&self, name: &str, problem: Option<&str>) -> bool {
        let problem = problem.map(|problem| format!("{problem:.TEXT_CHARS_MAX$}"));
        set(&mut self.state().problems, name, problem.clone()) != problem
    }
}

/// Gives the value before.
fn set<T>(map: &mut BTreeMap<String, T>, name: &str, value: Option<T>) -> Option<T> {
    let name = format!("{name:.TEXT_CHARS_MAX$}");
    let before = map.remove(&name);
    map.extend(value.filter(|_| map.len() < NAMES_MAX).map(|value| (name, value)));
    before
}
