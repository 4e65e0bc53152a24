//! `reset` and `backlog`, which change what is stored and need the collector stopped.

use std::fs;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Subcommand;
use edgebus_core::disk::{Disk, IoResultExt};
use edgebus_core::store::journal::JournalFile;

use super::background::ping;
use super::{AppOption, Paths};
use crate::data_dir::{DataDir, app_folder, app_store};
use crate::os::SystemDisk;
use crate::output::{count, say};
use crate::pipeline::{self, tailer_settings};
use crate::plugins::SourcePlugin;
use crate::status::AppStatus;
use crate::{clock, logging};

#[derive(Subcommand)]
pub enum Backlog {
    /// Give an APPID's buffer and positions to its new name, or a sink's backlog to another sink
    Move {
        /// The APPID or sink that has left the config
        from: String,
        /// The one that is in it now
        to: String,
        /// They are sinks of this APPID
        #[arg(long)]
        appid: Option<String>,
    },
    /// Delete for good what an APPID or sink that has left the config has not delivered
    Purge {
        name: String,
        /// It is a sink of this APPID
        #[arg(long)]
        appid: Option<String>,
        /// Go ahead; without it, the records are only counted
        #[arg(long)]
        yes: bool,
    },
}

fn lock(paths: &Paths) -> Result<DataDir> {
    let data_dir = paths.data_dir()?;
    if let Some(pid) = ping(&data_dir)? {
        bail!("edgebus is running, as process {pid}; stop it first");
    }
    DataDir::open(&data_dir)
}

pub fn reset(paths: &Paths, app: AppOption) -> Result<()> {
    let (config, data_dir) = (paths.config()?, lock(paths)?);
    for app in config.apps_named(app.get())? {
        for source in &app.network_sources {
            let plugin = SourcePlugin::load(&mut paths.runtime()?, &app.id, source).map_err(|error| error.to_string());
            let about = format!("APPID {}, source {}", app.id, source.source.name);
            let done = plugin
                .and_then(|plugin| smol::block_on(plugin.reset()))
                .map_err(|reason| anyhow!("{about}: {reason}"))?;
            say(format_args!("{about}: {done}"));
        }
        if app.sources.is_empty() {
            continue;
        } else if !app_store(data_dir.root(), &app.id).has_run()? {
            say(format_args!("APPID {} has no positions yet", app.id));
            continue;
        }
        let (store, mut intake, _) = pipeline::open(app, tailer_settings(app.file_sources(), data_dir.root(), 1))?;
        intake.forget_positions(clock::now())?;
        let waiting = store.report(&app.sink_names(), clock::now()).sinks.iter().map(|sink| sink.backlog_records).max();
        let kept = waiting
            .filter(|&records| records > 0)
            .map(|records| format!(", after the {} in the buffer", count(records, "record")));
        say(format_args!("APPID {}: the next start uploads every file again{}", app.id, kept.unwrap_or_default()));
    }
    Ok(())
}

impl Backlog {
    pub fn execute(self, paths: &Paths) -> Result<()> {
        let (config, locked) = (paths.config()?, lock(paths)?);
        let (Backlog::Move { from: name, appid, .. } | Backlog::Purge { name, appid, .. }) = &self;
        let (data_dir, owner) = (locked.root(), appid.as_ref().unwrap_or(name));
        let (store, app) = (app_store(data_dir, owner), config.app(owner));
        ensure!(
            !owner.is_empty() && store.root().is_dir(),
            "{} has no APPID {owner}; for a sink, add --appid",
            data_dir.display()
        );
        let sinks = app.map(|app| app.sink_names()).unwrap_or_default();
        let is_configured = if appid.is_some() { sinks.contains(name) } else { app.is_some() };
        ensure!(!is_configured, "{name} is in the config, and delivers its own backlog");
        ensure!(
            appid.is_none() || JournalFile::sinks(&store)?.contains(name),
            "APPID {owner} has never had a sink {name}"
        );
        let status = logging::silently(|| AppStatus::of_stored(data_dir, owner, None, 0));
        let backlogs = status.buffer.sinks.iter().filter(|sink| appid.is_none() || sink.name == *name);
        let records = count(backlogs.map(|sink| sink.backlog_records).max().unwrap_or(0), "undelivered record");

        match &self {
            Backlog::Purge { yes: false, .. } => {
                let more = if appid.is_none() { ", its positions and its dead letters" } else { "" };
                bail!("this would delete {name}'s {records}{more} for good; add --yes to go ahead")
            }
            Backlog::Purge { appid: Some(_), .. } => JournalFile::remove(&store, name)?,
            Backlog::Purge { .. } => fs::remove_dir_all(store.root()).at(store.root())?,
            Backlog::Move { to, appid: Some(_), .. } => {
                ensure!(sinks.contains(to), "APPID {owner} has no sink {to} in the config");
                JournalFile::hand_over(&store, name, to)?;
            }
            Backlog::Move { to, .. } => {
                let to = &config.apps_named(Some(to))?[0].id;
                ensure!(
                    !app_store(data_dir, to).has_run()?,
                    "APPID {to} has read its files itself; put {name} back into the config to deliver its backlog, or purge it"
                );
                let folder = app_folder(data_dir, to);
                fs::remove_dir_all(&folder).found().and_then(|_| fs::rename(store.root(), &folder)).at(&folder)?;
                SystemDisk.sync_folder(folder.parent().context("it is in the data folder")?)?;
            }
        }
        say(format_args!("{records} {}", if matches!(self, Backlog::Move { .. }) { "moved" } else { "deleted" }));
        Ok(())
    }
}
