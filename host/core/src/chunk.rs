//! Records in bulk, as they travel between stages.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// About how many bytes of records travel together. The copies of a chunk fit a core's own cache.
pub const CHUNK_BYTES: usize = 128 << 10;
/// Bounds the columns of a chunk of very short records.
pub const CHUNK_RECORDS_MAX: usize = 4096;
/// A buffer that has grown beyond this is given back.
pub const GIANT_BYTES: usize = 2 * CHUNK_BYTES;

/// Marks a record without an event time.
pub const NO_TIME: i64 = i64::MIN;

/// A UUID that follows from where a record came from and from its bytes.
pub type Id = [u8; 16];

/// The id of the record with these `bytes` at `offset` of a file's generation.
pub fn file_record_id(generation: u64, offset: u64, bytes: &[u8]) -> Id {
    derive_id(xxh3_128(bytes).to_le_bytes(), generation, offset)
}

/// Fills in the ids that a network source has left out or zero. Nothing local goes into them, so every
/// machine that gets a record gives it the same.
pub fn stream_record_ids(chunk: &mut Chunk, stream: &str) {
    let stream = xxh3_64(stream.as_bytes());
    chunk.ids.resize(chunk.len(), Id::default());
    for (index, id) in chunk.ids.iter_mut().enumerate().filter(|(_, id)| **id == Id::default()) {
        *id = file_record_id(stream, chunk.offsets[index], chunk.records.get(index));
    }
}

/// The id of a further record that a stage made of the one with `id`. `index` starts at 1.
pub fn sibling_id(id: Id, stage: usize, index: u64) -> Id {
    derive_id(id, stage as u64, index)
}

fn derive_id(base: Id, first: u64, second: u64) -> Id {
    let mut input = [0; 32];
    input[..16].copy_from_slice(&base);
    input[16..24].copy_from_slice(&first.to_le_bytes());
    input[24..].copy_from_slice(&second.to_le_bytes());
    let mut id = xxh3_128(&input).to_be_bytes();
    // Version 4 is the one that every UUID validator accepts.
    (id[6], id[8]) = (id[6] & 0x0f | 0x40, id[8] & 0x3f | 0x80);
    id
}

/// Byte strings laid end to end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packed {
    pub data: Vec<u8>,
    pub ends: Vec<u32>,
}

impl Packed {
    pub fn push(&mut self, item: &[u8]) {
        self.data.extend_from_slice(item);
        self.ends.push(self.data.len() as u32);
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.data[self.start(index)..self.ends[index] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.ends.len()).map(|index| self.get(index))
    }

    /// Whether a plugin's ends fit its data.
    pub fn is_valid(&self) -> bool {
        self.ends.is_sorted() && self.ends.last().map_or(0, |&end| end as usize) == self.data.len()
    }

    fn slice(&self, range: Range<usize>) -> Packed {
        let (from, to) = (self.start(range.start), self.start(range.end));
        Packed {
            data: self.data[from..to].to_vec(),
            ends: self.ends[range].iter().map(|end| end - from as u32).collect(),
        }
    }

    pub(crate) fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Origin {
    /// The source's name in the config.
    pub source: String,
    /// The file's path.
    pub name: String,
    /// The file's generation, where it is known. The WAL stores it in the entry's span.
    #[serde(skip)]
    pub generation: Option<u64>,
}

/// Consecutive records of one origin. The WIT contract describes the columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    pub origin: Origin,
    pub records: Packed,
    pub offsets: Vec<u64>,
    pub ids: Vec<Id>,
    pub times: Vec<i64>,
    /// It is added to the records before they reach the WAL.
    pub context: Packed,
    /// The first lines of its file, for a parser that goes by a header.
    pub file_start: Vec<u8>,
    /// When it entered the WAL, once it has.
    pub arrival_ms: u64,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.records.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.ends.is_empty()
    }

    /// Whether it has a record that is longer than a usual chunk.
    pub fn has_giant(&self) -> bool {
        self.records.data.len() > GIANT_BYTES && self.records.iter().any(|record| record.len() > CHUNK_BYTES)
    }

    pub fn time(&self, index: usize) -> Option<i64> {
        self.times.get(index).copied().filter(|&time| time != NO_TIME)
    }

    pub fn context(&self, index: usize) -> Option<&[u8]> {
        (index < self.context.ends.len()).then(|| self.context.get(index)).filter(|context| !context.is_empty())
    }

    /// Comes before the record's own columns are pushed.
    pub(crate) fn push_context(&mut self, context: Option<&[u8]>) {
        if context.is_some() || !self.context.ends.is_empty() {
            self.context.ends.resize(self.len(), 0);
            self.context.push(context.unwrap_or_default());
        }
    }

    /// Adds the records of `other`, which has the same origin.
    pub fn append(&mut self, other: Chunk) {
        if !(self.times.is_empty() && other.times.is_empty()) {
            self.times.resize(self.len(), NO_TIME);
            self.times.extend((0..other.len()).map(|index| other.time(index).unwrap_or(NO_TIME)));
        }
        for index in 0..other.len() {
            self.push_context(other.context(index));
            self.records.push(other.records.get(index));
        }
        self.offsets.extend(other.offsets);
        self.ids.extend(other.ids);
    }

    pub fn slice(&self, range: Range<usize>) -> Chunk {
        Chunk {
            origin: self.origin.clone(),
            records: self.records.slice(range.clone()),
            context: if self.context.ends.is_empty() { Packed::default() } else { self.context.slice(range.clone()) },
            file_start: self.file_start.clone(),
            arrival_ms: self.arrival_ms,
            offsets: self.offsets[range.clone()].to_vec(),
            ids: self.ids[range.clone()].to_vec(),
            times: self.times.get(range).unwrap_or_default().to_vec(),
        }
    }
}

/// What a source gives, before any plugin has seen it.
#[derive(Default)]
pub struct Raw {
    pub chunk: Chunk,
    /// For the records that did not decode, their offset and their bytes as the source has them.
    pub undecoded: Vec<(u64, Vec<u8>)>,
    pub oversized: Vec<Oversized>,
}

/// A record that is too long. A file's comes in parts, so that its length costs no memory.
pub struct Oversized {
    pub id: Id,
    pub offset: u64,
    pub bytes: Vec<u8>,
    pub continues: bool,
    /// What a network source knew beside it.
    pub context: Option<String>,
    pub event_time_us: Option<i64>,
    pub record_bytes_max: usize,
}

/// A record of a chunk that a plugin refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Reject {
    pub index: u32,
    pub reason: String,
}

/// Whether a plugin's `rejects` name records of a chunk of `records`, each once and in order.
pub fn rejects_are_valid(rejects: &[Reject], records: usize) -> bool {
    rejects.is_sorted_by(|one, next| one.index < next.index)
        && rejects.last().is_none_or(|last| (last.index as usize) < records)
}
