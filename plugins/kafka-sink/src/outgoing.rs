//! The messages of one attempt, and the partition of each.

use std::ops::Range;

use edgebus_kafka::batch::{Message, RECORD_OVERHEAD_BYTES_MAX};
use edgebus_kafka::headers::Headers;

/// How much of what may go anywhere goes to one partition, before the next has its turn.
const RUN_BYTES: usize = 64 << 10;

pub type Id = [u8; 16];

struct Entry {
    /// Empty unless `has_key`. The value follows it, up to `end`.
    key: Range<usize>,
    has_key: bool,
    end: usize,
    headers: Headers,
    is_ordered: bool,
}

pub struct Outgoing {
    pub nonce: u64,
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

/// The partitions to choose from.
pub struct Spread<'a> {
    pub count: usize,
    /// Those that have a leader.
    pub available: &'a [usize],
    /// Stands in for the key of messages that have none, but must stay in order.
    pub sender: &'a [u8],
}

impl Outgoing {
    pub fn new(nonce: u64) -> Outgoing {
        Outgoing { nonce, bytes: Vec::with_capacity(1 << 20), entries: Vec::new() }
    }

    pub fn push(&mut self, Message { key, value, headers }: Message<'_>, is_ordered: bool) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key.unwrap_or_default());
        let key_end = self.bytes.len();
        self.bytes.extend_from_slice(value.unwrap_or_default());
        let end = self.bytes.len();
        self.entries.push(Entry { key: start..key_end, has_key: key.is_some(), end, headers, is_ordered });
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn message(&self, index: usize) -> Message<'_> {
        let Entry { key, has_key, end, headers, .. } = &self.entries[index];
        let (key, value) = (has_key.then(|| &self.bytes[key.clone()]), Some(&self.bytes[key.end..*end]));
        Message { key, value, headers: *headers }
    }

    pub fn id(&self, index: usize) -> Id {
        self.entries[index].headers.id.unwrap_or_default()
    }

    /// The most that it takes in a batch.
    pub fn size(&self, index: usize) -> usize {
        self.entries[index].end - self.entries[index].key.start + RECORD_OVERHEAD_BYTES_MAX
    }

    /// For each partition, its messages in order. `except` is sorted.
    pub fn queues(&self, spread: &Spread<'_>, except: &[Id]) -> Vec<Vec<usize>> {
        let mut queues = vec![Vec::new(); spread.count];
        for (index, entry) in self.entries.iter().enumerate() {
            let turn = (self.nonce as u16) as usize + entry.key.start / RUN_BYTES;
            let partition = match (self.message(index).key, spread.available) {
                (Some(key), _) => partition_of(key, spread.count),
                (None, available) if entry.is_ordered || available.is_empty() => {
                    partition_of(spread.sender, spread.count)
                }
                (None, available) => available[turn % available.len()],
            };
            if except.binary_search(&self.id(index)).is_err() {
                queues[partition].push(index);
            }
        }
        queues
    }
}

/// As Java's producer chooses.
fn partition_of(key: &[u8], count: usize) -> usize {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) as usize % count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_hashes_as_in_java() {
        assert_eq!(partition_of(b"foobar", 1 << 31), (-790_332_482_i32 & 0x7fff_ffff) as usize);
    }

    #[test]
    fn only_messages_whose_order_is_free_are_spread() {
        let mut outgoing = Outgoing::new(0);
        for index in 0..9 {
            let headers = Headers { id: Some([index; 16]), time_us: None };
            let key = (index % 3 == 0).then_some(&b"foobar"[..]);
            outgoing.push(Message { key, value: Some(&[0; RUN_BYTES]), headers }, index % 3 < 2);
        }
        let queues = outgoing.queues(&Spread { count: 1000, available: &[1, 2], sender: b"edge" }, &[[3; 16]]);
        assert_eq!(queues[partition_of(b"foobar", 1000)], [0, 6]);
        assert_eq!(queues[partition_of(b"edge", 1000)], [1, 4, 7]);
        assert_eq!(queues[1..3], [vec![2, 8], vec![5]]);
    }
}
