//! What every plugin instance lives in: caps on memory, time and output, and a log with a rate limit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use edgebus_core::throttle::Throttle;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Engine, ResourceLimiter, Store, UpdateDeadline, WasmBacktrace, bail};

use super::bindings::{self, pipeline, types};
use super::{EPOCH, StartError, contract, wasi};
use crate::config::{Limits, PluginConfig};
use crate::output::mask;
use crate::{clock, locked};

const MESSAGE_CHARS_MAX: usize = 1000;
const COUNTERS_MAX: usize = 16;
const TABLE_ELEMENTS_MAX: usize = 100_000;
const HANDLES_MAX: usize = 10_000;
const BACKTRACE_FRAMES: usize = 6;
/// Enough for the end of a Python traceback, and the two lines that its runtime adds.
const LAST_LINES: usize = 5;
/// Frames of a panic's own machinery, which say nothing about its cause.
const PLUMBING: [&str; 6] = ["std::", "core::panic", "__rust", "rust_", "abort", "<std::"];

/// What the instances of one configured plugin have in common.
pub struct Charter {
    pub appid: String,
    /// `parser`, `enricher N`, `sink NAME` and the like.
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
        let messages = Throttle::new(config.limits.messages_per_minute, format!("messages from the {stage}"));
        let reports = Mutex::new(Reports { messages, counts: BTreeMap::new() });
        Arc::new(Charter {
            appid: appid.to_owned(),
            stage,
            settings: config.settings.clone(),
            limits: config.limits,
            reports,
        })
    }

    pub fn log(&self, level: log::Level, message: &str) {
        // Formatted only if it is let through.
        let message = std::fmt::from_fn(|out| write!(out, "{}: {}", self.stage, brief(message)));
        locked(&self.reports).messages.log(clock::now().tick, level, message);
    }

    pub fn log_totals(&self) {
        for (name, total) in &locked(&self.reports).counts {
            log::info!("{}: in all, {total} {name}", self.stage);
        }
    }
}

/// A plugin's text, fit to be kept. It is masked before it is cut, so that no half of a secret is left.
pub fn brief(text: &str) -> String {
    format!("{:.MESSAGE_CHARS_MAX$}", mask(&text[..text.floor_char_boundary(8 * MESSAGE_CHARS_MAX)]))
}

/// A store's data. `T` is what the world's own imports need.
pub struct Sandbox<T> {
    pub charter: Arc<Charter>,
    pub memory_bytes: usize,
    /// Epochs that ended while the current call was running.
    pub epochs: u32,
    /// The guest has waited for the network since the last epoch, so that one is not its own.
    pub has_waited: bool,
    /// What it has printed since its last line end.
    printed: Vec<u8>,
    /// Its last message in the current call, or the last lines that it printed. They often say why it fails.
    last_words: VecDeque<String>,
    pub world: T,
}

impl<T: Send + 'static> Sandbox<T> {
    /// `kind` is its name for people, and the interface that makes a plugin one. `add` adds that kind's imports.
    pub fn link(
        component: &Component,
        kind: (&str, &str),
        add: impl FnOnce(&mut Linker<Self>) -> wasmtime::Result<()>,
    ) -> Result<InstancePre<Self>, StartError> {
        contract::check(component, kind).map_err(StartError::Other)?;
        let mut linker = Linker::new(component.engine());
        let link = || {
            pipeline::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
            types::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
            bindings::clock::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
            wasi::add_to_linker(&mut linker, component)?;
            add(&mut linker)?;
            linker.instantiate_pre(component)
        };
        link().map_err(|error| does_not_fit(kind.0, error))
    }

    pub fn store(engine: &Engine, charter: &Arc<Charter>, world: T) -> Store<Self> {
        let (printed, last_words) = Default::default();
        let sandbox = Sandbox {
            charter: charter.clone(),
            memory_bytes: 0,
            epochs: 0,
            has_waited: false,
            printed,
            last_words,
            world,
        };
        let mut store = Store::new(engine, sandbox);
        store.limiter(|sandbox| sandbox);
        store.set_hostcall_fuel(charter.limits.output_bytes);
        store.set_max_component_handles(HANDLES_MAX);
        store.epoch_deadline_callback(|mut store| {
            let sandbox = store.data_mut();
            sandbox.epochs += u32::from(!std::mem::take(&mut sandbox.has_waited));
            if sandbox.is_out_of_time() {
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
        store.data_mut().last_words.clear();
        store.set_epoch_deadline(1);
        store
    }
}

impl<T> Sandbox<T> {
    pub fn is_out_of_time(&self) -> bool {
        // The first epoch may have been nearly over when the call began.
        EPOCH * self.epochs.saturating_sub(1) >= self.charter.limits.time
    }

    /// The cause, the guest's last words, and its innermost functions.
    pub fn describe(&self, error: &wasmtime::Error) -> String {
        let mut text = match error.root_cause().to_string() {
            // wasmtime has no type for this error.
            cause if cause.contains("fuel allocated for hostcalls") => {
                format!(
                    "the plugin failed: it handed over more than its `output_limit` of {} bytes",
                    self.charter.limits.output_bytes
                )
            }
            cause => format!("the plugin failed: {cause}"),
        };
        if !self.last_words.is_empty() {
            text += &format!(", after saying \"{}\"", brief(&Vec::from(self.last_words.clone()).join(" | ")));
        }
        let frames = error.downcast_ref::<WasmBacktrace>().into_iter().flat_map(WasmBacktrace::frames);
        let names =
            frames.filter_map(|frame| frame.func_name()).map(|name| format!("{:#}", rustc_demangle::demangle(name)));
        let mut names: Vec<_> = names.filter(|name| !PLUMBING.iter().any(|start| name.starts_with(start))).collect();
        names.dedup();
        names.truncate(BACKTRACE_FRAMES);
        if names.is_empty() { text } else { format!("{text} (in {})", brief(&names.join(" < "))) }
    }

    /// Standard output and error, which become a message for each line.
    pub fn print(&mut self, bytes: impl Iterator<Item = u8>) {
        for byte in bytes {
            if byte == b'\n' {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.printed)).trim_end().to_owned();
                // Rust's advice to set RUST_BACKTRACE is of no use without an environment.
                if !line.starts_with("note: run with `RUST_BACKTRACE") {
                    self.say(log::Level::Warn, line, LAST_LINES);
                }
            } else if self.printed.len() < 8 * MESSAGE_CHARS_MAX {
                self.printed.push(byte);
            }
        }
    }

    fn say(&mut self, level: log::Level, mut message: String, kept_max: usize) {
        if !message.is_empty() {
            self.charter.log(level, &message);
            message.truncate(message.floor_char_boundary(8 * MESSAGE_CHARS_MAX));
            self.last_words.drain(..(self.last_words.len() + 1).saturating_sub(kept_max));
            self.last_words.push_back(message.trim_start().to_owned());
        }
    }
}

pub fn cannot_start<T>(store: &Store<Sandbox<T>>, error: &wasmtime::Error) -> StartError {
    StartError::Other(store.data().describe(error))
}

pub fn does_not_fit(a_kind: &str, error: wasmtime::Error) -> StartError {
    StartError::Other(format!(
        "this plugin does not fit the contract for {a_kind}, version {}: {error:#}",
        contract::VERSION
    ))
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

    /// Each reserves gigabytes of address space, however little it uses.
    fn memories(&self) -> usize {
        16
    }
}

impl<T> types::Host for Sandbox<T> {}

impl<T> bindings::clock::Host for Sandbox<T> {
    fn now_us(&mut self) -> wasmtime::Result<i64> {
        Ok(edgebus_zones::now_us())
    }

    fn machine_zone(&mut self) -> wasmtime::Result<Option<String>> {
        Ok(edgebus_zones::machine_zone())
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
        self.say(if level == pipeline::Level::Info { log::Level::Info } else { log::Level::Warn }, message, 1);
        Ok(())
    }

    fn count(&mut self, name: String, amount: u64) -> wasmtime::Result<()> {
        let Reports { messages, counts } = &mut *locked(&self.charter.reports);
        let name = format!("{name:.MESSAGE_CHARS_MAX$}");
        if counts.len() < COUNTERS_MAX || counts.contains_key(&name) {
            let total = counts.entry(name.clone()).or_default();
            *total = total.saturating_add(amount);
            messages.warn(clock::now().tick, format_args!("{}: so far, {total} {name}", self.charter.stage));
        }
        Ok(())
    }
}
