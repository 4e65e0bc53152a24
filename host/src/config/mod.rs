//! The config. Both formats become one [`tree`] that remembers where each value was written, and
//! one reader (`model`, `source`, `plugin`, `network`) turns that into the types here.

mod error;
mod file;
mod logbus;
mod model;
mod network;
mod piece;
mod plugin;
mod references;
mod shown;
mod source;
mod tree;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use edgebus_core::intake::NetworkSource;
use edgebus_core::tail::FileSource;
pub use error::{ConfigError, Problem};
pub use file::{locate, resolve_folder};
pub use shown::{SECRET_WORDS, mask_secrets};
pub use tree::Table;

use crate::net::{Door, Route};

pub struct Config {
    file: ConfigFile,
    pub apps: Vec<App>,
    pub settings: Settings,
    /// For `show_conf`.
    pub lines: Vec<String>,
}

/// What belongs to no APPID.
pub struct Settings {
    pub metrics: Option<SocketAddr>,
    pub update: UpdateConfig,
}

pub struct UpdateConfig {
    pub key: Option<minisign_verify::PublicKey>,
    /// It grants the release's URL, if there is one.
    pub route: Route,
}

struct ConfigFile {
    path: PathBuf,
    text: String,
}

#[derive(Clone)]
pub struct App {
    pub id: String,
    pub quota_bytes: u64,
    pub sources: Vec<SourceConfig>,
    pub network_sources: Vec<NetworkSourceConfig>,
    /// For the sources that are not routed.
    pub parser: PluginConfig,
    pub enrichers: Vec<PluginConfig>,
    pub sinks: Vec<SinkConfig>,
    /// Equal only if a reload has nothing to change.
    pub fingerprint: u64,
}

#[derive(Clone)]
pub struct SourceConfig {
    pub files: FileSource,
    /// `start_at` is given.
    pub says_where_to_start: bool,
    pub removal: Option<Removal>,
    pub routing: Option<Routing>,
}

#[derive(Clone)]
pub struct NetworkSourceConfig {
    pub source: NetworkSource,
    pub plugin: PluginConfig,
    pub route: Route,
    pub door: Option<Door>,
    /// The stage that adds what the source knows beside a record.
    pub context: PluginConfig,
}

#[derive(Clone, Copy)]
pub struct Removal {
    pub age: Duration,
    pub interval: Duration,
}

/// Each APPID of a route reads its files through these, and keeps its own records.
#[derive(Clone)]
pub struct Routing {
    pub parser: PluginConfig,
    pub router: PluginConfig,
    /// The APPID that gets the records of no other.
    pub default: Option<String>,
}

#[derive(Clone)]
pub struct PluginConfig {
    pub component: Component,
    /// What the component's file must hash to, in lower-case hex.
    pub sha256: Option<String>,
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
    /// What one call may hand to the host.
    pub output_bytes: usize,
    pub messages_per_minute: u32,
}

#[derive(Clone)]
pub struct SinkConfig {
    pub name: String,
    pub plugin: PluginConfig,
    pub route: Route,
    /// These two override the plugin's own.
    pub batch: Option<u64>,
    pub interval: Option<Duration>,
    pub parallel: usize,
}

impl App {
    pub fn file_sources(&self) -> Vec<FileSource> {
        self.sources.iter().map(|source| source.files.clone()).collect()
    }

    /// Those that the config can choose, in the order in which a record meets them.
    pub fn plugins(&self) -> impl Iterator<Item = &PluginConfig> {
        let sources = self.network_sources.iter().map(|source| &source.plugin);
        let routed = self.sources.iter().filter_map(|source| Some(&source.routing.as_ref()?.parser));
        let sinks = self.sinks.iter().map(|sink| &sink.plugin);
        sources.chain(routed).chain([&self.parser]).chain(&self.enrichers).chain(sinks)
    }

    pub fn sink_names(&self) -> Vec<String> {
        self.sinks.iter().map(|sink| sink.name.clone()).collect()
    }
}

impl std::fmt::Display for Component {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Component::BuiltIn(name) => out.write_str(name),
            Component::File(path) => path.display().fmt(out),
        }
    }
}

impl Config {
    /// `path` is from [`locate`].
    pub fn load(path: &Path) -> Result<Config> {
        let text = file::read_text(path).with_context(|| format!("cannot read the config file {}", path.display()))?;
        Ok(Config::parse(ConfigFile { path: path.to_owned(), text })?)
    }

    /// TOML that a command has made up. Its paths are relative to the working folder.
    pub fn made_up(text: String) -> Result<Config, ConfigError> {
        Config::parse(ConfigFile { path: "command-line.toml".into(), text })
    }

    fn parse(file: ConfigFile) -> Result<Config, ConfigError> {
        let is_toml = file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let read = || {
            let mut lines = Vec::new();
            let tree = if is_toml {
                let mut tree = tree::from_toml(&file.text)?;
                tree.show("", &mut lines);
                tree.resolve(file.folder(), false).map(|()| tree)?
            } else {
                logbus::to_tree(&file.text, file.folder(), &mut lines)?
            };
            Ok((model::read(tree, file.folder())?, lines))
        };
        let ((apps, settings), lines) = read().map_err(|problem| file.locate(problem))?;
        Ok(Config { file, apps, settings, lines })
    }

    pub fn app(&self, appid: &str) -> Option<&App> {
        self.apps.iter().find(|app| app.id == appid)
    }

    /// All APPIDs, or the one that is named. One that is a reference may be named as it is shown.
    pub fn apps_named(&self, appid: Option<&str>) -> Result<Vec<&App>> {
        let is_named = |app: &&App| appid.is_none_or(|appid| appid == app.id || appid == crate::output::mask(&app.id));
        let apps: Vec<_> = self.apps.iter().filter(is_named).collect();
        anyhow::ensure!(!apps.is_empty(), "{} has no APPID {}", self.path().display(), appid.unwrap_or_default());
        Ok(apps)
    }

    pub fn path(&self) -> &Path {
        &self.file.path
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

#[cfg(test)]
mod tests;
