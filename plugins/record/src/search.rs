//! A quick way to rule out that a record has some key, anywhere in it.

use std::ops::Range;

use crate::find_byte;
use crate::lanes::{BLOCK_BYTES, Lanes, List, Passed, WIDTH, indices, list};

pub struct KeySearch {
    /// Empty if the name has characters with other spellings than `\u00XX`.
    name: Box<[u8]>,
}

impl KeySearch {
    pub fn new(name: &str) -> KeySearch {
        let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'/');
        KeySearch { name: if name.bytes().all(is_plain) { name.as_bytes().into() } else { Box::default() } }
    }

    /// False only if no key of `record`, at any depth, equals the name when ASCII case is ignored.
    #[inline(always)]
    pub fn may_be_in(&self, record: &[u8]) -> bool {
        let (Some(&first), closing) = (self.name.first(), self.name.len() + 1) else { return true };
        let Some(last_start) = record.len().checked_sub(BLOCK_BYTES + closing) else {
            return self.may_start_in(record, 0..record.len());
        };
        let mut start = 0;
        loop {
            // Within a window, one check of bounds covers all the loads. The last overlaps the one before.
            let window = &record[start..][..BLOCK_BYTES + closing];
            let found = is_hint(window, 0, closing, first)
                | is_hint(window, WIDTH, closing, first)
                | is_hint(window, 2 * WIDTH, closing, first)
                | is_hint(window, 3 * WIDTH, closing, first);
            let end = start + BLOCK_BYTES;
            if found.marks() != 0 && self.may_start_in(record, start..end) {
                return true;
            }
            if start == last_start {
                // The name cannot start later, but an escape in it can.
                return find_byte(b'\\', record, end) < record.len() && self.may_start_in(record, end..record.len());
            }
            start = end.min(last_start);
        }
    }

    #[inline(never)]
    fn may_start_in(&self, record: &[u8], Range { start, end }: Range<usize>) -> bool {
        const PRINTABLE: List = list(b"234567");
        let mut at = start;
        while at < end {
            for index in indices(may_open_key(record, at, self.name.len() + 1, self.name[0]).marks().into()) {
                if record[at + index + 1..][..self.name.len()].eq_ignore_ascii_case(&self.name) {
                    return true;
                }
            }
            at += WIDTH;
        }
        at = if find_byte(b'\\', &record[..end], start) < end { start } else { end };
        while at < end {
            let zeros = Lanes::load(record, at + 2).is(b'0') & Lanes::load(record, at + 3).is(b'0');
            if (may_be_escape(record, at) & zeros & Lanes::load(record, at + 4).is_listed(&PRINTABLE)).marks() != 0 {
                return true;
            }
            at += WIDTH;
        }
        false
    }
}

#[inline(always)]
fn is_hint(bytes: &[u8], at: usize, closing: usize, first: u8) -> Passed {
    may_open_key(bytes, at, closing, first) | may_be_escape(bytes, at)
}

/// A quote that has `first` after it, in either case, and another quote `closing` bytes on.
#[inline(always)]
fn may_open_key(bytes: &[u8], at: usize, closing: usize, first: u8) -> Passed {
    let quotes = Lanes::load(bytes, at).is(b'"') & Lanes::load(bytes, at + closing).is(b'"');
    quotes & Lanes::load(bytes, at + 1).folded().is(first | 0x20)
}

#[inline(always)]
fn may_be_escape(bytes: &[u8], at: usize) -> Passed {
    Lanes::load(bytes, at).is(b'\\') & Lanes::load(bytes, at + 1).is(b'u')
}
