//! Appends short pieces to a record. A piece is given as a place in a longer text, so that whole
//! blocks of sixteen bytes can be read.

use std::ops::Range;

use crate::lanes::{Lanes, WIDTH};

/// Appends `source[range]` unchanged.
#[inline(always)]
pub fn push_bytes(out: &mut Vec<u8>, source: &[u8], range: Range<usize>) {
    Lanes::load(source, range.start).append(WIDTH.min(range.end - range.start), out);
    let mut at = range.start + WIDTH;
    while at < range.end {
        Lanes::load(source, at).append(WIDTH.min(range.end - at), out);
        at += WIDTH;
    }
}

/// Appends `source[range]`, which is UTF-8, as a JSON string.
#[inline(always)]
pub fn push_string(out: &mut Vec<u8>, source: &[u8], range: Range<usize>) {
    out.push(b'"');
    let mut at = range.start;
    while at < range.end {
        let (lanes, count) = (Lanes::load(source, at), WIDTH.min(range.end - at));
        let escapes =
            (lanes.is(b'"') | lanes.is_unusual()).marks() & !lanes.is_outside_ascii().marks() & ((1 << count) - 1);
        if escapes == 0 {
            lanes.append(count, out);
            at += WIDTH;
        } else {
            let plain = escapes.trailing_zeros() as usize;
            lanes.append(plain, out);
            push_escape(out, source[at + plain]);
            at += plain + 1;
        }
    }
    out.push(b'"');
}

#[inline(never)]
fn push_escape(out: &mut Vec<u8>, byte: u8) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => {
            let digit = |value: u8| b"0123456789abcdef"[usize::from(value & 15)];
            return out.extend_from_slice(&[b'\\', b'u', b'0', b'0', digit(byte >> 4), digit(byte)]);
        }
    };
    out.extend_from_slice(&[b'\\', letter]);
}

/// A fixed text that is appended to many records.
pub struct Snippet {
    padded: Vec<u8>,
}

impl Snippet {
    pub fn new(text: &str) -> Snippet {
        Snippet { padded: [text.as_bytes(), &[0; WIDTH]].concat() }
    }

    #[inline(always)]
    pub fn push_to(&self, out: &mut Vec<u8>) {
        push_bytes(out, &self.padded, 0..self.padded.len() - WIDTH);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_string_is_written_as_serde_json_writes_it(text in "[\\x00-\\x7fé深]{0,50}", after in "[\"a]{0,20}") {
            let mut out = Vec::new();
            push_string(&mut out, format!("\"{text}{after}").as_bytes(), 1..1 + text.len());
            prop_assert_eq!(out, serde_json::to_vec(&text).unwrap());
        }
    }
}
