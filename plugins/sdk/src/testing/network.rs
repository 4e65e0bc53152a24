//! Unit tests of sinks and sources. The [`objects`](crate::objects) and [`credentials`](crate::credentials)
//! modules and a body's hash need the real host, which `edgebus plugin test` gives them.

use super::chunk_of;
use super::host::{HOST, http};
use crate::{Batch, Mode, Outcome, Record, Sink, Source};

/// An HTTP request that a sink made.
#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Not compressed.
    pub body: Vec<u8>,
}

/// What became of a batch.
#[derive(Debug)]
pub struct Delivery {
    /// Nothing if the sink refused every record.
    pub outcome: Option<Outcome>,
    /// The index of each record that it refused, and the reason.
    pub rejects: Vec<(usize, String)>,
    pub requests: Vec<Request>,
}

/// Makes one attempt at a batch of these JSON objects.
pub fn deliver<S: Sink>(sink: &mut S, records: &[impl AsRef<[u8]>]) -> Delivery {
    let plan = sink.plan(&Batch { nonce: 1, closed_ms: crate::clock::now_us() as u64 / 1000 });
    // The host stores a plan before it uses it.
    let plan = serde_json::to_vec(&plan).and_then(|stored| serde_json::from_slice(&stored));
    let (plan, mut rejects) = (plan.expect("a plan must come back from JSON"), Vec::new());
    let outcome = sink.ready().map_err(Outcome::Retry).map_or_else(Some, |()| {
        let mut request = sink.begin(plan, 0..records.len() as u64);
        for (index, record) in Record::all(&chunk_of(records)).enumerate() {
            rejects.extend(sink.add(&mut request, record).err().map(|reject| (index, reject.reason().to_owned())));
        }
        (rejects.len() < records.len()).then(|| sink.finish(request))
    });
    Delivery { outcome, rejects, requests: HOST.with_borrow_mut(|host| std::mem::take(&mut host.requests)) }
}

/// Adds the answer to a coming request. With none left, the answer is 200 with an empty body.
pub fn queue_response(status: u16, body: impl AsRef<[u8]>) {
    let response = http::Response { status, headers: Vec::new(), body: body.as_ref().to_vec() };
    HOST.with_borrow_mut(|host| host.responses.push_back(response));
}

/// Adds the other end of a coming connection, dialled or accepted. It sends `pieces` and closes.
pub fn queue_peer(pieces: &[impl AsRef<[u8]>]) {
    HOST.with_borrow_mut(|host| host.peers.push_back(pieces.iter().map(|piece| piece.as_ref().to_vec()).collect()));
}

/// What the plugin has written to its connections since the last call.
pub fn take_written() -> Vec<u8> {
    HOST.with_borrow_mut(|host| std::mem::take(&mut host.written))
}

/// The records that a source submits. Each is synced at once, and the intake is stopping when the source
/// waits with no peer left.
pub fn receive(source: &mut impl Source, mode: Mode) -> Result<Vec<String>, String> {
    HOST.with_borrow_mut(|host| (host.is_stopping, host.tickets, host.submitted) = Default::default());
    source.run(mode).map(|()| HOST.with_borrow_mut(|host| std::mem::take(&mut host.submitted)))
}
