//! A parser or enricher component. These never wait, so they are called directly.

use std::sync::Arc;

use edgebus_core::chunk::{Chunk, GIANT_BYTES};
use edgebus_core::intake::{Output, Stage, StageError};
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, ComponentType, Func, InstancePre, Lift};

use super::bindings::{self, types};
use super::sandbox::{Charter, Sandbox, cannot_start, describe, does_not_fit};
use super::{Runtime, StartError};
use crate::config::PluginConfig;

#[derive(Clone, Copy)]
pub enum StageKind {
    Parser,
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
    instance: Option<Instance>,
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
            StageKind::Parser => ("parser".to_owned(), "a parser", "edgebus:plugin/parse@0.1.1"),
            StageKind::Enricher(number) => (format!("enricher {number}"), "an enricher", "edgebus:plugin/enrich@0.1.1"),
        };
        let component = runtime.load(&config.component)?;
        let export = |name| {
            let index = component
                .get_export_index(None, interface)
                .and_then(|parent| component.get_export_index(Some(&parent), name));
            index.ok_or_else(|| does_not_fit(a_kind, wasmtime::format_err!("it does not export {interface}")))
        };
        let (configure, process) = (export("configure")?, export("process")?);
        let template = Sandbox::linker(&runtime.engine)?
            .instantiate_pre(&component)
            .map_err(|error| does_not_fit(a_kind, error))?;
        let mut stage =
            WasmStage { charter: Charter::new(appid, stage, config), template, configure, process, instance: None };
        stage.instance = Some(stage.instantiate()?);
        Ok(stage)
    }

    fn instantiate(&self) -> Result<Instance, StartError> {
        let mut store = Sandbox::store(self.template.engine(), &self.charter, ());
        let mut start = || {
            let instance = self.template.instantiate(&mut store)?;
            let configure =
                instance.get_typed_func::<(&str,), (Result<(), types::SettingsError>,)>(&mut store, self.configure)?;
            let (configured,) = configure.call(&mut store, (&self.charter.settings,))?;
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
