//! Which track, if any, a file that is not yet one continues.
//!
//! First by file id, with the marks to confirm it. Then by content: a file that has a track's marks
//! takes over that track if the original is truncated or gone. While the original is still there, a
//! file that repeats it is a *twin*: perhaps a copy in the making, perhaps just alike. It waits.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::time::Duration;

use super::Tailer;
use super::content::{Content, Ending, Format};
use super::index::Index;
use super::names;
use super::pending::{Doubt, Pending};
use super::track::{Location, Reach, Track};
use crate::clock::{Now, Tick};
use crate::disk::Stat;
use crate::store::state::{Generation, Mark};

/// How many tracks with a name, and how many without, a file is compared with.
const NAMED_RELATIVES_MAX: usize = 8;
const UNNAMED_RELATIVES_MAX: usize = 64;
/// How long a twin waits after it stops growing. A rotation truncates the original only once its
/// copy is synced, so a twin with a related name waits longer, and longer still if it is large.
const TWIN_WAIT: Duration = Duration::from_secs(1);
const COPY_WAIT: Duration = Duration::from_secs(10);
const COPY_BYTES_PER_SECOND: u64 = 10 << 20;
/// A twin that keeps growing this much longer is a second output of the same writer.
const MIRROR_WAIT: Duration = Duration::from_secs(30);
/// A gzip file that stops short for this long is taken as it is.
const GZIP_WAIT: Duration = Duration::from_secs(5);
/// One that grows for this long is a log that is written compressed.
const GZIP_GROWTH_MAX: Duration = Duration::from_mins(10);

/// A file that is not a track.
pub struct Found {
    pub location: Location,
    pub stat: Stat,
    pub claim: Claim,
}

/// Why a file is of interest.
pub enum Claim {
    /// A pattern of this source matches it.
    Matched(u16),
    /// Its name is a rotated form of `home`, which matches. It is `wanted` if it is a life of
    /// `home` that came and went unseen.
    Sibling { source: u16, home: Box<Location>, wanted: bool },
    /// It can only continue a lost track.
    Stray,
}

impl Claim {
    fn is_wanted(&self) -> bool {
        matches!(self, Claim::Matched(_) | Claim::Sibling { wanted: true, .. })
    }
}

/// A found file, opened.
pub struct Sample {
    pub content: Content,
    pub format: Format,
    /// Of the content, so decompressed.
    pub head: Vec<u8>,
}

impl Sample {
    pub fn compressed_end(&self) -> io::Result<Option<Mark>> {
        (self.format == Format::Gzip)
            .then(|| Content::new(self.content.file().clone(), false).end())
            .transpose()
    }
}

impl Tailer {
    pub(super) fn identify(&mut self, mut found: Vec<Found>, now: Now) {
        let mut index = if found.is_empty() { Index::default() } else { Index::new(&self.tracks) };
        found.retain_mut(|file| !self.match_by_id(file, &index, now));
        let lost = self
            .lost
            .iter()
            .filter_map(|lost| self.tracks.get(lost))
            .filter(|track| track.reach == Reach::Lost);
        let lost_in: BTreeSet<_> = lost.map(|track| track.location.folder.clone()).collect();
        self.hold_lost(now);

        // Originals go before their copies, and a file at a lost track's path before its look-alikes.
        found.sort_by_cached_key(|file| {
            let is_unnamed =
                |other| self.tracks.get(&other).is_some_and(|other| other.reach != Reach::Named);
            let (name, replaces) = (file.location.text(), index.at(&file.location).any(is_unnamed));
            (
                name.ends_with(".gz"),
                !names::rotated_from(&name).is_empty(),
                !replaces,
                Reverse(file.stat.size),
            )
        });
        for mut file in found {
            // Two names of one new file are found together.
            if !self.match_by_id(&mut file, &index, now) {
                let may_continue = lost_in.contains(&file.location.folder);
                self.match_by_content(file, may_continue, &mut index, now);
            }
        }
        self.settle_lost(now);
        self.mark_superseded(now.tick);
    }

    /// Says whether the file is dealt with.
    fn match_by_id(&mut self, file: &mut Found, index: &Index, now: Now) -> bool {
        // Several lives may have had this id. The latest is the likeliest.
        let mut lives: Vec<_> = index.with_id(file.stat.id).collect();
        lives.sort_by_key(|life| {
            self.tracks.get(life).map(|track| {
                (
                    track.reach != Reach::Named,
                    Reverse(track.unnamed_ms().unwrap_or(u64::MAX)),
                    Reverse(track.read.offset),
                )
            })
        });
        for generation in lives {
            let Some(track) = self.tracks.get(&generation) else { continue };
            let remounted = !track.is_reachable()
                && track.id.born_ns != 0
                && track.id.is_on_any_device(file.stat.id);
            if track.history().truncated || !(track.id == file.stat.id || remounted) {
                continue;
            }
            if track.reach == Reach::Named {
                if !matches!(self.stat_named(generation), Ok(None)) {
                    // Another link to the same file.
                    return true;
                }
                self.lose(generation, false);
            }
            let track = &self.tracks[&generation];
            let Some(source) = self.source_after_move(track, file) else { continue };
            // Otherwise only content or the name can tell the file from a reuse of its id.
            let is_sure = track.id.born_ns != 0
                || self.handles.get(generation).is_some()
                || track.location == file.location;
            let is_likely = track.read.offset > 0
                || track.is_gzip()
                || (track.is_blank()
                    && names::shares_stem(&file.location.text(), &track.location.text()));
            if !is_sure && (!is_likely || (track.reach == Reach::Gone && !track.is_blank())) {
                continue;
            }
            if track.is_blank() && file.stat.size > 0 {
                if !matches!(file.claim, Claim::Matched(_)) {
                    file.claim =
                        Claim::Sibling { source, home: Box::new(track.home()), wanted: true };
                }
                self.bury(generation, now);
                continue;
            }
            match self.is_same_content(track, file) {
                Ok(false) => self.lose(generation, true),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.folders
                        .entry(file.location.folder.clone())
                        .and_modify(|folder| folder.stale = true);
                    return true;
                }
                Err(_) if !is_sure => {}
                // Reading checks again, and reports what keeps it from doing so.
                Ok(true) | Err(_) => {
                    self.attach(generation, file, source, now);
                    return true;
                }
            }
        }
        false
    }

    fn source_after_move(&self, track: &Track, file: &Found) -> Option<u16> {
        match file.claim {
            Claim::Matched(source)
                if track.history().home.is_none() && track.location.name == file.location.name =>
            {
                Some(source)
            }
            Claim::Matched(source) => self.source_at(&track.home()).or(Some(source)),
            _ => self.source_at(&track.home()),
        }
    }

    fn is_same_content(&self, track: &Track, file: &Found) -> io::Result<bool> {
        let is_untouched = track.is_drained(&file.stat)
            && file.stat.modified_ns <= track.since_ns
            && track.location == file.location;
        Ok(is_untouched || track.is_in(&self.open_found(file)?)?)
    }

    fn open_found(&self, file: &Found) -> io::Result<std::sync::Arc<dyn crate::disk::File>> {
        let opened = self.disk.open(&file.location.path())?;
        if opened.stat()?.id == file.stat.id {
            Ok(opened)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    fn match_by_content(
        &mut self,
        mut file: Found,
        may_continue: bool,
        index: &mut Index,
        now: Now,
    ) {
        let earlier = self
            .folders
            .get_mut(&file.location.folder)
            .and_then(|folder| folder.pending.remove(&file.location.name));
        if let Claim::Sibling { source, home, wanted: false } = &file.claim
            && (earlier.as_ref().is_some_and(|earlier| earlier.wanted)
                || self.was_missed(&file, *source, home, index))
        {
            file.claim = Claim::Sibling { source: *source, home: home.clone(), wanted: true };
        }
        // A fresh sibling may be a copy in the making, whose end has to be remembered.
        let is_fresh = matches!(file.claim, Claim::Sibling { .. })
            && now.tick - now.tick_of(file.stat.modified_ns) < COPY_WAIT;
        if !(file.claim.is_wanted() || may_continue || is_fresh || earlier.is_some()) {
            return;
        }
        let mut pending = Pending::after(earlier, &file.stat, file.claim.is_wanted(), now.tick);
        let original_stands =
            |original| self.tracks.get(&original).is_some_and(|original| original.is_reachable());
        let doubt = match pending.standing_doubt(now.tick, original_stands) {
            Some(doubt) => Ok(Some(doubt)),
            None => self.examine(&file, &pending, index, now),
        };
        match doubt {
            Ok(None) => return,
            Ok(Some(doubt)) => {
                log::debug!("{} waits: {doubt:x?}", file.location);
                pending.set_doubt(doubt, now.tick);
            }
            Err(error) => {
                pending.set_unreadable(&file.location, &error, now.tick, &mut self.warnings)
            }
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
        let Some(&current) =
            self.folders.get(&home.folder).and_then(|folder| folder.names.get(&home.name))
        else {
            return true;
        };
        let Track { head, read, .. } = *self.tracks[&current];
        let starts_alike = |sample: Sample| {
            sample.head.get(..head.offset as usize).is_none_or(|start| Mark::of_head(start) == head)
        };
        read.offset == 0
            || self.sample(sibling).map_or(true, starts_alike)
            || !matches!(self.confirm(current), Ok(Some(_)))
    }

    pub(super) fn since_ns(&self, source: u16, home: &Location, index: &Index) -> i64 {
        let lives = index.at(home).filter_map(|generation| self.tracks.get(&generation));
        lives
            .map(|track| track.since_ns)
            .fold(self.sources[usize::from(source)].started_ns, i64::max)
    }

    /// Makes the file a track, or gives the reason why not yet.
    fn examine(
        &mut self,
        file: &Found,
        pending: &Pending,
        index: &mut Index,
        now: Now,
    ) -> io::Result<Option<Doubt>> {
        let mut sample = self.sample(file)?;
        if let Format::Other(archive) = sample.format {
            if file.claim.is_wanted() {
                let message = format_args!(
                    "{} is a {archive} archive; only gzip can be read, so it is skipped",
                    file.location
                );
                self.warnings.warn(now.tick, message);
            }
            return Ok(Some(Doubt::Skipped { copy_of: None }));
        }
        let skips = matches!(file.claim, Claim::Matched(source) if self.starts_at_end(source));
        if !skips && !pending.has_failed_long() && self.live_file_is_unknown(file)? {
            return Ok(Some(Doubt::Unexamined));
        }
        let relatives = if skips { Vec::new() } else { self.relatives(file, &sample.head, index) };
        let is_gzip = sample.format == Format::Gzip
            || (sample.format == Format::Blank && file.location.text().ends_with(".gz"));
        if is_gzip
            && !skips
            && let Some(doubt) =
                self.unfinished_gzip(file, &mut sample, &relatives, pending, now.tick)?
        {
            return Ok(Some(doubt));
        }

        let (mut twin_of, mut orphans) = (None, Vec::new());
        for generation in relatives {
            match self.compare(generation, &mut sample, is_gzip, twin_of.is_none()) {
                Ok((_, true)) if self.may_adopt(generation, file, is_gzip, pending) => {
                    orphans.push(generation)
                }
                Ok((Some(end), _)) if self.tracks[&generation].may_be_copied_to(&file.location) => {
                    twin_of = Some((generation, end))
                }
                // A relative that stays unreadable must not keep this file from being read.
                Err(error) if !pending.has_failed_long() => return Err(error),
                _ => {}
            }
        }
        orphans.sort_by_key(|orphan| Reverse(self.tracks[orphan].read.offset));
        // Being a twin is the stronger evidence: an orphan's marks may cover no more than a header.
        for generation in orphans.into_iter().filter(|_| twin_of.is_none()) {
            let orphan = &self.tracks[&generation];
            let is_stale =
                self.folders.get(&orphan.location.folder).is_some_and(|folder| folder.stale);
            if orphan.reach == Reach::Lost
                && !orphan.history().truncated
                && is_stale
                && !pending.has_failed_long()
            {
                // It may only have been renamed, which the next listing will show.
                return Ok(Some(Doubt::Unexamined));
            }
            if self.adopt(generation, file, &mut sample, now)? {
                index.add(generation, &self.tracks[&generation]);
                return Ok(None);
            }
        }
        if let Some((original, end)) = twin_of.filter(|_| !matches!(file.claim, Claim::Stray))
            && let Some(doubt) = self.weigh_twin(file, original, end, is_gzip, pending, now.tick)
        {
            return Ok(Some(doubt));
        }

        if file.claim.is_wanted() {
            let generation = self.start_track(file, &mut sample, index, now)?;
            index.add(generation, &self.tracks[&generation]);
            // Their last lines must be seen no later than this file's first.
            self.flagged.extend(index.at(&file.location));
        }
        Ok(None)
    }

    /// Gives the sample's end if it repeats the track, and whether the track needs another file.
    fn compare(
        &mut self,
        generation: Generation,
        sample: &mut Sample,
        is_gzip: bool,
        seeks_twin: bool,
    ) -> io::Result<(Option<Mark>, bool)> {
        // Compared before it is confirmed, so that a truncation in between cannot pass for a difference.
        let end = if seeks_twin { self.repeated_by(generation, sample)? } else { None };
        let is_orphan = match self.confirm(generation)? {
            None => true,
            // An editor or rsync has put a new version in its place.
            Some(mut original) => {
                !is_gzip
                    && self.tracks[&generation].is_deleted()
                    && sample.content.has(original.end()?)?
            }
        };
        Ok((end, is_orphan))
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

    fn sample(&self, file: &Found) -> io::Result<Sample> {
        let mut content = Content::new(self.open_found(file)?, false);
        let mut head = content.head()?;
        let format = Format::of(&head);
        match format {
            Format::Gzip => {
                content = Content::new(content.file().clone(), true);
                head = content.head()?;
            }
            Format::Blank => head.clear(),
            _ => {}
        }
        Ok(Sample { content, format, head })
    }

    /// The tracks that the file may be a copy of, by name or by its first bytes; the likeliest first.
    fn relatives(&self, file: &Found, head: &[u8], index: &Index) -> Vec<Generation> {
        let mut by_name: BTreeSet<_> =
            index.at(&file.location).filter(|_| file.stat.size > 0).collect();
        for name in names::rotated_from(&file.location.text()) {
            by_name.extend(index.at(&file.location.sibling(&name)));
        }
        let relatives: BTreeSet<_> = index.with_head(head).chain(by_name.iter().copied()).collect();
        let fits = |track: &Track| match head.get(..track.head.offset as usize) {
            _ if track.is_blank() => track.is_reachable(),
            Some(common) => Mark::of_head(common) == track.head,
            None => track.is_reachable() || track.history().copy_end.is_some(),
        };
        let name = file.location.text();
        let rank = |generation: Generation| {
            let track = self.tracks.get(&generation).filter(|track| fits(track))?;
            let is_named_after =
                [&*name, names::without_gz(&name)].contains(&&*track.location.text());
            let left = Reverse(track.unnamed_ms().unwrap_or(u64::MAX));
            let is_named = track.reach == Reach::Named;
            let is_likeliest = if is_named {
                is_named_after
            } else {
                track.id.is_on_any_device(file.stat.id) || track.location == file.location
            };
            Some((
                is_named,
                left,
                !is_likeliest,
                !by_name.contains(&generation),
                track.is_rotated(),
                Reverse(track.read.offset),
                generation,
            ))
        };
        let mut ranked: Vec<_> = relatives.into_iter().filter_map(rank).collect();
        ranked.sort_unstable();
        // Those with a name and those without must not crowd each other out.
        let likeliest = ranked.chunk_by(|one, next| one.0 == next.0).flat_map(|kind| {
            kind.iter().take(if kind[0].0 { NAMED_RELATIVES_MAX } else { UNNAMED_RELATIVES_MAX })
        });
        likeliest.map(|&(.., generation)| generation).collect()
    }

    /// A compressor reads its input long before the output shows it, so an unfinished archive says
    /// nothing about how far it reaches.
    fn unfinished_gzip(
        &self,
        file: &Found,
        sample: &mut Sample,
        relatives: &[Generation],
        pending: &Pending,
        now: Tick,
    ) -> io::Result<Option<Doubt>> {
        let name = file.location.text();
        let is_named = |track: &Track| {
            track.reach == Reach::Named && track.location.text() == names::without_gz(&name)
        };
        let is_input = |track: &Track| {
            track.is_reachable() && !track.is_gzip() && (track.is_rotated() || is_named(track))
        };
        let inputs: Vec<_> =
            relatives.iter().copied().filter(|other| is_input(&self.tracks[other])).collect();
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

    /// The sample's end, if all of the sample is the start of the track's content.
    fn repeated_by(&self, generation: Generation, sample: &mut Sample) -> io::Result<Option<Mark>> {
        let Some(mut original) = self.content_of(generation)? else { return Ok(None) };
        if !original.head()?.starts_with(&sample.head) {
            return Ok(None);
        }
        let end = sample.content.end()?;
        Ok(original.has(end)?.then_some(end))
    }

    /// A file that was written after a track had gone is not its copy, however alike the two are.
    fn may_adopt(
        &self,
        generation: Generation,
        file: &Found,
        is_gzip: bool,
        pending: &Pending,
    ) -> bool {
        let track = &self.tracks[&generation];
        let is_known = track.read.offset > 0 || (!track.is_blank() && !track.is_gzip());
        if !is_known || (track.history().truncated && track.id.is_on_any_device(file.stat.id)) {
            return false;
        }
        let remounted = track.location == file.location && track.id.is_on_any_device(file.stat.id);
        let predates = track
            .unnamed_ms()
            .is_none_or(|unnamed_ms| file.stat.modified_ns / 1_000_000 <= unnamed_ms as i64);
        let is_near = names::shares_stem(&file.location.text(), &track.home().text())
            || (matches!(file.claim, Claim::Matched(_)) && track.read.offset > 0);
        is_near && (predates || remounted || is_gzip || pending.original() == Some(generation))
    }

    /// Moves the track to the file if that has the track's content.
    fn adopt(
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
            let is_rotated_name =
                names::rotated_from(&name).iter().any(|live| *live == home.text());
            let is_copy = home != file.location && (track.history().truncated || is_rotated_name);
            let is_short = has_read && seen.offset < ahead.offset && progress.read.offset > 0;
            if !(is_copy && (is_short || track.history().copy_end == Some(seen))) {
                return Ok(false);
            }
            if progress.read.offset > seen.offset {
                (progress.read, progress.in_long_line) = (seen, false);
            }
            progress.head =
                Mark::of_head(&sample.head[..sample.head.len().min(progress.head.offset as usize)]);
        }
        let gzip = sample.compressed_end()?;
        let all_read =
            sample.content.ending().is_some_and(|(length, _)| length == progress.read.offset);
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

    /// Gives no doubt once the twin has waited long enough to count as a file of its own.
    fn weigh_twin(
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
        let related =
            names::shares_stem(&file.location.text(), &self.tracks[&original].home().text());
        if end.offset > 0
            && self.tracks[&original].history().copy_end != Some(end)
            && (related || self.tracks[&original].history().copy_end.is_none())
        {
            self.track_mut(original).rare().history.copy_end = Some(end);
            self.unsaved.insert(original);
        }
        let wait = if related {
            COPY_WAIT + Duration::from_secs(end.offset / COPY_BYTES_PER_SECOND)
        } else {
            TWIN_WAIT
        };
        let until = (pending.changed_at + wait).min(pending.first_seen_at + wait + MIRROR_WAIT);
        if end.offset > 0 && (is_gzip || (now >= until && !matches!(file.claim, Claim::Matched(_))))
        {
            return Some(Doubt::Skipped { copy_of: Some(original) });
        }
        if now >= until && end.offset > 0 {
            let (twin, original) = (&file.location, &self.tracks[&original].location);
            self.warnings.warn(now, format_args!("{twin} repeats {original}, which is still there; sending it as a file of its own"));
        }
        (now < until).then_some(Doubt::Twin { original, until })
    }
}
