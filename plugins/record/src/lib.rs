//! Checks JSON records, finds their fields and writes their values, with no value tree.
//!
//! A record is one JSON object, either flat or TE-shaped (see [`te`]). [`check`] is for bytes from
//! outside. [`members`] is for records that a parser has let through: it never panics on other
//! bytes, but notices only gross damage. Both are tested against `serde_json`.

pub mod te;

mod check;
mod fault;
mod lanes;
mod members;
mod path;
mod search;
mod stops;
mod strings;
mod write;

pub use check::{DEPTH_MAX, check};
pub use fault::Fault;
pub use members::{Malformed, Member, Members, as_text, members, objects_in, text};
pub use path::{Field, FieldPath, properties, same_name};
pub use search::KeySearch;
pub use stops::{Stops, digits_end, find_byte};
pub use write::{Snippet, push_bytes, push_string};

#[inline]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

/// The first byte at or after `at` that is not white space, and its index. Zero marks the end.
#[inline(always)]
fn next_token(bytes: &[u8], mut at: usize) -> (u8, usize) {
    loop {
        match bytes.get(at) {
            Some(&byte) if byte > b' ' || !is_space(byte) => return (byte, at),
            Some(_) => at += 1,
            None => return (0, at),
        }
    }
}
