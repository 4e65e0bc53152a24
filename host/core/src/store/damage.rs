//! Damaged parts of the WAL are copied to `damaged/`, never just dropped.
//!
//! A sink that meets damage leaves the copy as `OFFSET.new` before it moves on. That is also a note
//! to the intake, which reads the lost lines again and then renames the copy to `OFFSET.bin`.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::Store;
use super::frame::Frames;
use crate::disk::IoResultExt;

const BLOCK_BYTES: u64 = 64 << 10;

fn path(store: &Store, offset: u64, extension: &str) -> PathBuf {
    store.damaged().join(format!("{offset:016x}.{extension}"))
}

/// Copies the end of a segment that recovery is about to cut off.
pub(super) fn keep_tail(store: &Store, segment: Frames<'_>, from: u64) -> io::Result<PathBuf> {
    let path = path(store, from, "tail");
    copy(store, Some(segment), from..segment.end, &path).at(&path)?;
    Ok(path)
}

/// Reports damage to the intake, once. There is no `segment` if its file is missing.
pub(super) fn note(store: &Store, segment: Option<Frames<'_>>, range: Range<u64>) -> io::Result<()> {
    if store.disk.stat(&path(store, range.start, "bin")).is_ok() {
        return Ok(());
    }
    let path = path(store, range.start, "new");
    copy(store, segment, range.clone(), &path).at(&path)?;
    store.shared().damage_noted = true;
    log::warn!(
        "{}: {} bytes at offset {:016x} are damaged or missing; a copy is kept in {}. \
         Delivery goes on past them, and their lines are read again where the files still have them",
        store.wal().display(),
        range.end - range.start,
        range.start,
        store.damaged().display(),
    );
    Ok(())
}

fn copy(store: &Store, segment: Option<Frames<'_>>, range: Range<u64>, to: &std::path::Path) -> io::Result<()> {
    store.disk.create_folder(&store.damaged())?;
    let file = store.disk.create(to)?;
    if let Some(segment) = segment {
        let mut block = Vec::new();
        for address in range.clone().step_by(BLOCK_BYTES as usize) {
            segment.file.read_into(
                &mut block,
                address - segment.start,
                BLOCK_BYTES.min(range.end - address) as usize,
            )?;
            file.write_at(&block, address - range.start)?;
        }
    }
    file.sync()?;
    store.disk.sync_folder(&store.damaged())
}

/// The offsets of the damage that the intake has yet to deal with.
pub fn notes(store: &Store) -> io::Result<Vec<u64>> {
    let offset = |name: &String| u64::from_str_radix(name.strip_suffix(".new")?, 16).ok();
    Ok(store.disk.names(&store.damaged()).found()?.unwrap_or_default().iter().filter_map(offset).collect())
}

pub fn close_note(store: &Store, offset: u64) -> io::Result<()> {
    let note = path(store, offset, "new");
    store.disk.rename(&note, &path(store, offset, "bin")).at(&note)?;
    store.disk.sync_folder(&store.damaged()).at(&note)
}
