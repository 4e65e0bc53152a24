//! The members of an object, found without checking what lies inside their values.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use crate::lanes::{Lanes, WIDTH};
use crate::{is_space, next_token};

/// One `"key": value` of an object, as places in the record.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    record: &'a [u8],
    start: usize,
    key_end: usize,
    value_start: usize,
    end: usize,
    key_escaped: bool,
}

impl<'a> Member<'a> {
    /// The key, with its escapes resolved.
    #[inline]
    pub fn key(&self) -> Cow<'a, [u8]> {
        match self.key_escaped {
            false => Cow::Borrowed(&self.record[self.start + 1..self.key_end - 1]),
            true => unescape(&self.record[self.start..self.key_end]),
        }
    }

    /// The value, as written.
    #[inline]
    pub fn value(&self) -> &'a [u8] {
        &self.record[self.value_range()]
    }

    #[inline]
    pub fn value_range(&self) -> Range<usize> {
        self.value_start..self.end
    }

    /// Key, colon and value, as written.
    pub fn whole(&self) -> &'a [u8] {
        &self.record[self.range()]
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }
}

/// The content of a JSON string, with its escapes resolved. `None` for any other value.
#[inline]
pub fn text(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    let [b'"', content @ .., b'"'] = value else { return None };
    let escaped = match content.len() {
        ..WIDTH => content.iter().fold(false, |escaped, &byte| escaped | (byte == b'\\')),
        length => (0..length).step_by(WIDTH).any(|at| Lanes::load(content, at).equal(b'\\') != 0),
    };
    Some(if escaped { unescape(value) } else { Cow::Borrowed(content) })
}

/// A lone surrogate has no UTF-8 form, so such a string stays as written.
#[cold]
fn unescape(quoted: &[u8]) -> Cow<'_, [u8]> {
    match serde_json::from_slice::<String>(quoted) {
        Ok(text) => Cow::Owned(text.into_bytes()),
        Err(_) => Cow::Borrowed(&quoted[1..quoted.len() - 1]),
    }
}

/// The bytes are not one JSON object.
#[derive(Debug, PartialEq)]
pub struct Malformed;

impl fmt::Display for Malformed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the record is not a JSON object")
    }
}

pub struct Members<'a> {
    record: &'a [u8],
    /// Where the opening brace, the next comma or the closing brace is due. `None` once done.
    at: Option<usize>,
}

/// The members of `object`, in order.
#[inline]
pub fn members(object: &[u8]) -> Members<'_> {
    Members { record: object, at: Some(0) }
}

impl Members<'_> {
    /// Where the next member's value starts, if its key is written as `quoted_key` and a colon.
    /// Unlike `next`, this does not look for the value's end.
    #[inline]
    pub fn peek_value(&self, quoted_key: &[u8]) -> Option<usize> {
        let start = self.at? + 1;
        let rest = self.record.get(start..)?;
        let matches = rest.get(quoted_key.len()) == Some(&b':') && rest.starts_with(quoted_key);
        (matches && matches!(self.record[start - 1], b'{' | b',')).then_some(start + quoted_key.len() + 1)
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Result<Member<'a>, Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (record, from) = (self.record, self.at.take()?);
        let (mut byte, mut at) = next_token(record, from);
        if byte == if from == 0 { b'{' } else { b',' } {
            (byte, at) = next_token(record, at + 1);
            if byte != b'}' || from != 0 {
                let member = member_at(record, byte, at);
                self.at = member.map(|member| member.end);
                return Some(member.ok_or(Malformed));
            }
        } else if from == 0 {
            return Some(Err(Malformed));
        }
        let closed = byte == b'}' && next_token(record, at + 1).1 == record.len();
        (!closed).then_some(Err(Malformed))
    }
}

/// The places of the objects in `array` and in the arrays inside it.
pub fn objects_in(array: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at;
            match array.get(start)? {
                b'"' => at = string_end(array, start + 1)?.0,
                b'{' => {
                    at = brackets_end(array, start)?;
                    return Some(start..at);
                }
                _ => at += 1,
            }
        }
    })
}

#[inline(always)]
fn member_at(record: &[u8], first: u8, start: usize) -> Option<Member<'_>> {
    if first != b'"' {
        return None;
    }
    let (key_end, key_escaped) = string_end(record, start + 1)?;
    let (b':', colon) = next_token(record, key_end) else { return None };
    let (byte, value_start) = next_token(record, colon + 1);
    let end = match byte {
        b'"' => string_end(record, value_start + 1)?.0,
        b'{' | b'[' => brackets_end(record, value_start)?,
        _ => {
            let rest = &record[value_start..];
            value_start + rest.iter().position(|&byte| matches!(byte, b',' | b'}') || is_space(byte))?
        }
    };
    (end > value_start).then_some(Member { record, start, key_end, value_start, end, key_escaped })
}

/// One past the closing quote, and whether the string has an escape.
#[inline(always)]
fn string_end(record: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut escaped = false;
    while at < record.len() {
        let lanes = Lanes::load(record, at);
        let (quotes, backslashes) = (lanes.equal(b'"'), lanes.equal(b'\\'));
        let first_quote = (quotes | 1 << WIDTH).trailing_zeros();
        if backslashes.trailing_zeros() < first_quote {
            (at, escaped) = (at + backslashes.trailing_zeros() as usize + 2, true);
        } else if quotes != 0 {
            return Some((at + first_quote as usize + 1, escaped));
        } else {
            at += WIDTH;
        }
    }
    None
}

/// One past the bracket that closes the one at `at`. Works on bit masks of 64 bytes, so that the
/// strings inside cost no branch each.
#[inline(never)]
fn brackets_end(record: &[u8], mut at: usize) -> Option<usize> {
    let (mut depth, mut in_string, mut escape_carries) = (0u32, 0u64, false);
    while at < record.len() {
        let (mut quotes, mut backslashes, mut opening, mut closing) = (0u64, 0u64, 0u64, 0u64);
        for shift in [0, WIDTH, 2 * WIDTH, 3 * WIDTH] {
            let lanes = Lanes::load(record, at + shift);
            quotes |= u64::from(lanes.equal(b'"')) << shift;
            backslashes |= u64::from(lanes.equal(b'\\')) << shift;
            opening |= u64::from(lanes.equal_folded(b'{')) << shift;
            closing |= u64::from(lanes.equal_folded(b'}')) << shift;
        }
        let mut escaped = u64::from(std::mem::take(&mut escape_carries));
        backslashes &= !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            escape_carries = first >> 63 == 1;
            escaped |= first << 1;
            backslashes &= !(first | first << 1);
        }
        // A running parity of the quotes marks the bytes inside strings.
        let strings =
            [1, 2, 4, 8, 16, 32].iter().fold(quotes & !escaped, |bits, shift| bits ^ bits << shift) ^ in_string;
        in_string = (strings as i64 >> 63) as u64;
        let mut brackets = (opening | closing) & !strings;
        while brackets != 0 {
            let index = brackets.trailing_zeros();
            depth = depth + 2 * (opening >> index & 1) as u32 - 1;
            if depth == 0 {
                return Some(at + index as usize + 1);
            }
            brackets &= brackets - 1;
        }
        at += 4 * WIDTH;
    }
    None
}
