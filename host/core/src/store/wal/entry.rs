//! The header and the body of an entry.

use serde::{Deserialize, Serialize};

use crate::chunk::{Chunk, Id, Origin, Packed};
use crate::store::state::{Change, Span};

#[derive(Default, Deserialize, Serialize)]
pub struct Header {
    pub first_record: u64,
    pub records: u32,
    pub record_bytes: u32,
    pub written_ms: u64,
    /// How much of the WAL before this entry was not yet synced when it was written.
    pub unsynced_bytes: u64,
    /// The size of the intake's dead letters, this entry's included.
    pub dead_letter_bytes: u64,
    pub origin: Origin,
    pub span: Option<Span>,
    pub changes: Vec<Change>,
    pub(super) summary: Option<Summary>,
}

impl Header {
    pub fn is_for(&self, sink: &str) -> bool {
        !self.changes.iter().any(|change| matches!(change, Change::OnlyFor(only) if only != sink))
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Summary {
    pub segment: u64,
    pub spans: Vec<Span>,
}

/// What the intake puts into an entry.
#[derive(Default)]
pub struct Addition {
    pub chunk: Chunk,
    pub span: Option<Span>,
    pub changes: Vec<Change>,
    pub compress: bool,
}

/// Each number is the step from the one before, which keeps postcard's varints short.
#[derive(Deserialize, Serialize)]
struct Columns {
    ends: Vec<u32>,
    offsets: Vec<u64>,
    times: Vec<i64>,
}

fn steps<T: Copy + Default>(values: &[T], subtract: impl Fn(T, T) -> T) -> Vec<T> {
    let mut previous = T::default();
    values.iter().map(|&value| subtract(value, std::mem::replace(&mut previous, value))).collect()
}

fn sums<T: Copy>(mut steps: Vec<T>, add: impl Fn(T, T) -> T) -> Vec<T> {
    for index in 1..steps.len() {
        steps[index] = add(steps[index - 1], steps[index]);
    }
    steps
}

/// Appends the columns, the ids and the records: as they are, or as one LZ4 block that is shorter.
pub(super) fn encode_body(chunk: &Chunk, compress: bool, out: &mut Vec<u8>) {
    if chunk.is_empty() {
        return;
    }
    let columns = Columns {
        ends: steps(&chunk.records.ends, u32::wrapping_sub),
        offsets: steps(&chunk.offsets, u64::wrapping_sub),
        times: steps(&chunk.times, i64::wrapping_sub),
    };
    *out = postcard::to_extend(&columns, std::mem::take(out)).expect("a Vec takes every write");
    out.extend_from_slice(chunk.ids.as_flattened());
    let (start, data) = (out.len(), &chunk.records.data);
    if compress {
        out.resize(start + lz4_flex::block::get_maximum_output_size(data.len()), 0);
        let length = lz4_flex::block::compress_into(data, &mut out[start..]).expect("there is room");
        if length < data.len() {
            return out.truncate(start + length);
        }
        out.truncate(start);
    }
    out.extend_from_slice(data);
}

pub(super) fn decode_body(header: &Header, body: &[u8]) -> Option<Chunk> {
    let records = header.records as usize;
    let (columns, rest) = postcard::take_from_bytes::<Columns>(body).ok()?;
    let (ids, block) = rest.split_at_checked(records * size_of::<Id>())?;
    let size = header.record_bytes as usize;
    let data = if block.len() == size { block.to_vec() } else { lz4_flex::block::decompress(block, size).ok()? };
    let ends = sums(columns.ends, u32::wrapping_add);
    let consistent =
        ends.len() == records && columns.offsets.len() == records && ends.last() == Some(&(data.len() as u32));
    consistent.then(|| Chunk {
        origin: Origin { generation: header.span.map(|span| span.generation), ..header.origin.clone() },
        records: Packed { data, ends },
        offsets: sums(columns.offsets, u64::wrapping_add),
        ids: ids.as_chunks().0.to_vec(),
        times: sums(columns.times, i64::wrapping_add),
        context: Packed::default(),
        file_start: Vec::new(),
        arrival_ms: header.written_ms,
    })
}
