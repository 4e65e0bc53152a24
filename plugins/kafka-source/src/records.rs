//! From one partition's messages to records for the intake.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use edgebus_kafka::Partition;
use edgebus_kafka::batch::Stored;
use edgebus_record::push_string;
use edgebus_sdk::intake::{Received, Records};
use edgebus_sdk::pipeline;

pub struct Gathered {
    pub records: Records,
    /// The offset after all that has been dealt with.
    pub next: i64,
    /// The last record's context, and the length of the part that all share.
    context: Option<(Vec<u8>, usize)>,
}

impl Gathered {
    pub fn new(cluster: &str, partition: &Partition, position: i64, with_context: bool) -> Gathered {
        let context = with_context.then(|| {
            let mut opening = b"{\"kafka_topic\":".to_vec();
            push_string(&mut opening, partition.topic.as_bytes(), 0..partition.topic.len());
            let _ = write!(opening, ",\"kafka_partition\":{},\"kafka_offset\":", partition.index);
            let shared = opening.len();
            (opening, shared)
        });
        let records = Records::new(&format!("kafka/{cluster}/{partition}"), &partition.to_string());
        Gathered { records, next: position, context }
    }

    /// A batch may begin before the offset that was asked for.
    #[inline]
    pub fn add(&mut self, Stored { offset, time_ms, message }: Stored<'_>) {
        if offset < self.next {
            return;
        }
        self.next = offset.saturating_add(1);
        let Some(bytes) = message.value else {
            return pipeline::count("Kafka messages without a value passed over", 1);
        };
        let context = self.context.as_mut().map(|(context, shared)| {
            context.truncate(*shared);
            finish_context(context, offset, message.key);
            &context[..]
        });
        let time_us = message.headers.time_us.or(time_ms.checked_mul(1000).filter(|time| *time >= 0));
        self.records.push(Received { bytes, offset: offset as u64, id: message.headers.id, time_us, context });
    }
}

fn finish_context(context: &mut Vec<u8>, offset: i64, key: Option<&[u8]>) {
    let _ = write!(context, "{offset}");
    match key {
        Some(key) if str::from_utf8(key).is_ok() => {
            context.extend_from_slice(b",\"kafka_key\":");
            push_string(context, key, 0..key.len());
        }
        Some(key) => _ = write!(context, ",\"kafka_key_base64\":\"{}\"", BASE64_STANDARD.encode(key)),
        None => {}
    }
    context.push(b'}');
}
