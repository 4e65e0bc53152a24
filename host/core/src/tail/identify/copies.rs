//! Copies: waiting for one that is being made, and moving a track over to it.

use std::io;
use std::time::Duration;

use super::pending::Doubt;
use super::{Claim, Found, Pending, Sample};
use crate::clock::{Now, Tick};
use crate::store::state::{Generation, Mark};
use crate::tail::content::{Content, Ending, Format};
use crate::tail::track::{Reach, Track};
use crate::tail::{Tailer, names};

/// How long a twin waits after it stops growing. A rotation truncates the original only once its
/// copy is synced, so a twin with a related name waits longer, and longer still if it is large.
const TWIN_WAIT: Duration = Duration::from_secs(1);
pub const COPY_WAIT: Duration = Duration::from_secs(10);
const COPY_BYTES_PER_SECOND: u64 = 10 << 20;
/// A twin that keeps growing this much longer is a second output of the same writer.
const MIRROR_WAIT: Duration = Duration::from_secs(30);
/// A gzip file that stops short for this long is taken as it is.
const GZIP_WAIT: Duration = Duration::from_secs(5);
/// One that grows for this long is a log that is written compressed.
const GZIP_GROWTH_MAX: Duration = Duration::from_mins(10);

impl Tailer {
    /// A compressor reads its input long before the output shows it, so an unfinished archive says
    /// nothing about how far it reaches.
    pub(super) fn unfinished_gzip(
        &self,
        file: &Found,
        sample: &mut Sample,
        relatives: &[Generation],
        pending: &Pending,
        now: Tick,
    ) -> io::Result<Option<Doubt>> {
        let name = file.location.text();
        let is_named = |track: &Track| track.reach == Reach::Named && track.location.text() == names::without_gz(&name);
        let is_input =
            |track: &Track| track.is_reachable() && !track.is_gzip() && (track.is_rotated() || is_named(track));
        let inputs: Vec<_> = relatives.iter().copied().filter(|other| is_input(&self.tracks[other])).collect();
        let quiet = now - pending.changed_at;
        let is_cut = |content: &Content| matches!(content.ending(), Some((_, Ending::Cut)));
        let unfinished = if quiet >= GZIP_WAIT || now - pending.first_seen_at >= GZIP_GROWTH_MAX {
            false
        } else if sample.format == Format::Blank || is_cut(&sample.content) {
            true
        } else if quiet.is_zero() && inputs.iter().any(|input| is_named(&self.tracks[input])) {
            // Not decompressed while it may still be growing.
            true
        } else {
            !relatives.is_empty() && sample.content.end().map(|_| is_cut(&sample.content))?
        };
        Ok(unfinished.then_some(Doubt::Unfinished { inputs }))
    }

    /// Gives no doubt once the twin has waited long enough to count as a file of its own.
    pub(super) fn weigh_twin(
        &mut self,
        file: &Found,
        original: Generation,
        end: Mark,
        is_gzip: bool,
        pending: &Pending,
        now: Tick,
    ) -> Option<Doubt> {
        if self.tracks[&original].is_blank()
            && self.tracks[&original].reach == Reach::Named
            && end.offset > 0
            && !pending.has_failed_long()
        {
            // It has grown since it was looked at, and is about to become another track.
            self.flagged.insert(original);
            return Some(Doubt::Unexamined);
        }
        let related = names::shares_stem(&file.location.text(), &self.tracks[&original].home().text());
        if end.offset > 0
            && self.tracks[&original].history().copy_end != Some(end)
            && (related || self.tracks[&original].history().copy_end.is_none())
        {
            self.track_mut(original).rare().history.copy_end = Some(end);
            self.unsaved.insert(original);
        }
        let wait =
            if related { COPY_WAIT + Duration::from_secs(end.offset / COPY_BYTES_PER_SECOND) } else { TWIN_WAIT };
        let until = wait_ends(pending, wait);
        if end.offset > 0 && (is_gzip || (now >= until && !matches!(file.claim, Claim::Matched(_)))) {
            return Some(Doubt::Skipped { copy_of: Some(original) });
        }
        if now >= until && end.offset > 0 {
            self.warn_of_repeat(file, original, now);
        }
        (now < until).then_some(Doubt::Twin { original, until })
    }

    /// Whether the file is named as rsync and editors name a new version before they move it in.
    pub(super) fn may_replace(&self, file: &Found, original: Generation) -> bool {
        let (track, name) = (&self.tracks[&original], file.location.text());
        let is_live = track.reach == Reach::Named && !track.is_rotated() && track.read.offset > 0;
        is_live
            && file.claim.is_wanted()
            && name.contains(&*track.location.text())
            && names::rotated_from(&name).is_empty()
            && track.location.name != file.location.name
    }

    pub(super) fn weigh_new_version(
        &mut self,
        file: &Found,
        original: Generation,
        pending: &Pending,
        now: Tick,
    ) -> Option<Doubt> {
        let until = wait_ends(pending, COPY_WAIT);
        if now >= until {
            self.warn_of_repeat(file, original, now);
        }
        (now < until).then_some(Doubt::Twin { original, until })
    }

    fn warn_of_repeat(&mut self, file: &Found, original: Generation, now: Tick) {
        let (twin, original) = (&file.location, &self.tracks[&original].location);
        let message = format_args!("{twin} repeats {original}, which is still there; sending it as a file of its own");
        self.warnings.warn(now, message);
    }

    /// A file that is being copied back into a folder that has just returned matches no track until
    /// it is whole.
    pub(super) fn restore_under_way(
        &self,
        file: &Found,
        relatives: &[Generation],
        pending: &Pending,
        now: Now,
    ) -> Option<Doubt> {
        let was_here = |track: &Track| track.may_return_to(&file.location) && track.read.offset > file.stat.size;
        let is_new_folder =
            self.folders.get(&file.location.folder)?.appeared_at.is_some_and(|at| now.tick - at < MIRROR_WAIT);
        let is_fresh = now.tick - now.tick_of(file.stat.modified_ns) < TWIN_WAIT;
        let is_early = now.tick < wait_ends(pending, TWIN_WAIT);
        (is_new_folder && is_fresh && is_early && relatives.iter().any(|other| was_here(&self.tracks[other])))
            .then_some(Doubt::Returning)
    }

    /// A file that was written after a track had gone is not its copy, however alike the two are.
    pub(super) fn may_adopt(&self, generation: Generation, file: &Found, is_gzip: bool, pending: &Pending) -> bool {
        let track = &self.tracks[&generation];
        let is_known = track.read.offset > 0 || (!track.is_blank() && !track.is_gzip());
        if !is_known || (track.history().truncated && track.id.is_on_any_device(file.stat.id)) {
            return false;
        }
        let is_back = track.may_return_to(&file.location)
            || (track.location == file.location && track.id.is_on_any_device(file.stat.id));
        let predates =
            track.unnamed_ms().is_none_or(|unnamed_ms| file.stat.modified_ns / 1_000_000 <= unnamed_ms as i64);
        let is_near = names::shares_stem(&file.location.text(), &track.home().text())
            || (matches!(file.claim, Claim::Matched(_)) && track.read.offset > 0);
        is_near && (predates || is_back || is_gzip || pending.original() == Some(generation))
    }

    /// Moves the track to the file if that has the track's content.
    pub(super) fn adopt(
        &mut self,
        generation: Generation,
        file: &Found,
        sample: &mut Sample,
        now: Now,
    ) -> io::Result<bool> {
        let track = &self.tracks[&generation];
        let Some(source) = self.source_after_move(track, file) else { return Ok(false) };
        let mut progress = track.progress();
        // A copy may have grown since it was sampled, up to the moment of the truncation.
        sample.head = sample.content.head()?;
        let has_read = sample.content.has(progress.head)? && sample.content.has(progress.read)?;
        let (ahead, mut seen) = (track.mark_ahead(), track.seen);
        if !(has_read && sample.content.has(ahead)?) {
            // Lines written between the copy and the truncation are not in the copy.
            seen = sample.content.end()?;
            let (home, name) = (track.home(), file.location.text());
            let is_rotated_name = names::rotated_from(&name).iter().any(|live| *live == home.text());
            let is_copy = home != file.location && (track.history().truncated || is_rotated_name);
            let is_short = has_read && seen.offset < ahead.offset && progress.read.offset > 0;
            if !(is_copy && (is_short || track.history().copy_end == Some(seen))) {
                return Ok(false);
            }
            if progress.read.offset > seen.offset {
                // If it grows after all, the rest of a line that it has cut is no record.
                let cuts_line = !sample.is_gzip && sample.content.last_line_mark(seen.offset)? != Some(seen);
                (progress.read, progress.in_long_line) = (seen, cuts_line && seen.offset > 0);
            }
            progress.head = Mark::of_head(&sample.head[..sample.head.len().min(progress.head.offset as usize)]);
        }
        let gzip = sample.compressed_end()?;
        let all_read = sample.content.ending().is_some_and(|(length, _)| length == progress.read.offset);
        progress.drained_size = all_read.then_some(file.stat.size);

        self.close(generation);
        let track = self.track_mut(generation);
        track.set_progress(progress);
        track.seen = seen;

        let history = &mut track.rare().history;
        (history.gzip, history.copy_end, history.truncated) = (gzip, None, false);
        self.unsaved.insert(generation);
        self.attach(generation, file, source, now);
        Ok(true)
    }
}

/// When a file has stopped growing for `wait`, or has grown for too long to be a copy.
fn wait_ends(pending: &Pending, wait: Duration) -> Tick {
    (pending.changed_at + wait).min(pending.first_seen_at + wait + MIRROR_WAIT)
}
