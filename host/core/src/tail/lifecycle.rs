//! A track's life: attached to a name, lost, held by its handle, gone, forgotten.

use std::io;
use std::time::Duration;

use super::content::Content;
use super::folders::Folder;
use super::handles::Need;
use super::identify::{Claim, Found};
use super::survey::ACTIVE;
use super::track::{Reach, Rest, Track};
use super::{Tailer, names};
use crate::clock::{Now, Tick};
use crate::disk::IoResultExt;
use crate::store::state::Generation;

/// How long a file without a name is held open after its last growth, for a writer that has not
/// noticed. A deleted one takes disk space that its owner wanted back.
const DELETED_LINGER: Duration = Duration::from_secs(5);
const MOVED_LINGER: Duration = Duration::from_mins(5);
/// How long, and for how many files, the position of a removed file is kept.
const REMOVED_KEPT: Duration = Duration::from_hours(24);
const REMOVED_KEPT_MAX: usize = 1024;
/// The same for a file whose whole folder or disk is away, as a share is between mounts.
const AWAY_KEPT: Duration = Duration::from_hours(7 * 24);

impl Tailer {
    /// Gives the track the file's name.
    pub(super) fn attach(&mut self, generation: Generation, file: &Found, mut source: u16, now: Now) {
        let track = self.tracks.get_mut(&generation).expect("only known generations are passed around");
        let is_same_file =
            track.id == file.stat.id && (track.id.born_ns != 0 || self.handles.get(generation).is_some());
        if let Claim::Matched(matched) = file.claim
            && !is_same_file
            && !names::shares_stem(&file.location.text(), &track.home().text())
        {
            // It may share no more than a header with the track, so it does not join that one's series.
            (track.location, track.rare().history.home, source) = (file.location.clone(), None, matched);
            self.unsaved.insert(generation);
        }
        let (renamed, moved) =
            (track.location.text() != file.location.text(), track.location.key() != file.location.key());
        if moved || track.unnamed_ms().is_some() {
            let home = Some(track.home())
                .filter(|home| (renamed || track.history().home.is_some()) && home.key() != file.location.key());
            let rare = track.rare();
            rare.history.left_with_folder = false;
            (rare.history.home, rare.history.gone_ms, rare.held) = (home.map(|home| home.to_string()), None, None);
            self.unsaved.insert(generation);
        }
        log::debug!("{generation:x} is at {}, read up to {} of {}", file.location, track.read.offset, file.stat.size);
        if std::mem::replace(&mut track.id, file.stat.id) != file.stat.id {
            self.unsaved.insert(generation);
        }
        let unchanged = track.is_drained(&file.stat) && !track.has_redo();
        (track.location, track.source, track.reach) = (file.location.clone(), Some(source), Reach::Named);
        (track.size, track.modified_ns, track.cleared) = (file.stat.size, file.stat.modified_ns, unchanged);
        track.changed_at = if renamed { now.tick } else { now.tick_of(file.stat.modified_ns) };
        track.rest = Rest::Nothing;
        if track.first_seen_at == Tick::default() {
            track.first_seen_at = now.tick;
        }
        if let Some(folder) = self.folders.get_mut(&file.location.folder) {
            folder.names.insert(file.location.name.clone(), generation);
            folder.pending.remove(&file.location.name);
        }
        self.unchained.insert(file.location.folder.clone());
        self.handles.set_need(generation, Need::Busy);
        // A file that has just changed or moved is opened too, so that it can be followed anywhere.
        if !unchanged || (now.tick - track.changed_at < ACTIVE && !track.is_gzip()) {
            track.cleared = false;
            self.flagged.insert(generation);
            self.mark_unread(generation);
            self.turns.invalidate();
            self.note_active(generation);
        }
    }

    /// The track's file is not at its location any more or, if `truncated`, holds other content.
    pub(super) fn lose(&mut self, generation: Generation, truncated: bool) {
        let track = self.tracks.get_mut(&generation).expect("only known generations are passed around");
        if let Some(folder) = self.folders.get_mut(&track.location.folder).filter(|_| track.is_reachable() || truncated)
        {
            if track.reach == Reach::Named {
                folder.names.remove(&track.location.name);
            }
            folder.stale = true;
        }
        if track.is_reachable() {
            (track.reach, track.cleared) = (Reach::Lost, false);
            self.lost.push(generation);
            log::debug!("{generation:x} has left {}; truncated: {truncated}", track.location);
        }
        if truncated {
            track.rare().history.truncated = true;
            self.unsaved.insert(generation);
            self.close(generation);
        }
    }

    pub(super) fn close(&mut self, generation: Generation) {
        self.handles.close(generation);
        self.inflating.take_if(|inflating| inflating.generation == generation);
        self.failing.remove(&generation);
    }

    /// Comes before the first survey.
    pub fn forget_all(&mut self) {
        self.unsaved.extend(std::mem::take(&mut self.tracks).into_keys());
    }

    fn forget(&mut self, generation: Generation) {
        self.close(generation);
        self.tracks.remove(&generation);
        self.unread.remove(&generation);
        self.unsaved.insert(generation);
    }

    /// Opens the track's file, if it can still be reached.
    pub(super) fn content_of(&self, generation: Generation) -> io::Result<Option<Content>> {
        let track = &self.tracks[&generation];
        let file = match self.handles.get(generation) {
            Some(file) => Some(file.clone()),
            None if track.reach == Reach::Named => match self.disk.open(&track.location.path()).found()? {
                Some(file) if file.stat()?.id == track.id => Some(file),
                _ => None,
            },
            None => None,
        };
        Ok(file.map(|file| Content::new(file, track.is_gzip())))
    }

    /// The track's content, if its file still has it. Otherwise the track is lost.
    pub(super) fn confirm(&mut self, generation: Generation) -> io::Result<Option<Content>> {
        let Some(content) = self.content_of(generation)? else {
            self.lose(generation, false);
            return Ok(None);
        };
        if !self.tracks[&generation].is_in(content.file())? {
            self.lose(generation, true);
            return Ok(None);
        }
        Ok(Some(content))
    }

    /// Goes on through their handles with the lost tracks that have one.
    pub(super) fn hold_lost(&mut self, now: Now) {
        for generation in self.lost.clone() {
            let Some(track) = self.tracks.get_mut(&generation).filter(|track| track.reach == Reach::Lost) else {
                continue;
            };
            let folder = self.folders.get(&track.location.folder);
            if folder.is_none_or(|folder| folder.stamp.is_none() || folder.appeared_at == Some(now.tick)) {
                track.rare().history.left_with_folder = true;
            }
            let Some(file) = self.handles.get(generation) else { continue };
            let deleted = file.stat().is_ok_and(|stat| stat.deleted);
            let track = self.track_mut(generation);
            (track.reach, track.changed_at, track.rare().held) = (Reach::Held, now.tick, Some((now.unix_ms, deleted)));
            self.handles.set_need(generation, Need::Pinned);
            self.note_active(generation);
            self.flagged.insert(generation);
            self.mark_unread(generation);
        }
    }

    /// Gives up the lost tracks that no file has continued.
    pub(super) fn settle_lost(&mut self, now: Now) {
        for generation in std::mem::take(&mut self.lost) {
            let Some(track) = self.tracks.get(&generation).filter(|track| track.reach == Reach::Lost) else {
                continue;
            };
            let in_doubt = self.folders.get(&track.location.folder).is_some_and(Folder::may_hide_a_copy);
            if in_doubt || self.handles.get(generation).is_some() || self.reopen_elsewhere(generation, now.tick) {
                self.lost.push(generation);
            } else {
                self.report_gone(generation, now.tick);
                self.bury(generation, now);
            }
        }
    }

    fn report_gone(&mut self, generation: Generation, now: Tick) {
        let track = &self.tracks[&generation];
        let (location, read) = (&track.location, track.read.offset);
        let fate = if track.history().truncated { "was truncated or overwritten" } else { "was removed or moved away" };
        let unread = track.size.max(track.head.offset).saturating_sub(read);
        let is_finished_gzip = track.is_gzip() && track.progress().drained_size.is_some();
        if track.is_blank() || is_finished_gzip || self.source_at(&track.home()).is_none() {
            return;
        }
        if track.is_gzip() || track.has_redo() {
            self.warnings.alarm(now, format!("{location} {fate} before all of it was read; the rest is lost"));
        } else if unread > 0 {
            let message = format!(
                "{location} {fate} and no copy was found; at least {unread} bytes after offset {read} are lost"
            );
            self.warnings.alarm(now, message);
        } else if track.source.is_none() || track.history().truncated {
            // Nobody was watching, or a writer may have got in just before the truncation.
            let message =
                format_args!("{location} {fate} and no copy was found; anything written after offset {read} is lost");
            self.warnings.warn(now, message);
        } else {
            self.notes.log(now, log::Level::Info, format_args!("{location} {fate}, read up to offset {read}"));
        }
    }

    pub(super) fn bury(&mut self, generation: Generation, now: Now) {
        self.close(generation);
        self.unread.remove(&generation);
        self.unsaved.insert(generation);
        let track = self.track_mut(generation);
        let gone_ms = track.unnamed_ms().unwrap_or(now.unix_ms);
        let rare = track.rare();
        (rare.history.gone_ms, rare.held) = (Some(gone_ms), None);
        track.reach = Reach::Gone;
    }

    /// Closes the held files that are read, synced and quiet.
    pub(super) fn release_held(&mut self, now: Now) {
        let is_done = |generation: &Generation| {
            let track = &self.tracks[generation];
            let linger = match track.is_deleted() {
                true if self.disk.habits().handles_keep_names => Duration::ZERO,
                true => DELETED_LINGER,
                false => MOVED_LINGER,
            };
            let is_stored = track.cleared && track.rest == Rest::Nothing && !self.unsynced.contains_key(generation);
            let is_still_open =
                || track.is_deleted() && self.handles.get(*generation).is_some_and(|file| file.has_writer());
            track.reach == Reach::Held && is_stored && now.tick - track.changed_at >= linger && !is_still_open()
        };
        for generation in self.handles.pinned().filter(is_done).collect::<Vec<_>>() {
            self.bury(generation, now);
            // A copy may be waiting for it.
            if let Some(folder) =
                self.tracks.get(&generation).and_then(|track| self.folders.get_mut(&track.location.folder))
            {
                folder.stale = true;
            }
        }
    }

    /// Drops the state of files that have been gone for long.
    pub(super) fn forget_gone(&mut self, now: Now) {
        let age = |track: &Track| Some(Duration::from_millis(now.unix_ms.saturating_sub(track.history().gone_ms?)));
        let mut gone: Vec<_> =
            self.tracks.iter().filter_map(|(&generation, track)| Some((age(track)?, generation))).collect();
        gone.sort_unstable();
        let mut removed = 0;
        for (age, generation) in gone {
            let track = &self.tracks[&generation];
            let stamp = self.folders.get(&track.location.folder).and_then(|folder| folder.stamp);
            let is_away = stamp.is_none_or(|(folder, ..)| folder.device != track.id.device);
            removed += usize::from(!is_away);
            let expired = if is_away { age > AWAY_KEPT } else { age > REMOVED_KEPT || removed > REMOVED_KEPT_MAX };
            if !expired {
                continue;
            }
            // One that only the config has dropped would be sent again if its pattern came back.
            if !track.history().truncated && matches!(self.stat_named(generation), Ok(Some(_))) {
                self.track_mut(generation).rare().history.gone_ms = Some(now.unix_ms);
            } else {
                self.forget(generation);
            }
        }
    }
}
