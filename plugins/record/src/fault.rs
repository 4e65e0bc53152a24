//! What is wrong with a record that is no JSON object, and where.

use std::fmt;

use serde::de::IgnoredAny;

use crate::{DEPTH_MAX, next_token};

#[derive(Clone, Debug, PartialEq)]
pub struct Fault(String);

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cold]
pub fn explain(record: &[u8], too_deep_at: Option<usize>) -> Fault {
    let place = |at: usize| format!("at byte {} of the record", at + 1);
    // UTF-16 without a byte order mark is valid UTF-8.
    let is_utf16 = matches!(record, [b'{', 0, _, 0, ..] | [0, b'{', ..]);
    if let Some(at) = str::from_utf8(record).err().map(|error| error.valid_up_to()).or(is_utf16.then_some(0)) {
        return Fault(format!("invalid UTF-8 {}; set the source's `encoding` to the file's own", place(at)));
    }
    if let Some(at) = too_deep_at {
        return Fault(format!("nested deeper than {DEPTH_MAX} levels {}", place(at)));
    }
    let (what, at) = match next_token(record, 0) {
        (b'{', _) => first_mistake(record),
        (_, at) => ("expected an object, starting with `{`,".to_owned(), at),
    };
    Fault(format!("not JSON: {what} {}", place(at)))
}

fn first_mistake(record: &[u8]) -> (String, usize) {
    let Some(error) = serde_json::from_slice::<IgnoredAny>(record).err().filter(|error| !error.is_eof()) else {
        return ("cut short".to_owned(), record.len());
    };
    let earlier_lines = record.split_inclusive(|&byte| byte == b'\n').take(error.line() - 1);
    let at = (earlier_lines.map(<[u8]>::len).sum::<usize>() + error.column()).saturating_sub(1);
    if record[at..].starts_with(b"NaN") || record[at..].starts_with(b"Infinity") {
        return ("NaN or Infinity, which JSON does not have,".to_owned(), at);
    }
    if record[..at].ends_with(b"}\r") {
        return ("lines end in CR alone, where LF or CRLF is needed,".to_owned(), at - 1);
    }
    (error.to_string().split(" at line ").next().unwrap_or_default().to_owned(), at)
}
