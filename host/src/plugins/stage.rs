//! A parser or enricher component. These never wait, so they are called directly.

use std::sync::Arc;
use std::time::{Duration, Instant};

use edgebus_core::chunk::Chunk;
use edgebus_core::intake::{Output, Stage, StageError};
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, ComponentType, Func, InstancePre, Lift, TypedFunc};

use super::bindings::{self, types};
use super::contract::export;
use super::sandbox::{Charter, Sandbox, cannot_start, does_not_fit};
use super::{Runtime, StartError};
use crate::config::{Component, PluginConfig};

/// An instance keeps the memory that its largest chunk took, so one that has no work for this long is dropped.
const UNUSED_MAX: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum StageKind {
    Parser,
    Route,
    /// Adds what a network source knows beside a record.
    Context,
    /// Counted from 1.
    Enricher(usize),
}

/// The contract's `output`, which the sink world's bindings leave out.
#[derive(ComponentType, Lift)]
#[component(record)]
struct WitOutput {
    records: types::Packed,
    inputs: Vec<u32>,
    times: Vec<i64>,
    rejects: Vec<types::Reject>,
}

pub struct WasmStage {
    charter: Arc<Charter>,
    template: InstancePre<Sandbox<()>>,
    configure: ComponentExportIndex,
    process: ComponentExportIndex,
    framing: Option<ComponentExportIndex>,
    file_start: Option<ComponentExportIndex>,
    instance: Option<Instance>,
    used_at: Instant,
    /// The built-ins are tested to make only JSON objects, so their records are not checked again.
    is_built_in: bool,
    /// The names of the sources whose records it gets.
    pub sources: Vec<String>,
    /// What the contract's `framing` says.
    pub quoted_separator: Option<String>,
}

struct Instance {
    store: Store<Sandbox<()>>,
    process: Func,
    file_start: Option<TypedFunc<(Vec<u8>,), (bool,)>>,
}

impl WasmStage {
    pub fn load(
        runtime: &mut Runtime,
        appid: &str,
        kind: StageKind,
        config: &PluginConfig,
    ) -> Result<WasmStage, StartError> {
        let (stage, a_kind, interface) = match kind {
            StageKind::Parser => ("parser".to_owned(), "a parser", "parse"),
            StageKind::Route => ("route".to_owned(), "an enricher", "enrich"),
            StageKind::Context => ("context".to_owned(), "an enricher", "enrich"),
            StageKind::Enricher(number) => (format!("enricher {number}"), "an enricher", "enrich"),
        };
        let component = runtime.load(config)?;
        let template = Sandbox::link(&component, (a_kind, interface), |_| Ok(()))?;
        let required = |function| {
            export(&component, interface, function)
                .ok_or_else(|| does_not_fit(a_kind, wasmtime::format_err!("it does not export {function}")))
        };
        let (configure, process) = (required("configure")?, required("process")?);
        let mut stage = WasmStage {
            charter: Charter::new(appid, stage, config),
            template,
            configure,
            process,
            framing: export(&component, "framing", "quoted-separator"),
            file_start: export(&component, "framing", "file-start"),
            instance: None,
            used_at: Instant::now(),
            is_built_in: matches!(config.component, Component::BuiltIn(_)),
            sources: Vec::new(),
            quoted_separator: None,
        };
        stage.instance = Some(stage.instantiate()?);
        Ok(stage)
    }

    /// What the present instance's memory has grown to.
    pub fn memory_bytes(&self) -> usize {
        self.instance.as_ref().map_or(0, |instance| instance.store.data().memory_bytes)
    }

    fn instantiate(&mut self) -> Result<Instance, StartError> {
        let mut store = Sandbox::store(self.template.engine(), &self.charter, ());
        let mut start = || {
            let instance = self.template.instantiate(&mut store)?;
            let configure =
                instance.get_typed_func::<(&str,), (Result<(), types::SettingsError>,)>(&mut store, self.configure)?;
            let (configured,) = configure.call(&mut store, (&self.charter.settings,))?;
            if let Some(framing) = self.framing.filter(|_| configured.is_ok()) {
                let (separator,): (Option<String>,) =
                    instance.get_typed_func(&mut store, framing)?.call(&mut store, ())?;
                self.quoted_separator = separator.filter(|separator| !separator.is_empty());
            }
            let file_start = self.file_start.map(|export| instance.get_typed_func(&mut store, export)).transpose()?;
            let process = *instance.get_typed_func::<(&types::Chunk,), (WitOutput,)>(&mut store, self.process)?.func();
            Ok((configured, process, file_start))
        };
        let (configured, process, file_start) = start().map_err(|error| cannot_start(&store, &error))?;
        configured?;
        Ok(Instance { store, process, file_start })
    }
}

impl Instance {
    fn process(&mut self, input: &mut Chunk) -> wasmtime::Result<WitOutput> {
        let store = Sandbox::fresh_call(&mut self.store);
        let matters =
            self.file_start.map(|function| function.call(&mut *store, (input.file_start.clone(),))).transpose()?;
        if matters != Some((true,)) {
            input.file_start.clear();
        }
        let lent = bindings::lend(input);
        let result = self.process.typed(&*store).and_then(|process| process.call(store, (&lent,)));
        bindings::give_back(lent, input);
        result.map(|(output,)| output)
    }
}

impl Stage for WasmStage {
    fn name(&self) -> &str {
        &self.charter.stage
    }

    fn takes(&self, source: &str) -> bool {
        self.sources.iter().any(|name| name == source)
    }

    fn rest(&mut self) -> bool {
        self.instance.take_if(|_| self.used_at.elapsed() >= UNUSED_MAX).is_some()
    }

    fn process(&mut self, input: &mut Chunk) -> Result<Output, StageError> {
        // Earlier records may have worn the instance out, as a leak does, so only a new one can blame a record.
        let may_be_worn = self.instance.is_some() && input.len() == 1;
        match self.call(input) {
            Err(StageError::Failed(_)) if may_be_worn => {
                self.instance = None;
                self.call(input)
            }
            result => result,
        }
    }
}

impl WasmStage {
    fn call(&mut self, input: &mut Chunk) -> Result<Output, StageError> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => self.instantiate().map_err(|error| StageError::Unavailable(error.to_string()))?,
        };
        let WitOutput { records, inputs, times, rejects } = instance.process(input).map_err(|error| {
            let sandbox = instance.store.data();
            let failure = if sandbox.is_out_of_time() { StageError::TimedOut } else { StageError::Failed };
            failure(sandbox.describe(&error))
        })?;
        self.used_at = Instant::now();
        // A guest's memory never shrinks, so only a new instance gives back what a giant record took.
        self.instance = (!input.has_giant()).then_some(instance);
        let records = bindings::packed(records);
        // Columns that do not fit together are the intake's to notice.
        if !self.is_built_in && records.is_valid() {
            let checked = records.iter().try_for_each(edgebus_record::check);
            checked.map_err(|fault| {
                StageError::Failed(format!("the plugin made a record that breaks the contract: {fault}"))
            })?;
        }
        Ok(Output { records, inputs, times, rejects: bindings::rejects(rejects) })
    }
}

impl Drop for WasmStage {
    fn drop(&mut self) {
        self.charter.log_totals();
    }
}
