//! The `kafka` sink: writes each record to a topic as one message, and waits for all replicas in sync.

mod outgoing;
mod producer;

use std::ops::Range;
use std::time::Duration;

use edgebus_kafka::batch::{Codec, Message, OVERHEAD_BYTES_MAX, RECORD_OVERHEAD_BYTES_MAX};
use edgebus_kafka::headers::Headers;
use edgebus_kafka::{Cluster, Code, topic_name};
use edgebus_record::{FieldPath, as_text, te};
use edgebus_sdk::{Batch, Batching, Finding, Order, Outcome, Plugin, Quantity, Record, Reject, SettingsError, Sink};
use serde::{Deserialize, Serialize};

use crate::outgoing::Outgoing;
use crate::producer::Producer;

edgebus_kafka::settings! {
    pub struct Settings {
        topic: String,
        key_field: Option<String>,
        #[serde(default)]
        compression: Codec,
        #[serde(default)]
        max_message_size: Quantity,
    }
}

#[derive(Deserialize, Serialize)]
pub struct Plan {
    /// Tells a retry from a new batch.
    nonce: u64,
    key_field: Option<String>,
}

pub struct KafkaSink {
    producer: Producer,
    key_field: Option<String>,
    message_bytes_max: usize,
}

pub struct Request {
    key_field: Option<FieldPath>,
    outgoing: Outgoing,
}

impl Plugin for KafkaSink {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let key_field = settings.key_field.as_deref().map(FieldPath::new).transpose();
        key_field.map_err(|why| SettingsError::new("key_field", why))?;
        let (cluster, topic) = (Cluster::new(settings.access()?), topic_name("topic", &settings.topic)?);
        Ok(KafkaSink {
            producer: Producer::new(cluster, topic, settings.compression),
            message_bytes_max: settings.max_message_size.size("max_message_size", 1 << 20, 1024..=100 << 20)?,
            key_field: settings.key_field,
        })
    }
}

impl Sink for KafkaSink {
    type Plan = Plan;
    type Request = Request;

    fn batching(&self) -> Batching {
        Batching {
            records_max: 10_000,
            // A batch is in memory three times while it is sent.
            bytes_max: 1 << 20,
            record_overhead_bytes: RECORD_OVERHEAD_BYTES_MAX as u32,
            interval: Duration::from_millis(250),
        }
    }

    fn plan(&mut self, batch: &Batch) -> Plan {
        Plan { nonce: batch.nonce as u64, key_field: self.key_field.clone() }
    }

    fn begin(&mut self, Plan { nonce, key_field }: Plan, _: Range<u64>) -> Request {
        Request { key_field: key_field.and_then(|name| FieldPath::new(&name).ok()), outgoing: Outgoing::new(nonce) }
    }

    fn add(&mut self, request: &mut Request, record: Record<'_>) -> Result<Order, Reject> {
        let value = record.bytes();
        let key = request.key_field.as_ref().and_then(|field| field.value(value)).filter(|key| *key != b"null");
        let key = key.map(as_text);
        let (size, limit) = (value.len() + key.as_deref().map_or(0, <[u8]>::len), self.message_bytes_max);
        if size + OVERHEAD_BYTES_MAX > limit {
            return Err(format!(
                "with its key it has {size} bytes, which leaves no room for headers within `max_message_size`, {limit} \
                 bytes; raise that along with the topic's max.message.bytes"
            )
            .into());
        }
        let is_ordered = key.is_some() || te::order_matters(value);
        let headers = Headers { id: Some(record.id()), time_us: record.time_us() };
        request.outgoing.push(Message { key: key.as_deref(), value: Some(value), headers }, is_ordered);
        Ok(if is_ordered { Order::Matters } else { Order::Free })
    }

    fn finish(&mut self, request: Request) -> Outcome {
        match self.producer.deliver(&request.outgoing) {
            Ok(()) => Outcome::Delivered,
            Err(failure) if is_too_large(failure.code) => Outcome::TooLarge(failure.message),
            // Without `key_field` no record has a key, and the fault is the config's.
            Err(failure) if failure.code == Code::INVALID_RECORD && request.key_field.is_some() => {
                Outcome::Rejected(failure.message)
            }
            Err(failure) if failure.is_lasting => Outcome::Blocked(failure.message),
            Err(failure) => Outcome::Retry(failure.message),
        }
    }

    fn preview(&mut self, request: &mut Request) -> Option<Vec<(String, Vec<u8>)>> {
        let mut lines = Vec::new();
        for Message { key, value, .. } in (0..request.outgoing.len()).map(|index| request.outgoing.message(index)) {
            if let Some(key) = key {
                lines.extend(format!("key {:?}: ", String::from_utf8_lossy(key)).bytes());
            }
            lines.extend(value.unwrap_or_default().iter().chain(b"\n"));
        }
        Some(vec![(format!("Kafka topic {}", self.producer.topic), lines)])
    }

    fn check(&mut self) -> Vec<Finding> {
        self.producer.check()
    }
}

fn is_too_large(code: Code) -> bool {
    matches!(code, Code::MESSAGE_TOO_LARGE | Code::RECORD_LIST_TOO_LARGE)
}

edgebus_sdk::export_sink!(KafkaSink);
