//! The tailer's part in removing delivered files. Every doubt keeps the file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::Tailer;
use super::content::{Content, Ending};
use super::track::{Location, Reach, Track};
use crate::clock::Now;
use crate::disk::{Disk, FileId};
use crate::store::state::Generation;

/// A file as it was when it was found old enough.
#[derive(Clone)]
pub struct OldFile {
    pub path: PathBuf,
    id: FileId,
    size: u64,
    modified_ns: i64,
    /// The path that it was written under.
    home: PathBuf,
    /// For a gzip file, how much of its content was read.
    inflated_bytes: Option<u64>,
}

/// The same for the paths that one file's content may have had.
pub fn series_of(path: &Path) -> u64 {
    Location::of(path).series()
}

impl Tailer {
    /// The source's files that have not changed since `before_ns`, without the newest of each series.
    pub fn old_files(&self, source: usize, before_ns: i64) -> Vec<OldFile> {
        let named =
            || self.followed().filter(|track| track.reach == Reach::Named && track.source == Some(source as u16));
        let mut newest = BTreeMap::new();
        for track in named() {
            let age = newest.entry(track.home().series()).or_insert_with(|| track.age());
            *age = track.age().max(*age);
        }
        let is_old = |track: &&Track| track.modified_ns < before_ns && track.age() < newest[&track.home().series()];
        let old_file = |track: &Track| OldFile {
            path: track.location.path(),
            id: track.id,
            size: track.size,
            modified_ns: track.modified_ns,
            home: track.home().path(),
            inflated_bytes: track.is_gzip().then_some(track.read.offset),
        };
        named().filter(is_old).map(old_file).collect()
    }

    /// Keeps the files that this tailer does not want, and those that it has read from their first
    /// byte to their last if `is_delivered` agrees. That is given the generation and its series.
    pub fn retain_finished(&self, files: &mut Vec<OldFile>, is_delivered: impl Fn(Generation, [u64; 2]) -> bool) {
        let by_id: BTreeMap<_, _> = (self.tracks.iter().filter(|(_, track)| track.reach != Reach::Gone))
            .map(|(&generation, track)| (track.id, (generation, track)))
            .collect();
        files.retain(|file| match by_id.get(&file.id) {
            None => [&file.path, &file.home].iter().all(|path| self.source_at(&Location::of(path)).is_none()),
            Some(&(generation, track)) => {
                (track.size, track.modified_ns) == (file.size, file.modified_ns)
                    && (track.start.offset, track.unread_bytes()) == (0, 0)
                    && file.inflated_bytes.is_none_or(|bytes| bytes == track.read.offset)
                    && !track.has_redo()
                    && is_delivered(generation, [track.location.series(), track.home().series()])
            }
        });
    }

    /// Or else the next start would warn that they vanished while nobody was watching.
    pub fn note_removed(&mut self, files: &[OldFile], now: Now) {
        let removed: BTreeSet<_> = files.iter().map(|file| (file.id, file.size, file.modified_ns)).collect();
        let tracks = self.tracks.iter().filter(|(_, track)| {
            track.reach != Reach::Gone && removed.contains(&(track.id, track.size, track.modified_ns))
        });
        for generation in Vec::from_iter(tracks.map(|(&generation, _)| generation)) {
            self.lose(generation, false);
            self.bury(generation, now);
        }
    }
}

impl OldFile {
    /// Says whether it was removed. It is not if it has changed, is a link, or is open for writing.
    pub fn remove(&self, disk: &dyn Disk) -> io::Result<bool> {
        let file = disk.open(&self.path)?;
        if let Some(read_bytes) = self.inflated_bytes {
            // An archive counts as drained even if it is cut short or corrupt.
            let mut content = Content::new(file.clone(), true);
            if content.end()?.offset != read_bytes || !matches!(content.ending(), Some((_, Ending::Complete))) {
                return Ok(false);
            }
        }
        if file.has_writer() || disk.link_target(&self.path).is_some() {
            return Ok(false);
        }
        let stat = disk.stat(&self.path)?;
        if (stat.id, stat.size, stat.modified_ns) != (self.id, self.size, self.modified_ns) {
            return Ok(false);
        }
        disk.remove(&self.path).map(|()| true)
    }
}
