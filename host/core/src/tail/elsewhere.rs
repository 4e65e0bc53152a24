//! The last places to look for a lost file, outside the folders that patterns lead into.

use std::path::{Path, PathBuf};

use super::track::Track;
use super::{Tailer, names};
use crate::clock::Tick;
use crate::disk::Kind;
use crate::store::state::Generation;

const SUBFOLDERS_MAX: usize = 16;
const FILES_MAX: usize = 64;

impl Tailer {
    /// Opens the track's file where its link used to lead, or in a folder just below its own, where
    /// logrotate's `olddir` puts it. Says whether the track has a handle now.
    pub(super) fn reopen_elsewhere(&mut self, generation: Generation, now: Tick) -> bool {
        let track = &self.tracks[&generation];
        // A file that was watched until it went has nothing more to give.
        let was_watched = track.source.is_some() && track.size <= track.read.offset && !track.history().truncated;
        let Some(source) = self.source_at(&track.home()) else { return false };
        let target = track.history().link_target.as_ref().map(PathBuf::from);
        let below = if was_watched { Vec::new() } else { self.files_below(track) };
        let holds_track = |path: PathBuf| {
            let file = self.disk.open(&path).ok()?;
            let is_same_file = file.stat().ok()?.id == track.id && !track.history().truncated;
            let is_copy = track.history().truncated && track.read.offset > 0 && !self.is_matched(&path);
            ((is_same_file || is_copy) && track.is_in(&file).ok()?).then_some(file)
        };
        let Some(file) = target.into_iter().chain(below).find_map(holds_track) else { return false };
        self.handles.keep(generation, &file, now);
        self.track_mut(generation).source = Some(source);
        self.handles.get(generation).is_some()
    }

    fn is_matched(&self, path: &Path) -> bool {
        self.source_at(&super::track::Location::of(path)).is_some()
    }

    /// Those that have the track's inode or the stem of its name. A folder that cannot be listed has none.
    fn files_below(&self, track: &Track) -> Vec<PathBuf> {
        let (name, mut folders, mut files) = (track.location.text(), Vec::new(), Vec::new());
        let _ = self.disk.list(&track.location.folder, &mut |entry| {
            if entry.kind == Kind::Folder && folders.len() < SUBFOLDERS_MAX {
                folders.push(track.location.folder.join(entry.name));
            }
        });
        for folder in folders {
            let _ = self.disk.list(&folder, &mut |entry| {
                let is_likely = files.len() < FILES_MAX && names::shares_stem(&entry.name.to_string_lossy(), &name);
                if entry.kind == Kind::File && (is_likely || entry.index == Some(track.id.index[0])) {
                    files.push(folder.join(entry.name));
                }
            });
        }
        files
    }
}
