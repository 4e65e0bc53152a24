//! The plugin runtime. WIT types stop here.

mod bindings;
mod cache;
mod sandbox;
mod sink;
mod stage;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
pub use cache::compile_to_stdout;
pub use sink::{SinkInstance, SinkPlugin};
pub use stage::{StageKind, WasmStage};
use wasmtime::Engine;

use self::cache::Cache;
use crate::config;

/// How often running guests are interrupted, which is how finely their time is counted.
const EPOCH: Duration = Duration::from_millis(250);

struct BuiltIn {
    name: &'static str,
    /// Worked out when building, so that the collector never has to read `wasm`.
    sha256: [u8; 32],
    wasm: &'static [u8],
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

fn engine() -> wasmtime::Result<Engine> {
    let mut config = wasmtime::Config::new();
    // Neither the unwind tables nor the address map is used, and both would be resident.
    config.epoch_interruption(true).generate_address_map(false).native_unwind_info(cfg!(windows));
    Engine::new(&config)
}

/// Loads each component once. APPIDs share its code, never its state.
pub struct Runtime {
    engine: Engine,
    cache: Cache,
    loaded: BTreeMap<config::Component, wasmtime::component::Component>,
}

impl Runtime {
    pub fn new(cache_folder: PathBuf) -> Result<Runtime> {
        let engine = engine().map_err(|error| anyhow::anyhow!("cannot start the plugin runtime: {error:#}"))?;
        Ok(Runtime { cache: Cache::new(cache_folder, &engine), engine, loaded: BTreeMap::new() })
    }

    fn load(&mut self, component: &config::Component) -> Result<wasmtime::component::Component, StartError> {
        if !self.loaded.contains_key(component) {
            let loaded =
                self.cache.load(&self.engine, component).map_err(|error| StartError::Other(format!("{error:#}")))?;
            self.loaded.insert(component.clone(), loaded);
        }
        Ok(self.loaded[component].clone())
    }

    /// Removes the compiled code that was not loaded.
    pub fn prune_cache(&self) {
        self.cache.prune();
    }

    pub fn clock(&self) -> GuestClock {
        GuestClock(self.engine.clone())
    }
}

/// Time caps hold only while some thread ticks this.
pub struct GuestClock(Engine);

impl GuestClock {
    /// Unpark the thread to have it ask `done` at once.
    pub fn tick_until(&self, done: impl Fn() -> bool) {
        while !done() {
            std::thread::park_timeout(EPOCH);
            self.0.increment_epoch();
        }
    }
}
