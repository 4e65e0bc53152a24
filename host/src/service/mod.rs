//! The system's service manager.

#[cfg_attr(unix, path = "systemd.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod manager;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use edgebus_core::disk::Disk;
pub use manager::{describe, host, install, report_stopped, start, uninstall};

use crate::data_dir::run_folder;
use crate::os::SystemDisk;

pub struct Definition {
    pub name: String,
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub user: Option<String>,
    #[cfg_attr(windows, expect(dead_code, reason = "only a unit has an environment file beside it"))]
    pub config: PathBuf,
    pub data_dir: PathBuf,
}

/// Tells the manager that the collector is up, and later commands that a service has this folder.
pub fn report_up(name: &str, data_dir: &Path) {
    // Without the note, `start` runs the collector itself.
    let _ = SystemDisk.create(&run_folder(data_dir).join("service")).and_then(|file| {
        file.set_size(0)?;
        file.write_at(name.as_bytes(), 0)
    });
    manager::report_up();
}

/// The name of the service that runs a collector in this data folder.
pub fn installed(data_dir: &Path) -> Option<String> {
    fs::read_to_string(run_folder(data_dir).join("service")).ok().filter(|name| manager::runs_in(name, data_dir))
}
