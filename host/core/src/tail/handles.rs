//! The open log files, of which there are never more than a cap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Tick;
use crate::disk::{File, Habits};
use crate::store::state::Generation;

/// An open file keeps its disk from being unmounted, so an idle one is closed.
const IDLE_MAX: Duration = Duration::from_mins(5);
/// On Windows it also keeps its folder from being renamed, and its name taken after a deletion that
/// the system does not report.
const IDLE_MAX_IF_IN_THE_WAY: Duration = Duration::from_secs(3);

/// How much a handle is needed, least first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Need {
    Idle,
    /// The file has unread bytes.
    Busy,
    /// It is the only way left to the file.
    Pinned,
}

struct Handle {
    file: Arc<dyn File>,
    used_at: Tick,
    need: Need,
}

pub struct Handles {
    open: BTreeMap<Generation, Handle>,
    cap: usize,
}

impl Handles {
    pub fn new(cap: usize) -> Handles {
        Handles { open: BTreeMap::new(), cap }
    }

    pub fn get(&self, generation: Generation) -> Option<&Arc<dyn File>> {
        self.open.get(&generation).map(|handle| &handle.file)
    }

    pub fn pinned(&self) -> impl Iterator<Item = Generation> {
        self.open.iter().filter(|(_, handle)| handle.need == Need::Pinned).map(|(&generation, _)| generation)
    }

    pub fn has_room(&self) -> bool {
        self.open.len() < self.cap || self.open.values().any(|handle| handle.need == Need::Idle)
    }

    /// Keeps `file` open, in place of the handle that is needed least if need be.
    pub fn keep(&mut self, generation: Generation, file: &Arc<dyn File>, now: Tick) {
        if let Some(handle) = self.open.get_mut(&generation) {
            (handle.used_at, handle.need) = (now, handle.need.max(Need::Busy));
            return;
        }
        if self.open.len() >= self.cap {
            let least = self.open.iter().min_by_key(|(_, handle)| (handle.need, handle.used_at));
            let Some((&least, _)) = least.filter(|(_, handle)| handle.need != Need::Pinned) else {
                return;
            };
            self.open.remove(&least);
        }
        self.open.insert(generation, Handle { file: file.clone(), used_at: now, need: Need::Busy });
    }

    pub fn set_need(&mut self, generation: Generation, need: Need) {
        self.open.entry(generation).and_modify(|handle| handle.need = need);
    }

    pub fn close(&mut self, generation: Generation) {
        self.open.remove(&generation);
    }

    pub fn close_idle(&mut self, habits: Habits, now: Tick) {
        let idle_max = if habits.handles_keep_names { IDLE_MAX_IF_IN_THE_WAY } else { IDLE_MAX };
        self.open.retain(|_, handle| handle.need != Need::Idle || now - handle.used_at < idle_max);
    }
}
