//! A parser or enricher component. These never wait, so they are called directly.

use std::sync::Arc;

use edgebus_core::chunk::{Chunk, GIANT_BYTES};
use edgebus_core::intake::{Output, Stage, StageError};
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, ComponentType, Func, InstancePre, Lift};

use super::bindings::{self, types};
use super::sandbox::{Charter, Sandbox, cannot_start, describe, does_not_fit};
use super::{Runtime, StartError, export};
use crate::config::PluginConfig;

#[derive(Clone, Copy)]
pub enum StageKind {
    Parser,
    Route,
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
    instance: Option<Instance>,
    /// The names of the sources whose records it gets.
    pub sources: Vec<String>,
    /// What the contract's `framing` says.
    pub quoted_separator: Option<String>,
}

struct Instance {
    store: Store<Sandbox<()>>,
    process: Func,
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
            StageKind::Enricher(number) => (format!("enricher {number}"), "an enricher", "enrich"),
        };
        let component = runtime.load(&config.component)?;
        let required = |function| {
            export(&component, interface, function).ok_or_else(|| {
                does_not_fit(a_kind, wasmtime::format_err!("it does not export edgebus:plugin/{interface}"))
            })
        };
        let (configure, process) = (required("configure")?, required("process")?);
        let template = Sandbox::linker(&runtime.engine)?
            .instantiate_pre(&component)
            .map_err(|error| does_not_fit(a_kind, error))?;
        let mut stage = WasmStage {
            charter: Charter::new(appid, stage, config),
            template,
            configure,
            process,
            framing: export(&component, "framing", "quoted-separator"),
            instance: None,
            sources: Vec::new(),
            quoted_separator: None,
        };
        stage.instance = Some(stage.instantiate()?);
        Ok(stage)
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
            Ok((
                configured,
                *instance.get_typed_func::<(&types::Chunk,), (WitOutput,)>(&mut store, self.process)?.func(),
            ))
        };
        let (configured, process) = start().map_err(cannot_start)?;
        configured?;
        Ok(Instance { store, process })
    }
}

impl Stage for WasmStage {
    fn name(&self) -> &str {
        &self.charter.stage
    }

    fn takes(&self, source: &str) -> bool {
        self.sources.iter().any(|name| name == source)
    }

    fn process(&mut self, input: &mut Chunk) -> Result<Output, StageError> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => self.instantiate().map_err(|error| StageError::Unavailable(error.to_string()))?,
        };
        let lent = bindings::lend(input);
        let store = Sandbox::fresh_call(&mut instance.store);
        let result = instance.process.typed(&*store).and_then(|process| process.call(store, (&lent,)));
        bindings::give_back(lent, input);
        let (WitOutput { records, inputs, times, rejects },) =
            result.map_err(|error| StageError::Failed(describe(&error)))?;
        // A guest's memory never shrinks, so only a new instance gives back what a giant record took.
        self.instance = (input.records.data.len() <= GIANT_BYTES).then_some(instance);
        Ok(Output { records: bindings::packed(records), inputs, times, rejects: bindings::rejects(rejects) })
    }
}

impl Drop for WasmStage {
    fn drop(&mut self) {
        self.charter.log_totals();
    }
}
