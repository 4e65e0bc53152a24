//! A batch's first object. It is encoded as its records come, so that they are not on disk once more in
//! the spool. Most batches have no other.

use std::io;

use crate::encode::Encoder;
use crate::rolling::{Amount, Share};
use crate::spooled::Spooled;

pub struct Lead {
    /// That of the batch's first record.
    pub partition: String,
    /// What its records would take in the spool.
    pub amount: Amount,
    pub encoder: io::Result<Encoder>,
    /// In bytes as the host counts them towards `max_size`.
    share: Share,
    is_closed: bool,
}

impl Lead {
    pub fn new(partition: &str, limit: Amount, encoder: io::Result<Encoder>) -> Lead {
        let share = Share::of(limit, limit);
        Lead { partition: partition.to_owned(), amount: Amount::default(), encoder, share, is_closed: false }
    }

    /// Says whether the record belongs here. After one that does not fit, none does, which keeps their order.
    #[inline]
    pub fn take(&mut self, partition: &str, record: Spooled<'_>, counted_bytes: u64) -> bool {
        if self.is_closed || partition != self.partition {
            return false;
        }
        self.is_closed = self.share.is_full() || !self.share.take(counted_bytes);
        if !self.is_closed {
            self.amount += Amount { records: 1, bytes: record.size() };
            if let Ok(Err(error)) = self.encoder.as_mut().map(|encoder| encoder.write(record)) {
                self.encoder = Err(error);
            }
        }
        !self.is_closed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(limit: Amount, records: &[(&str, u64)]) -> Vec<bool> {
        let mut lead = Lead::new("a", limit, Err(io::Error::other("encoding needs the host")));
        let record = Spooled { time_us: 0, bytes: b"{}" };
        records.iter().map(|&(partition, bytes)| lead.take(partition, record, bytes)).collect()
    }

    #[test]
    fn it_takes_its_partitions_first_records_and_no_later_one() {
        let limit = Amount { records: 3, bytes: 100 };
        assert_eq!(taken(limit, &[("a", 1), ("b", 1), ("a", 1), ("a", 1), ("a", 1)]), [true, false, true, true, false]);
        assert_eq!(taken(limit, &[("a", 60), ("a", 41), ("a", 1)]), [true, false, false]);
        assert_eq!(taken(limit, &[("a", 500), ("a", 1)]), [true, false]);
    }
}
