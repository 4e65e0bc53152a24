//! The members of an object, found without checking what lies inside their values.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use crate::lanes::{BLOCK_BYTES, Block, Lanes, WIDTH, indices};
use crate::strings::Strings;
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
        length => (0..length).step_by(WIDTH).any(|at| Lanes::load(content, at).is(b'\\').marks() != 0),
    };
    Some(if escaped { unescape(value) } else { Cow::Borrowed(content) })
}

/// A string's content, and any other value as it is written.
#[inline]
pub fn as_text(value: &[u8]) -> Cow<'_, [u8]> {
    text(value).unwrap_or(Cow::Borrowed(value))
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
    /// Where the next member's value starts, if the member is written as `opening` and then its value. Unlike
    /// `next`, this looks for the end of neither key nor value.
    #[inline(always)]
    pub fn peek_value<const N: usize>(&self, opening: &[u8; N]) -> Option<usize> {
        let at = self.at?;
        let (separator, rest) = self.record.get(at..)?.split_first()?;
        (rest.first_chunk() == Some(opening) && matches!(separator, b'{' | b',')).then_some(at + 1 + N)
    }

    /// Passes the member whose value [`peek_value`](Self::peek_value) has found, if that is a string.
    #[inline(always)]
    pub fn pass_string(&mut self, start: usize) -> Option<Range<usize>> {
        let (end, _) =
            self.record.get(start).filter(|&&byte| byte == b'"').and_then(|_| string_end(self.record, start + 1))?;
        self.at = Some(end);
        Some(start..end)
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
        let (quotes, backslashes) = (lanes.is(b'"').marks(), lanes.is(b'\\').marks());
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

/// One past the bracket that closes the one at `at`.
#[inline(never)]
fn brackets_end(record: &[u8], mut at: usize) -> Option<usize> {
    let (mut depth, mut strings) = (0u32, Strings::default());
    while at < record.len() {
        let block = Block::load(record, at);
        let escaped = strings.escaped(block.marks(|lanes| lanes.is(b'\\')));
        let inside = strings.inside(block.marks(|lanes| lanes.is(b'"')) & !escaped);
        for index in indices(block.marks(|lanes| lanes.folded().is(b'{') | lanes.folded().is(b'}')) & !inside) {
            // Bit 1 tells `{` and `[` from `}` and `]`.
            depth = depth + u32::from(record[at + index] & 2) - 1;
            if depth == 0 {
                return Some(at + index + 1);
            }
        }
        at += BLOCK_BYTES;
    }
    None
}
