//! What one APPID keeps on disk. `docs/storage.md` gives the byte layouts.

pub mod dead_letters;
pub mod journal;
pub mod letter_files;
pub mod state;
pub mod wal;

pub(crate) mod damage;
pub(crate) mod positions;

mod frame;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use self::journal::Journal;
use crate::activity::Activity;
use crate::disk::{Disk, IoResultExt};

/// The version of frames and dead letters.
pub const FORMAT: u8 = 1;
/// The version of a data folder whose WAL may hold [`state::Change::OnlyFor`].
pub const FORMAT_WITH_REPLAYS: u8 = 2;

/// A point in the WAL. Neither number is ever reused for what a sink may have seen.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Place {
    /// The entry that holds the record, or an earlier one.
    pub offset: u64,
    /// How many records come before.
    pub record: u64,
}

/// One APPID's folder, and what its intake and its outboxes tell each other.
pub struct Store {
    pub(crate) disk: Arc<dyn Disk>,
    root: PathBuf,
    shared: Mutex<Shared>,
}

#[derive(Default)]
pub(crate) struct Shared {
    /// Each segment's start, and its end as far as it is synced.
    pub segments: BTreeMap<u64, u64>,
    /// Sinks read up to here.
    pub synced: Place,
    /// Each sink's journal, as stored.
    pub journals: BTreeMap<String, Journal>,
    /// Reading is paused for lack of room, so sinks should not wait for fuller batches.
    pub pressed: bool,
    /// A sink has left a note in `damaged`.
    pub damage_noted: bool,
    pub spill_bytes: u64,
    pub activity: Activity,
}

impl Store {
    /// For looking only: the folder need not exist.
    pub fn at(disk: Arc<dyn Disk>, root: &Path) -> Arc<Store> {
        Arc::new(Store { disk, root: root.to_owned(), shared: Mutex::default() })
    }

    pub fn create(disk: Arc<dyn Disk>, root: &Path) -> io::Result<Arc<Store>> {
        let store = Store::at(disk, root);
        for folder in [root.to_owned(), store.wal(), store.journals(), store.dead_letters(), store.damaged()] {
            store.disk.create_folder(&folder).at(&folder)?;
        }
        for folder in root.ancestors().take(2) {
            store.disk.sync_folder(folder).at(folder)?;
        }
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether a pipeline has ever stored anything here.
    pub fn has_run(&self) -> io::Result<bool> {
        let names = self.disk.names(&self.wal()).found()?.unwrap_or_default();
        let has_entries = |name: &String| self.disk.stat(&self.wal().join(name)).is_ok_and(|stat| stat.size > 0);
        Ok(names.iter().any(has_entries) || self.set_aside_bytes()? > 0)
    }

    /// Changes whenever the sinks have a reason to look again.
    pub fn news(&self) -> (u64, bool) {
        let shared = self.shared();
        (shared.synced.offset, shared.pressed)
    }

    /// Counts a change in the size of a spill file towards the quota.
    pub fn count_spill(&self, bytes: i64) {
        let mut shared = self.shared();
        shared.spill_bytes = shared.spill_bytes.saturating_add_signed(bytes);
    }

    /// The bytes of everything but the WAL that counts towards the quota.
    pub(crate) fn set_aside_bytes(&self) -> io::Result<u64> {
        let mut bytes = 0;
        for folder in [self.dead_letters(), self.damaged()] {
            for name in self.disk.names(&folder).found()?.unwrap_or_default() {
                bytes += self.disk.stat(&folder.join(name)).map_or(0, |stat| stat.size);
            }
        }
        Ok(bytes)
    }

    pub(crate) fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn wal(&self) -> PathBuf {
        self.root.join("wal")
    }

    pub(crate) fn journals(&self) -> PathBuf {
        self.root.join("journals")
    }

    pub(crate) fn dead_letters(&self) -> PathBuf {
        self.root.join("dead-letters")
    }

    pub(crate) fn damaged(&self) -> PathBuf {
        self.root.join("damaged")
    }
}
