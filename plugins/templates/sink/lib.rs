//! Posts each batch to `url`, one JSON object a line.

use std::ops::Range;
use std::time::Duration;

use edgebus_sdk::http::{self, Body, Compression};
use edgebus_sdk::{Batch, Batching, Order, Outcome, Plugin, Record, Reject, SettingsError, Sink};
use serde::Deserialize;

/// The keys of the sink's table in the config.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The host lets a plugin reach what a key of this name points to.
    url: String,
}

pub struct Webhook(Settings);

impl Plugin for Webhook {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        Ok(Webhook(settings))
    }
}

impl Sink for Webhook {
    /// The batch's name. Every retry has the same, so that the server can drop a repeat.
    type Plan = String;
    type Request = (String, Body);

    fn batching(&self) -> Batching {
        Batching { records_max: 1000, bytes_max: 1 << 20, record_overhead_bytes: 1, interval: Duration::from_secs(1) }
    }

    fn plan(&mut self, batch: &Batch) -> String {
        format!("{:032x}", batch.nonce)
    }

    fn begin(&mut self, name: String, records: Range<u64>) -> Self::Request {
        (format!("{name}-{}-{}", records.start, records.end), Body::new(Compression::None))
    }

    fn add(&mut self, (_, body): &mut Self::Request, record: Record<'_>) -> Result<Order, Reject> {
        // A line end in JSON can only be white space.
        let out = body.buffer();
        out.extend(record.bytes().iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        out.push(b'\n');
        Ok(Order::Free)
    }

    fn finish(&mut self, (key, body): Self::Request) -> Outcome {
        let headers = [("content-type", "application/x-ndjson"), ("idempotency-key", &key)];
        let status = match http::send("POST", &self.0.url, &headers, Some(body)) {
            Ok(response) => response.status,
            Err(reason) => return Outcome::Retry(reason),
        };
        let reason = format!("the server answered {status}");
        match status {
            200..300 => Outcome::Delivered,
            400 | 422 => Outcome::Rejected(reason),
            401 | 403 => Outcome::Blocked(reason),
            413 => Outcome::TooLarge(reason),
            _ => Outcome::Retry(reason),
        }
    }
}

edgebus_sdk::export_sink!(Webhook);

#[cfg(test)]
mod tests {
    use edgebus_sdk::Outcome;
    use edgebus_sdk::testing::{configure, deliver, queue_response};

    #[test]
    fn a_batch_is_one_request_and_a_busy_server_is_tried_again() {
        let mut sink: super::Webhook = configure(r#"{"url":"http://localhost/logs"}"#).unwrap();
        let delivery = deliver(&mut sink, &[r#"{"n":1}"#, r#"{"n":2}"#]);
        assert_eq!(delivery.outcome, Some(Outcome::Delivered));
        assert_eq!(delivery.requests[0].body, b"{\"n\":1}\n{\"n\":2}\n");

        queue_response(503, "");
        assert!(matches!(deliver(&mut sink, &["{}"]).outcome, Some(Outcome::Retry(_))));
    }
}
