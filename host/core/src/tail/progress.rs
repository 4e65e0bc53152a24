//! How far reading has come.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::Tailer;
use super::track::{Rest, Track};
use crate::report::{FileReport, FilesReport};

impl Tailer {
    /// Lists up to `files_max` files, and sums up all.
    pub fn report(&self, files_max: usize) -> FilesReport {
        let mut tracks: Vec<_> = self.followed().collect();
        let (file_count, size_bytes) = (tracks.len() as u64, tracks.iter().map(|track| track.size).sum());
        let unread_bytes = tracks.iter().map(|track| track.unread_bytes()).sum();
        tracks.sort_unstable_by_key(|track| Reverse((track.unread_bytes(), track.modified_ns)));
        let file = |track: &Track| FileReport {
            path: track.location.to_string(),
            source: track.source.map(|source| self.sources[usize::from(source)].files.name.clone()).unwrap_or_default(),
            size_bytes: track.size,
            unread_bytes: track.unread_bytes(),
            waits_for_line_end: track.rest == Rest::PartLine,
            ..FileReport::default()
        };
        let patterns = self.sources.iter().flat_map(|source| &source.files.patterns);
        let unreadable = self.unreadable();
        let paths = || tracks.iter().map(|track| track.home().path()).chain(unreadable.iter().cloned());
        FilesReport {
            file_count,
            size_bytes,
            unread_bytes,
            unmatched: patterns
                .filter(|pattern| !paths().any(|path| pattern.matches(&path)))
                .map(ToString::to_string)
                .collect(),
            unreadable: unreadable.iter().map(|path| path.display().to_string()).collect(),
            files: tracks.into_iter().take(files_max).map(file).collect(),
            last_gap: self.warnings.last_alarm.clone(),
            last_warning: self.warnings.last().map(str::to_owned),
        }
    }

    pub(super) fn followed(&self) -> impl Iterator<Item = &Track> {
        self.tracks.values().map(|track| &**track).filter(|track| track.is_reachable() && track.source.is_some())
    }

    /// The files and folders at which the last look failed.
    pub fn unreadable(&self) -> Vec<PathBuf> {
        let tracks = self.failing.keys().filter_map(|generation| Some(self.tracks.get(generation)?.location.path()));
        let in_folders = self.folders.iter().flat_map(|(path, folder)| {
            let files = folder.pending.iter().filter(|(_, pending)| pending.is_unreadable());
            files.map(|(name, _)| path.join(&**name)).chain(folder.is_failing.then(|| path.to_path_buf()))
        });
        tracks.chain(in_folders).collect()
    }

    /// Whether all that the last survey saw is read, apart from what has been unreadable for long.
    pub fn is_caught_up(&self) -> bool {
        let is_waiting = |generation| {
            self.is_active(&self.tracks[generation])
                && !self.failing.get(generation).is_some_and(|failure| failure.is_passed_over())
        };
        self.has_surveyed
            && !self.unread.iter().any(is_waiting)
            && self.folders.values().all(|folder| folder.is_failing || !folder.is_unsettled())
    }
}
