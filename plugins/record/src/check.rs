//! Whether bytes are one JSON object (RFC 8259) in UTF-8.
//!
//! Each kind of byte in a block becomes a mask, and the grammar is checked on whole masks: adding a
//! mask of white space to one of tokens carries each mark to the next token. Only brackets, `\u`
//! and the values that are neither strings nor plain integers are visited one by one.

use std::ops::Range;

use crate::fault::{Fault, explain};
use crate::lanes::{BLOCK_BYTES, Block, Lanes, Passed, indices};
use crate::strings::Strings;
use crate::{digits_end, next_token};

/// The most objects and arrays that may be open at once, the record itself included.
pub const DEPTH_MAX: u32 = 128;
const _: () = assert!(DEPTH_MAX <= u128::BITS, "the stack of open brackets is one bit each");

/// Checks that `record` is one JSON object, with nothing but white space around it.
#[inline]
pub fn check(record: &[u8]) -> Result<(), Fault> {
    let mut scan = Scan::default();
    match scan.run(record) {
        Some(()) => Ok(()),
        None => Err(explain(record, scan.too_deep_at)),
    }
}

#[derive(Default)]
struct Scan {
    strings: Strings,
    /// One bit for each open bracket, the innermost lowest, set for an object.
    open: u128,
    depth: u32,
    too_deep_at: Option<usize>,
    /// From the first byte outside ASCII to the last.
    outside_ascii: Range<usize>,
    after_value: Carry,
    after_opening: Carry,
    after_key: Carry,
    after_bare: Carry,
    after_zero: Carry,
    after_digits: Carry,
}

/// What a mark that leaves one block brings to the next.
#[derive(Default)]
struct Carry(u64);

impl Carry {
    /// Moves each mark to the next byte that is not `passed`. No mark may be on such a byte.
    #[inline(always)]
    fn advance(&mut self, marks: u64, passed: u64) -> u64 {
        let (sum, overflows) = (marks << 1 | self.0).overflowing_add(passed);
        self.0 = marks >> 63 | u64::from(overflows);
        sum & !passed
    }
}

impl Scan {
    #[inline(always)]
    fn run(&mut self, record: &[u8]) -> Option<()> {
        require(next_token(record, 0).0 == b'{')?;
        let mut at = 0;
        while at < record.len() {
            self.block(record, at)?;
            at += BLOCK_BYTES;
        }
        let text = &record[self.outside_ascii.clone()];
        require(self.depth == 0 && (text.is_empty() || simdutf8::basic::from_utf8(text).is_ok()))
    }

    #[inline(always)]
    fn block(&mut self, record: &[u8], at: usize) -> Option<()> {
        let block = Block::load(record, at);
        let (mut quotes, mut spaces) = (block.marks(|lanes| lanes.is(b'"')), block.marks(|lanes| lanes.is(b' ')));
        let mut controls = 0;
        if block.may_have(Lanes::is_unusual) || self.strings.is_in_escape() {
            let (backslashes, others) = (block.marks(|lanes| lanes.is(b'\\')), block.marks(Lanes::is_outside_ascii));
            self.note_outside_ascii(others, at);
            let escaped = self.strings.escaped(backslashes) & block.all();
            quotes &= !escaped;
            if escaped != 0 {
                check_escapes(&block, escaped, &record[at..])?;
            }
            controls = block.marks(Lanes::is_unusual) & !(backslashes | others);
            if controls != 0 {
                spaces |= block.marks(|lanes| lanes.is(b'\t') | lanes.is(b'\n') | lanes.is(b'\r'));
            }
        }
        let inside = self.strings.inside(quotes);
        let (strings, closing_quotes) = (inside | quotes, quotes & !inside);
        let outside = block.all() & !strings;
        let colons = block.marks(|lanes| lanes.is(b':')) & outside;
        let commas = block.marks(|lanes| lanes.is(b',')) & outside;
        let opening = block.marks(|lanes| lanes.folded().is(b'{')) & outside;
        let closing = block.marks(|lanes| lanes.folded().is(b'}')) & outside;
        let digits = block.marks(Lanes::is_digit) & outside;
        let zeros = block.marks(|lanes| lanes.is(b'0'));
        let (spaces, ends) = (spaces & outside, colons | commas | closing);

        // Numbers, `true`, `false` and `null`, and whatever else stands outside strings.
        let bare = outside & !(spaces | opening | ends);
        let inner = self.after_bare.advance(bare, 0) & bare;
        let starts = bare & !inner;
        let padded = self.after_zero.advance(starts & zeros, 0) & digits;
        let after_digits = self.after_digits.advance(starts & digits, digits & inner);

        let in_object = self.brackets(record, at, opening, closing)?;
        let after_value = self.after_value.advance(closing_quotes | closing | bare, spaces) & !inner;
        let empty = self.after_opening.advance(opening, spaces) & closing;
        let after_key = self.after_key.advance((opening | commas) & in_object, spaces | strings) & !empty;
        let misplaced = ((after_value | empty) ^ ends) | (after_key ^ colons);
        require((misplaced & block.all()) | padded | (controls & inside) == 0)?;
        for index in indices((starts | after_digits) & bare & !digits) {
            require(is_rest_of_value(record, at + index, starts >> index & 1 == 1))?;
        }
        Some(())
    }

    #[inline(always)]
    fn note_outside_ascii(&mut self, marks: u64, at: usize) {
        if marks != 0 {
            if self.outside_ascii.is_empty() {
                self.outside_ascii.start = at + marks.trailing_zeros() as usize;
            }
            self.outside_ascii.end = at + BLOCK_BYTES - marks.leading_zeros() as usize;
        }
    }

    /// Pairs them, and marks the bytes whose innermost bracket is an object's. An opening one is inside itself.
    #[inline(always)]
    fn brackets(&mut self, record: &[u8], at: usize, opening: u64, closing: u64) -> Option<u64> {
        let mut in_object = (self.open as u64 & 1).wrapping_neg();
        for index in indices(opening | closing) {
            let (before, is_curly) = (self.open as u64, record[at + index] >> 5 & 1);
            if opening >> index & 1 == 1 {
                if self.depth == DEPTH_MAX {
                    self.too_deep_at = Some(at + index);
                    return None;
                }
                (self.open, self.depth) = (self.open << 1 | u128::from(is_curly), self.depth + 1);
            } else {
                (self.open, self.depth) = (self.open >> 1, self.depth - 1);
                require(before & 1 == u64::from(is_curly))?;
                require(self.depth > 0 || next_token(record, at + index + 1).1 == record.len())?;
            }
            in_object ^= ((before ^ self.open as u64) & 1).wrapping_neg() << index;
        }
        Some(in_object)
    }
}

#[inline(always)]
fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

/// `rest` starts with the block.
#[inline(always)]
fn check_escapes(block: &Block, escaped: u64, rest: &[u8]) -> Option<()> {
    for index in indices(escaped & !block.marks(is_short_escape)) {
        let lanes = Lanes::load(rest, index);
        let hex_digits = lanes.is_digit() | lanes.folded().is_within(b'a', b'f');
        require(lanes.is(b'u').marks() & 1 | hex_digits.marks() & 0b11110 == 0b11111)?;
    }
    Some(())
}

/// The host runs this too, and has no instruction for a `List` unless it is built for a later CPU.
#[inline(always)]
fn is_short_escape(lanes: Lanes) -> Passed {
    let letters = lanes.is(b'b') | lanes.is(b'f') | lanes.is(b'n') | lanes.is(b'r') | lanes.is(b't');
    letters | lanes.is(b'"') | lanes.is(b'\\') | lanes.is(b'/')
}

/// Whether a value starts at `at` with something other than a digit, or goes on there after its first digits.
#[inline(always)]
fn is_rest_of_value(record: &[u8], at: usize, is_start: bool) -> bool {
    let end = match record[at..] {
        _ if !is_start => fraction_end(record, at),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
        [b'-', b'0', ..] => fraction_end(record, at + 2),
        [b'-', ..] => some_digits_end(record, at + 1).and_then(|end| fraction_end(record, end)),
        _ => None,
    };
    end.is_some_and(|end| matches!(next_token(record, end).0, b',' | b'}' | b']'))
}

/// Passes a fraction and an exponent, where there are any.
#[inline(always)]
fn fraction_end(record: &[u8], mut at: usize) -> Option<usize> {
    if record.get(at) == Some(&b'.') {
        at = some_digits_end(record, at + 1)?;
    }
    if matches!(record.get(at), Some(b'e' | b'E')) {
        at = some_digits_end(record, at + 1 + usize::from(matches!(record.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

#[inline(always)]
fn some_digits_end(record: &[u8], start: usize) -> Option<usize> {
    Some(digits_end(record, start)).filter(|&end| end > start)
}
