//! A sink component. It is plain blocking code on a fiber, which waits while the host's network does.

use std::sync::Arc;
use std::time::Duration;

use edgebus_core::chunk::{Chunk, Reject, rejects_are_valid};
use edgebus_core::outbox::{Batching, Outcome};
use wasmtime::component::HasSelf;

use super::bindings::{self, Sink, bodies, credentials, deliver, http, objects, parts};
use super::guest::{Finding, Guest, Template};
use super::network::Rehearsal;
use super::objects::{Objects, SavePlan};
use super::sandbox::{Sandbox, brief, cannot_start, does_not_fit};
use super::{Runtime, StartError};
use crate::clock;
use crate::config::SinkConfig;
use crate::net::Spill;

pub const PLAN_BYTES_MAX: usize = 64 << 10;
/// Under an upload limit a request takes about this long, which servers and a clean stop can wait for.
const LIMITED_REQUEST_SECONDS: u64 = 2;
/// A batch of objects is on disk up to three times: in the WAL, in the spool and as a body.
const QUOTA_PER_BATCH: u64 = 4;

pub struct SinkPlugin {
    template: Template,
    batching: Batching,
    /// It imports the contract's `objects`.
    pub makes_objects: bool,
}

pub struct SinkInstance {
    guest: Guest,
    sink: Sink,
}

impl SinkPlugin {
    pub fn load(runtime: &mut Runtime, appid: &str, config: &SinkConfig) -> Result<SinkPlugin, StartError> {
        let stage = format!("sink {}", config.name);
        let template =
            Template::load(runtime, appid, stage, &config.plugin, &config.route, ("a sink", "deliver"), |linker| {
                bodies::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
                http::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
                parts::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
                objects::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
                credentials::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
            })?;
        let (makes_objects, (_, own)) = (template.imports("objects"), smol::block_on(instantiate(&template))?);
        // An object's size is the user's to say, however long it then takes.
        let limits = config.route.limits.iter().filter(|_| !makes_objects);
        let limited = limits.map(|limit| limit.bytes_per_second.saturating_mul(LIMITED_REQUEST_SECONDS));
        let batching = Batching {
            records_max: config.batch.unwrap_or(own.records_max.max(1).into()),
            bytes_max: limited.fold(own.bytes_max, u64::min),
            record_overhead_bytes: own.record_overhead_bytes.into(),
            interval: config.interval.unwrap_or(Duration::from_millis(own.interval_ms)),
        };
        Ok(SinkPlugin { template, batching, makes_objects })
    }

    /// For batches of `spread` times the plugin's own size.
    pub fn batching(&self, spread: f64, quota_bytes: u64) -> Batching {
        let Batching { records_max, bytes_max, .. } = self.batching;
        let scale = |limit: u64| (limit as f64 * spread) as u64;
        let ceiling = if self.makes_objects { quota_bytes / QUOTA_PER_BATCH } else { u64::MAX };
        Batching {
            records_max: scale(records_max).min(u32::MAX.into()),
            bytes_max: scale(bytes_max).min(ceiling),
            ..self.batching
        }
    }

    pub async fn instantiate(&self, spill: Arc<Spill>) -> Result<SinkInstance, StartError> {
        let (mut instance, _) = instantiate(&self.template).await?;
        instance.guest.network().spill = Some(spill);
        Ok(instance)
    }

    /// An instance that sends nothing.
    pub async fn instantiate_for_rehearsal(&self) -> Result<SinkInstance, StartError> {
        let mut instance = self.instantiate(Spill::temporary()).await?;
        instance.guest.network().rehearsed = Some(Vec::new());
        Ok(instance)
    }

    /// Has the plugin test the way to its destination.
    pub async fn check(&self) -> Result<Vec<Finding>, StartError> {
        self.instantiate(Spill::temporary()).await?.guest.findings("diagnose", "check").await.map_err(StartError::Other)
    }
}

async fn instantiate(template: &Template) -> Result<(SinkInstance, deliver::Batching), StartError> {
    let mut guest = template.instantiate().await?;
    let sink = Sink::new(&mut guest.store, &guest.instance).map_err(|error| does_not_fit("a sink", error))?;
    let configured = sink.edgebus_plugin_deliver().call_configure(&mut guest.store, &template.charter.settings).await;
    let batching = configured.map_err(|error| cannot_start(&guest.store, &error))??;
    Ok((SinkInstance { guest, sink }, batching))
}

/// After an error from any of these calls, the instance is of no more use.
impl SinkInstance {
    fn call(&mut self) -> (&deliver::Guest, &mut super::guest::GuestStore) {
        (self.sink.edgebus_plugin_deliver(), Sandbox::fresh_call(&mut self.guest.store))
    }

    pub fn memory_bytes(&self) -> usize {
        self.guest.store.data().memory_bytes
    }

    fn describe(&self, error: &wasmtime::Error) -> String {
        self.guest.store.data().describe(error)
    }

    pub async fn plan(&mut self) -> Result<Vec<u8>, Outcome> {
        let batch = deliver::Batch {
            nonce: (clock::random(), clock::random()),
            closed_ms: clock::now().unix_ms,
            partition: String::new(),
        };
        let (guest, store) = self.call();
        let plan = guest.call_plan(store, &batch).await.map_err(|error| Outcome::Retry(self.describe(&error)))?;
        Some(plan)
            .filter(|plan| plan.len() <= PLAN_BYTES_MAX)
            .ok_or_else(|| Outcome::Blocked(format!("the plugin's plan is longer than {PLAN_BYTES_MAX} bytes")))
    }

    /// The inner error is the plugin's own, and leaves it usable.
    pub async fn begin(&mut self, plan: &[u8], records: &std::ops::Range<u64>) -> Result<Result<(), Outcome>, Outcome> {
        self.guest.network().objects = Objects::default();
        let (guest, store) = self.call();
        let begun = guest.call_begin(store, plan, (records.start, records.end)).await;
        Ok(begun
            .map_err(|error| Outcome::Retry(self.describe(&error)))?
            .map_err(|reason| Outcome::Retry(brief(&reason))))
    }

    /// Gives the records that the plugin refuses, and whether the order of the others matters.
    pub async fn write(&mut self, chunk: &mut Chunk) -> Result<(Vec<Reject>, bool), Outcome> {
        self.guest.network().objects.arrival_us = (chunk.arrival_ms as i64).saturating_mul(1000);
        let lent = bindings::lend(chunk);
        let (guest, store) = self.call();
        let written = guest.call_write(store, &lent).await;
        bindings::give_back(lent, chunk);
        // A failure may be a record's doing, so the host looks for that record as it does after a refusal.
        let written = written.map_err(|error| Outcome::Rejected(self.describe(&error)))?;
        let deliver::Written { rejects, ordered } = written.map_err(|reason| Outcome::Retry(brief(&reason)))?;
        let rejects = bindings::rejects(rejects);
        match rejects_are_valid(&rejects, chunk.len()) {
            true => Ok((rejects, ordered)),
            false => Err(Outcome::Rejected("the plugin rejected records that it was not given".to_owned())),
        }
    }

    /// Also gives the spread, if the plugin has told it.
    pub async fn finish(&mut self, save_plan: SavePlan) -> Result<(Outcome, Option<f64>), Outcome> {
        self.guest.network().objects.save_plan = Some(save_plan);
        let (guest, store) = self.call();
        let outcome = match guest.call_finish(store).await.map_err(|error| Outcome::Rejected(self.describe(&error)))? {
            deliver::Outcome::Delivered => Outcome::Delivered,
            deliver::Outcome::Retry(reason) => Outcome::Retry(brief(&reason)),
            deliver::Outcome::Blocked(reason) => Outcome::Blocked(brief(&reason)),
            deliver::Outcome::TooLarge(reason) => Outcome::TooLarge(brief(&reason)),
            deliver::Outcome::Rejected(reason) => Outcome::Rejected(brief(&reason)),
        };
        Ok((outcome, std::mem::take(&mut self.guest.network().objects).spread))
    }

    /// In place of [`finish`](Self::finish), for an instance that rehearses.
    pub async fn preview(&mut self) -> Result<Vec<Rehearsal>, Outcome> {
        let own = self.guest.call::<(), Option<Vec<(String, Vec<u8>)>>>("inspect", "preview", ()).await;
        if let Some(own) = own.map_err(Outcome::Retry)?.flatten() {
            return Ok(own.into_iter().map(|(place, body)| Rehearsal { place, body }).collect());
        }
        self.finish(Box::new(|_| Ok(()))).await?;
        Ok(self.guest.network().rehearsed.replace(Vec::new()).unwrap_or_default())
    }

    pub async fn sample(&mut self, chunk: &mut Chunk) -> Result<(), String> {
        let lent = bindings::lend(chunk);
        let sampled = self.guest.call_with::<_, ()>("inspect", "sample", (&lent,)).await;
        bindings::give_back(lent, chunk);
        sampled.map(drop)
    }

    pub async fn advice(&mut self) -> Result<Vec<Finding>, String> {
        self.guest.findings("inspect", "advice").await
    }

    /// Nothing if the sink has no output that an engine reads.
    pub async fn ddl(&mut self, dialect: &str, table: &str) -> Option<Result<String, String>> {
        let answer = self.guest.call::<_, Option<Result<String, String>>>("inspect", "ddl", (dialect, table)).await;
        answer.map_or_else(|error| Some(Err(error)), Option::flatten)
    }
}
