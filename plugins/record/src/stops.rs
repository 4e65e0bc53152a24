//! Finds the next of a set of bytes, sixteen at a time.

use crate::lanes::{Lanes, List, WIDTH, list};

/// Any ASCII bytes, and either all bytes outside ASCII or none.
#[derive(Clone, Copy)]
pub struct Stops {
    ascii: List,
    /// All ones or zero.
    others: u32,
}

impl Stops {
    /// `stops` is asked about each ASCII byte, and about 0x80 for all the others.
    pub fn new(stops: impl Fn(u8) -> bool) -> Stops {
        let ascii = list(&Vec::from_iter((0..0x80).filter(|&byte| stops(byte))));
        Stops { ascii, others: if stops(0x80) { u32::MAX } else { 0 } }
    }

    /// `passed` is ASCII.
    pub const fn all_but(passed: &[u8]) -> Stops {
        Stops { ascii: (!u128::from_ne_bytes(list(passed))).to_ne_bytes(), others: u32::MAX }
    }

    /// The index of the first stop at or after `at`, or else the length of `bytes`.
    #[inline(always)]
    pub fn find(&self, bytes: &[u8], at: usize) -> usize {
        first_marked(bytes, at, |lanes| self.marks(lanes))
    }

    /// The index of the last stop at or after `lowest`.
    #[inline(always)]
    pub fn find_last(&self, bytes: &[u8], lowest: usize) -> Option<usize> {
        let mut end = bytes.len();
        while end > lowest {
            let start = end.saturating_sub(WIDTH);
            if let Some(index) = (self.marks(Lanes::load(bytes, start)) & ((1 << (end - start)) - 1)).checked_ilog2() {
                return Some(start + index as usize).filter(|&at| at >= lowest);
            }
            end = start;
        }
        None
    }

    #[inline(always)]
    fn marks(&self, lanes: Lanes) -> u32 {
        lanes.is_listed(&self.ascii).marks() | lanes.is_outside_ascii().marks() & self.others
    }

    #[inline(always)]
    pub fn contains(&self, byte: u8) -> bool {
        if byte.is_ascii() { self.ascii[usize::from(byte & 15)] >> (byte >> 4) & 1 == 1 } else { self.others != 0 }
    }
}

/// As [`Stops::find`], for one byte.
#[inline(always)]
pub fn find_byte(byte: u8, bytes: &[u8], at: usize) -> usize {
    first_marked(bytes, at, |lanes| lanes.is(byte).marks())
}

/// As [`Stops::find`], for the first byte that is no digit.
#[inline(always)]
pub fn digits_end(bytes: &[u8], at: usize) -> usize {
    first_marked(bytes, at, |lanes| lanes.is_digit().marks() ^ ((1 << WIDTH) - 1))
}

#[inline(always)]
fn first_marked(bytes: &[u8], mut at: usize, mark: impl Fn(Lanes) -> u32) -> usize {
    while at < bytes.len() {
        let marks = mark(Lanes::load(bytes, at));
        if marks != 0 {
            return bytes.len().min(at + marks.trailing_zeros() as usize);
        }
        at += WIDTH;
    }
    bytes.len()
}
