//! Whether bytes are one JSON object (RFC 8259) in UTF-8.

use std::fmt;

use crate::lanes::{Lanes, WIDTH};
use crate::next_token;

/// The most objects and arrays that may be open at once, the record itself included.
pub const DEPTH_MAX: u32 = 128;
const _: () = assert!(DEPTH_MAX <= u128::BITS, "the stack of open brackets is one bit each");

/// What is wrong with a record, and where.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    kind: Kind,
    at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    NotAnObject,
    Key,
    Colon,
    Value,
    Separator,
    Trailing,
    Number,
    NotFinite,
    Escape,
    Control,
    Cut,
    Depth,
    Encoding,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let byte = self.at + 1;
        let what = match self.kind {
            Kind::Depth => {
                return write!(out, "nested deeper than {DEPTH_MAX} levels at byte {byte} of the record");
            }
            Kind::Encoding => {
                return write!(
                    out,
                    "invalid UTF-8 at byte {byte} of the record; set the source's `encoding` to the file's own"
                );
            }
            Kind::NotAnObject => "expected an object, starting with `{`,",
            Kind::Key => "expected a key in double quotes",
            Kind::Colon => "expected `:`",
            Kind::Value => "expected a value",
            Kind::Separator => "expected `,` or a closing bracket",
            Kind::Trailing => "text after the object",
            Kind::Number => "malformed number",
            Kind::NotFinite => "NaN or Infinity, which JSON does not have,",
            Kind::Escape => "invalid escape",
            Kind::Control => "control character in a string",
            Kind::Cut => "cut short",
        };
        write!(out, "not JSON: {what} at byte {byte} of the record")
    }
}

/// Checks that `record` is one JSON object, with nothing but white space around it.
#[inline]
pub fn check(record: &[u8]) -> Result<(), Fault> {
    scan(record).map_err(|fault| explain(record, fault))
}

/// Replaces the scanner's symptom with its likely cause.
#[cold]
fn explain(record: &[u8], fault: Fault) -> Fault {
    if let Err(error) = str::from_utf8(record) {
        return Fault { kind: Kind::Encoding, at: error.valid_up_to() };
    }
    let kind = match &record[fault.at.min(record.len())..] {
        [] => Kind::Cut,
        // UTF-16 without a byte order mark.
        [0, _, 0, ..] | [0, b'{'] if fault.at <= 1 => Kind::Encoding,
        rest if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => Kind::NotFinite,
        _ => fault.kind,
    };
    Fault { kind, at: fault.at }
}

#[inline(always)]
fn fault<T>(kind: Kind, at: usize) -> Result<T, Fault> {
    Err(Fault { kind, at })
}

#[inline(always)]
fn scan(record: &[u8]) -> Result<(), Fault> {
    let (mut byte, mut at) = next_token(record, 0);
    if byte != b'{' {
        return fault(Kind::NotAnObject, at);
    }
    // One bit for each enclosing bracket, set for an object.
    let (mut enclosing, mut depth, mut in_object) = (0u128, 0, false);
    loop {
        // Here `byte`, at `at`, starts a value.
        if byte == b'"' {
            at = string_end(record, at + 1)?;
        } else if byte.is_ascii_digit() || byte == b'-' {
            at = number_end(record, at + usize::from(byte == b'-'))?;
        } else if byte == b'{' || byte == b'[' {
            if depth == DEPTH_MAX {
                return fault(Kind::Depth, at);
            }
            (enclosing, depth, in_object) = (enclosing << 1 | u128::from(in_object), depth + 1, byte == b'{');
            let closing = byte + 2;
            (byte, at) = next_token(record, at + 1);
            if byte != closing {
                if in_object {
                    (byte, at) = after_key(record, byte, at)?;
                }
                continue;
            }
        } else {
            at = word_end(record, at)?;
        }
        // Here a value has ended, or an empty bracket is about to.
        loop {
            (byte, at) = next_token(record, at);
            if byte == b',' {
                break;
            }
            if byte != if in_object { b'}' } else { b']' } {
                return fault(Kind::Separator, at);
            }
            (in_object, enclosing, depth, at) = (enclosing & 1 == 1, enclosing >> 1, depth - 1, at + 1);
            if depth == 0 {
                let (_, end) = next_token(record, at);
                return if end == record.len() { Ok(()) } else { fault(Kind::Trailing, end) };
            }
        }
        (byte, at) = next_token(record, at + 1);
        if in_object {
            (byte, at) = after_key(record, byte, at)?;
        }
    }
}

/// Passes a key and its colon, and gives the start of the value.
#[inline(always)]
fn after_key(record: &[u8], byte: u8, at: usize) -> Result<(u8, usize), Fault> {
    if byte != b'"' {
        return fault(Kind::Key, at);
    }
    match next_token(record, string_end(record, at + 1)?) {
        (b':', at) => Ok(next_token(record, at + 1)),
        (_, at) => fault(Kind::Colon, at),
    }
}

#[inline(always)]
fn string_end(record: &[u8], mut at: usize) -> Result<usize, Fault> {
    loop {
        let stops = Lanes::load(record, at).not_plain();
        if stops == 0 {
            at += WIDTH;
            continue;
        }
        at += stops.trailing_zeros() as usize;
        if record.get(at) == Some(&b'"') {
            return Ok(at + 1);
        }
        at = special_end(record, at)?;
    }
}

/// Passes a run of escapes and characters outside ASCII.
#[inline(never)]
fn special_end(record: &[u8], mut at: usize) -> Result<usize, Fault> {
    loop {
        // The well-formed sequences are those of the Unicode standard's table 3-7.
        at += match record[at..] {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', ..] => return fault(Kind::Escape, at),
            [0x20..0x80, ..] => return Ok(at),
            [0xc2..=0xdf, 0x80..=0xbf, ..] => 2,
            [0xe1..=0xec | 0xee..=0xef, 0x80..=0xbf, 0x80..=0xbf, ..]
            | [0xe0, 0xa0..=0xbf, 0x80..=0xbf, ..]
            | [0xed, 0x80..=0x9f, 0x80..=0xbf, ..] => 3,
            [0xf1..=0xf3, 0x80..=0xbf, 0x80..=0xbf, 0x80..=0xbf, ..]
            | [0xf0, 0x90..=0xbf, 0x80..=0xbf, 0x80..=0xbf, ..]
            | [0xf4, 0x80..=0x8f, 0x80..=0xbf, 0x80..=0xbf, ..] => 4,
            [0x80..=0xff, ..] => return fault(Kind::Encoding, at),
            [..0x20, ..] | [] => return fault(Kind::Control, at),
        };
    }
}

/// `start` is past the sign.
#[inline(always)]
fn number_end(record: &[u8], start: usize) -> Result<usize, Fault> {
    let mut at = digits_end(record, start)?;
    if record[start] == b'0' && at > start + 1 {
        return fault(Kind::Number, start);
    }
    if record.get(at) == Some(&b'.') {
        at = digits_end(record, at + 1)?;
    }
    if matches!(record.get(at), Some(b'e' | b'E')) {
        at = digits_end(record, at + 1 + usize::from(matches!(record.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

#[inline(always)]
fn digits_end(record: &[u8], start: usize) -> Result<usize, Fault> {
    let mut at = start;
    loop {
        let digits = Lanes::load(record, at).not_digit().trailing_zeros() as usize;
        at += digits;
        if digits < WIDTH {
            return if at > start { Ok(at) } else { fault(Kind::Number, at) };
        }
    }
}

#[inline(always)]
fn word_end(record: &[u8], at: usize) -> Result<usize, Fault> {
    match record[at..] {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
        _ => fault(Kind::Value, at),
    }
}
