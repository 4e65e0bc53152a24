//! A file system in memory that knows what is synced and what is only cached.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use edgebus_core::disk::{FileId, Kind, Stat};
use fastrand::Rng;

/// Files' times move in steps this long, as a kernel's do.
const TIME_STEP_NS: i64 = 4_000_001;

enum Unsynced {
    Write(usize, Vec<u8>),
    Resize(usize),
}

#[derive(Default)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub modified_ns: i64,
    pub has_name: bool,
    synced: Vec<u8>,
    unsynced: Vec<Unsynced>,
}

pub struct Inode {
    pub index: u64,
    born_ns: i64,
    content: Mutex<Content>,
}

impl Inode {
    pub fn content(&self) -> MutexGuard<'_, Content> {
        self.content.lock().unwrap()
    }
}

fn put(bytes: &mut Vec<u8>, offset: usize, new: &[u8]) {
    bytes.resize(bytes.len().max(offset + new.len()), 0);
    bytes[offset..offset + new.len()].copy_from_slice(new);
}

impl Content {
    /// `succeeds` is false for a sync that reports an error and drops the dirty pages, as Linux does.
    pub fn sync(&mut self, succeeds: bool) {
        let changes = std::mem::take(&mut self.unsynced);
        if succeeds {
            self.persist(changes);
            self.synced.resize(self.bytes.len(), 0);
        }
    }

    fn persist(&mut self, changes: Vec<Unsynced>) {
        for change in changes {
            match change {
                Unsynced::Write(offset, bytes) => put(&mut self.synced, offset, &bytes),
                Unsynced::Resize(size) => self.synced.resize(size, 0),
            }
        }
    }

    /// Keeps some of the unsynced changes, the last of them perhaps torn. `in_order` keeps no change
    /// after one that was dropped.
    fn cut_power(&mut self, random: &mut Rng, in_order: bool) {
        let mut changes = std::mem::take(&mut self.unsynced);
        changes.truncate(random.usize(..=changes.len()));
        changes.retain(|_| in_order || random.bool());
        if let Some(Unsynced::Write(_, bytes)) = changes.last_mut().filter(|_| random.bool()) {
            bytes.truncate(random.usize(..=bytes.len()));
        }
        self.persist(changes);
        self.bytes = self.synced.clone();
    }

    /// Damage to what is on the disk itself.
    pub fn damage(&mut self, random: &mut Rng) {
        self.sync(true);
        let at = random.usize(..=self.bytes.len());
        match random.u8(..3) {
            0 => self.bytes.truncate(at),
            1 => self.bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 0x10),
            _ => self.bytes.iter_mut().skip(at).take(random.usize(..600)).for_each(|byte| *byte = 0),
        }
        self.synced = self.bytes.clone();
    }
}

type Names = BTreeMap<PathBuf, Arc<Inode>>;

pub struct Files {
    pub now_ns: i64,
    pub device: u64,
    pub has_birth_times: bool,
    pub names: Names,
    pub folders: BTreeMap<PathBuf, i64>,
    /// What notifications would say: a path, and whether its name came or went.
    pub events: BTreeSet<(PathBuf, bool)>,
    inodes: Vec<Weak<Inode>>,
    /// For each folder of the collector's, its names as last synced and after each change since.
    histories: BTreeMap<PathBuf, Vec<Names>>,
}

pub fn is_log(path: &Path) -> bool {
    path.starts_with("/logs")
}

impl Files {
    pub fn new(now_ns: i64, has_birth_times: bool) -> Files {
        let folders = ["/", "/logs", "/data"].map(|folder| (folder.into(), 1)).into();
        let (names, events, histories) = Default::default();
        Files { now_ns, device: 1, has_birth_times, names, folders, events, inodes: Vec::new(), histories }
    }

    fn stamp(&self) -> i64 {
        self.now_ns - self.now_ns % TIME_STEP_NS
    }

    pub fn stat(&self, inode: &Inode) -> Stat {
        let (content, born_ns) = (inode.content(), if self.has_birth_times { inode.born_ns } else { 0 });
        let id = FileId { device: self.device, index: [inode.index, 0], born_ns };
        Stat {
            id,
            kind: Kind::File,
            size: content.bytes.len() as u64,
            modified_ns: content.modified_ns,
            deleted: !content.has_name,
        }
    }

    /// A new file gets the lowest inode number that is free, so numbers are reused at once.
    pub fn create(&mut self, path: &Path) -> Arc<Inode> {
        if let Some(inode) = self.names.get(path) {
            return inode.clone();
        }
        let index = self.inodes.iter().position(|inode| inode.strong_count() == 0).unwrap_or_else(|| {
            self.inodes.push(Weak::new());
            self.inodes.len() - 1
        });
        let content = Mutex::new(Content { modified_ns: self.stamp(), has_name: true, ..Content::default() });
        let inode = Arc::new(Inode { index: index as u64 + 1, born_ns: self.stamp(), content });
        self.inodes[index] = Arc::downgrade(&inode);
        self.names.insert(path.to_owned(), inode.clone());
        self.changed(path);
        inode
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> bool {
        let Some(inode) = self.names.remove(from) else { return false };
        if let Some(replaced) = self.names.insert(to.to_owned(), inode) {
            replaced.content().has_name = false;
        }
        self.events.extend(is_log(from).then(|| (from.to_owned(), true)));
        self.changed(to);
        true
    }

    pub fn remove(&mut self, path: &Path) -> bool {
        let removed = self.names.remove(path).map(|inode| inode.content().has_name = false).is_some();
        self.changed(path);
        removed
    }

    fn changed(&mut self, path: &Path) {
        let folder = path.parent().unwrap();
        self.folders.insert(folder.to_owned(), self.stamp());
        if is_log(path) {
            self.events.insert((path.to_owned(), true));
        } else {
            let names = self.inside(folder).map(|(path, inode)| (path.clone(), inode.clone())).collect();
            self.histories.entry(folder.to_owned()).or_insert_with(|| vec![Names::new()]).push(names);
        }
    }

    pub fn inside(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &Arc<Inode>)> {
        let below = self.names.range(folder.to_owned()..).take_while(move |(path, _)| path.starts_with(folder));
        below.filter(move |(path, _)| path.parent() == Some(folder))
    }

    /// For the collector's own files, which a power cut can set back.
    pub fn write(&self, inode: &Inode, offset: usize, bytes: &[u8]) {
        let mut content = inode.content();
        put(&mut content.bytes, offset, bytes);
        content.unsynced.push(Unsynced::Write(offset, bytes.to_vec()));
    }

    pub fn resize(&self, inode: &Inode, size: usize) {
        let mut content = inode.content();
        content.bytes.resize(size, 0);
        content.unsynced.push(Unsynced::Resize(size));
    }

    /// For logs, which their writers are taken to keep safe.
    pub fn edit_log(&mut self, inode: &Arc<Inode>, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut content = inode.content();
        edit(&mut content.bytes);
        content.modified_ns = self.stamp();
        let name =
            self.inside(Path::new("/logs")).find(|(_, named)| Arc::ptr_eq(named, inode)).map(|(path, _)| path.clone());
        self.events.extend(name.map(|path| (path, false)));
    }

    pub fn sync_folder(&mut self, folder: &Path) {
        if let Some(history) = self.histories.get_mut(folder) {
            history.drain(..history.len() - 1);
        }
    }

    pub fn cut_power(&mut self, random: &mut Rng, in_order: bool) {
        self.names.retain(|path, _| is_log(path));
        for history in self.histories.values_mut() {
            *history = vec![history.swap_remove(random.usize(..history.len()))];
            for (path, inode) in &history[0] {
                inode.content().cut_power(random, in_order);
                inode.content().has_name = true;
                self.names.insert(path.clone(), inode.clone());
            }
        }
    }
}
