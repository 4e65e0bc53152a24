//! The config. Both formats become one [`tree`] that remembers where each value was written, and
//! one reader (`model`) turns that into the types here.

mod error;
mod logbus;
mod model;
mod tree;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use edgebus_core::tail::FileSource;
pub use error::ConfigError;
use error::Problem;

use crate::net::Route;

const FILE_BYTES_MAX: u64 = 1 << 20;

pub struct Config {
    file: ConfigFile,
    pub apps: Vec<App>,
}

struct ConfigFile {
    path: PathBuf,
    text: String,
}

pub struct App {
    pub id: String,
    pub quota_bytes: u64,
    pub sources: Vec<FileSource>,
    pub parser: PluginConfig,
    pub enrichers: Vec<PluginConfig>,
    pub sinks: Vec<SinkConfig>,
}

pub struct PluginConfig {
    pub component: Component,
    /// The keys that are not the host's, as a JSON object.
    pub settings: String,
    pub limits: Limits,
    /// Where the plugin is named.
    span: Range<usize>,
    /// Where each setting's key and value are.
    spans: BTreeMap<String, [Range<usize>; 2]>,
    host_keys: Vec<&'static str>,
}

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub enum Component {
    BuiltIn(&'static str),
    File(PathBuf),
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub memory_bytes: usize,
    /// Guest CPU time for one call.
    pub time: Duration,
}

pub struct SinkConfig {
    pub name: String,
    pub plugin: PluginConfig,
    pub route: Route,
    /// These two override the plugin's own.
    pub batch: Option<u64>,
    pub interval: Option<Duration>,
    pub parallel: usize,
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Config> {
        let given = path.map_or_else(find, |path| Ok(path.to_owned()))?;
        let read = || {
            ensure!(fs::metadata(&given)?.len() <= FILE_BYTES_MAX, "it is larger than 1 MiB");
            Ok((resolve_folder(&given)?, fs::read(&given)?))
        };
        let (path, bytes) = read().with_context(|| format!("cannot read the config file {}", given.display()))?;
        Ok(Config::parse(path, &bytes)?)
    }

    fn parse(path: PathBuf, bytes: &[u8]) -> Result<Config, ConfigError> {
        let file = ConfigFile { path, text: encoding_rs::UTF_8.decode(bytes).0.into_owned() };
        let is_toml = file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let tree = if is_toml { tree::from_toml(&file.text) } else { logbus::to_tree(&file.text) };
        let apps = tree.and_then(|tree| model::apps(tree, file.folder())).map_err(|problem| file.locate(problem))?;
        Ok(Config { file, apps })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn default_data_dir(&self) -> PathBuf {
        self.file.folder().join("edgebus-data")
    }

    /// An error that a plugin found in its settings. `key` may be empty.
    pub fn plugin_error(&self, plugin: &PluginConfig, key: &str, message: &str) -> ConfigError {
        // serde words these as: unknown field `x`, expected one of `a`, `b`.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let unknown = quoted.next().filter(|_| message.starts_with("unknown "));
        let problem = match (unknown, plugin.spans.get(key)) {
            (Some(name), Some([key, _])) if message.starts_with("unknown field") && plugin.spans.contains_key(name) => {
                Problem::unknown("key", name, key.clone(), quoted.chain(plugin.host_keys.iter().copied()))
            }
            (Some(name), Some([_, value])) => Problem::unknown("value", name, value.clone(), quoted),
            (_, Some([_, value])) => Problem::new(value.clone(), message, ""),
            (_, None) => Problem::new(plugin.span.clone(), message.replace("missing field", "missing key"), ""),
        };
        self.file.locate(problem)
    }
}

impl ConfigFile {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

fn find() -> Result<PathBuf> {
    let installed = env::current_exe().ok().and_then(|program| Some(program.parent()?.parent()?.join("conf")));
    let folders = [PathBuf::new(), PathBuf::from("conf")].into_iter().chain(installed);
    let mut candidates = folders.flat_map(|folder| ["edgebus.toml", "logBus.conf"].map(|name| folder.join(name)));
    candidates
        .find(|path| path.is_file())
        .context("there is no edgebus.toml or logBus.conf here or in conf/; name one with --config FILE")
}

/// One spelling of the file's folder, however it was reached.
fn resolve_folder(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.parent(), path.file_name()) {
        // On Windows `absolute` has done that, and `canonicalize` would add a prefix.
        (Some(folder), Some(name)) if cfg!(unix) => Ok(folder.canonicalize()?.join(name)),
        _ => Ok(path),
    }
}

#[cfg(test)]
mod tests;
