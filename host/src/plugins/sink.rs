//! A sink component. It is plain blocking code on a fiber, which waits while the host's HTTP does.

use std::sync::Arc;
use std::time::Duration;

use edgebus_core::chunk::{Chunk, Reject, rejects_are_valid};
use edgebus_core::outbox::{Batching, Outcome};
use ureq_proto::http::{HeaderName, HeaderValue};
use wasmtime::component::{ComponentExportIndex, HasSelf, Instance, Resource, ResourceTable};
use wasmtime::{Store, ensure};

use super::bindings::{self, Sink, SinkPre, bodies, deliver, http};
use super::sandbox::{Charter, Sandbox, cannot_start, describe, does_not_fit};
use super::{Runtime, StartError, export};
use crate::clock;
use crate::config::SinkConfig;
use crate::net::{Body, Client, Compression, Request, Route, Spill};
use crate::os::SystemDisk;

const PLAN_BYTES_MAX: usize = 4 << 10;
const BODIES_MAX: usize = 4;
const REASON_CHARS_MAX: usize = 1000;
/// Under an upload limit a request takes about this long, which servers and a clean stop can wait for.
const LIMITED_REQUEST_SECONDS: u64 = 2;

pub struct Network {
    client: Client,
    bodies: ResourceTable,
    open_bodies: usize,
    /// `None` until the instance delivers, since the plugin has nothing to send before that.
    spill: Option<Arc<Spill>>,
    /// If there is a list, requests go there uncompressed, and nowhere else.
    rehearsed: Option<Vec<Rehearsal>>,
}

/// A request that was not sent.
pub struct Rehearsal {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub struct SinkPlugin {
    charter: Arc<Charter>,
    template: SinkPre<Sandbox<Network>>,
    check: Option<ComponentExportIndex>,
    route: Route,
    pub batching: Batching,
}

pub struct SinkInstance {
    store: Store<Sandbox<Network>>,
    instance: Instance,
    sink: Sink,
}

impl SinkPlugin {
    pub fn load(runtime: &mut Runtime, appid: &str, config: &SinkConfig) -> Result<SinkPlugin, StartError> {
        let component = runtime.load(&config.plugin.component)?;
        let mut linker = Sandbox::linker(&runtime.engine)?;
        bodies::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox).map_err(cannot_start)?;
        http::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox).map_err(cannot_start)?;
        let template =
            linker.instantiate_pre(&component).and_then(SinkPre::new).map_err(|error| does_not_fit("a sink", error))?;
        let charter = Charter::new(appid, format!("sink {}", config.name), &config.plugin);
        let (_, own) = smol::future::block_on(instantiate(&template, &charter, &config.route, None))?;
        let limited =
            config.route.limits.iter().map(|limit| limit.bytes_per_second.saturating_mul(LIMITED_REQUEST_SECONDS));
        let batching = Batching {
            records_max: config.batch.unwrap_or(own.records_max.max(1).into()),
            bytes_max: limited.fold(own.bytes_max, u64::min),
            record_overhead_bytes: own.record_overhead_bytes.into(),
            interval: config.interval.unwrap_or(Duration::from_millis(own.interval_ms)),
        };
        Ok(SinkPlugin {
            charter,
            template,
            check: export(&component, "diagnose", "check"),
            route: config.route.clone(),
            batching,
        })
    }

    pub async fn instantiate(&self, spill: Arc<Spill>) -> Result<SinkInstance, StartError> {
        Ok(instantiate(&self.template, &self.charter, &self.route, Some(spill)).await?.0)
    }

    /// An instance for a command, which has no buffer to spill beside.
    async fn instantiate_alone(&self) -> Result<SinkInstance, StartError> {
        self.instantiate(Spill::new(&edgebus_core::store::Store::at(Arc::new(SystemDisk), &std::env::temp_dir()))).await
    }

    /// An instance that sends nothing. [`SinkInstance::rehearsed`] gives what it would have.
    pub async fn instantiate_for_rehearsal(&self) -> Result<SinkInstance, StartError> {
        let mut instance = self.instantiate_alone().await?;
        instance.store.data_mut().world.rehearsed = Some(Vec::new());
        Ok(instance)
    }

    /// Has the plugin test the way to its destination. A problem is an error.
    pub async fn check(&self) -> Result<Vec<Result<String, String>>, StartError> {
        let Some(check) = self.check else { return Ok(Vec::new()) };
        let SinkInstance { mut store, instance, .. } = self.instantiate_alone().await?;
        let check =
            instance.get_typed_func::<(), (Vec<Result<String, String>>,)>(&mut store, check).map_err(cannot_start)?;
        let (findings,) = check.call_async(Sandbox::fresh_call(&mut store), ()).await.map_err(cannot_start)?;
        Ok(findings.into_iter().map(|finding| finding.map(brief).map_err(brief)).collect())
    }
}

impl Drop for SinkPlugin {
    fn drop(&mut self) {
        self.charter.log_totals();
    }
}

async fn instantiate(
    template: &SinkPre<Sandbox<Network>>,
    charter: &Arc<Charter>,
    route: &Route,
    spill: Option<Arc<Spill>>,
) -> Result<(SinkInstance, deliver::Batching), StartError> {
    let network = Network {
        client: Client::new(route.clone()),
        bodies: ResourceTable::new(),
        open_bodies: 0,
        spill,
        rehearsed: None,
    };
    let mut store = Sandbox::store(template.engine(), charter, network);
    let instance = template.instance_pre().instantiate_async(&mut store).await.map_err(cannot_start)?;
    let sink = Sink::new(&mut store, &instance).map_err(cannot_start)?;
    let batching =
        sink.edgebus_plugin_deliver().call_configure(&mut store, &charter.settings).await.map_err(cannot_start)??;
    Ok((SinkInstance { store, instance, sink }, batching))
}

/// A failure may be a record's doing, so the host looks for that record as it does after a refusal.
fn failed(error: wasmtime::Error) -> Outcome {
    Outcome::Rejected(describe(&error))
}

fn brief(reason: String) -> String {
    format!("{reason:.REASON_CHARS_MAX$}")
}

/// After an error from any of these calls, the instance is of no more use.
impl SinkInstance {
    fn call(&mut self) -> (&deliver::Guest, &mut Store<Sandbox<Network>>) {
        (self.sink.edgebus_plugin_deliver(), Sandbox::fresh_call(&mut self.store))
    }

    pub fn rehearsed(&mut self) -> Vec<Rehearsal> {
        self.store.data_mut().world.rehearsed.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub async fn plan(&mut self) -> Result<Vec<u8>, Outcome> {
        let batch = deliver::Batch {
            nonce: (clock::random(), clock::random()),
            closed_ms: clock::now().unix_ms,
            partition: String::new(),
        };
        let (guest, store) = self.call();
        let plan = guest.call_plan(store, &batch).await.map_err(|error| Outcome::Retry(describe(&error)))?;
        Some(plan)
            .filter(|plan| plan.len() <= PLAN_BYTES_MAX)
            .ok_or_else(|| Outcome::Blocked("the plugin's plan is longer than 4 KiB".to_owned()))
    }

    pub async fn begin(&mut self, plan: &[u8], records: &std::ops::Range<u64>) -> Result<(), Outcome> {
        let (guest, store) = self.call();
        let begun = guest.call_begin(store, plan, (records.start, records.end)).await;
        begun.map_err(|error| describe(&error)).flatten().map_err(|reason| Outcome::Retry(brief(reason)))
    }

    /// Gives the records that the plugin refuses, and whether the order of the others matters.
    pub async fn write(&mut self, chunk: &mut Chunk) -> Result<(Vec<Reject>, bool), Outcome> {
        let lent = bindings::lend(chunk);
        let (guest, store) = self.call();
        let written = guest.call_write(store, &lent).await;
        bindings::give_back(lent, chunk);
        let deliver::Written { rejects, ordered } =
            written.map_err(failed)?.map_err(|reason| Outcome::Retry(brief(reason)))?;
        let rejects = bindings::rejects(rejects);
        match rejects_are_valid(&rejects, chunk.len()) {
            true => Ok((rejects, ordered)),
            false => Err(Outcome::Rejected("the plugin rejected records that it was not given".to_owned())),
        }
    }

    pub async fn finish(&mut self) -> Result<Outcome, Outcome> {
        let (guest, store) = self.call();
        Ok(match guest.call_finish(store).await.map_err(failed)? {
            deliver::Outcome::Delivered => Outcome::Delivered,
            deliver::Outcome::Retry(reason) => Outcome::Retry(brief(reason)),
            deliver::Outcome::Blocked(reason) => Outcome::Blocked(brief(reason)),
            deliver::Outcome::TooLarge(reason) => Outcome::TooLarge(brief(reason)),
            deliver::Outcome::Rejected(reason) => Outcome::Rejected(brief(reason)),
        })
    }
}

impl bodies::Host for Sandbox<Network> {}

impl bodies::HostBody for Sandbox<Network> {
    fn new(&mut self, compression: bodies::Compression) -> wasmtime::Result<Resource<Body>> {
        let Network { bodies, open_bodies, spill, rehearsed, .. } = &mut self.world;
        let spill =
            spill.as_ref().ok_or_else(|| wasmtime::format_err!("it made a request body while reading its settings"))?;
        *open_bodies += 1;
        ensure!(*open_bodies <= BODIES_MAX, "it holds more than {BODIES_MAX} request bodies at once");
        let compression = match compression {
            _ if rehearsed.is_some() => Compression::None,
            bodies::Compression::None => Compression::None,
            bodies::Compression::Gzip => Compression::Gzip,
            bodies::Compression::Snappy => Compression::Snappy,
        };
        Ok(bodies.push(Body::new(compression, spill))?)
    }

    fn write(&mut self, body: Resource<Body>, bytes: Vec<u8>) -> wasmtime::Result<Result<(), String>> {
        Ok(self
            .world
            .bodies
            .get_mut(&body)?
            .write(&bytes)
            .map_err(|error| format!("cannot store the request's body: {error}")))
    }

    fn drop(&mut self, body: Resource<Body>) -> wasmtime::Result<()> {
        self.world.take_body(body).map(drop)
    }
}

impl Network {
    fn take_body(&mut self, body: Resource<Body>) -> wasmtime::Result<Body> {
        let body = self.bodies.delete(body)?;
        self.open_bodies -= 1;
        Ok(body)
    }
}

impl http::Host for Sandbox<Network> {
    async fn send(
        &mut self,
        request: http::Request,
        body: Option<Resource<Body>>,
    ) -> wasmtime::Result<Result<http::Response, String>> {
        let body = body.map(|body| self.world.take_body(body)).transpose()?;
        let http::Request { method, url, headers } = request;
        if let Some(rehearsed) = &mut self.world.rehearsed {
            let body = body.map(Body::into_bytes).transpose()?.unwrap_or_default();
            rehearsed.push(Rehearsal { method, url, headers, body });
            return Ok(Err("this is a preview".to_owned()));
        }
        let reply = self.world.client.send(Request { method, url, headers, body }).await;
        // A request that fails at once is no wait, or a guest could spin on those for ever.
        self.has_waited |= reply.is_ok();
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Ok(reply.map_err(|error| format!("{error:#}")).map(|reply| http::Response {
            status: reply.head.status().as_u16(),
            headers: reply.head.headers().iter().map(header).collect(),
            body: reply.body,
        }))
    }
}
