//! What every plugin instance lives in: caps on memory and time, and a log with a rate limit.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use edgebus_core::throttle::Throttle;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Engine, ResourceLimiter, Store, UpdateDeadline, WasmBacktrace, bail};

use super::bindings::{self, pipeline, types};
use super::{EPOCH, StartError};
use crate::clock;
use crate::config::{Limits, PluginConfig};

const MESSAGE_CHARS_MAX: usize = 1000;
const COUNTERS_MAX: usize = 16;
const TABLE_ELEMENTS_MAX: usize = 100_000;
const BACKTRACE_FRAMES: usize = 6;

/// What the instances of one configured plugin have in common.
pub struct Charter {
    pub appid: String,
    /// `parser`, `enricher N` or `sink NAME`.
    pub stage: String,
    pub settings: String,
    limits: Limits,
    reports: Mutex<Reports>,
}

struct Reports {
    messages: Throttle,
    counts: BTreeMap<String, u64>,
}

impl Charter {
    pub fn new(appid: &str, stage: String, config: &PluginConfig) -> Arc<Charter> {
        let reports = Mutex::new(Reports {
            messages: Throttle::new(5, format!("messages from the {stage}")),
            counts: BTreeMap::new(),
        });
        Arc::new(Charter {
            appid: appid.to_owned(),
            stage,
            settings: config.settings.clone(),
            limits: config.limits,
            reports,
        })
    }

    fn reports(&self) -> MutexGuard<'_, Reports> {
        crate::locked(&self.reports)
    }

    pub fn log_totals(&self) {
        for (name, total) in &self.reports().counts {
            log::info!("{}: in all, {total} {name}", self.stage);
        }
    }
}

/// A store's data. `T` is what the world's own imports need.
pub struct Sandbox<T> {
    charter: Arc<Charter>,
    memory_bytes: usize,
    /// Epochs that ended while the current call was running.
    epochs: u32,
    /// The guest has waited for the network since the last epoch, so that one is not its own.
    pub has_waited: bool,
    pub world: T,
}

impl<T: Send + 'static> Sandbox<T> {
    pub fn linker(engine: &Engine) -> Result<Linker<Self>, StartError> {
        let mut linker = Linker::new(engine);
        pipeline::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox).map_err(cannot_start)?;
        types::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox).map_err(cannot_start)?;
        bindings::clock::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox).map_err(cannot_start)?;
        Ok(linker)
    }

    pub fn store(engine: &Engine, charter: &Arc<Charter>, world: T) -> Store<Self> {
        let mut store = Store::new(
            engine,
            Sandbox { charter: charter.clone(), memory_bytes: 0, epochs: 0, has_waited: false, world },
        );
        store.limiter(|sandbox| sandbox);
        store.epoch_deadline_callback(|mut store| {
            let sandbox = store.data_mut();
            sandbox.epochs += u32::from(!std::mem::take(&mut sandbox.has_waited));
            // The first epoch may have been nearly over when the call began.
            if EPOCH * sandbox.epochs.saturating_sub(1) >= sandbox.charter.limits.time {
                bail!(
                    "it ran longer than its `time_limit` of {}",
                    humantime::format_duration(sandbox.charter.limits.time)
                );
            }
            Ok(UpdateDeadline::Continue(1))
        });
        Self::fresh_call(&mut store);
        store
    }

    /// Gives the next call its whole time.
    pub fn fresh_call(store: &mut Store<Self>) -> &mut Store<Self> {
        store.data_mut().epochs = 0;
        store.set_epoch_deadline(1);
        store
    }
}

/// The cause, and the guest's innermost functions.
pub fn describe(error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().into_iter().flat_map(WasmBacktrace::frames);
    let names: Vec<_> = frames.filter_map(|frame| frame.func_name()).take(BACKTRACE_FRAMES).collect();
    let place = if names.is_empty() { String::new() } else { format!(" (in {})", names.join(" < ")) };
    format!("the plugin failed: {}{place}", error.root_cause())
}

pub fn cannot_start(error: wasmtime::Error) -> StartError {
    StartError::Other(describe(&error))
}

pub fn does_not_fit(kind: &str, error: wasmtime::Error) -> StartError {
    StartError::Other(format!("this plugin is not {kind} of the contract edgebus:plugin@0.1: {error}"))
}

impl<T: Send> ResourceLimiter for Sandbox<T> {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // A component may have several memories.
        self.memory_bytes = self.memory_bytes.saturating_add(desired - current);
        if self.memory_bytes > self.charter.limits.memory_bytes {
            bail!("it asked for more than its `memory_limit` of {} bytes", self.charter.limits.memory_bytes);
        }
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(desired <= TABLE_ELEMENTS_MAX)
    }

    fn tables(&self) -> usize {
        16
    }
}

impl<T> types::Host for Sandbox<T> {}

impl<T> bindings::clock::Host for Sandbox<T> {
    fn now_us(&mut self) -> wasmtime::Result<i64> {
        Ok(edgebus_zones::now_us())
    }

    fn zone_span_at(
        &mut self,
        zone: String,
        unix_seconds: i64,
    ) -> wasmtime::Result<Result<bindings::clock::ZoneSpan, String>> {
        let convert = |edgebus_zones::Span { start, end, offset_seconds }| bindings::clock::ZoneSpan {
            start,
            end,
            offset_seconds,
        };
        Ok(edgebus_zones::span_at(&zone, unix_seconds).map(convert))
    }
}

impl<T> pipeline::Host for Sandbox<T> {
    fn hostname(&mut self) -> wasmtime::Result<String> {
        Ok(gethostname::gethostname().to_string_lossy().into_owned())
    }

    fn appid(&mut self) -> wasmtime::Result<String> {
        Ok(self.charter.appid.clone())
    }

    fn log(&mut self, level: pipeline::Level, message: String) -> wasmtime::Result<()> {
        let level = if level == pipeline::Level::Info { log::Level::Info } else { log::Level::Warn };
        self.charter.reports().messages.log(
            clock::now().tick,
            level,
            format_args!("{}: {message:.MESSAGE_CHARS_MAX$}", self.charter.stage),
        );
        Ok(())
    }

    fn count(&mut self, name: String, amount: u64) -> wasmtime::Result<()> {
        let Reports { messages, counts } = &mut *self.charter.reports();
        let name = format!("{name:.MESSAGE_CHARS_MAX$}");
        if counts.len() < COUNTERS_MAX || counts.contains_key(&name) {
            let total = counts.entry(name.clone()).or_default();
            *total = total.saturating_add(amount);
            messages.warn(clock::now().tick, format_args!("{}: so far, {total} {name}", self.charter.stage));
        }
        Ok(())
    }
}
