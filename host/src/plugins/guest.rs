//! What sinks and sources have in common: instances with a network, and calls on a fiber.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::{Component, ComponentNamedList, HasSelf, Instance, InstancePre, Lift, Linker, Lower};

use super::bindings::{system, tcp};
use super::network::Network;
use super::sandbox::{Charter, Sandbox, brief, cannot_start};
use super::{Runtime, StartError, contract};
use crate::config::PluginConfig;
use crate::net::Route;

pub type GuestStore = Store<Sandbox<Network>>;
/// One line for people. An error is a problem.
pub type Finding = Result<String, String>;

pub struct Template {
    pub charter: Arc<Charter>,
    linked: InstancePre<Sandbox<Network>>,
    route: Route,
}

pub struct Guest {
    pub store: GuestStore,
    pub instance: Instance,
    component: Component,
}

impl Template {
    /// `kind` is its name for people, and the interface that makes a plugin one. `link` adds its own imports.
    pub fn load(
        runtime: &mut Runtime,
        appid: &str,
        stage: String,
        config: &PluginConfig,
        route: &Route,
        kind: (&str, &str),
        link: impl FnOnce(&mut Linker<Sandbox<Network>>) -> wasmtime::Result<()>,
    ) -> Result<Template, StartError> {
        let linked = Sandbox::link(&runtime.load(config)?, kind, |linker| {
            tcp::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
            system::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
            link(linker)
        })?;
        Ok(Template { charter: Charter::new(appid, stage, config), linked, route: route.clone() })
    }

    pub fn imports(&self, interface: &str) -> bool {
        contract::imports(self.linked.component()).iter().any(|import| import == interface)
    }

    pub async fn instantiate(&self) -> Result<Guest, StartError> {
        let mut store = Sandbox::store(self.linked.engine(), &self.charter, Network::new(&self.route));
        let instance = self.linked.instantiate_async(&mut store).await.map_err(|error| cannot_start(&store, &error))?;
        Ok(Guest { store, instance, component: self.linked.component().clone() })
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        self.charter.log_totals();
    }
}

impl Guest {
    pub fn network(&mut self) -> &mut Network {
        &mut self.store.data_mut().world
    }

    /// Gives nothing if the plugin has no such export.
    pub async fn call_with<P, R>(&mut self, interface: &str, function: &str, parameters: P) -> Result<Option<R>, String>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let Some(export) = contract::export(&self.component, interface, function) else { return Ok(None) };
        let store = Sandbox::fresh_call(&mut self.store);
        let call =
            async { self.instance.get_typed_func(&mut *store, export)?.call_async(&mut *store, parameters).await };
        call.await.map(Some).map_err(|error| self.store.data().describe(&error))
    }

    /// For a function with one result.
    pub async fn call<P, R>(&mut self, interface: &str, function: &str, parameters: P) -> Result<Option<R>, String>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: Lift + Send + Sync + 'static,
    {
        Ok(self.call_with::<P, (R,)>(interface, function, parameters).await?.map(|(result,)| result))
    }

    pub async fn findings(&mut self, interface: &str, function: &str) -> Result<Vec<Finding>, String> {
        let findings: Vec<Finding> = self.call(interface, function, ()).await?.unwrap_or_default();
        Ok(findings.iter().map(|finding| finding.as_deref().map(brief).map_err(|text| brief(text))).collect())
    }
}
