//! A source's way into the buffer. Nothing here waits; [`crate::tcp::wait`] does.

use crate::bindings::imports::intake;
use crate::bindings::types::{Chunk, Origin, Packed};
use crate::record::NO_TIME;

const CHUNK_BYTES: usize = 128 << 10;
const CHUNK_RECORDS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Open,
    /// Earlier records are still being stored. It opens again within moments.
    Busy,
    /// Paused, or out of room. It may stay so for long.
    HeldBack,
    /// Acknowledge what is synced, and return within five seconds.
    Stopping,
}

/// One record, as a source has it.
#[derive(Clone, Copy, Default)]
pub struct Received<'a> {
    pub bytes: &'a [u8],
    /// Its number in its stream.
    pub offset: u64,
    /// Without one, the host derives an id from the stream, the offset and the bytes.
    pub id: Option<[u8; 16]>,
    /// Microseconds since 1970 UTC. A parser's event time replaces it.
    pub time_us: Option<i64>,
    /// A JSON object, whose members are added to the parsed record unless it has them.
    pub context: Option<&'a [u8]>,
}

/// Records of one stream on their way in.
pub struct Records {
    stream: String,
    chunk: Chunk,
}

impl Records {
    /// `stream` goes into ids, so it must differ wherever equal offsets can mean different records.
    /// `origin` is what dead letters show.
    pub fn new(stream: &str, origin: &str) -> Records {
        let empty = || Packed { data: Vec::new(), ends: Vec::new() };
        let origin = Origin { source: String::new(), name: origin.to_owned() };
        let chunk = Chunk {
            origin,
            records: empty(),
            offsets: Vec::new(),
            ids: Vec::new(),
            times: Vec::new(),
            context: empty(),
        };
        Records { stream: stream.to_owned(), chunk }
    }

    #[inline]
    pub fn push(&mut self, Received { bytes, offset, id, time_us, context }: Received<'_>) {
        let chunk = &mut self.chunk;
        if context.is_some() || !chunk.context.ends.is_empty() {
            chunk.context.ends.resize(chunk.offsets.len(), 0);
            chunk.context.data.extend_from_slice(context.unwrap_or_default());
            chunk.context.ends.push(chunk.context.data.len() as u32);
        }
        chunk.records.data.extend_from_slice(bytes);
        chunk.records.ends.push(chunk.records.data.len() as u32);
        chunk.offsets.push(offset);
        chunk.ids.extend(id.unwrap_or_default());
        chunk.times.push(time_us.unwrap_or(NO_TIME));
    }

    pub fn is_empty(&self) -> bool {
        self.chunk.offsets.is_empty()
    }

    /// Whether it is time to submit them.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.chunk.records.data.len() + self.chunk.context.data.len() >= CHUNK_BYTES
            || self.chunk.offsets.len() >= CHUNK_RECORDS
    }

    /// Gives a ticket and is empty again, or keeps the records unless the state is [`State::Open`].
    /// `urgent` asks for a sync now, because a client is waiting.
    pub fn submit(&mut self, urgent: bool) -> Option<u64> {
        let ticket = (state() == State::Open).then(|| intake::submit(&self.stream, &self.chunk, urgent)).flatten()?;
        let Chunk { records, offsets, ids, times, context, .. } = &mut self.chunk;
        [&mut records.data, &mut context.data, ids].into_iter().for_each(Vec::clear);
        [&mut records.ends, &mut context.ends].into_iter().for_each(Vec::clear);
        offsets.clear();
        times.clear();
        Some(ticket)
    }
}

pub fn state() -> State {
    match intake::state() {
        intake::IntakeState::Open => State::Open,
        intake::IntakeState::Busy => State::Busy,
        intake::IntakeState::HeldBack => State::HeldBack,
        intake::IntakeState::Stopping => State::Stopping,
    }
}

/// The highest ticket that is on disk, with all before it. Acknowledge nothing beyond it.
pub fn synced() -> u64 {
    intake::synced()
}

/// For `status`: how many records of a partition or the like are unread. `None` takes it off the list.
pub fn set_lag(name: &str, records: Option<u64>) {
    intake::set_lag(name, records);
}

/// For `status` and the log: what holds up `name`, or `None` once that is over.
pub fn set_problem(name: &str, problem: Option<&str>) {
    intake::set_problem(name, problem);
}
