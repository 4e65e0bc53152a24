//! Finds the next of a set of bytes, sixteen at a time.

use crate::lanes::{Lanes, WIDTH};

/// Any ASCII bytes, and either all bytes outside ASCII or none.
#[derive(Clone, Copy)]
pub struct Stops {
    ascii: [u8; WIDTH],
    /// All ones or zero.
    others: u32,
}

impl Stops {
    /// `stops` is asked about each ASCII byte, and about 0x80 for all the others.
    pub fn new(stops: impl Fn(u8) -> bool) -> Stops {
        let mut ascii = [0; WIDTH];
        for byte in (0..0x80).filter(|&byte| stops(byte)) {
            ascii[usize::from(byte & 15)] |= 1 << (byte >> 4);
        }
        Stops { ascii, others: if stops(0x80) { u32::MAX } else { 0 } }
    }

    /// The index of the first stop at or after `at`, or else the length of `bytes`.
    #[inline(always)]
    pub fn find(&self, bytes: &[u8], at: usize) -> usize {
        first_marked(bytes, at, |lanes| lanes.listed(&self.ascii) | lanes.not_ascii() & self.others)
    }

    #[inline(always)]
    pub fn contains(&self, byte: u8) -> bool {
        if byte.is_ascii() { self.ascii[usize::from(byte & 15)] >> (byte >> 4) & 1 == 1 } else { self.others != 0 }
    }
}

/// As [`Stops::find`], for one byte.
#[inline(always)]
pub fn find_byte(byte: u8, bytes: &[u8], at: usize) -> usize {
    first_marked(bytes, at, |lanes| lanes.equal(byte))
}

/// As [`Stops::find`], for the first byte that is no digit.
#[inline(always)]
pub fn digits_end(bytes: &[u8], at: usize) -> usize {
    first_marked(bytes, at, |lanes| lanes.not_digit() & ((1 << WIDTH) - 1))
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
