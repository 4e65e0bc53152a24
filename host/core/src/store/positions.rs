//! The checkpoint: where all reading stood at the start of a WAL segment. The one before it is
//! kept, so that damage costs a short resend rather than every position.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::frame::{self, Frames};
use super::state::Change;
use super::{Place, Store};
use crate::disk::IoResultExt;

const CHANGES_PER_FRAME: usize = 256;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Checkpoint {
    /// Replay starts here.
    pub place: Place,
    pub dead_letter_bytes: u64,
}

#[derive(Deserialize, Serialize)]
enum Part {
    Changes(Vec<Change>),
    End(Checkpoint),
}

pub fn save(store: &Store, checkpoint: Checkpoint, mut changes: impl Iterator<Item = Change>) -> io::Result<()> {
    let [path, old, new] = ["positions", "positions.old", "positions.new"].map(|name| store.root().join(name));
    let mut write = || {
        let file = store.disk.create(&new)?;
        file.set_size(0)?;
        let (mut address, mut bytes) = (0, Vec::new());
        loop {
            let some: Vec<_> = changes.by_ref().take(CHANGES_PER_FRAME).collect();
            let part = if some.is_empty() { Part::End(checkpoint) } else { Part::Changes(some) };
            frame::encode(&mut bytes, address, &part, |_| {});
            file.write_at(&bytes, address)?;
            address += bytes.len() as u64;
            if matches!(part, Part::End(_)) {
                return file.sync();
            }
        }
    };
    write().at(&new)?;
    store.disk.rename(&path, &old).found().at(&old)?;
    store.disk.rename(&new, &path).at(&path)?;
    store.disk.sync_folder(store.root()).at(store.root())
}

/// Applies what can be read of the checkpoints, and says where replay starts.
pub fn load(store: &Store, mut apply: impl FnMut(Change)) -> io::Result<Checkpoint> {
    let [path, old] = ["positions", "positions.old"].map(|name| store.root().join(name));
    if let Some(checkpoint) = read(store, &path, &mut apply)? {
        return Ok(checkpoint);
    }
    let earlier = read(store, &old, &mut apply)?;
    read(store, &path, &mut apply)?;
    let first_segment = store.shared().segments.keys().next().copied().unwrap_or(0);
    if first_segment > 0 || store.disk.stat(&path).is_ok() {
        log::warn!(
            "{} is damaged or missing; using what is intact of it, the checkpoint before it and the WAL. \
             Files whose positions are lost are sent again",
            path.display()
        );
    }
    Ok(earlier.unwrap_or_default())
}

/// Gives the checkpoint only if the file is whole.
fn read(store: &Store, path: &Path, apply: &mut impl FnMut(Change)) -> io::Result<Option<Checkpoint>> {
    let Some(file) = store.disk.open(path).found().at(path)? else { return Ok(None) };
    let (mut expected, mut whole, mut checkpoint) = (0, true, None);
    let scanned = Frames::whole(&*file, 0).at(path)?.scan(|frame| {
        whole &= std::mem::replace(&mut expected, frame.end) == frame.address;
        match frame.header {
            Part::Changes(changes) => changes.into_iter().for_each(&mut *apply),
            Part::End(end) => checkpoint = Some(end),
        }
    });
    scanned.at(path)?;
    Ok(checkpoint.filter(|_| whole))
}
