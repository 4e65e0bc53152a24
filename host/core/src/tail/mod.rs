//! Follows files through every kind of rotation, and gives each of their lines once.
//!
//! A *track* is one life of a file's content. It is recognised by two marks, hashes of the first
//! bytes and of those just before the read position; the system's file id and the path only say
//! where to look first. Every read checks both marks, so a file that was truncated and has grown
//! back is never read from the middle.
//!
//! The tailer alternates between two steps:
//!
//! 1. A **survey** (`survey`) looks at sizes, then at folders (`folders`), and works out which file
//!    is which (`identify`).
//! 2. **Turns** (`turns`) pick the next file, and a **read** (`read`) cuts a chunk of it into
//!    records (`text`). Nothing moves until the intake commits that chunk.
//!
//! A read never goes past the size that the survey saw *before* it looked at the folder. A copy that
//! appears after that look is therefore at least as long as all that was read, and will match both
//! marks. A copy that was already there is compared with its original while both exist, and its end
//! is remembered. So a copy-and-truncate rotation repeats no line, wherever it is interrupted.

mod content;
mod elsewhere;
mod failure;
mod folders;
mod handles;
mod identify;
mod lifecycle;
mod multiline;
mod names;
mod pattern;
mod progress;
mod quotes;
mod read;
mod removal;
mod start;
mod succession;
mod survey;
mod text;
mod track;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use multiline::Multiline;
pub use pattern::Pattern;
pub use read::Reading;
pub use removal::{OldFile, series_of};
pub use text::TextRules;
pub use turns::Wish;

use self::folders::Folder;
use self::handles::Handles;
use self::track::{Location, Reach, Rest, Track};
use crate::clock::Now;
use crate::disk::{Disk, FileId};
use crate::store::state::{Change, FileState, Generation, Progress, Redo, Span};
use crate::throttle::Throttle;

/// A group of files, and how to read them.
#[derive(Clone, Debug)]
pub struct FileSource {
    pub name: String,
    pub patterns: Vec<Pattern>,
    pub exclusions: Vec<Pattern>,
    /// Skip what the files hold when the source first runs.
    pub start_at_end: bool,
    pub text: TextRules,
}

impl FileSource {
    /// By the name alone.
    pub fn wants(&self, path: &Path) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(path))
            && !self.exclusions.iter().any(|not| not.matches(path))
    }
}

struct Source {
    files: FileSource,
    started_ns: i64,
    /// This is the source's first run, and its folders have yet to be listed.
    is_starting: bool,
    paused: bool,
}

pub struct TailerSettings {
    pub sources: Vec<FileSource>,
    /// Wildcards never lead into it.
    pub data_dir: PathBuf,
    pub open_files_max: usize,
    /// Must differ from run to run: generations come from it.
    pub seed: u64,
}

pub struct Tailer {
    disk: Arc<dyn Disk>,
    sources: Vec<Source>,
    data_dir: Option<FileId>,
    random: fastrand::Rng,

    tracks: BTreeMap<Generation, Box<Track>>,
    folders: BTreeMap<Arc<PathBuf>, Folder>,
    /// The folders to watch have changed.
    folders_changed: bool,
    handles: Handles,
    /// The one gzip file being read, since each costs a decoder's memory.
    inflating: Option<read::Inflating>,

    /// Tracks to look at in the next survey.
    flagged: BTreeSet<Generation>,
    /// Tracks that have left their names, for the next survey to look for.
    lost: Vec<Generation>,
    /// Tracks with bytes that are not in the WAL.
    unread: BTreeSet<Generation>,
    failing: BTreeMap<Generation, failure::Failure>,
    /// Folders where it may have changed which files are superseded.
    unchained: BTreeSet<Arc<PathBuf>>,
    /// Tracks whose state is not in the WAL.
    unsaved: BTreeSet<Generation>,
    /// Tracks whose state is in the WAL but not synced, with their progress before that.
    unsynced: BTreeMap<Generation, Option<Progress>>,

    sweep: survey::Sweep,
    turns: turns::Turns,
    buffer: Vec<u8>,
    has_surveyed: bool,
    /// The files are not followed, so their last lines will get no line ends.
    reads_once: bool,
    notes: Throttle,
    warnings: Throttle,
}

impl Tailer {
    pub fn new(disk: Arc<dyn Disk>, settings: TailerSettings) -> Tailer {
        let source = |files| Source { files, started_ns: 0, is_starting: false, paused: false };
        let mut tailer = Tailer {
            data_dir: disk.stat(&settings.data_dir).ok().map(|stat| stat.id),
            disk,
            sources: settings.sources.into_iter().map(source).collect(),
            random: fastrand::Rng::with_seed(settings.seed),
            tracks: BTreeMap::new(),
            folders: BTreeMap::new(),
            folders_changed: false,
            handles: Handles::new(settings.open_files_max),
            inflating: None,
            flagged: BTreeSet::new(),
            lost: Vec::new(),
            unread: BTreeSet::new(),
            failing: BTreeMap::new(),
            unchained: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            unsynced: BTreeMap::new(),
            sweep: survey::Sweep::default(),
            turns: turns::Turns::default(),
            buffer: Vec::new(),
            has_surveyed: false,
            reads_once: false,
            notes: Throttle::new(20, "files were truncated or removed"),
            warnings: Throttle::new(20, "warnings about files"),
        };
        tailer.add_roots();
        tailer
    }

    /// Takes over stored state. Comes before the first survey.
    pub fn restore(&mut self, generation: Generation, state: Option<FileState>) {
        let Some(state) = state else {
            self.tracks.remove(&generation);
            return;
        };
        let mut location = Location::of(Path::new(&state.path));
        // Most files share a folder with another, whichever that is.
        if let Some(shared) = self.tracks.values().take(8).find(|other| other.location.folder == location.folder) {
            location.folder = shared.location.folder.clone();
        }
        self.tracks.insert(generation, Box::new(Track::new(location, state)));
    }

    /// `started_ns` is when the source first ran, or `None` if this is that run.
    pub fn start_source(&mut self, source: usize, started_ns: Option<i64>, now: Now) {
        self.sources[source].started_ns = started_ns.unwrap_or(now.unix_ns());
        self.sources[source].is_starting = started_ns.is_none();
    }

    /// Whether a file of this source is known already.
    pub fn has_tracks_of(&self, source: usize) -> bool {
        self.tracks
            .values()
            .any(|track| track.reach != Reach::Gone && self.source_at(&track.home()) == Some(source as u16))
    }

    /// From now on the last line of a file that is not growing is read even without its line end.
    pub fn read_once(&mut self) {
        self.reads_once = true;
    }

    /// The defaults, for a source that is not configured.
    pub fn rules_of(&self, source: &str) -> TextRules {
        let source = self.sources.iter().find(|other| other.files.name == source);
        source.map(|source| source.files.text.clone()).unwrap_or_default()
    }

    pub fn name_of_source(&self, file: &Path) -> Option<&str> {
        self.sources.iter().find(|source| source.files.wants(file)).map(|source| &*source.files.name)
    }

    pub fn has_surveyed(&self) -> bool {
        self.has_surveyed
    }

    pub fn read_offset(&self, generation: Generation) -> Option<u64> {
        self.tracks.get(&generation).map(|track| track.read.offset)
    }

    /// The state of every file, for a checkpoint.
    pub fn snapshot(&self) -> impl Iterator<Item = Change> {
        self.tracks.keys().map(|&generation| self.change(generation))
    }

    fn change(&self, generation: Generation) -> Change {
        match self.tracks.get(&generation) {
            Some(track) => Change::File(generation, Box::new(track.state())),
            None => Change::ForgetFile(generation),
        }
    }

    /// Up to `count` changes that are not in the WAL. They must all be there before any reading.
    pub fn unsaved(&self, count: usize) -> Vec<Change> {
        self.unsaved.iter().take(count).map(|&generation| self.change(generation)).collect()
    }

    /// The first `count` of [`unsaved`](Self::unsaved) are in the WAL.
    pub fn saved(&mut self, count: usize) {
        for generation in std::iter::from_fn(|| self.unsaved.pop_first()).take(count) {
            self.unsynced.entry(generation).or_default();
        }
    }

    /// All that was saved or committed is on disk.
    pub fn synced(&mut self) {
        self.unsynced.clear();
    }

    /// All that was saved or committed since the last sync is not in the WAL after all.
    pub fn roll_back(&mut self) {
        for (generation, progress) in std::mem::take(&mut self.unsynced) {
            self.unsaved.insert(generation);
            if let Some(progress) = progress {
                self.set_back(generation, progress);
            }
        }
    }

    /// Stops reading a source, and goes back to where it started.
    pub fn pause_and_rewind(&mut self, source: usize) {
        self.sources[source].paused = true;
        let moved =
            |track: &Track| track.source == Some(source as u16) && track.is_reachable() && track.read != track.start;
        let moved: Vec<_> =
            self.tracks.iter().filter(|(_, track)| moved(track)).map(|(&generation, _)| generation).collect();
        for generation in moved {
            let Track { head, start, since_ns, .. } = *self.tracks[&generation];
            self.set_back(generation, Progress { head, read: start, since_ns, ..Progress::default() });
        }
    }

    pub fn resume(&mut self, source: usize) {
        self.sources[source].paused = false;
        self.turns.invalidate();
    }

    /// Has a span that the WAL has lost read again. Says whether its file is still there.
    pub fn redo(&mut self, Span { generation, from, to }: Span) -> bool {
        let Some(track) = self.tracks.get(&generation).filter(|track| track.reach != Reach::Gone) else {
            return false;
        };
        let mut progress = track.progress();
        let redo = Redo { from, to: to.min(progress.read.offset), in_long_line: false };
        if redo.from < redo.to && !progress.redo.iter().any(|other| other.to == redo.to) {
            progress.redo.push(redo);
            self.set_back(generation, progress);
        }
        true
    }

    fn set_back(&mut self, generation: Generation, progress: Progress) {
        let Some(track) = self.tracks.get_mut(&generation) else { return };
        track.set_progress(progress);
        self.unsaved.insert(generation);
        if track.is_reachable() {
            self.mark_unread(generation);
        }
    }

    fn mark_unread(&mut self, generation: Generation) {
        self.track_mut(generation).rest = Rest::Unread;
        if self.unread.insert(generation) {
            self.turns.invalidate();
        }
    }

    fn track_mut(&mut self, generation: Generation) -> &mut Track {
        self.tracks.get_mut(&generation).expect("only known generations are passed around")
    }

    /// The folders to watch for notifications, if they have changed since the last call. A folder
    /// that was made anew comes with another id, and needs a new watch.
    pub fn folders_to_watch(&mut self) -> Option<BTreeSet<(PathBuf, FileId)>> {
        let present = self.folders.iter().filter_map(|(path, folder)| Some((path.to_path_buf(), folder.stamp?.0)));
        std::mem::take(&mut self.folders_changed).then(|| present.collect())
    }
}
