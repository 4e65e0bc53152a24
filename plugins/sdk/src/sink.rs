//! Sinks.

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::sink::exports::edgebus::plugin::{deliver, diagnose};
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
    fn check() -> Vec<diagnose::Finding> {
        let finding = |finding: Finding| diagnose::Finding {
            is_problem: finding.is_err(),
            text: finding.unwrap_or_else(|text| text),
        };
        with_instance(|running: &mut Running<S>| running.sink.check()).into_iter().map(finding).collect()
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
            running.request = Some(running.sink.begin(plan, first..end));
        });
        Ok(())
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
