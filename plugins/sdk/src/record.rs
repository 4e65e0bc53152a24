//! One record of a chunk, as the traits see it.

use std::fmt::Display;

use crate::bindings::types::{self, Chunk, Packed};

pub(crate) const NO_TIME: i64 = i64::MIN;

/// A record's bytes and what is known about it.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    bytes: &'a [u8],
    chunk: &'a Chunk,
    index: usize,
}

impl<'a> Record<'a> {
    pub(crate) fn all(chunk: &'a Chunk) -> impl Iterator<Item = Record<'a>> {
        items(&chunk.records).enumerate().map(move |(index, bytes)| Record { bytes, chunk, index })
    }

    /// For a parser, a line without its line end. After the parser, a JSON object.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// A UUID that stays the same whenever this record is repeated.
    #[inline]
    pub fn id(&self) -> [u8; 16] {
        self.chunk.ids.as_chunks().0[self.index]
    }

    /// The file's path, for a record from a file.
    pub fn origin(&self) -> &'a str {
        &self.chunk.origin.name
    }

    /// The record's byte offset, for a record from a file.
    pub fn offset(&self) -> u64 {
        self.chunk.offsets[self.index]
    }

    /// The event time in microseconds since 1970 UTC, if an earlier stage has set one.
    pub fn time_us(&self) -> Option<i64> {
        self.chunk.times.get(self.index).copied().filter(|&time| time != NO_TIME)
    }

    /// For a parser, what a network source knows beside the bytes, as a JSON object. The host adds it
    /// to the parsed record anyway.
    pub fn context(&self) -> Option<&'a [u8]> {
        let Packed { data, ends } = &self.chunk.context;
        let start = self.index.checked_sub(1).map_or(Some(&0), |previous| ends.get(previous))?;
        data.get(*start as usize..*ends.get(self.index)? as usize)
    }

    #[inline]
    pub(crate) fn index(&self) -> u32 {
        self.index as u32
    }

    pub(crate) fn rejected(&self, reject: Reject) -> types::Reject {
        types::Reject { index: self.index(), reason: reject.0 }
    }
}

pub(crate) fn items(packed: &Packed) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    packed.ends.iter().map(move |&end| &packed.data[std::mem::replace(&mut start, end as usize)..end as usize])
}

/// Why a record goes to dead letters. Anything printable converts to it, so `?` works.
#[derive(Debug)]
pub struct Reject(String);

impl Reject {
    pub fn reason(&self) -> &str {
        &self.0
    }
}

impl<E: Display> From<E> for Reject {
    #[cold]
    fn from(reason: E) -> Self {
        Reject(reason.to_string())
    }
}
