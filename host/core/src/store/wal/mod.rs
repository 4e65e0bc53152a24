//! The write-ahead log.
//!
//! The log is one sequence of bytes, cut into segment files that are named by their first offset.
//! An entry is a [frame](super::frame): a chunk of records in the body, and in the header the file
//! position after that chunk. They are stored or lost together, which is why a file enters the log
//! exactly once.
//!
//! A record's life: the intake appends its entry and, after a group of entries, syncs. Only then
//! can sinks read it. Once no sink's stored journal needs any part of a segment, and a checkpoint
//! holds the positions in it, the segment is deleted, or while records flow, its file is written over as
//! the next segment.
//!
//! Invariants:
//!
//! - A checkpoint is taken only at the start of a segment, so the last segment is always replayed
//!   whole. If its end is torn or garbled, the positions fall back with it, and those lines are
//!   read again under the same ids.
//! - Each segment opens with a summary of the file spans that went into the one before. Damage
//!   anywhere else is repaired from that: the spans in the summary, less those of the intact
//!   entries, are what must be read again.
//! - No offset or record number that a journal mentions is ever used for anything else.

mod entry;
mod reader;
mod recovery;
mod spans;
mod writer;

use std::path::PathBuf;

pub use entry::{Addition, Header};
pub use reader::{Entry, WalReader};
pub use writer::Wal;

use super::Store;

fn segment_path(store: &Store, start: u64) -> PathBuf {
    store.wal().join(format!("{start:016x}"))
}
