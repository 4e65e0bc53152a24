//! The one seam to the file system, for the logs that are read and the state that is stored.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What the system calls a file, whatever its name. Systems reuse ids, and a remount changes them.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct FileId {
    pub device: u64,
    /// An inode number, or the low and high halves of a Windows file id.
    pub index: [u64; 2],
    /// Creation time, where the system has one that tells a reused index from the first use. Else 0.
    pub born_ns: i64,
}

impl FileId {
    /// Whether only the device differs, which is what a remount does.
    pub fn is_on_any_device(self, other: FileId) -> bool {
        (self.index, self.born_ns) == (other.index, other.born_ns)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File,
    Folder,
    /// Only in a listing; [`Disk::stat`] follows links.
    Link,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub id: FileId,
    pub kind: Kind,
    pub size: u64,
    pub modified_ns: i64,
    /// Removed, and kept only by open handles.
    pub deleted: bool,
}

pub struct Listed<'a> {
    pub name: &'a OsStr,
    pub kind: Kind,
    /// `FileId::index[0]`, where the listing gives it for free.
    pub index: Option<u64>,
}

pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

/// What the tailer must know about the system.
#[derive(Clone, Copy)]
pub struct Habits {
    /// An open handle keeps a deleted file's name taken, as on Windows.
    pub handles_keep_names: bool,
    /// How many idle files to look at each second, for about 1% of a core.
    pub polls_per_second: usize,
}

pub trait Disk: Send + Sync {
    /// Opens for reading, without keeping anyone from writing, renaming or deleting.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Opens for reading and writing. Creates the file if it is missing, and empties nothing.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    /// Where a link leads. `None` for anything else.
    fn link_target(&self, path: &Path) -> Option<PathBuf>;
    fn list(&self, folder: &Path, visit: &mut dyn FnMut(Listed<'_>)) -> io::Result<()>;
    /// Succeeds if the folder is there already.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Replaces `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the folder's names survive a power cut.
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    fn space(&self, path: &Path) -> io::Result<Space>;
    fn habits(&self) -> Habits;
}

pub trait File: Send + Sync {
    /// Fills `buffer`, or as much of it as the file reaches.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// After a failure, what was written since the last success may never reach the disk.
    fn sync(&self) -> io::Result<()>;
    fn stat(&self) -> io::Result<Stat>;
    /// Whether the file is known to be open for writing somewhere.
    fn has_writer(&self) -> bool;
}

impl dyn File {
    /// Replaces the content of `buffer` with up to `length` bytes from `offset`.
    pub fn read_into(&self, buffer: &mut Vec<u8>, offset: u64, length: usize) -> io::Result<()> {
        buffer.resize(length, 0);
        let read = self.read_at(buffer, offset)?;
        buffer.truncate(read);
        Ok(())
    }

    /// Syncs what an earlier process wrote to `range`. If its own sync failed, the system shows
    /// those bytes but will never store them, unless they are written again.
    pub fn sync_again(&self, range: Range<u64>) -> io::Result<()> {
        const BLOCK_BYTES: u64 = 64 << 10;
        let mut block = Vec::new();
        for offset in range.clone().step_by(BLOCK_BYTES as usize) {
            self.read_into(&mut block, offset, BLOCK_BYTES.min(range.end - offset) as usize)?;
            self.write_at(&block, offset)?;
        }
        self.sync()
    }
}

/// Reads a file from an offset on.
pub struct FileReader {
    file: Arc<dyn File>,
    offset: u64,
    /// Tells the disk's errors from those of a decoder around this.
    pub has_failed: bool,
}

impl FileReader {
    pub fn new(file: Arc<dyn File>, offset: u64) -> FileReader {
        FileReader { file, offset, has_failed: false }
    }
}

impl io::Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset).inspect_err(|_| self.has_failed = true)?;
        self.offset += read as u64;
        Ok(read)
    }
}

impl dyn Disk {
    /// The names in a folder of edgebus's own, sorted.
    pub fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        self.list(folder, &mut |entry| names.extend(entry.name.to_str().map(str::to_owned))).at(folder)?;
        names.sort();
        Ok(names)
    }
}

pub trait IoResultExt<T> {
    /// Puts the path into the error's message.
    fn at(self, path: &Path) -> io::Result<T>;
    /// A missing file is `None`.
    fn found(self) -> io::Result<Option<T>>;
}

impl<T> IoResultExt<T> for io::Result<T> {
    fn at(self, path: &Path) -> io::Result<T> {
        self.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    fn found(self) -> io::Result<Option<T>> {
        match self {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some),
        }
    }
}
