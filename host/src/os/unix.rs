//! Unix.

use std::fs::{self, DirBuilder, DirEntry, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, DirEntryExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use edgebus_core::disk::{FileId, Habits, Space, Stat};
use rustix::process::{Resource, geteuid, getrlimit};

use super::{kind, unix_ns};

pub const HABITS: Habits = Habits { handles_keep_names: false, polls_per_second: 2000 };
pub const CAN_MAP_CODE: bool = true;

pub fn shared(options: &mut OpenOptions) -> &mut OpenOptions {
    // Opening must not hang if a pipe has just taken the file's name.
    options.mode(0o600).custom_flags(libc::O_NONBLOCK)
}

fn stat(metadata: Metadata) -> Stat {
    Stat {
        id: FileId { device: metadata.dev(), index: [metadata.ino(), 0], born_ns: unix_ns(metadata.created()) },
        kind: kind(metadata.file_type()),
        size: metadata.len(),
        modified_ns: unix_ns(metadata.modified()),
        deleted: metadata.nlink() == 0,
    }
}

pub fn stat_path(path: &Path) -> io::Result<Stat> {
    // Some network file systems count no links, but a file with a name is not deleted.
    Ok(Stat { deleted: false, ..stat(fs::metadata(path)?) })
}

pub fn stat_file(file: &File) -> io::Result<Stat> {
    file.metadata().map(stat)
}

/// Linux grants a read lease only while nobody has the file open for writing. It takes the file's
/// owner, or root, to ask.
#[cfg(target_os = "linux")]
pub fn has_writer(file: &File) -> bool {
    // SAFETY: the call takes an open descriptor and two integers.
    let lease =
        |kind: libc::c_int| unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), libc::F_SETLEASE, kind) };
    let is_refused = lease(libc::F_RDLCK) != 0 && io::Error::last_os_error().kind() == ErrorKind::WouldBlock;
    lease(libc::F_UNLCK);
    is_refused
}

#[cfg(not(target_os = "linux"))]
pub fn has_writer(_: &File) -> bool {
    false
}

pub fn listed_index(entry: &DirEntry) -> Option<u64> {
    Some(entry.ino())
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        // Some file systems have no such operation.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        other => other,
    }
}

pub fn space(path: &Path) -> io::Result<Space> {
    let disk = rustix::fs::statvfs(path)?;
    // One that reports no size at all is not full.
    let free_bytes = if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) };
    Ok(Space { free_bytes, total_bytes: disk.f_blocks.saturating_mul(disk.f_frsize) })
}

pub fn may_remove_from(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Whether the folder and its files are the program's owner's or root's, and no one else's to change.
pub fn is_guarded_like_program(folder: &Path) -> bool {
    let owner = super::own_program().and_then(fs::metadata).map_or(0, |program| program.uid());
    let is_guarded = |path: &Path| {
        fs::symlink_metadata(path)
            .is_ok_and(|metadata| [0, owner].contains(&metadata.uid()) && metadata.mode() & 0o022 == 0)
    };
    is_guarded(folder) && fs::read_dir(folder).is_ok_and(|files| files.flatten().all(|file| is_guarded(&file.path())))
}

pub fn is_private(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|metadata| metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o077 == 0)
}

/// Compiled code is loaded from such a folder, so it must be this user's own.
pub fn make_private(folder: &Path) -> io::Result<()> {
    let metadata = fs::metadata(folder)?;
    if metadata.uid() != geteuid().as_raw() {
        let message = format!("it belongs to user {}; run edgebus as that user", metadata.uid());
        return Err(io::Error::new(ErrorKind::PermissionDenied, message));
    }
    if metadata.mode() & 0o077 == 0 { Ok(()) } else { fs::set_permissions(folder, Permissions::from_mode(0o700)) }
}

pub fn open_files_limit() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// By default glibc keeps a heap for each thread, and moves its thresholds up to the largest block
/// it has seen. With these, chunks reuse warm memory and a giant record's goes back at once.
pub fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 512 << 10), (libc::M_TRIM_THRESHOLD, 2 << 20)]
    {
        // SAFETY: it takes two integers, and no other thread is running yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Gives freed memory back to the system.
pub fn release_memory() {
    // SAFETY: it takes an integer, and is thread-safe.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the program's own read-only pages, most of which only the start has needed. Those that
/// are needed again come back from the page cache.
pub fn release_code() {
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        let piece = rustix::param::page_size().max(16 << 10);
        let (start, end) = (&raw const __executable_start, &raw const etext);
        let length = (end.addr() - start.addr()) / piece * piece;
        // SAFETY: the linker puts only headers, constants and code between these two symbols. None of
        // those pages is ever written, so the file has their content.
        let advise =
            |at: usize, length, advice| unsafe { libc::madvise(start.add(at).cast_mut().cast(), length, advice) };
        // A fault maps as much of the page cache's folio as fits the mapping, up to 2 MiB. Advice that
        // changes from piece to piece makes each a mapping of its own.
        (0..length).step_by(2 * piece).for_each(|at| _ = advise(at, piece, libc::MADV_RANDOM));
        advise(0, length, libc::MADV_DONTNEED);
    }
}
