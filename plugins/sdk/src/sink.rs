//! Sinks.

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::sink::exports::edgebus::plugin::{deliver, diagnose, inspect};
use crate::bindings::types::{self, Chunk};
use crate::settings::{configure, install, with_instance};
use crate::{Plugin, Record, Reject};

/// Builds and sends one request for each batch. Batching, retries, splitting and dead letters are
/// the host's.
pub trait Sink: Plugin {
    /// All that shapes a batch other than its records. The host stores it and uses it for every
    /// retry, even after the settings have changed, so addresses and credentials stay out of it.
    /// A later build of the plugin must still be able to read it.
    type Plan: Serialize + DeserializeOwned;
    /// A request under construction.
    type Request;

    fn batching(&self) -> Batching;
    fn plan(&mut self, batch: &Batch) -> Self::Plan;
    /// `records` tells apart the halves of a split batch, which share a plan.
    fn begin(&mut self, plan: Self::Plan, records: Range<u64>) -> Self::Request;
    /// An error sets the record aside, for this sink alone.
    fn add(&mut self, request: &mut Self::Request, record: Record<'_>) -> Result<Order, Reject>;
    fn finish(&mut self, request: Self::Request) -> Outcome;

    /// Called before each attempt. An error puts the attempt off before the batch is read, which
    /// spares a sink with large batches that work while its destination is down.
    fn ready(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// For `edgebus preview`: each place and what [`finish`](Self::finish) would put there, for
    /// people. Without it, `finish` runs and its HTTP requests are shown instead of being sent.
    fn preview(&mut self, _request: &mut Self::Request) -> Option<Vec<(String, Vec<u8>)>> {
        None
    }

    /// Shows the sink a real record, for [`advice`](Self::advice) and [`ddl`](Self::ddl).
    fn sample(&mut self, _record: Record<'_>) {}

    /// What `edgebus env` should say about the settings.
    fn advice(&mut self) -> Vec<Finding> {
        Vec::new()
    }

    /// The statements with which a query engine reads the sink's output, for `edgebus ddl`.
    fn ddl(&mut self, _dialect: &str, _table: &str) -> Option<Result<String, String>> {
        None
    }

    /// Tests the way to the destination for `edgebus server`, without sending it a record.
    fn check(&mut self) -> Vec<Finding> {
        Vec::new()
    }
}

/// What [`Sink::check`] found: one line for a person, without secrets.
pub type Finding = Result<String, String>;

/// When the host closes a batch, unless the config says otherwise.
pub struct Batching {
    pub records_max: u32,
    pub bytes_max: u64,
    /// The most that the sink adds to a record, counted towards `bytes_max`.
    pub record_overhead_bytes: u32,
    pub interval: Duration,
}

/// What a plan may be made from.
pub struct Batch {
    /// Random, for names that must be unique across machines.
    pub nonce: u128,
    /// When the batch was closed, in milliseconds since 1970 UTC.
    pub closed_ms: u64,
}

/// Whether a record may be reordered by parallel requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Free,
    Matters,
}

/// The destination's answer. Each reason goes to the log, so it must hold no secret.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Delivered,
    /// Not delivered, or not known to be.
    Retry(String),
    /// A person has to act first, so the host retries slowly.
    Blocked(String),
    /// The host halves the batch.
    TooLarge(String),
    /// The content was refused; the host looks for the record at fault.
    Rejected(String),
}

pub struct SinkExport<S>(PhantomData<S>);

struct Running<S: Sink> {
    sink: S,
    request: Option<S::Request>,
}

impl<S: Sink> diagnose::Guest for SinkExport<S> {
    fn check() -> Vec<Finding> {
        with_instance(|running: &mut Running<S>| running.sink.check())
    }
}

impl<S: Sink> inspect::Guest for SinkExport<S> {
    fn sample(records: Chunk) {
        with_instance(|running: &mut Running<S>| Record::all(&records).for_each(|record| running.sink.sample(record)));
    }

    fn advice() -> Vec<Finding> {
        with_instance(|running: &mut Running<S>| running.sink.advice())
    }

    fn ddl(dialect: String, table: String) -> Option<Result<String, String>> {
        with_instance(|running: &mut Running<S>| running.sink.ddl(&dialect, &table))
    }

    fn preview() -> Option<Vec<(String, Vec<u8>)>> {
        with_instance(|Running { sink, request }: &mut Running<S>| sink.preview(request.as_mut()?))
    }
}

impl<S: Sink> deliver::Guest for SinkExport<S> {
    fn configure(settings: String) -> Result<deliver::Batching, types::SettingsError> {
        let sink = configure::<S>(&settings)?;
        let Batching { records_max, bytes_max, record_overhead_bytes, interval } = sink.batching();
        install(Running { sink, request: None });
        Ok(deliver::Batching {
            records_max,
            bytes_max,
            record_overhead_bytes,
            interval_ms: interval.as_millis() as u64,
        })
    }

    fn plan(batch: deliver::Batch) -> Vec<u8> {
        let nonce = u128::from(batch.nonce.0) << 64 | u128::from(batch.nonce.1);
        let batch = Batch { nonce, closed_ms: batch.closed_ms };
        let plan = with_instance(|running: &mut Running<S>| running.sink.plan(&batch));
        serde_json::to_vec(&plan).expect("a plan serializes as JSON")
    }

    fn begin(plan: Vec<u8>, (first, end): (u64, u64)) -> Result<(), String> {
        let plan = serde_json::from_slice(&plan)
            .map_err(|error| format!("this batch was planned by another plugin ({error})"))?;
        with_instance(|running: &mut Running<S>| {
            running.request = None;
            running.sink.ready()?;
            running.request = Some(running.sink.begin(plan, first..end));
            Ok(())
        })
    }

    fn write(records: Chunk) -> Result<deliver::Written, String> {
        with_instance(|Running { sink, request }: &mut Running<S>| {
            let request = request.as_mut().expect("the host calls begin first");
            let mut written = deliver::Written { rejects: Vec::new(), ordered: false };
            for record in Record::all(&records) {
                match sink.add(request, record) {
                    Ok(order) => written.ordered |= order == Order::Matters,
                    Err(reject) => written.rejects.push(record.rejected(reject)),
                }
            }
            Ok(written)
        })
    }

    fn finish() -> deliver::Outcome {
        let outcome = with_instance(|Running { sink, request }: &mut Running<S>| {
            sink.finish(request.take().expect("the host calls begin first"))
        });
        match outcome {
            Outcome::Delivered => deliver::Outcome::Delivered,
            Outcome::Retry(reason) => deliver::Outcome::Retry(reason),
            Outcome::Blocked(reason) => deliver::Outcome::Blocked(reason),
            Outcome::TooLarge(reason) => deliver::Outcome::TooLarge(reason),
            Outcome::Rejected(reason) => deliver::Outcome::Rejected(reason),
        }
    }
}
