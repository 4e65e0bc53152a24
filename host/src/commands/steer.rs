//! `reload`, `pause` and `resume`.

use std::path::Path;

use anyhow::{Context, Result};
use edgebus_core::disk::{Disk, IoResultExt};
use edgebus_core::intake::RESUME_FILE;

use super::{AppOption, Paths};
use crate::control::{self, Request};
use crate::data_dir::{self, DataDir, app_folder, pause_file};
use crate::os::SystemDisk;
use crate::output::say;

pub fn reload(paths: &Paths) -> Result<()> {
    let lines = control::ask::<Vec<String>>(&paths.data_dir()?, &Request::Reload);
    if lines.as_ref().is_err_and(|error| error.is::<control::Refusal>()) {
        say("the config in force stays");
    }
    lines?.context("edgebus is not running; `edgebus start` starts it")?.iter().for_each(say);
    Ok(())
}

/// The APPIDs that are meant. One that has a folder needs no config, which may be half edited.
fn appids(paths: &Paths, data_dir: &Path, app: &AppOption) -> Result<Vec<String>> {
    match app
        .get()
        .filter(|appid| data_dir::appids(data_dir).is_ok_and(|known| known.iter().any(|known| known == appid)))
    {
        Some(appid) => Ok(vec![appid.to_owned()]),
        None => Ok(paths.config()?.apps_named(app.get())?.into_iter().map(|app| app.id.clone()).collect()),
    }
}

pub fn pause(paths: &Paths, app: AppOption) -> Result<()> {
    let data_dir = paths.data_dir()?;
    let appids = appids(paths, &data_dir, &app)?;
    if !data_dir.exists() {
        DataDir::open(&data_dir)?;
    }
    for appid in &appids {
        let (folder, file) = (app_folder(&data_dir, appid), pause_file(&data_dir, appid));
        SystemDisk
            .create_folder(&folder)
            .and_then(|()| SystemDisk.create(&file))
            .and_then(|_| SystemDisk.sync_folder(&folder))
            .at(&file)?;
    }
    control::ask::<()>(&data_dir, &Request::CheckPauses)?;
    appids.iter().for_each(|appid| {
        say(format_args!("APPID {appid} is paused until `edgebus resume`; requests in flight are finished"))
    });
    Ok(())
}

pub fn resume(paths: &Paths, app: AppOption) -> Result<()> {
    let data_dir = paths.data_dir()?;
    let appids = appids(paths, &data_dir, &app)?;
    // Ending a pause must not also send some other APPID's failing source to dead letters.
    let paused: Vec<_> = appids.iter().filter(|appid| pause_file(&data_dir, appid).exists()).collect();
    for appid in &paused {
        let file = pause_file(&data_dir, appid);
        SystemDisk.remove(&file).at(&file)?;
        say(format_args!("APPID {appid} goes on"));
    }
    for appid in appids.iter().filter(|_| paused.is_empty()) {
        let request = app_folder(&data_dir, appid).join(RESUME_FILE);
        SystemDisk
            .create(&request)
            .with_context(|| format!("cannot write {}; has edgebus run with this data folder?", request.display()))?;
        say(format_args!("APPID {appid}: paused sources will go on, and set aside the records that fail"));
    }
    control::ask::<()>(&data_dir, &Request::CheckPauses).map(drop)
}
