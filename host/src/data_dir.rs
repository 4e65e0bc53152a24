//! The data folder: private to its owner, and used by one process at a time.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use edgebus_core::disk::{Disk, IoResultExt};
use edgebus_core::store::FORMAT;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::os::{self, SystemDisk};

const NOT_IN_FOLDER_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct DataDir {
    root: PathBuf,
    /// The system releases it however the process ends.
    _lock: File,
}

pub fn app_folder(root: &Path, appid: &str) -> PathBuf {
    root.join("apps").join(utf8_percent_encode(appid, NOT_IN_FOLDER_NAMES).to_string())
}

impl DataDir {
    pub fn open(root: &Path) -> Result<DataDir> {
        let lock = prepare(root)
            .with_context(|| format!("cannot use the data folder {}; pick another with --data-dir", root.display()))?;
        match lock.try_lock() {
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
            !stored.as_ref().is_ok_and(|&format| format > FORMAT.into()),
            "the data folder {} was written by a newer edgebus, which alone can read it; run that version",
            root.display()
        );
        if stored.is_err() {
            // On a full or read-only disk the pipelines say what is wrong, and wait.
            let _ = SystemDisk
                .create(&root.join("format"))
                .and_then(|file| file.write_at(format!("{FORMAT}\n").as_bytes(), 0));
        }
        Ok(DataDir { root: root.to_owned(), _lock: lock })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    /// The APPIDs that have a folder.
    pub fn appids(&self) -> io::Result<Vec<String>> {
        let names = (&SystemDisk as &dyn Disk).names(&self.root.join("apps"))?;
        Ok(names.iter().map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()).collect())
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
