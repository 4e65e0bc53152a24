//! For a sink that makes several objects of one batch, such as one for each partition.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::bindings::sink::edgebus::plugin::objects;

/// Gathered in the guest, for all keys together, before it crosses to the host.
const FLUSH_BYTES: usize = 128 << 10;

/// A batch's records, sorted by key on the host's disk. Make one in each `Sink::begin`.
pub struct Spool {
    /// Each key's piece, and how many records that holds.
    pending: BTreeMap<String, (Vec<u8>, u32)>,
    pending_bytes: usize,
    stored: Result<(), String>,
}

/// What the spool holds under one key.
pub struct Group {
    pub key: String,
    pub records: u64,
    pub bytes: u64,
}

impl Default for Spool {
    fn default() -> Self {
        Spool { pending: BTreeMap::new(), pending_bytes: 0, stored: Ok(()) }
    }
}

impl Spool {
    /// Adds the record that `write` appends. A failure to store it shows in [`next_group`](Self::next_group).
    #[inline]
    pub fn add(&mut self, key: &str, write: impl FnOnce(&mut Vec<u8>)) {
        let (piece, records) = match self.pending.get_mut(key) {
            Some(pending) => pending,
            None => {
                self.pending_bytes += key.len();
                self.pending.entry(key.to_owned()).or_default()
            }
        };
        let before = piece.len();
        write(piece);
        *records += 1;
        self.pending_bytes += piece.len() - before;
        if self.pending_bytes >= FLUSH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        for (key, (piece, records)) in std::mem::take(&mut self.pending) {
            if self.stored.is_ok() {
                self.stored = objects::spool_add(&key, &piece, records);
            }
        }
        self.pending_bytes = 0;
    }

    /// Moves to the next key in byte order, past what is unread of this one. Nothing can be added after it.
    pub fn next_group(&mut self) -> Result<Option<Group>, String> {
        self.flush();
        self.stored.clone()?;
        Ok(objects::spool_next()?.map(|objects::Group { key, records, bytes }| Group { key, records, bytes }))
    }

    /// The group's next records, whole and in the order of adding.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>, String> {
        objects::spool_read()
    }
}

/// When the record at hand entered the buffer, in microseconds since 1970 UTC. It is the same in every attempt.
pub fn arrival_us() -> i64 {
    objects::arrival_us()
}

/// Whether this attempt ends in `Sink::preview`, and not in `Sink::finish`.
pub fn is_preview() -> bool {
    objects::is_preview()
}

/// Replaces the batch's plan, on disk, so that a retry can pass over what is done. Only in `Sink::finish`.
pub fn save_plan(plan: &impl Serialize) -> Result<(), String> {
    objects::save_plan(&serde_json::to_vec(plan).map_err(|error| error.to_string())?)
}

/// Makes later batches this many times what `Sink::batching` says, so that each of their objects can fill up.
pub fn set_spread(factor: f64) {
    objects::set_spread(factor);
}
