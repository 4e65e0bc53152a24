//! The contract's spool: a batch's records, sorted by key on disk.
//!
//! Pieces gather in memory and are written as a run that is sorted by key. Reading merges the runs,
//! and holds one key for each. So memory does not depend on how many keys there are.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;
use std::ops::Range;

use crate::net::SpillFile;

pub const KEY_BYTES_MAX: usize = 1 << 10;
const RUN_BYTES: usize = 256 << 10;
/// What a piece costs in memory beside its key and its bytes.
const PIECE_OVERHEAD_BYTES: usize = 64;
/// The key's length, the count of records, and the length of the bytes.
const HEADER_BYTES: usize = 3 * size_of::<u32>();

pub struct Spool {
    file: SpillFile,
    end: u64,
    pending: Vec<(String, u32, Vec<u8>)>,
    pending_bytes: usize,
    /// Each run's next part. A run that starts earlier was added earlier.
    heads: BinaryHeap<Reverse<Part>>,
    /// The current key's parts. `None` until reading begins.
    current: Option<VecDeque<Range<u64>>>,
}

/// What one run holds under one key.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Part {
    key: Vec<u8>,
    start: u64,
    end: u64,
    records: u32,
    run_end: u64,
}

/// A key, and how many records and bytes it has.
pub type Group = (String, u64, u64);

impl Spool {
    pub fn new(file: SpillFile) -> Spool {
        Spool { file, end: 0, pending: Vec::new(), pending_bytes: 0, heads: BinaryHeap::new(), current: None }
    }

    pub fn add(&mut self, key: String, piece: Vec<u8>, records: u32) -> io::Result<()> {
        if self.current.is_some() || key.len() > KEY_BYTES_MAX {
            return Err(io::Error::other("a key is longer than 1 KiB, or comes after reading has begun"));
        }
        self.pending_bytes += key.len() + piece.len() + PIECE_OVERHEAD_BYTES;
        self.pending.push((key, records, piece));
        if self.pending_bytes >= RUN_BYTES { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> io::Result<()> {
        let (mut pending, mut run) =
            (std::mem::take(&mut self.pending), Vec::with_capacity(std::mem::take(&mut self.pending_bytes)));
        pending.sort_by(|one, other| one.0.cmp(&other.0));
        for pieces in pending.chunk_by(|one, next| one.0 == next.0) {
            let (key, records) = (&pieces[0].0, pieces.iter().fold(0, |sum: u32, piece| sum.saturating_add(piece.1)));
            let bytes: usize = pieces.iter().map(|piece| piece.2.len()).sum();
            run.extend([key.len() as u32, records, bytes as u32].map(u32::to_le_bytes).as_flattened());
            run.extend(key.as_bytes());
            pieces.iter().for_each(|piece| run.extend_from_slice(&piece.2));
        }
        self.file.write_at(&run, self.end)?;
        let start = self.end;
        self.end += run.len() as u64;
        self.push_head(start..self.end)
    }

    /// `rest` is what is left of a run.
    fn push_head(&mut self, rest: Range<u64>) -> io::Result<()> {
        if rest.is_empty() {
            return Ok(());
        }
        let key_start = rest.start + HEADER_BYTES as u64;
        let header = self.file.read(rest.start..key_start)?;
        let [key_bytes, records, bytes] = std::array::from_fn(|index| u32::from_le_bytes(header.as_chunks().0[index]));
        let start = key_start + u64::from(key_bytes);
        let key = self.file.read(key_start..start)?;
        self.heads.push(Reverse(Part { key, start, end: start + u64::from(bytes), records, run_end: rest.end }));
        Ok(())
    }

    pub fn next_group(&mut self) -> io::Result<Option<Group>> {
        self.write_run()?;
        let key = self.heads.peek().map(|Reverse(part)| part.key.clone());
        let (mut parts, mut records, mut bytes) = (VecDeque::new(), 0, 0);
        while self.heads.peek().is_some_and(|Reverse(part)| Some(&part.key) == key.as_ref()) {
            let Reverse(part) = self.heads.pop().expect("it was there above");
            (records, bytes) = (records + u64::from(part.records), bytes + (part.end - part.start));
            parts.push_back(part.start..part.end);
            self.push_head(part.end..part.run_end)?;
        }
        self.current = Some(parts);
        Ok(key.map(|key| (String::from_utf8_lossy(&key).into_owned(), records, bytes)))
    }

    pub fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.current.as_mut().and_then(VecDeque::pop_front).map(|part| self.file.read(part)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::net::Spill;

    #[test]
    fn each_key_comes_back_once_with_its_pieces_in_order() {
        let (mut spool, mut model) =
            (Spool::new(Spill::temporary().take().unwrap()), BTreeMap::<_, (u64, Vec<u8>)>::new());
        for number in 0..20_000u32 {
            let (key, piece) =
                (format!("dt={}", number.wrapping_mul(2_654_435_761) % 700), number.to_le_bytes().repeat(20));
            let (records, bytes) = model.entry(key.clone()).or_default();
            *records += 2;
            bytes.extend(&piece);
            spool.add(key, piece, 2).unwrap();
        }
        for (index, (key, (records, bytes))) in model.into_iter().enumerate() {
            assert_eq!(spool.next_group().unwrap(), Some((key, records, bytes.len() as u64)));
            if index % 3 > 0 {
                assert_eq!(std::iter::from_fn(|| spool.read().unwrap()).flatten().collect::<Vec<_>>(), bytes);
            }
        }
        assert_eq!(spool.next_group().unwrap(), None);
        assert!(spool.add(String::new(), Vec::new(), 1).is_err());
    }
}
