//! The commands, and the options that they share.

mod background;
mod backlog;
mod ddl;
mod dead_letters;
mod env;
mod plugin;
mod preview;
mod run;
mod server;
mod service;
mod status;
mod steer;
mod update;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use background::{restart, start, stop};
pub use backlog::{Backlog, reset};
use clap::Args;
pub use ddl::Ddl;
pub use dead_letters::DeadLetters;
pub use env::env;
pub use plugin::Plugin;
pub use preview::Preview;
pub use run::Run;
pub use server::Server;
pub use service::Service;
pub use status::{Status, show_conf};
pub use steer::{pause, reload, resume};
pub use update::Update;

use crate::collector::cutover::FirstRead;
use crate::config::{self, Config};
use crate::data_dir;
use crate::pipeline::Pipeline;
use crate::plugins::Runtime;

#[derive(Args, Clone)]
pub struct Paths {
    /// A logBus.conf or .toml file [default: the first found of edgebus.toml and logBus.conf in ., in
    /// ./conf and in ../conf beside the program]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// Where positions, the buffer and dead letters are kept [default: edgebus-data beside the config file]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    data_dir: Option<PathBuf>,
}

#[derive(Args, Clone, Copy, Default)]
pub struct FromOption {
    /// Where an APPID that has never run begins: beginning, end, or a time like "2026-03-14 09:00"
    #[arg(long, value_name = "WHERE")]
    from: Option<FirstRead>,
}

#[derive(Args)]
pub struct AppOption {
    /// Only this APPID [default: all]
    #[arg(id = "app", value_name = "APPID")]
    positional: Option<String>,
    #[arg(long, hide = true, conflicts_with = "app")]
    appid: Option<String>,
}

impl AppOption {
    fn get(&self) -> Option<&str> {
        self.positional.as_deref().or(self.appid.as_deref())
    }
}

impl Paths {
    fn config_path(&self) -> Result<PathBuf> {
        config::locate(self.config.as_deref())
    }

    fn config(&self) -> Result<Config> {
        Config::load(&self.config_path()?)
    }

    fn data_dir(&self) -> Result<PathBuf> {
        match &self.data_dir {
            Some(given) => Ok(std::path::absolute(given)?),
            None => Ok(self.config_path()?.with_file_name("edgebus-data")),
        }
    }

    /// It makes no data folder, which would then belong to whoever has only looked.
    fn runtime(&self) -> Result<Runtime> {
        Runtime::new(self.data_dir().ok().and_then(|data_dir| data_dir::cache(&data_dir)))
    }

    pub fn load_pipelines(&self) -> Result<(Config, Vec<Pipeline>)> {
        let (config, mut runtime) = (self.config()?, self.runtime()?);
        let pipelines =
            config.apps.iter().map(|app| Pipeline::load(&config, app, &mut runtime)).collect::<Result<_>>()?;
        Ok((config, pipelines))
    }

    /// For another process, whatever its working folder.
    fn arguments(&self, FromOption { from }: FromOption) -> Result<Vec<std::ffi::OsString>> {
        let paths = ["--config".into(), self.config_path()?.into(), "--data-dir".into(), self.data_dir()?.into()];
        Ok(paths.into_iter().chain(from.map(|from| format!("--from={from}").into())).collect())
    }
}

fn readable_file(path: &Path) -> Result<PathBuf> {
    let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(metadata.is_file(), "{} is not a file", path.display());
    Ok(config::resolve_folder(path)?)
}
