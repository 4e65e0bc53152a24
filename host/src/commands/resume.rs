//! `edgebus resume`

use std::path::Path;

use anyhow::{Context, Result, ensure};
use edgebus_core::disk::Disk;
use edgebus_core::intake::RESUME_FILE;

use crate::config::Config;
use crate::data_dir::app_folder;
use crate::os::SystemDisk;

pub fn resume(config: &Config, data_dir: &Path, appid: Option<&str>) -> Result<()> {
    let apps: Vec<_> = config.apps.iter().filter(|app| appid.is_none_or(|appid| appid == app.id)).collect();
    ensure!(!apps.is_empty(), "{} has no APPID {}", config.path().display(), appid.unwrap_or_default());
    for app in apps {
        let request = app_folder(data_dir, &app.id).join(RESUME_FILE);
        SystemDisk
            .create(&request)
            .with_context(|| format!("cannot write {}; has edgebus run with this data folder?", request.display()))?;
        println!("{}: paused sources will go on, and set aside the records that fail", app.id);
    }
    Ok(())
}
