//! The plugin runtime. WIT types stop here.

mod bindings;
mod cache;
#[cfg_attr(not(feature = "compiler"), path = "no_compiler.rs")]
mod compiler;
mod contract;
mod feed;
mod guest;
mod network;
mod objects;
mod sandbox;
mod sink;
mod source;
mod spool;
mod stage;
mod wasi;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
pub use cache::checksum;
pub use compiler::{compile_to_stdout, precompile};
pub use contract::Outline;
pub use feed::{Feed, Submitted};
pub use network::Rehearsal;
pub use sink::{SinkInstance, SinkPlugin};
pub use source::{Mode, SourcePlugin};
pub use stage::{StageKind, WasmStage};
use wasmtime::Engine;
use wasmtime::component::Component;

use self::cache::Cache;
use crate::config;

/// How often running guests are interrupted, which is how finely their time is counted.
const EPOCH: Duration = Duration::from_millis(250);

struct BuiltIn {
    name: &'static str,
    /// Worked out when building, so that the collector never has to read the component.
    sha256: [u8; 32],
    deflated: &'static [u8],
}

static BUILT_INS: &[BuiltIn] = include!(concat!(env!("OUT_DIR"), "/built_ins.rs"));

pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_INS.iter().map(|built_in| built_in.name)
}

/// Why a plugin cannot be started.
pub enum StartError {
    Settings { key: String, message: String },
    Other(String),
}

impl std::fmt::Display for StartError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (StartError::Settings { message, .. } | StartError::Other(message)) = self;
        out.write_str(message)
    }
}

fn engine_config(is_for_windows: bool) -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    // Neither the unwind tables nor the address map is used, and both would be resident.
    config.epoch_interruption(true).generate_address_map(false).native_unwind_info(is_for_windows);
    config
}

/// Loads each component once. APPIDs share its code, never its state.
pub struct Runtime {
    engine: Engine,
    cache: Cache,
    /// Each with its SHA-256, in hex.
    loaded: BTreeMap<config::Component, (Component, String)>,
}

impl Runtime {
    /// Without a `cache_folder`, each plugin is compiled anew.
    pub fn new(cache_folder: Option<PathBuf>) -> Result<Runtime> {
        let engine = Engine::new(&engine_config(cfg!(windows)))
            .map_err(|error| anyhow::anyhow!("cannot start the plugin runtime: {error:#}"))?;
        let weak = engine.weak();
        std::thread::Builder::new().spawn(move || {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(EPOCH);
            }
        })?;
        Ok(Runtime { cache: Cache::new(cache_folder, &engine), engine, loaded: BTreeMap::new() })
    }

    fn load(&mut self, config: &config::PluginConfig) -> Result<Component, StartError> {
        let (component, pin) = (&config.component, config.sha256.as_deref());
        // A pin that is not known to hold has the file read again, and checked before it is compiled.
        if self.loaded.get(component).is_none_or(|(_, sha256)| pin.is_some_and(|pin| pin != sha256)) {
            let loaded = self
                .cache
                .load(&self.engine, component, pin)
                .map_err(|error| StartError::Other(format!("{error:#}")))?;
            self.loaded.insert(component.clone(), loaded);
        }
        Ok(self.loaded[component].0.clone())
    }

    /// Removes the compiled code that was not loaded.
    pub fn prune_cache(&self) {
        self.cache.prune();
    }

    /// Has the next load read each plugin's file again.
    pub fn forget_files(&mut self) {
        self.loaded.retain(|component, _| matches!(component, config::Component::BuiltIn(_)));
    }
}
