//! Where reading stands. These types are stored with postcard, which names nothing: the order of
//! fields and variants is the format. Only a new last variant is a compatible change.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::FileId;

/// One life of a file's content. It is random, follows the content through renames and copies, and
/// is new after a truncation or replacement.
pub type Generation = u64;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Change {
    File(Generation, Box<FileState>),
    ForgetFile(Generation),
    Source(String, SourceState),
    /// The sinks that have a journal, which tells a lost journal from a new sink.
    Sinks(Vec<String>),
    /// The entry's records are this sink's replayed dead letters, which the other sinks pass over.
    OnlyFor(String),
}

/// A fingerprint: an offset in a file's content, and a hash of the bytes just before it.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Mark {
    pub offset: u64,
    #[serde(with = "postcard::fixint::le")]
    pub hash: u64,
}

impl Mark {
    /// The most bytes that a mark covers.
    pub const BYTES: usize = 1024;

    /// `before` ends at `offset`, and reaches back to the start or by at least [`Mark::BYTES`].
    pub fn new(offset: u64, before: &[u8]) -> Mark {
        let covered = &before[before.len().saturating_sub(Mark::BYTES)..];
        Mark { offset, hash: if offset == 0 { 0 } else { xxh3_64(covered) } }
    }

    pub fn of_head(head: &[u8]) -> Mark {
        Mark::new(head.len() as u64, head)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FileState {
    /// Only a hint for finding the file again.
    pub path: String,
    pub id: FileId,
    pub progress: Progress,
    /// The last line end that was seen, read or not. It tells apart files that share a long header.
    pub seen: Mark,
    /// Where reading began.
    pub start: Mark,
    pub history: History,
}

/// What reading changes.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Progress {
    /// The first bytes. Once any are read, it covers no unread ones.
    pub head: Mark,
    /// Everything before this is in the WAL or in dead letters.
    pub read: Mark,
    /// `read` is inside a line that is too long.
    pub in_long_line: bool,
    /// Whatever was written under this file's name up to this time belongs to this file or to an
    /// earlier one. By the file system's clock.
    pub since_ns: i64,
    /// For a gzip file that was read to its end, its size on disk.
    pub drained_size: Option<u64>,
    /// Parts to read again, because the WAL lost them.
    pub redo: Vec<Redo>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Redo {
    pub from: u64,
    pub to: u64,
    pub in_long_line: bool,
}

/// What has happened to a file. Most have no history.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct History {
    /// The path that it was written under, once it has been rotated away from there.
    pub home: Option<String>,
    /// If its path is a link, where that led when the file was found.
    pub link_target: Option<String>,
    /// For a gzip file, a mark in its compressed bytes.
    pub gzip: Option<Mark>,
    /// The end of a copy that was seen beside the file. Reading may pass it, and then this is all
    /// that tells the copy from a new file once the original is truncated.
    pub copy_end: Option<Mark>,
    /// The file with `id` holds other content now.
    pub truncated: bool,
    /// It lost its name because its whole folder went.
    pub left_with_folder: bool,
    /// When it was found to have no name.
    pub gone_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct SourceState {
    /// When the source first ran.
    pub started_ns: i64,
    /// How many records have failed while none has passed. `None` once one has.
    pub failures: Option<u32>,
}

/// The bytes of a file that one or more WAL entries were made from.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Span {
    pub generation: Generation,
    pub from: u64,
    pub to: u64,
}
