//! The real disk, and all else that differs between Unix and Windows.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

#[cfg_attr(unix, path = "unix_process.rs")]
#[cfg_attr(windows, path = "windows_process.rs")]
mod process;

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use edgebus_core::disk::{Disk, File, Habits, Kind, Listed, Space, Stat};
pub use process::{Listener, connect, detach, on_signals, own_program};
pub use system::{
    CAN_MAP_CODE, is_guarded_like_program, is_private, make_private, may_remove_from, open_files_limit, release_code,
    release_memory, shared, tune_allocator,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    Stop,
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no such signal"))]
    Reload,
}

pub struct SystemDisk;

pub struct SystemFile {
    file: fs::File,
    /// Stands in for the id where the file system has none.
    path_hash: u64,
}

impl SystemFile {
    pub fn new(file: fs::File, path: &Path) -> SystemFile {
        SystemFile { file, path_hash: hash(path.as_os_str()) }
    }
}

fn hash(path: &OsStr) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, path.as_encoded_bytes());
    u64::from_le_bytes(*digest.as_ref().first_chunk().expect("a digest has 32 bytes"))
}

/// Some network shares give every file the id zero, which would make them all one file.
fn with_some_id(mut stat: Stat, path_hash: impl FnOnce() -> u64) -> Stat {
    if stat.id.index == [0, 0] {
        stat.id.index[1] = path_hash();
    }
    stat
}

fn kind(file_type: fs::FileType) -> Kind {
    match file_type {
        _ if file_type.is_symlink() => Kind::Link,
        _ if file_type.is_dir() => Kind::Folder,
        _ if file_type.is_file() => Kind::File,
        _ => Kind::Other,
    }
}

fn unix_ns(time: io::Result<SystemTime>) -> i64 {
    let since = time.ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    since.map_or(0, |since| since.as_nanos().try_into().unwrap_or(i64::MAX))
}

impl Disk for SystemDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(SystemFile::new(system::shared(OpenOptions::new().read(true)).open(path)?, path)))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(SystemFile::new(
            system::shared(OpenOptions::new().read(true).write(true).create(true)).open(path)?,
            path,
        )))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        Ok(with_some_id(system::stat_path(path)?, || hash(path.as_os_str())))
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(path).and_then(|_| fs::canonicalize(path)).ok()
    }

    fn list(&self, folder: &Path, visit: &mut dyn FnMut(Listed<'_>)) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            // It is gone already if its type cannot be had.
            if let Ok(file_type) = entry.file_type() {
                visit(Listed { name: &entry.file_name(), kind: kind(file_type), index: system::listed_index(&entry) });
            }
        }
        Ok(())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        system::create_folder(path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        system::sync_folder(path)
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        system::space(path)
    }

    fn habits(&self) -> Habits {
        system::HABITS
    }
}

impl File for SystemFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = buffer.len();
        repeat(length, |done| system::read_at(&self.file, &mut buffer[done..], offset + done as u64))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let written = repeat(bytes.len(), |done| system::write_at(&self.file, &bytes[done..], offset + done as u64))?;
        if written == bytes.len() { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn has_writer(&self) -> bool {
        system::has_writer(&self.file)
    }

    fn stat(&self) -> io::Result<Stat> {
        Ok(with_some_id(system::stat_file(&self.file)?, || self.path_hash))
    }
}

/// Repeats a partial read or write until `length` bytes are done, or it makes no progress.
fn repeat(length: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<usize> {
    let mut done = 0;
    while done < length {
        match step(done) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}
