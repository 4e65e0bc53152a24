//! Where one object of a partition ends and the next begins.

use std::ops::AddAssign;

/// An amount of records, or a limit on one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub records: u64,
    pub bytes: u64,
}

impl Amount {
    /// How many times `part` fits in it.
    pub fn times(self, part: Amount) -> f64 {
        (self.records as f64 / part.records.max(1) as f64).min(self.bytes as f64 / part.bytes.max(1) as f64)
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Amount) {
        *self = Amount { records: self.records + more.records, bytes: self.bytes + more.bytes };
    }
}

/// One object's share of what is left of a partition. Shares are about equal, so that the last
/// object is no crumb.
pub struct Share {
    goal: Amount,
    bytes_max: u64,
    pub taken: Amount,
}

impl Share {
    pub fn of(left: Amount, limit: Amount) -> Share {
        let (by_count, by_size) = (left.records.div_ceil(limit.records), left.bytes.div_ceil(limit.bytes));
        let goal = match by_count >= by_size {
            true => Amount { records: left.records.div_ceil(by_count), bytes: limit.bytes },
            false => Amount { records: limit.records.min(left.records), bytes: left.bytes.div_ceil(by_size) },
        };
        Share { goal, bytes_max: limit.bytes, taken: Amount::default() }
    }

    pub fn is_full(&self) -> bool {
        self.taken.records >= self.goal.records || self.taken.bytes >= self.goal.bytes
    }

    /// Takes a record of this size if it fits. The first always does.
    pub fn take(&mut self, bytes: u64) -> bool {
        let fits = self.taken.records == 0 || self.taken.bytes + bytes <= self.bytes_max;
        if fits {
            self.taken += Amount { records: 1, bytes };
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(mut sizes: &[u64], limit: Amount) -> Vec<Amount> {
        let mut shares = Vec::new();
        while !sizes.is_empty() {
            let mut share = Share::of(Amount { records: sizes.len() as u64, bytes: sizes.iter().sum() }, limit);
            while !share.is_full() && share.take(sizes[0]) {
                sizes = &sizes[1..];
            }
            shares.push(share.taken);
        }
        shares
    }

    #[test]
    fn a_partition_is_cut_evenly() {
        let counts = |records, bytes| -> Vec<u64> {
            shares(&[10; 21], Amount { records, bytes }).iter().map(|share| share.records).collect()
        };
        assert_eq!(counts(21, 210), [21]);
        assert_eq!(counts(10, 999), [7, 7, 7]);
        assert_eq!(counts(99, 200), [11, 10]);
        assert_eq!(counts(99, 1), [1; 21]);
    }

    #[test]
    fn only_a_lone_record_passes_a_limit() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let sizes: Vec<_> = (0..random.usize(1..60)).map(|_| random.u64(1..50)).collect();
            let limit = Amount { records: random.u64(1..70), bytes: random.u64(1..900) };
            let shares = shares(&sizes, limit);
            assert_eq!(shares.iter().map(|share| share.bytes).sum::<u64>(), sizes.iter().sum::<u64>());
            let fits = |share: &Amount| share.records <= limit.records && share.bytes <= limit.bytes;
            assert!(shares.iter().all(|share| share.records == 1 || fits(share)), "{sizes:?} {limit:?}");
        }
    }
}
