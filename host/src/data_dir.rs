//! The data folder: private to its owner, and used by one process at a time.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use edgebus_core::disk::{Disk, File as _, IoResultExt};
use edgebus_core::store::{FORMAT, FORMAT_WITH_REPLAYS, Store};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::os::{self, SystemDisk, SystemFile};

const NOT_IN_FOLDER_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// Commands that ask whether the folder is in use hold its lock for a moment.
const LOCK_WAIT: Duration = Duration::from_millis(500);

pub struct DataDir {
    root: PathBuf,
    /// The system releases it however the process ends.
    lock: SystemFile,
}

pub fn app_folder(root: &Path, appid: &str) -> PathBuf {
    root.join("apps").join(utf8_percent_encode(appid, NOT_IN_FOLDER_NAMES).to_string())
}

/// For looking only.
pub fn app_store(root: &Path, appid: &str) -> Arc<Store> {
    Store::at(Arc::new(SystemDisk), &app_folder(root, appid))
}

/// For what only a running collector needs.
pub fn run_folder(root: &Path) -> PathBuf {
    root.join("run")
}

/// While this exists, the APPID is paused.
pub fn pause_file(root: &Path, appid: &str) -> PathBuf {
    app_folder(root, appid).join("paused")
}

/// The APPIDs that have a folder.
pub fn appids(root: &Path) -> io::Result<Vec<String>> {
    let names = (&SystemDisk as &dyn Disk).names(&root.join("apps")).found()?.unwrap_or_default();
    Ok(names.iter().map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()).collect())
}

/// The folder of compiled plugins, if there is one and it is this user's alone.
pub fn cache(root: &Path) -> Option<PathBuf> {
    Some(root.join("cache")).filter(|folder| os::is_private(folder))
}

pub fn is_in_use(root: &Path) -> io::Result<bool> {
    let lock = File::open(root.join("lock")).found().at(root)?;
    Ok(lock.is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))))
}

impl DataDir {
    pub fn open(root: &Path) -> Result<DataDir> {
        let lock = prepare(root)
            .with_context(|| format!("cannot use the data folder {}; pick another with --data-dir", root.display()))?;
        let deadline = Instant::now() + LOCK_WAIT;
        let locked = loop {
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(LOCK_WAIT / 50),
                locked => break locked,
            }
        };
        match locked {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "another edgebus is using the data folder {}; stop it, or give this one its own with --data-dir",
                root.display()
            ),
            Err(TryLockError::Error(error)) => {
                return Err(error).context(format!("cannot lock the data folder {}", root.display()));
            }
        }
        let stored = fs::read_to_string(root.join("format")).unwrap_or_default().trim().parse::<u32>();
        ensure!(
            !stored.as_ref().is_ok_and(|&format| format > FORMAT_WITH_REPLAYS.into()),
            "the data folder {} was written by a newer edgebus, which alone can read it; run that version",
            root.display()
        );
        let data_dir = DataDir { root: root.to_owned(), lock: SystemFile::new(lock, root) };
        if stored.is_err() {
            // On a full or read-only disk the pipelines say what is wrong, and wait.
            let _ = data_dir.set_format(FORMAT);
        }
        Ok(data_dir)
    }

    /// Raised only when it has to be, so that going back to an earlier version stays possible until then.
    pub fn set_format(&self, format: u8) -> io::Result<()> {
        let path = self.root.join("format");
        let file = SystemDisk.create(&path).at(&path)?;
        file.write_at(format!("{format}\n").as_bytes(), 0).and_then(|()| file.sync()).at(&path)
    }

    /// Another collector could then start, and send everything a second time.
    pub fn is_gone(&self) -> bool {
        self.lock.stat().is_ok_and(|stat| stat.deleted) || fs::exists(self.root.join("lock")).is_ok_and(|is| !is)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }
}

/// Gives the lock file.
fn prepare(root: &Path) -> io::Result<File> {
    fs::create_dir_all(root)?;
    // A folder that holds other things keeps its permissions. What edgebus puts there is private anyway.
    if fs::read_dir(root)?.next().is_none() {
        os::make_private(root)
            .or_else(|error| if error.kind() == io::ErrorKind::PermissionDenied { Ok(()) } else { Err(error) })?;
    }
    for folder in ["apps", "cache"].map(|name| root.join(name)) {
        SystemDisk.create_folder(&folder).and_then(|()| os::make_private(&folder)).at(&folder)?;
    }
    // Reading is enough to lock it, so a read-only disk does not stop the start.
    let lock = root.join("lock");
    match File::open(&lock).found()? {
        Some(file) => Ok(file),
        None => SystemDisk.create(&lock).and_then(|_| SystemDisk.sync_folder(root)).and_then(|()| File::open(&lock)),
    }
}
