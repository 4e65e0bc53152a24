//! Finding out what has changed: sizes first, then folders.

use std::collections::BTreeSet;
use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::Tailer;
use super::track::{Reach, Rest, Track};
use crate::clock::{Now, Tick};
use crate::disk::{IoResultExt, Stat};
use crate::store::state::Generation;

/// No idle file is polled more often than this.
const SWEEP_PERIOD_MIN: Duration = Duration::from_secs(1);
const FOLDERS_PER_SWEEP: usize = 256;
/// A file that changed this recently is polled in every survey, since notifications may not
/// come: on network shares, and on Windows while the writer holds the file.
pub const ACTIVE: Duration = Duration::from_secs(30);
const ACTIVE_MAX: usize = 128;
/// What a pass finds is cleared for reading by the next. This bounds the passes over a busy folder.
const PASSES_MAX: usize = 4;

/// The polling that covers for missed notifications.
#[derive(Default)]
pub struct Sweep {
    active: BTreeSet<Generation>,
    last_at: Tick,
    /// When the last whole survey began.
    surveyed_at: Tick,
    track: Option<Generation>,
    folder: Option<Arc<PathBuf>>,
}

impl Tailer {
    /// The system says that something at `path` has changed, or that its `name` has come or gone.
    pub fn notice(&mut self, path: &Path, name_changed: bool) {
        if let Some(folder) = self.folders.get_mut(&path.to_owned()) {
            folder.check = true;
        }
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return };
        let Some(folder) = self.folders.get_mut(&parent.to_owned()) else { return };
        folder.stale |= name_changed || folder.pending.contains_key(name);
        if let Some(&generation) = folder.names.get(name) {
            self.flagged.insert(generation);
            // A rewrite can leave size and time as they were. A read checks the marks.
            if !self.tracks[&generation].is_gzip() {
                self.mark_unread(generation);
            }
        }
    }

    /// Notifications were lost.
    pub fn notice_everything(&mut self) {
        self.folders.values_mut().for_each(|folder| folder.stale = true);
        self.flagged.extend(self.tracks.keys());
    }

    /// Whether something is under way that the next survey may move on.
    pub fn is_restless(&self) -> bool {
        !self.flagged.is_empty()
            || !self.lost.is_empty()
            || !self.sweep.active.is_empty()
            || self.folders.values().any(|folder| folder.is_unsettled())
            || self.has_unread()
    }

    /// Has a track that has just changed polled in every survey for a while.
    pub(super) fn note_active(&mut self, generation: Generation) {
        let cap = if self.tracks[&generation].is_rotated() { 2 * ACTIVE_MAX } else { ACTIVE_MAX };
        if self.sweep.active.len() < cap {
            self.sweep.active.insert(generation);
        }
    }

    pub fn survey(&mut self, now: Now) {
        if !self.has_surveyed {
            self.lost =
                self.tracks.iter().filter(|(_, track)| track.reach == Reach::Lost).map(|(&lost, _)| lost).collect();
        }
        let is_active = |track: &Track| {
            track.reach == Reach::Held || (track.reach != Reach::Gone && now.tick - track.changed_at < ACTIVE)
        };
        self.sweep.active.retain(|generation| self.tracks.get(generation).is_some_and(|track| is_active(track)));
        self.flagged.extend(&self.sweep.active);
        self.flagged.extend(self.handles.pinned());
        self.sweep(now);
        for _ in 0..PASSES_MAX {
            self.pass(now);
            if self.flagged.is_empty() && self.lost.is_empty() {
                break;
            }
        }
        self.release_held(now);
        self.turns.surveyed();
        self.sweep.surveyed_at = now.tick;
        if !std::mem::replace(&mut self.has_surveyed, true) {
            self.sources.iter_mut().for_each(|source| source.is_starting = false);
            self.report_idle_sources();
        }
    }

    fn pass(&mut self, now: Now) {
        let is_rotated = |generation: &Generation| self.tracks.get(generation).is_some_and(|track| track.is_rotated());
        self.flagged.extend(self.sweep.active.iter().copied().filter(is_rotated));
        let (mut flagged, mut grown) = (Vec::from_iter(std::mem::take(&mut self.flagged)), Vec::new());
        // Rotated files last, so that all a writer put there before it moved on is seen with what followed.
        flagged.sort_by_cached_key(is_rotated);
        for generation in flagged {
            match self.refresh(generation, now.tick) {
                Ok(true) => grown.push(generation),
                Ok(false) => {}
                Err(error) => self.look_failed(generation, &error, now.tick),
            }
        }
        let found = self.list_folders(now);
        self.identify(found, now);
        for generation in grown {
            let Some(track) = self.tracks.get(&generation).filter(|track| track.is_reachable()) else {
                continue;
            };
            let in_doubt =
                self.folders.get(&track.location.folder).is_some_and(|folder| folder.casts_doubt_on(generation));
            // A track that `identify` has flagged was seen again after the folder was.
            if in_doubt || self.flagged.contains(&generation) {
                self.flagged.insert(generation);
            } else if let Err(error) = self.clear(generation, now.tick) {
                self.look_failed(generation, &error, now.tick);
            }
        }
    }

    /// Once the failure has lasted, the sweep is what tries again.
    fn look_failed(&mut self, generation: Generation, error: &io::Error, now: Tick) {
        if !self.read_failed(generation, error, now) {
            self.flagged.insert(generation);
        }
    }

    /// Looks at a track's size, and says whether that has yet to be cleared for reading.
    fn refresh(&mut self, generation: Generation, now: Tick) -> io::Result<bool> {
        let Some(track) = self.tracks.get(&generation) else { return Ok(false) };
        let stat = match (track.reach, self.handles.get(generation)) {
            (Reach::Held, Some(file)) => file.stat()?,
            (Reach::Named, _) => match self.stat_named(generation)? {
                Some(stat) => stat,
                None => {
                    self.lose(generation, false);
                    return Ok(false);
                }
            },
            _ => return Ok(false),
        };
        if stat.size < track.size_min() {
            self.lose(generation, true);
            return Ok(false);
        }
        let changed = (stat.size, stat.modified_ns) != (track.size, track.modified_ns);
        if changed && track.is_blank() && track.reach == Reach::Named {
            // Only its first bytes can tell whether it is text, an archive or a copy.
            self.lose(generation, false);
            return Ok(false);
        }
        if changed {
            // After a stall of the collector, what it sees only now may have been written long ago.
            let grew_at = self.sweep.surveyed_at;
            let track = self.track_mut(generation);
            (track.size, track.modified_ns, track.cleared) = (stat.size, stat.modified_ns, false);
            (track.changed_at, track.grew_at) = (now, grew_at);
            if std::mem::take(&mut track.superseded) {
                let folder = track.location.folder.clone();
                self.unchained.insert(folder);
            }
            self.inflating.take_if(|inflating| inflating.generation == generation);
            self.mark_unread(generation);
            self.note_active(generation);
        }
        let track = &self.tracks[&generation];
        if let Some(folder) = self.folders.get_mut(&track.location.folder) {
            folder.check |= !track.cleared;
        }
        Ok(!track.cleared)
    }

    /// The track's file, if it is still at its location.
    pub(super) fn stat_named(&self, generation: Generation) -> io::Result<Option<Stat>> {
        let track = &self.tracks[&generation];
        let stat = match (self.disk.stat(&track.location.path()).found(), self.handles.get(generation)) {
            // On Windows a deleted file keeps its name, and refuses to be opened.
            (Err(_), Some(file)) if file.stat()?.deleted => None,
            (stat, _) => stat?,
        };
        Ok(stat.filter(|stat| stat.id == track.id && !stat.deleted))
    }

    fn clear(&mut self, generation: Generation, now: Tick) -> io::Result<()> {
        let track = &self.tracks[&generation];
        if track.rest == Rest::Unread {
            let size = Some(track.size).filter(|&size| size > track.seen.offset && !track.is_gzip());
            // Taken before the older marks are confirmed, so that it cannot come from other content.
            let seen = size.zip(self.content_of(generation)?).map(|(size, mut content)| content.last_line_mark(size));
            let seen = seen.transpose()?.flatten();
            let Some(content) = self.confirm(generation)? else { return Ok(()) };
            let track = self.track_mut(generation);
            track.seen = seen.unwrap_or(track.seen);
            // Kept open, the file can still be read if it is deleted while reading is behind or paused.
            if self.handles.has_room() {
                self.handles.keep(generation, content.file(), now);
            }
        }
        self.track_mut(generation).cleared = true;
        Ok(())
    }

    fn sweep(&mut self, now: Now) {
        self.notes.poll(now.tick);
        self.warnings.poll(now.tick);
        if now.tick - self.sweep.last_at < SWEEP_PERIOD_MIN {
            return;
        }
        self.sweep.last_at = now.tick;
        let count = self.disk.habits().polls_per_second;
        let after = self.sweep.track.map_or(Unbounded, Excluded);
        let tracks: Vec<_> =
            self.tracks.range((after, Unbounded)).map(|(&generation, _)| generation).take(count).collect();
        self.sweep.track = tracks.last().copied().filter(|_| tracks.len() == count);
        self.flagged.extend(tracks);
        if self.sweep.track.is_none() {
            self.forget_gone(now);
        }

        let after = self.sweep.folder.take().map_or(Unbounded, Excluded);
        for (index, (path, folder)) in self.folders.range_mut((after, Unbounded)).take(FOLDERS_PER_SWEEP).enumerate() {
            folder.sweep(now.tick);
            self.sweep.folder = (index + 1 == FOLDERS_PER_SWEEP).then(|| path.clone());
        }
        self.handles.close_idle(self.disk.habits(), now.tick);
    }

    fn report_idle_sources(&self) {
        // Those get a message of their own.
        if self.folders.values().any(|folder| folder.stale || !folder.pending.is_empty()) {
            return;
        }
        for (index, source) in self.sources.iter().enumerate() {
            if self.tracks.values().any(|track| track.source == Some(index as u16) && track.is_reachable()) {
                continue;
            }
            for pattern in &source.files.patterns {
                let path = PathBuf::from(pattern.to_string());
                match self.disk.stat(&path) {
                    Ok(stat) if stat.kind == crate::disk::Kind::Folder => {
                        log::warn!(
                            "{pattern} is a folder; to read the files in it, write {}",
                            path.join("*").display()
                        );
                    }
                    _ => log::warn!("no file to read at {pattern} yet; waiting for one"),
                }
            }
        }
    }
}
