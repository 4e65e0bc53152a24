//! The system's notifications of changed files. They only make the tailer look sooner: its polling
//! finds everything without them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use edgebus_core::disk::FileId;
use edgebus_core::tail::Tailer;
use edgebus_core::throttle::Throttle;
use notify::event::ModifyKind;
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::{clock, locked};

/// Beyond this many paths between two surveys, the tailer just looks at everything.
const PATHS_MAX: usize = 4096;
/// A busy writer causes an event for each write. While nobody reads them the system merges them, so
/// after a repeated event the reader rests, though never twice within `AWAKE_MIN`.
const REST: Duration = Duration::from_millis(50);
const AWAKE_MIN: Duration = Duration::from_millis(10);

#[derive(Default)]
struct News {
    /// Whether each path's name came or went.
    paths: BTreeMap<PathBuf, bool>,
    overflowed: bool,
}

impl News {
    fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.overflowed
    }

    /// Says whether the event told anything new.
    fn add(&mut self, event: notify::Result<Event>) -> bool {
        let Some(event) = event.ok().filter(|event| !event.need_rescan() && self.paths.len() < PATHS_MAX) else {
            return !std::mem::replace(&mut self.overflowed, true);
        };
        let name_changed = !matches!(event.kind, EventKind::Modify(kind) if !matches!(kind, ModifyKind::Name(_)));
        let known = self.paths.len();
        event.paths.into_iter().for_each(|path| *self.paths.entry(path).or_default() |= name_changed);
        self.paths.len() > known
    }
}

pub struct Watcher {
    system: Option<RecommendedWatcher>,
    watched: BTreeSet<(PathBuf, FileId)>,
    news: Arc<Mutex<News>>,
    warnings: Throttle,
}

impl Watcher {
    /// The calling thread is unparked when there is news.
    pub fn start(has_files: bool) -> Watcher {
        let (news, intake) = (Arc::<Mutex<News>>::default(), thread::current());
        let (shared, mut woke_at) = (news.clone(), Instant::now());
        let on_event = move |event| {
            let mut news = locked(&shared);
            let (was_empty, is_new) = (news.is_empty(), news.add(event));
            drop(news);
            if was_empty {
                intake.unpark();
            } else if !is_new && woke_at.elapsed() >= AWAKE_MIN {
                thread::sleep(REST);
                woke_at = Instant::now();
            }
        };
        let system = has_files.then(|| {
            RecommendedWatcher::new(on_event, notify::Config::default().with_event_kinds(EventKindMask::CORE))
        });
        let system = (system.transpose())
            .inspect_err(|error| log::warn!("no notifications of changed files ({error}); polling alone is slower"))
            .unwrap_or_default();
        Watcher { system, watched: BTreeSet::new(), news, warnings: Throttle::new(1, "folders cannot be watched") }
    }

    pub fn has_news(&self) -> bool {
        !locked(&self.news).is_empty()
    }

    pub fn pass_on(&self, tailer: &mut Tailer) {
        let News { paths, overflowed } = std::mem::take(&mut *locked(&self.news));
        if overflowed {
            tailer.notice_everything();
        }
        paths.iter().for_each(|(path, &name_changed)| tailer.notice(path, name_changed));
    }

    /// Watches the folders that the tailer knows, and no others.
    pub fn follow(&mut self, tailer: &mut Tailer) {
        let (Some(system), Some(wanted)) = (&mut self.system, tailer.folders_to_watch()) else {
            return;
        };
        for (folder, _) in self.watched.difference(&wanted) {
            // It fails if the folder is gone, and its watch with it.
            let _ = system.unwatch(folder);
        }
        for (folder, _) in wanted.difference(&self.watched) {
            if let Err(error) = system.watch(folder, RecursiveMode::NonRecursive) {
                self.warnings.warn(
                    clock::now().tick,
                    format_args!("cannot watch {} ({error}); polling it, which is slower", folder.display()),
                );
            }
            // A file may have come between the listing and the watch.
            locked(&self.news).paths.insert(folder.clone(), false);
        }
        self.watched = wanted;
    }
}
