//! Runs a plugin natively, for unit tests. Nothing here touches the network.

pub(crate) mod host;
mod network;

use std::hint::black_box;
use std::time::{Duration, Instant};

pub use network::{Delivery, Request, deliver, queue_peer, queue_response, receive, take_written};

use crate::bindings::types::{self, Chunk, Origin, Packed};
use crate::record::{NO_TIME, items};
use crate::stage::process;
use crate::{Enricher, Output, Parser, Plugin, Record, Reject, SettingsError, settings};

thread_local! {
    pub(crate) static NOW_US: std::cell::Cell<Option<i64>> = const { std::cell::Cell::new(None) };
}

/// Fixes what [`crate::clock::now_us`] gives in this test.
pub fn set_now_us(time: i64) {
    NOW_US.set(Some(time));
}

/// Makes a plugin from its settings, given as a JSON object.
pub fn configure<P: Plugin>(settings: &str) -> Result<P, SettingsError> {
    settings::configure(settings)
}

/// The records that `line` gives, or the reason why it is set aside.
pub fn parse(parser: &mut impl Parser, line: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    run(line.as_ref(), |line, output| parser.parse(line, output))
}

/// The event time of the first record that `line` gives, in microseconds since 1970 UTC.
pub fn event_time_us(parser: &mut impl Parser, line: impl AsRef<[u8]>) -> Result<Option<i64>, String> {
    let output = output_of(line.as_ref(), |line, output| parser.parse(line, output))?;
    Ok(output.times.first().copied().filter(|&time| time != NO_TIME))
}

/// The records that `record` becomes, or the reason why it is set aside.
pub fn enrich(enricher: &mut impl Enricher, record: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    run(record.as_ref(), |record, output| enricher.enrich(record, output))
}

fn run(input: &[u8], step: impl FnMut(Record<'_>, &mut Output) -> Result<(), Reject>) -> Result<Vec<String>, String> {
    Ok(items(&output_of(input, step)?.records).map(|record| String::from_utf8_lossy(record).into_owned()).collect())
}

fn output_of(
    input: &[u8],
    step: impl FnMut(Record<'_>, &mut Output) -> Result<(), Reject>,
) -> Result<types::Output, String> {
    let mut output = process(&chunk_of(&[input]), step);
    match output.rejects.pop() {
        Some(reject) => Err(reject.reason),
        None => Ok(output),
    }
}

/// How long the parser takes over `lines`, as one chunk and in the loop that a component runs.
pub fn time_parser(parser: &mut impl Parser, lines: &[impl AsRef<[u8]>]) -> Duration {
    let (chunk, began) = (chunk_of(lines), Instant::now());
    black_box(process(&chunk, |line, output| parser.parse(line, output)));
    began.elapsed()
}

fn chunk_of(inputs: &[impl AsRef<[u8]>]) -> Chunk {
    let empty = || Packed { data: Vec::new(), ends: Vec::new() };
    let (mut records, mut offsets) = (empty(), Vec::new());
    for input in inputs {
        offsets.push(records.data.len() as u64);
        records.data.extend_from_slice(input.as_ref());
        records.ends.push(records.data.len() as u32);
    }
    Chunk {
        origin: Origin { source: "test".to_owned(), name: "test.log".to_owned() },
        records,
        offsets,
        ids: (0..inputs.len() as u128).flat_map(u128::to_be_bytes).collect(),
        times: Vec::new(),
        context: empty(),
    }
}
