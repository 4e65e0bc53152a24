//! Windows. Sizes and times come from a handle, since a folder's listing goes stale while a writer
//! holds the file.

use std::fs::{self, DirEntry, File, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use edgebus_core::disk::{FileId, Habits, Space, Stat};
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, SetFileSecurityW,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, FILE_ID_INFO, FILE_INFO_BY_HANDLE_CLASS,
    FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_STANDARD_INFO, FileIdInfo,
    FileStandardInfo, GetDiskFreeSpaceExW, GetFileInformationByHandle, GetFileInformationByHandleEx,
};
use windows_sys::core::{BOOL, w};

use super::{kind, unix_ns};

/// Looking at a file means opening it, which costs about ten times what it does on Linux.
pub const HABITS: Habits = Habits { handles_keep_names: true, polls_per_second: 250 };
/// A mapped file could not be replaced or removed, and Wine refuses to map one as code.
pub const CAN_MAP_CODE: bool = false;

pub fn shared(options: &mut OpenOptions) -> &mut OpenOptions {
    options.share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
}

pub(super) fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// With the `\\?\` prefix, which lifts the limit on a path's length.
fn wide(path: &Path) -> io::Result<Vec<u16>> {
    Ok(fs::canonicalize(path)?.as_os_str().encode_wide().chain([0]).collect())
}

/// # Safety
/// `T` must be the structure that `class` fills in.
unsafe fn information<T: Default>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let mut information = T::default();
    // SAFETY: the handle is open, and the buffer is a `T` of the size given.
    check(unsafe {
        GetFileInformationByHandleEx(file.as_raw_handle(), class, (&raw mut information).cast(), size_of::<T>() as u32)
    })?;
    Ok(information)
}

/// The creation time is left out: a name that is reused within 15 seconds inherits it.
fn id(file: &File) -> io::Result<FileId> {
    // SAFETY: `FileIdInfo` fills in a `FILE_ID_INFO`.
    if let Ok(long) = unsafe { information::<FILE_ID_INFO>(file, FileIdInfo) } {
        let index = u128::from_le_bytes(long.FileId.Identifier);
        return Ok(FileId { device: long.VolumeSerialNumber, index: [index as u64, (index >> 64) as u64], born_ns: 0 });
    }
    // FAT and older shares have only the 64-bit index.
    let mut short = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the buffer is of the type that the call fills in.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut short) })?;
    let index = u64::from(short.nFileIndexHigh) << 32 | u64::from(short.nFileIndexLow);
    Ok(FileId { device: short.dwVolumeSerialNumber.into(), index: [index, 0], born_ns: 0 })
}

pub fn stat_path(path: &Path) -> io::Result<Stat> {
    // Asking only for attributes conflicts with no share mode. The flag lets folders be opened.
    stat_file(
        &shared(OpenOptions::new().access_mode(FILE_READ_ATTRIBUTES))
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
            .open(path)?,
    )
}

pub fn stat_file(file: &File) -> io::Result<Stat> {
    let metadata = file.metadata()?;
    // SAFETY: `FileStandardInfo` fills in a `FILE_STANDARD_INFO`.
    let standard = unsafe { information::<FILE_STANDARD_INFO>(file, FileStandardInfo) }?;
    Ok(Stat {
        id: id(file)?,
        kind: kind(metadata.file_type()),
        size: metadata.len(),
        modified_ns: unix_ns(metadata.modified()),
        deleted: standard.DeletePending || standard.NumberOfLinks == 0,
    })
}

/// Not known here. A writer that does not share deletion keeps its file from being removed anyway.
pub fn has_writer(_: &File) -> bool {
    false
}

pub fn listed_index(_: &DirEntry) -> Option<u64> {
    None
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

/// It inherits the data folder's permissions.
pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    // NTFS flushes its log of names for this. Other file systems refuse, and have nothing else.
    let folder = shared(OpenOptions::new().write(true)).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path);
    let _ = folder.and_then(|folder| folder.sync_all());
    Ok(())
}

pub fn space(path: &Path) -> io::Result<Space> {
    let (path, mut space) = (wide(path)?, Space { free_bytes: 0, total_bytes: 0 });
    // SAFETY: the path ends in a zero, and the call takes null for the figure that is not wanted.
    check(unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &mut space.free_bytes, &mut space.total_bytes, null_mut()) })?;
    Ok(space)
}

/// Calls `work` with a descriptor that gives the owner, the system and administrators full access,
/// and nobody else any.
pub(super) fn with_private_access<T>(work: impl FnOnce(PSECURITY_DESCRIPTOR) -> io::Result<T>) -> io::Result<T> {
    let (access, mut descriptor) = (w!("D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"), null_mut());
    // SAFETY: the string ends in a zero.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(access, SDDL_REVISION_1, &mut descriptor, null_mut())
    })?;
    let result = work(descriptor);
    // SAFETY: the call above made it, and nothing uses it any more.
    unsafe { LocalFree(descriptor) };
    result
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    let (folder, parts) = (wide(folder)?, DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION);
    // SAFETY: the path ends in a zero, and the descriptor is valid during the call.
    with_private_access(|descriptor| check(unsafe { SetFileSecurityW(folder.as_ptr(), parts, descriptor) }))
}

/// Whoever can write beside a program can have it load a library anyway.
pub fn is_guarded_like_program(_: &Path) -> bool {
    true
}

/// Only the folder's owner and administrators can set its access list.
pub fn is_private(folder: &Path) -> bool {
    make_private(folder).is_ok()
}

/// The right is each file's own there, so a folder cannot tell.
pub fn may_remove_from(_: &Path) -> bool {
    true
}

pub fn open_files_limit() -> usize {
    usize::MAX
}

/// The system's heap gives large blocks back by itself.
pub fn tune_allocator() {}

pub fn release_memory() {}

pub fn release_code() {}
