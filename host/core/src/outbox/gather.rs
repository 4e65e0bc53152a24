//! Decides where a batch ends, from the entries' headers alone.

use std::io;
use std::time::Duration;

use crate::clock::{Now, Tick};
use crate::store::Place;
use crate::store::journal::Batch;
use crate::store::wal::WalReader;

/// When a batch is closed.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    pub records_max: u64,
    /// A batch holds at least one record, whatever this says. A chunk is cut by its average record.
    pub bytes_max: u64,
    pub record_overhead_bytes: u64,
    /// The longest that a record waits for its batch to fill.
    pub interval: Duration,
}

/// The batch that is filling.
pub struct Gathering {
    /// The records before this are in earlier batches.
    pub from: Place,
    to: Place,
    bytes: u64,
    full: bool,
    /// `None` while it is empty.
    pub due: Option<Tick>,
}

impl Gathering {
    pub fn new(from: Place) -> Gathering {
        Gathering { from, to: from, bytes: 0, full: false, due: None }
    }

    /// Takes in the entries up to the offset `end`, until the batch is full.
    pub fn extend(&mut self, reader: &mut WalReader, end: u64, batching: &Batching, now: Now) -> io::Result<()> {
        while !self.full && self.to.offset < end {
            let entry = reader.first_in(self.to.offset..end)?;
            let Some(entry) =
                entry.as_ref().filter(|entry| entry.records().end > self.to.record.max(entry.records().start))
            else {
                self.to.offset = entry.map_or(end, |entry| entry.offsets().end);
                if self.due.is_none() {
                    self.from = self.to;
                }
                continue;
            };
            let (header, records) = (entry.header(), entry.records());
            let bytes = u64::from(header.record_bytes) + u64::from(header.records) * batching.record_overhead_bytes;
            if self.due.is_none() {
                self.from = Place { offset: entry.offsets().start, record: self.to.record.max(records.start) };
                let age = Duration::from_millis(now.unix_ms.saturating_sub(header.written_ms));
                self.due = Some(now.tick + batching.interval.saturating_sub(age));
            } else if self.bytes + bytes > batching.bytes_max {
                self.full = true;
                break;
            }
            let fitting = (batching.bytes_max.saturating_mul(header.records.into()) / bytes.max(1)).max(1);
            let last = match bytes > batching.bytes_max {
                true => self.from.record + batching.records_max.min(fitting),
                false => self.from.record + batching.records_max,
            };
            let offset = if last < records.end { entry.offsets().start } else { entry.offsets().end };
            self.to = Place { offset, record: last.min(records.end) };
            self.bytes += bytes;
            self.full = last <= records.end;
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    /// Closes the batch if it is full or due, or if it should not wait.
    pub fn close(&mut self, now: Tick, hurry: bool) -> Option<Batch> {
        self.due.filter(|&due| self.full || hurry || now >= due)?;
        let batch = Batch {
            offset: self.from.offset,
            records: self.from.record..self.to.record,
            plan: None,
            screened: false,
            refused: false,
        };
        *self = Gathering::new(self.to);
        Some(batch)
    }
}
