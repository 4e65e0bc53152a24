//! The folders that patterns lead into, and what listing them turns up.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::identify::{Claim, Found, Pending};
use super::names;
use super::track::{Location, Track};
use super::{Source, Tailer};
use crate::clock::{Now, Tick};
use crate::disk::{FileId, IoResultExt, Kind, Listed};
use crate::store::state::Generation;

/// A folder's time can stay the same across changes this close together; FAT counts in two seconds.
const STAMP_RESOLUTION: Duration = Duration::from_millis(2100);
/// The same, where the time shows a fraction of a second.
const FINE_STAMP_RESOLUTION: Duration = Duration::from_millis(50);
/// Some file systems never change a folder's time.
const RELIST_PERIOD: Duration = Duration::from_secs(30);
/// How many files outside the patterns are examined for a lost track.
const STRAYS_MAX: usize = 256;
/// A listing that a change overtakes is repeated, but a folder that never rests must still be read.
const RELISTS_MAX: u8 = 3;

/// How far into a pattern the path to a folder has come.
#[derive(Clone, Copy, PartialEq)]
struct Cursor {
    source: u16,
    pattern: usize,
    step: usize,
}

#[derive(Default)]
pub struct Folder {
    cursors: Vec<Cursor>,
    /// A pattern starts here, so it is looked for even while it is missing.
    is_root: bool,
    pub names: BTreeMap<Arc<OsStr>, Generation>,
    /// Files that are not tracks: undecided, or not to be read.
    pub pending: BTreeMap<Arc<OsStr>, Pending>,
    /// Its id and time when last listed, and when that pair was first seen.
    pub stamp: Option<(FileId, i64, Tick)>,
    listed_at: Tick,
    /// When it came, or came back, if that was after the first survey.
    pub appeared_at: Option<Tick>,
    /// Listing it fails, and the log has said so.
    pub is_failing: bool,
    /// Compare its stamp in the next survey.
    pub check: bool,
    /// List it in the next survey.
    pub stale: bool,
    /// How many listings in a row were overtaken by a change.
    overtaken: u8,
}

impl Folder {
    pub fn is_unsettled(&self) -> bool {
        self.stale || self.pending.values().any(Pending::is_unsettled)
    }

    /// Whether a lost track may yet turn up here.
    pub fn may_hide_a_copy(&self) -> bool {
        self.stale || self.pending.values().any(Pending::is_unexamined)
    }

    /// Whether the last look may have missed a copy of this track.
    pub fn casts_doubt_on(&self, generation: Generation) -> bool {
        self.stale || self.pending.values().any(|pending| pending.may_copy(generation))
    }

    pub fn sweep(&mut self, now: Tick) {
        self.check = true;
        self.stale |= self.stamp.is_some() && now - self.listed_at >= RELIST_PERIOD;
    }

    fn stamp_is(&self, id: FileId, modified_ns: i64) -> bool {
        let resolution = if modified_ns % 10_000_000 == 0 { STAMP_RESOLUTION } else { FINE_STAMP_RESOLUTION };
        self.stamp.is_some_and(|stamp| (stamp.0, stamp.1) == (id, modified_ns) && self.listed_at - stamp.2 > resolution)
    }

    /// The first source that wants a file of this name.
    fn source_for(&self, sources: &[Source], path: &Path, name: &OsStr) -> Option<u16> {
        let wants = |cursor: &&Cursor| {
            let files = &sources[usize::from(cursor.source)].files;
            files.patterns[cursor.pattern].accepts(cursor.step, name)
                && !is_excluded(sources, cursor.source, path, name)
        };
        self.cursors.iter().filter(wants).map(|cursor| cursor.source).min()
    }

    fn claim(&self, sources: &[Source], path: &Arc<PathBuf>, name: &OsStr) -> Option<Claim> {
        if let Some(source) = self.source_for(sources, path, name) {
            return Some(Claim::Matched(source));
        }
        names::rotated_from(&name.to_string_lossy()).into_iter().find_map(|home| {
            let source = self
                .source_for(sources, path, home.as_ref())
                .filter(|&source| !is_excluded(sources, source, path, name))?;
            let home = Box::new(Location { folder: path.clone(), name: OsStr::new(&home).into() });
            Some(Claim::Sibling { source, home, wanted: false })
        })
    }

    fn cursors_inside(&self, sources: &[Source], entry: &Listed<'_>) -> Vec<Cursor> {
        let inside = |&cursor: &Cursor| {
            let pattern = &sources[usize::from(cursor.source)].files.patterns[cursor.pattern];
            pattern.enter(cursor.step, entry.name, entry.kind == Kind::Link).map(move |step| Cursor { step, ..cursor })
        };
        self.cursors.iter().flat_map(inside).collect()
    }
}

fn is_excluded(sources: &[Source], source: u16, folder: &Path, name: &OsStr) -> bool {
    sources[usize::from(source)].files.exclusions.iter().any(|exclusion| exclusion.matches(&folder.join(name)))
}

/// One reading of a folder's names.
#[derive(Default)]
struct Listing {
    /// Tracks whose names are there, and whether the listing shows that each is still their file.
    present: Vec<(Generation, bool)>,
    unknown: Vec<(Arc<OsStr>, Claim)>,
    folders: Vec<(PathBuf, Vec<Cursor>)>,
}

impl Tailer {
    pub(super) fn add_roots(&mut self) {
        for source in 0..self.sources.len() {
            for pattern in 0..self.sources[source].files.patterns.len() {
                let root = self.sources[source].files.patterns[pattern].root().to_owned();
                self.add_folder(root, vec![Cursor { source: source as u16, pattern, step: 0 }]).is_root = true;
            }
        }
    }

    fn add_folder(&mut self, path: PathBuf, cursors: Vec<Cursor>) -> &mut Folder {
        let folder = self.folders.entry(Arc::new(path)).or_default();
        for cursor in cursors {
            if !folder.cursors.contains(&cursor) {
                folder.cursors.push(cursor);
                folder.stale = true;
            }
        }
        folder
    }

    /// The source of a file at `location`, by its name alone.
    pub(super) fn source_at(&self, location: &Location) -> Option<u16> {
        let path = location.path();
        self.sources.iter().position(|source| source.files.wants(&path)).map(|source| source as u16)
    }

    /// Lists the folders that may have changed, and gives the files in them that are not tracks.
    pub(super) fn list_folders(&mut self, now: Now) -> Vec<Found> {
        let mut found = Vec::new();
        let due = self.folders.iter().filter(|(_, folder)| folder.check || folder.is_unsettled());
        // Sorted, so that a folder is listed once, after its parent.
        let mut queue: BTreeSet<_> = due.map(|(path, _)| path.clone()).collect();
        while let Some(path) = queue.pop_first() {
            let before = found.len();
            let listed = self.list_folder(&path, now, &mut found, &mut queue);
            let Some(folder) = self.folders.get_mut(&path) else { continue };
            let was_failing = std::mem::replace(&mut folder.is_failing, listed.is_err());
            if let Err(error) = listed {
                found.truncate(before);
                folder.stale = true;
                if !was_failing {
                    self.warnings.warn(now.tick, format_args!("cannot list {}: {error}; trying again", path.display()));
                }
            }
        }
        found
    }

    fn list_folder(
        &mut self,
        path: &Arc<PathBuf>,
        now: Now,
        found: &mut Vec<Found>,
        queue: &mut BTreeSet<Arc<PathBuf>>,
    ) -> io::Result<()> {
        let Some(folder) = self.folders.get_mut(path) else { return Ok(()) };
        folder.check = false;
        let Some(stat) = self
            .disk
            .stat(path)
            .found()?
            .filter(|stat| stat.kind == Kind::Folder && (folder.is_root || Some(stat.id) != self.data_dir))
        else {
            self.drop_folder(path);
            return Ok(());
        };
        if !folder.is_unsettled() && folder.stamp_is(stat.id, stat.modified_ns) {
            return Ok(());
        }
        if folder.stamp.is_none_or(|stamp| stamp.0 != stat.id) {
            (self.folders_changed, folder.appeared_at) = (true, self.has_surveyed.then_some(now.tick));
        }
        if folder.stamp.is_none_or(|stamp| (stamp.0, stamp.1) != (stat.id, stat.modified_ns)) {
            folder.stamp = Some((stat.id, stat.modified_ns, now.tick));
        }
        folder.listed_at = now.tick;

        let mut listing = self.read_names(path)?;
        self.lose_missing(path, &mut listing);
        self.stat_unknown(path, listing.unknown, now.tick, found);
        self.find_strays(path, found)?;
        for (inner, cursors) in listing.folders {
            if self.add_folder(inner.clone(), cursors).stale {
                queue.extend(self.folders.get_key_value(&inner).map(|(shared, _)| shared.clone()));
            }
        }
        let overtaken = self.disk.stat(path)?.modified_ns != stat.modified_ns;
        let folder = self.folders.get_mut(path).expect("it was there above");
        folder.stale = overtaken && folder.overtaken < RELISTS_MAX;
        folder.overtaken = if folder.stale { folder.overtaken + 1 } else { 0 };
        Ok(())
    }

    fn stat_unknown(
        &mut self,
        path: &Arc<PathBuf>,
        unknown: Vec<(Arc<OsStr>, Claim)>,
        now: Tick,
        found: &mut Vec<Found>,
    ) {
        let Some(folder) = self.folders.get_mut(path) else { return };
        let mut pending = std::mem::take(&mut folder.pending);
        let names: BTreeMap<_, _> = pending.iter().map(|(name, pending)| (pending.id(), name.clone())).collect();
        found.reserve_exact(unknown.len());
        for (name, claim) in unknown {
            let location = Location { folder: path.clone(), name };
            let earlier = match self.disk.stat(&location.path()).found() {
                Ok(Some(stat)) if stat.kind == Kind::File && !stat.deleted => {
                    found.push(Found { location: location.clone(), stat, claim });
                    // What is known of a file follows it through a rename.
                    let is_unseen = |name| pending.get(name).is_some_and(|pending| pending.id() == FileId::default());
                    let name = names.get(&stat.id).or(Some(&location.name).filter(|&name| is_unseen(name)));
                    name.and_then(|name| pending.remove(name))
                }
                Ok(_) => None,
                Err(error) => {
                    let mut earlier = pending.remove(&location.name).unwrap_or_default();
                    earlier.set_unreadable(&location, &error, now, &mut self.warnings);
                    Some(earlier)
                }
            };
            folder.pending.extend(earlier.map(|earlier| (location.name, earlier)));
        }
    }

    fn read_names(&self, path: &Arc<PathBuf>) -> io::Result<Listing> {
        let (folder, mut listing) = (&self.folders[path], Listing::default());
        self.disk.list(path, &mut |entry| {
            if let Some(&generation) = folder.names.get(entry.name) {
                return listing.present.push((generation, entry.index == Some(self.tracks[&generation].id.index[0])));
            }
            if matches!(entry.kind, Kind::Folder | Kind::Link) {
                let cursors = folder.cursors_inside(&self.sources, &entry);
                listing.folders.extend((!cursors.is_empty()).then(|| (path.join(entry.name), cursors)));
            }
            if matches!(entry.kind, Kind::File | Kind::Link) {
                listing
                    .unknown
                    .extend(folder.claim(&self.sources, path, entry.name).map(|claim| (entry.name.into(), claim)));
            }
        })?;
        Ok(listing)
    }

    /// Loses the tracks whose names have gone, or belong to other files now.
    fn lose_missing(&mut self, path: &Arc<PathBuf>, listing: &mut Listing) {
        listing.present.sort_unstable();
        let is_sure = |generation: &Generation| listing.present.binary_search(&(*generation, true)).is_ok();
        let doubtful: Vec<_> =
            self.folders[path].names.values().copied().filter(|generation| !is_sure(generation)).collect();
        for generation in doubtful {
            // A track that cannot be looked at stays, and is reported when it is read.
            if matches!(self.stat_named(generation), Ok(None)) {
                let name = self.tracks[&generation].location.name.clone();
                self.lose(generation, false);
                listing.unknown.extend(self.folders[path].claim(&self.sources, path, &name).map(|claim| (name, claim)));
            }
        }
    }

    /// Adds the files outside the patterns that a track lost from this folder may have become.
    fn find_strays(&self, path: &Arc<PathBuf>, found: &mut Vec<Found>) -> io::Result<()> {
        let in_folder = found.iter().rev().take_while(|other| other.location.folder == *path);
        let mut listed: Vec<_> = in_folder.map(|other| (&*other.location.name, other.stat.id)).collect();
        listed.sort_unstable_by_key(|(name, _)| *name);
        let find =
            |name: &OsStr| listed.binary_search_by_key(&name, |(name, _)| *name).ok().map(|index| listed[index].1);
        let missing = |track: &&Track| {
            track.location.folder == *path
                && (track.history().truncated || track.is_blank() || find(&track.location.name) != Some(track.id))
        };
        let lost: Vec<(Cow<'_, str>, u64)> =
            (self.lost.iter().filter_map(|lost| self.tracks.get(lost).map(|track| &**track)).filter(missing))
                .map(|track| (track.location.text(), track.id.index[0]))
                .take(STRAYS_MAX)
                .collect();
        if lost.is_empty() {
            return Ok(());
        }
        let (folder, mut strays) = (&self.folders[path], Vec::<Arc<OsStr>>::new());
        self.disk.list(path, &mut |entry| {
            let name = entry.name.to_string_lossy();
            let likely =
                |(lost, index): &(Cow<'_, str>, u64)| entry.index == Some(*index) || names::shares_stem(&name, lost);
            let is_new = entry.kind == Kind::File
                && !folder.names.contains_key(entry.name)
                && !folder.pending.contains_key(entry.name)
                && find(entry.name).is_none();
            // Without indices in the listing, any file may be the one.
            if is_new && (lost.iter().any(likely) || (entry.index.is_none() && strays.len() < STRAYS_MAX)) {
                strays.push(entry.name.into());
            }
        })?;
        let stray = |name| {
            let location = Location { folder: path.clone(), name };
            Some(Found { stat: self.disk.stat(&location.path()).ok()?, location, claim: Claim::Stray })
        };
        let mut strays: Vec<_> = strays.into_iter().filter_map(stray).collect();
        let is_lost = |stray: &Found| lost.iter().any(|(_, index)| *index == stray.stat.id.index[0]);
        strays.sort_by_key(|stray| std::cmp::Reverse((is_lost(stray), stray.stat.modified_ns)));
        found.extend(strays.into_iter().take(STRAYS_MAX));
        Ok(())
    }

    fn drop_folder(&mut self, path: &Arc<PathBuf>) {
        for generation in self.folders[path].names.values().copied().collect::<Vec<_>>() {
            self.lose(generation, false);
        }
        let Some(folder) = self.folders.remove(path) else { return };
        self.folders_changed |= folder.stamp.is_some();
        if folder.is_root {
            self.folders.insert(path.clone(), Folder { cursors: folder.cursors, is_root: true, ..Folder::default() });
        }
    }
}
