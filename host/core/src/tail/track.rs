//! What the tailer keeps about one file. There can be tens of thousands, so it is small.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::Xxh3Default;

use super::content::Content;
use super::names::{self, Age};
use crate::clock::Tick;
use crate::disk::{File, FileId, Stat};
use crate::store::state::{FileState, History, Mark, Progress, Redo};

/// How long a writer may take to flush one file after it has begun the next.
const LAST_FLUSH: Duration = Duration::from_secs(1);

static NO_HISTORY: History = History {
    home: None,
    link_target: None,
    gzip: None,
    copy_end: None,
    truncated: false,
    left_with_folder: false,
    gone_ms: None,
};

/// A path in two shared parts.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Location {
    pub folder: Arc<PathBuf>,
    pub name: Arc<OsStr>,
}

impl Location {
    pub fn of(path: &Path) -> Location {
        let folder = Arc::new(path.parent().unwrap_or(Path::new("")).to_owned());
        Location { folder, name: path.file_name().unwrap_or_default().into() }
    }

    pub fn sibling(&self, name: &str) -> Location {
        Location { folder: self.folder.clone(), name: OsStr::new(name).into() }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&*self.name)
    }

    pub fn text(&self) -> Cow<'_, str> {
        self.name.to_string_lossy()
    }

    /// Equal for the files of one series.
    pub fn series(&self) -> u64 {
        self.sibling("").key() ^ names::series(&self.text())
    }

    /// Equal for equal paths, also after they were stored as text.
    pub fn key(&self) -> u64 {
        let mut hash = Xxh3Default::new();
        for part in [&self.folder.to_string_lossy(), "/", &self.text()] {
            hash.update(part.as_bytes());
        }
        hash.digest()
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path().display().fmt(out)
    }
}

/// How the file can be reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// At its location.
    Named,
    /// Only through an open handle.
    Held,
    /// It has just left its location, and is being looked for.
    Lost,
    Gone,
}

/// What is left of a file after a read that gave no record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rest {
    /// Unknown: there may be records.
    Unread,
    /// Nothing, or nothing that will ever be a record.
    Nothing,
    /// A line without its line end.
    PartLine,
    /// A multi-line record that may go on.
    OpenRecord,
}

pub struct Track {
    pub location: Location,
    pub id: FileId,
    pub head: Mark,
    pub read: Mark,
    pub seen: Mark,
    pub start: Mark,
    pub since_ns: i64,
    rare: Option<Box<Rare>>,

    /// `None` if no source matches it any more.
    pub source: Option<u16>,
    pub reach: Reach,
    pub rest: Rest,
    /// A later file of the same writer exists.
    pub superseded: bool,
    /// No copy of the file had appeared unnoticed when it had this `size`. See the module's essay.
    pub cleared: bool,
    /// As last seen.
    pub size: u64,
    pub modified_ns: i64,
    /// When it was last seen to grow, move or be superseded.
    pub changed_at: Tick,
    pub grew_at: Tick,
    pub first_seen_at: Tick,
}

#[derive(Default)]
pub struct Rare {
    pub history: History,
    pub in_long_line: bool,
    pub drained_size: Option<u64>,
    pub redo: Vec<Redo>,
    /// While it is held: when it lost its name, and whether that was by deletion. Not stored, so
    /// that a restart looks for a copy of it.
    pub held: Option<(u64, bool)>,
}

impl Track {
    pub fn new(location: Location, state: FileState) -> Track {
        let FileState { id, progress, seen, start, history, .. } = state;
        let mut track = Track {
            location,
            id,
            head: Mark::default(),
            read: Mark::default(),
            seen,
            start,
            since_ns: 0,
            rare: None,
            source: None,
            reach: if history.gone_ms.is_some() { Reach::Gone } else { Reach::Lost },
            rest: Rest::Nothing,
            superseded: false,
            cleared: false,
            size: progress.read.offset,
            modified_ns: 0,
            changed_at: Tick::default(),
            grew_at: Tick::default(),
            first_seen_at: Tick::default(),
        };
        if history != NO_HISTORY {
            track.rare().history = history;
        }
        track.set_progress(progress);
        track
    }

    pub fn state(&self) -> FileState {
        let (path, history) = (self.location.to_string(), self.history().clone());
        FileState { path, id: self.id, progress: self.progress(), seen: self.seen, start: self.start, history }
    }

    pub fn progress(&self) -> Progress {
        let rare = self.rare.as_deref();
        Progress {
            head: self.head,
            read: self.read,
            in_long_line: rare.is_some_and(|rare| rare.in_long_line),
            since_ns: self.since_ns,
            drained_size: rare.and_then(|rare| rare.drained_size),
            redo: rare.map(|rare| rare.redo.clone()).unwrap_or_default(),
        }
    }

    pub fn set_progress(&mut self, Progress { head, read, in_long_line, since_ns, drained_size, redo }: Progress) {
        (self.head, self.read, self.since_ns) = (head, read, since_ns);
        if self.rare.is_some() || in_long_line || drained_size.is_some() || !redo.is_empty() {
            let rare = self.rare();
            (rare.in_long_line, rare.drained_size, rare.redo) = (in_long_line, drained_size, redo);
        }
    }

    pub fn history(&self) -> &History {
        self.rare.as_ref().map_or(&NO_HISTORY, |rare| &rare.history)
    }

    pub fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// Where the file was written.
    pub fn home(&self) -> Location {
        self.history().home.as_ref().map_or_else(|| self.location.clone(), |home| Location::of(Path::new(home)))
    }

    /// Its place in its series.
    pub fn age(&self) -> Age {
        let rotated = self.history().home.is_some() || self.reach != Reach::Named;
        Age::of(&self.location.text(), rotated, self.modified_ns)
    }

    /// A gzip file counts in full until it is read to its end.
    pub fn unread_bytes(&self) -> u64 {
        match self.is_gzip() {
            true if self.rare.as_ref().is_some_and(|rare| rare.drained_size == Some(self.size)) => 0,
            true => self.size,
            false => self.size.saturating_sub(self.read.offset),
        }
    }

    /// Whether its writer has moved on, or will.
    pub fn is_rotated(&self) -> bool {
        self.history().home.is_some() || self.is_gzip() || self.reach != Reach::Named || self.superseded
    }

    /// No rotation copies a file back to its home, so what starts alike there is its successor.
    pub fn may_be_copied_to(&self, location: &Location) -> bool {
        self.is_reachable() && self.home() != *location
    }

    pub fn is_gzip(&self) -> bool {
        self.history().gzip.is_some()
    }

    /// Whether `file` has all of the track's marks.
    pub fn is_in(&self, file: &Arc<dyn File>) -> io::Result<bool> {
        let mut stored = Content::new(file.clone(), false);
        match self.history().gzip {
            Some(compressed) => stored.has(compressed),
            None => Ok(stored.has(self.head)? && stored.has(self.read)? && stored.has(self.mark_ahead())?),
        }
    }

    pub fn is_reachable(&self) -> bool {
        matches!(self.reach, Reach::Named | Reach::Held)
    }

    /// Whether a file at `location` that starts with what was read is this one, put back with its folder.
    /// A short file may as well have been written again, line for line.
    pub fn may_return_to(&self, location: &Location) -> bool {
        self.history().left_with_folder && self.location == *location && self.read.offset >= Mark::BYTES as u64
    }

    pub fn is_deleted(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.held.is_some_and(|(_, deleted)| deleted))
    }

    /// When an earlier survey found it to have no name.
    pub fn unnamed_ms(&self) -> Option<u64> {
        self.rare.as_ref().and_then(|rare| rare.held.map(|(since_ms, _)| since_ms).or(rare.history.gone_ms))
    }

    /// Whether it was seen to grow well after `other` had begun, which a predecessor does not.
    pub fn is_written_alongside(&self, other_first_seen_at: Tick) -> bool {
        self.grew_at > other_first_seen_at + LAST_FLUSH
    }

    /// The furthest mark in what is not read yet, or an empty one.
    pub fn mark_ahead(&self) -> Mark {
        let marks = self.history().copy_end.into_iter().chain([self.seen]);
        marks.filter(|mark| mark.offset > self.read.offset).max_by_key(|mark| mark.offset).unwrap_or_default()
    }

    /// Nothing is known of its content.
    pub fn is_blank(&self) -> bool {
        self.head.offset == 0 && self.read.offset == 0
    }

    pub fn has_redo(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| !rare.redo.is_empty())
    }

    /// Whether a file with this `stat` has no byte that is not in the WAL.
    pub fn is_drained(&self, stat: &Stat) -> bool {
        match self.is_gzip() {
            true => self.rare.as_ref().is_some_and(|rare| rare.drained_size == Some(stat.size)),
            false => self.read.offset == stat.size,
        }
    }

    /// The size below which the file must have been truncated.
    pub fn size_min(&self) -> u64 {
        if self.is_gzip() { 0 } else { self.read.offset.max(self.head.offset) }
    }
}
