//! The `receiver` sink: posts JSON arrays to a ThinkingData (TE) receiver.

mod check;
mod reply;
mod rules;
mod shape;

use std::ops::Range;
use std::time::Duration;

use edgebus_sdk::http::{self, Body, Compression};
use edgebus_sdk::{Batch, Batching, Finding, Order, Outcome, Plugin, Record, Reject, SettingsError, Sink, pipeline};
use serde::{Deserialize, Serialize};

use crate::shape::{Fields, Shape};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    #[serde(default)]
    compression: Compression,
    add_uuid: Option<bool>,
    te_format: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Plan {
    compression: Compression,
    shape: Shape,
}

pub struct Receiver {
    url: String,
    appid: String,
    plan: Plan,
}

pub struct Request {
    plan: Plan,
    body: Body,
    records: u32,
}

impl Plugin for Receiver {
    type Settings = Settings;

    fn new(Settings { mut url, compression, add_uuid, te_format }: Settings) -> Result<Self, SettingsError> {
        // LogBus2 is given the bare address, and adds the path itself.
        if url.trim_end_matches('/').matches('/').count() == "http://".matches('/').count() && !url.contains('?') {
            url = format!("{}/logbus", url.trim_end_matches('/'));
        }
        let te_format = te_format.unwrap_or(true);
        let shape = Shape { te_format, add_uuid: add_uuid.unwrap_or(te_format) };
        Ok(Receiver { url, appid: pipeline::appid(), plan: Plan { compression, shape } })
    }
}

impl Sink for Receiver {
    type Plan = Plan;
    type Request = Request;

    fn batching(&self) -> Batching {
        Batching {
            records_max: 10_000,
            bytes_max: 4 << 20,
            record_overhead_bytes: shape::ADDED_BYTES_MAX + "[]".len() as u32,
            interval: Duration::from_secs(1),
        }
    }

    fn plan(&mut self, _: &Batch) -> Plan {
        self.plan
    }

    fn begin(&mut self, plan: Plan, _: Range<u64>) -> Request {
        Request { plan, body: Body::new(plan.compression), records: 0 }
    }

    fn add(&mut self, request: &mut Request, record: Record<'_>) -> Result<Order, Reject> {
        let te_format = request.plan.shape.te_format;
        let fields = if te_format { Fields::of(record.bytes()) } else { Fields::of_unshaped(record.bytes()) }?;
        if te_format {
            rules::check(&fields)?;
        }
        let out = request.body.buffer();
        out.push(if request.records == 0 { b'[' } else { b',' });
        request.plan.shape.append(&fields, record.id(), out);
        request.records += 1;
        Ok(rules::order(&fields))
    }

    fn finish(&mut self, mut request: Request) -> Outcome {
        request.body.buffer().push(b']');
        let compress = match request.plan.compression {
            Compression::None => "none",
            Compression::Gzip => "gzip",
            Compression::Snappy => "snappy",
        };
        let headers = [
            ("appid", self.appid.as_str()),
            ("compress", compress),
            ("user-agent", &format!("edgebus/{VERSION}")),
            ("ta-integration-type", "edgebus"),
            ("ta-integration-version", VERSION),
            ("ta-integration-count", &request.records.to_string()),
        ];
        match http::send("POST", &self.url, &headers, Some(request.body)) {
            Ok(response) => reply::outcome(response.status, &response.body, request.plan.compression),
            Err(reason) => Outcome::Retry(reason),
        }
    }

    fn check(&mut self) -> Vec<Finding> {
        check::check(&self.url, &self.appid)
    }
}

edgebus_sdk::export_sink!(Receiver);
