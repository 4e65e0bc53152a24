//! Deciding what a file with an unknown id is: a track's copy, a twin, a new track, or of no interest.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::io;

use super::copies::COPY_WAIT;
use super::pending::Doubt;
use super::relatives::Kinship;
use super::{Claim, Found, Index, Pending, Sample};
use crate::clock::Now;
use crate::store::state::Mark;
use crate::tail::content::Format;
use crate::tail::track::{Location, Reach, Track};
use crate::tail::{Tailer, names};

impl Tailer {
    pub(super) fn match_by_content(&mut self, mut file: Found, may_continue: bool, index: &mut Index, now: Now) {
        let earlier =
            self.folders.get_mut(&file.location.folder).and_then(|folder| folder.pending.remove(&file.location.name));
        if let Claim::Sibling { source, home, wanted: false } = &file.claim
            && (earlier.as_ref().is_some_and(|earlier| earlier.wanted) || self.was_missed(&file, *source, home, index))
        {
            file.claim = Claim::Sibling { source: *source, home: home.clone(), wanted: true };
        }
        // A fresh sibling may be a copy in the making, whose end has to be remembered.
        let is_fresh =
            matches!(file.claim, Claim::Sibling { .. }) && now.tick - now.tick_of(file.stat.modified_ns) < COPY_WAIT;
        if !(file.claim.is_wanted() || may_continue || is_fresh || earlier.is_some()) {
            return;
        }
        let mut pending = Pending::after(earlier, &file.stat, file.claim.is_wanted(), now.tick);
        let reach_of = |original| self.tracks.get(&original).map_or(Reach::Gone, |original| original.reach);
        let doubt = match pending.standing_doubt(now.tick, reach_of) {
            Some(doubt) => Ok(Some(doubt)),
            None => self.examine(&file, &pending, index, now),
        };
        match doubt {
            Ok(None) => return,
            Ok(Some(doubt)) => {
                log::debug!("{} waits: {doubt:x?}", file.location);
                pending.set_doubt(doubt, now.tick);
            }
            Err(error) => pending.set_unreadable(&file.location, &error, now.tick, &mut self.warnings),
        }
        if let Some(folder) = self.folders.get_mut(&file.location.folder) {
            folder.pending.insert(file.location.name, pending);
        }
    }

    /// Whether a sibling was written under the name `home` after the last file that was read there.
    /// It cannot have been once something is read of the file that is there now, unless the two
    /// start alike, and what was read is their common header.
    fn was_missed(&mut self, sibling: &Found, source: u16, home: &Location, index: &Index) -> bool {
        let (since_ns, stat) = (self.since_ns(source, home, index), sibling.stat);
        if stat.modified_ns <= since_ns || (stat.id.born_ns != 0 && stat.id.born_ns < since_ns) {
            return false;
        }
        let is_alike = |life| self.tracks.get(&life).is_some_and(|life| names::has_inner_number(&life.location.text()));
        if names::has_inner_number(&sibling.location.text()) && !index.at(home).any(is_alike) {
            return false;
        }
        let Some(&current) = self.folders.get(&home.folder).and_then(|folder| folder.names.get(&home.name)) else {
            return true;
        };
        let Track { head, read, .. } = *self.tracks[&current];
        let starts_alike =
            |sample: Sample| sample.head.get(..head.offset as usize).is_none_or(|start| Mark::of_head(start) == head);
        read.offset == 0
            || sibling.sample(&*self.disk).map_or(true, starts_alike)
            || !matches!(self.confirm(current), Ok(Some(_)))
    }

    pub(in crate::tail) fn since_ns(&self, source: u16, home: &Location, index: &Index) -> i64 {
        let lives = index.at(home).filter_map(|generation| self.tracks.get(&generation));
        lives.map(|track| track.since_ns).fold(self.sources[usize::from(source)].started_ns, i64::max)
    }

    /// Makes the file a track, or gives the reason why not yet.
    fn examine(&mut self, file: &Found, pending: &Pending, index: &mut Index, now: Now) -> io::Result<Option<Doubt>> {
        let mut sample = file.sample(&*self.disk)?;
        if let Format::Other(archive) = sample.format {
            if file.claim.is_wanted() {
                let message =
                    format!("{} is an archive ({archive}); only gzip can be read, so it is skipped", file.location);
                self.warnings.alarm(now.tick, message);
            }
            return Ok(Some(Doubt::Skipped { copy_of: None }));
        }
        let is_skipped_anyway = matches!(file.claim, Claim::Matched(source) if self.starts_at_end(source));
        if !is_skipped_anyway {
            match self.relate(file, &mut sample, pending, index, now)? {
                Relation::Adopted => return Ok(None),
                Relation::Open(doubt) => return Ok(Some(doubt)),
                Relation::None => {}
            }
        }
        if file.claim.is_wanted() {
            let generation = self.start_track(file, &mut sample, index, now)?;
            self.warn_of_replacement(file, index, now);
            index.add(generation, &self.tracks[&generation]);
            // Its predecessors' last lines must be seen no later than its first.
            self.flagged.extend(index.at(&file.location));
        }
        Ok(None)
    }

    /// An edit in place, as by `sed -i`, looks just like this, and its lines are then sent twice.
    fn warn_of_replacement(&mut self, file: &Found, index: &Index, now: Now) {
        let was_replaced = |track: &Track| {
            let has_just_gone =
                track.reach == Reach::Held && track.is_deleted() && track.unnamed_ms() == Some(now.unix_ms);
            has_just_gone && track.location == file.location && track.read.offset > 0
        };
        if file.stat.size > 0
            && index.at(&file.location).filter_map(|life| self.tracks.get(&life)).any(|life| was_replaced(life))
        {
            let message = format_args!("{} was replaced by other content, which is read from its start", file.location);
            self.warnings.warn(now.tick, message);
        }
    }

    fn relate(
        &mut self,
        file: &Found,
        sample: &mut Sample,
        pending: &Pending,
        index: &mut Index,
        now: Now,
    ) -> io::Result<Relation> {
        let may_wait = !pending.has_failed_long();
        if may_wait && self.live_file_is_unknown(file)? {
            return Ok(Relation::Open(Doubt::Unexamined));
        }
        let relatives = self.relatives(file, &sample.head, index);
        if sample.is_gzip
            && let Some(doubt) = self.unfinished_gzip(file, sample, &relatives, pending, now.tick)?
        {
            return Ok(Relation::Open(doubt));
        }
        if let Some(doubt) = self.restore_under_way(file, &relatives, pending, now) {
            return Ok(Relation::Open(doubt));
        }
        let mut orphans = Vec::new();
        for generation in relatives {
            match self.kinship(generation, file, sample) {
                // The stronger evidence, since an orphan's marks may cover no more than a header.
                Ok(Kinship::Twin(end)) if self.tracks[&generation].may_be_copied_to(&file.location) => {
                    let is_of_interest = !matches!(file.claim, Claim::Stray);
                    let doubt = is_of_interest
                        .then(|| self.weigh_twin(file, generation, end, sample.is_gzip, pending, now.tick));
                    return Ok(doubt.flatten().map_or(Relation::None, Relation::Open));
                }
                Ok(Kinship::Longer) if self.may_replace(file, generation) => {
                    return Ok(self
                        .weigh_new_version(file, generation, pending, now.tick)
                        .map_or(Relation::None, Relation::Open));
                }
                Ok(Kinship::Orphan) if self.may_adopt(generation, file, sample.is_gzip, pending) => {
                    orphans.push(generation)
                }
                Err(error) if may_wait => return Err(error),
                // A relative that stays unreadable must not keep this file from being read.
                _ => {}
            }
        }
        orphans.sort_by_key(|orphan| Reverse(self.tracks[orphan].read.offset));
        for generation in orphans {
            let orphan = &self.tracks[&generation];
            let is_stale = self.folders.get(&orphan.location.folder).is_some_and(|folder| folder.stale);
            if may_wait && is_stale && orphan.reach == Reach::Lost && !orphan.history().truncated {
                // It may only have been renamed, which the next listing will show.
                return Ok(Relation::Open(Doubt::Unexamined));
            }
            if self.adopt(generation, file, sample, now)? {
                index.add(generation, &self.tracks[&generation]);
                return Ok(Relation::Adopted);
            }
        }
        Ok(Relation::None)
    }

    /// Whether the file may be a copy of one that is not a track yet, and so was not compared with it.
    fn live_file_is_unknown(&mut self, file: &Found) -> io::Result<bool> {
        for live in names::rotated_from(&file.location.text()).iter().map(OsStr::new) {
            let Some(folder) = self.folders.get(&file.location.folder) else { break };
            let is_unknown = match (folder.names.get(live), folder.pending.get(live)) {
                (Some(&track), _) => self.confirm(track)?.is_none(),
                (None, Some(pending)) => pending.is_unexamined(),
                (None, None) => folder.stale,
            };
            if is_unknown {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// What a file has to do with the known tracks.
enum Relation {
    /// A track goes on in it.
    Adopted,
    Open(Doubt),
    None,
}
