//! A sink that sends no record. For each batch it dials where its settings say, which is always a listener
//! of the test's own. It misbehaves on a record like `{"do":"spin"}`.

mod antics;

use std::ops::Range;
use std::time::Duration;

use edgebus_sdk::tcp::Connection;
use edgebus_sdk::{Batch, Batching, Order, Outcome, Plugin, Record, Reject, SettingsError, Sink, http};
use serde::Deserialize;

/// The host grants nothing for keys of these names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub enum Dialler {
    /// Gets this URL, and follows redirects.
    Get(String),
    /// Opens this many connections at once to this port of loopback.
    Connect(u16, usize),
}

impl Plugin for Dialler {
    type Settings = Dialler;

    fn new(settings: Dialler) -> Result<Self, SettingsError> {
        Ok(settings)
    }
}

fn get(url: &str) -> Result<(), String> {
    let headers = http::send("GET", url, &[], None)?.headers;
    headers.iter().find(|(name, _)| name == "location").map_or(Ok(()), |(_, next)| get(next))
}

impl Sink for Dialler {
    type Plan = ();
    type Request = ();

    fn batching(&self) -> Batching {
        Batching { records_max: 1000, bytes_max: 1 << 20, record_overhead_bytes: 0, interval: Duration::ZERO }
    }

    fn plan(&mut self, _: &Batch) {}

    fn begin(&mut self, (): (), _: Range<u64>) {}

    fn add(&mut self, (): &mut (), record: Record<'_>) -> Result<Order, Reject> {
        antics::obey(record.bytes().split(|&byte| byte == b'"').nth(3).unwrap_or_default());
        Ok(Order::Free)
    }

    fn finish(&mut self, (): ()) -> Outcome {
        let dialled = match *self {
            Dialler::Get(ref url) => get(url),
            Dialler::Connect(port, count) => {
                let open = |_| Connection::open("127.0.0.1", port, false, Duration::from_secs(30));
                (0..count).map(open).collect::<Result<Vec<_>, _>>().map(drop)
            }
        };
        dialled.map_or_else(Outcome::Retry, |()| Outcome::Delivered)
    }
}

edgebus_sdk::export_sink!(Dialler);
