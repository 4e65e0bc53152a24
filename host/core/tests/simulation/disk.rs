//! The collector's view of the simulated machine. Any call may fail, be its last, or be overtaken
//! by a writer.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use edgebus_core::clock::Now;
use edgebus_core::disk::{Disk, File, FileId, Habits, Kind, Listed, Space, Stat};
use fastrand::Rng;

use crate::files::{Files, Inode, is_log};
use crate::trace;
use crate::writers::Writer;

pub const START_NS: i64 = 1_773_478_800_000_000_000;

pub struct Machine {
    pub files: Files,
    pub writers: Vec<Writer>,
    pub random: Rng,
    /// Out of 1,000 calls on logs, how many a writer gets in before.
    pub races: u32,
    /// Each race makes more files, and so more calls. This ends that spiral.
    pub races_left: u32,
    /// Out of 1,000 calls on the data folder, how many fail.
    pub errors: u32,
    /// Out of 1,000 calls on logs, how many fail.
    pub log_errors: u32,
    /// The collector dies in this many calls. At zero it is dead, and no call has any effect.
    pub calls_left: Option<u32>,
    pub is_windows: bool,
}

impl Machine {
    pub fn now(&self) -> Now {
        let since = |ns: i64| Duration::from_nanos(ns as u64);
        Now::new(since(self.files.now_ns - START_NS), SystemTime::UNIX_EPOCH + since(self.files.now_ns))
    }

    pub fn is_dead(&self) -> bool {
        self.calls_left == Some(0)
    }

    pub fn let_a_writer_act(&mut self) {
        let index = self.random.usize(..self.writers.len());
        self.writers[index].act(&mut self.files, &mut self.random);
    }

    fn call(&mut self, on_log: bool) -> io::Result<()> {
        self.calls_left = self.calls_left.map(|left| left.saturating_sub(1));
        if self.is_dead() {
            return Err(io::Error::other("the process is dead"));
        }
        if on_log && self.races_left > 0 && self.random.u32(..1000) < self.races {
            self.races_left -= 1;
            trace!("  racing:");
            self.let_a_writer_act();
        }
        if self.random.u32(..1000) < if on_log { self.log_errors } else { self.errors } {
            trace!("  a call on {} fails", if on_log { "a log" } else { "the data folder" });
            return Err(io::Error::other("a simulated disk error"));
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct SimDisk(pub Arc<Mutex<Machine>>);

struct SimFile {
    disk: SimDisk,
    inode: Arc<Inode>,
    is_log: bool,
}

impl SimDisk {
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap()
    }

    fn call(&self, on_log: bool) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.machine();
        machine.call(on_log).map(|()| machine)
    }

    fn file(&self, path: &Path, inode: Arc<Inode>) -> Arc<dyn File> {
        Arc::new(SimFile { disk: self.clone(), inode, is_log: is_log(path) })
    }
}

fn found(exists: bool) -> io::Result<()> {
    if exists { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(self.file(path, self.call(is_log(path))?.files.names.get(path).ok_or(ErrorKind::NotFound)?.clone()))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(self.file(path, self.call(false)?.files.create(path)))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let files = &self.call(is_log(path))?.files;
        if let Some(&modified_ns) = files.folders.get(path) {
            let id = FileId {
                device: files.device,
                index: [0, path.as_os_str().len() as u64 + u64::from(is_log(path))],
                born_ns: 0,
            };
            return Ok(Stat { id, kind: Kind::Folder, size: 0, modified_ns, deleted: false });
        }
        Ok(files.stat(files.names.get(path).ok_or(ErrorKind::NotFound)?))
    }

    fn link_target(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn list(&self, folder: &Path, visit: &mut dyn FnMut(Listed<'_>)) -> io::Result<()> {
        let machine = self.call(is_log(folder))?;
        for (path, inode) in machine.files.inside(folder) {
            visit(Listed {
                name: path.file_name().unwrap(),
                kind: Kind::File,
                index: (!machine.is_windows).then_some(inode.index),
            });
        }
        Ok(())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.call(false)?.files.folders.entry(path.to_owned()).or_insert(1);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        found(self.call(false)?.files.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        found(self.call(false)?.files.remove(path))
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.call(false).map(|mut machine| machine.files.sync_folder(path))
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        self.call(false).map(|_| Space { free_bytes: 1 << 40, total_bytes: 1 << 40 })
    }

    fn habits(&self) -> Habits {
        Habits { handles_keep_names: self.machine().is_windows, polls_per_second: 100 }
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        drop(self.disk.call(self.is_log)?);
        io::Read::read(&mut self.inode.content().bytes.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut machine = self.disk.machine();
        let (was_dead, result) = (machine.is_dead(), machine.call(false));
        // A write that fails, or that a kill interrupts, may have been done in part.
        let done = if result.is_ok() { bytes.len() } else { machine.random.usize(..bytes.len().max(1)) };
        if !was_dead && done > 0 {
            machine.files.write(&self.inode, offset as usize, &bytes[..done]);
        }
        result
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.disk.call(false).map(|machine| machine.files.resize(&self.inode, size as usize))
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.disk.machine();
        let result = machine.call(false);
        if !machine.is_dead() {
            self.inode.content().sync(result.is_ok());
        }
        result
    }

    fn has_writer(&self) -> bool {
        false
    }

    fn stat(&self) -> io::Result<Stat> {
        Ok(self.disk.call(self.is_log)?.files.stat(&self.inode))
    }
}
