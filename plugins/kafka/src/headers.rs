//! The headers in which a record's id and event time pass from one edgebus to the next. Both are text,
//! so that any consumer can show them.

use uuid::Uuid;

use crate::batch::varint;

const ID: &[u8] = b"edgebus-id";
const TIME: &[u8] = b"edgebus-time-us";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Headers {
    pub id: Option<[u8; 16]>,
    pub time_us: Option<i64>,
}

impl Headers {
    /// The most that they take in a record.
    pub const BYTES_MAX: usize = 1 + (2 + ID.len() + 36) + (2 + TIME.len() + 20);

    /// Other headers, and values that edgebus cannot have written, are passed over.
    #[inline]
    pub(crate) fn read(rest: &mut &[u8]) -> Option<Headers> {
        let mut headers = Headers::default();
        for _ in 0..varint::get(rest)? {
            match (varint::get_bytes(rest)??, varint::get_bytes(rest)?) {
                (ID, Some(value)) => headers.id = Uuid::try_parse_ascii(value).ok().map(Uuid::into_bytes),
                (TIME, Some(value)) => headers.time_us = str::from_utf8(value).ok().and_then(|text| text.parse().ok()),
                _ => {}
            }
        }
        Some(headers)
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        varint::put(out, i64::from(self.id.is_some()) + i64::from(self.time_us.is_some()));
        let mut put = |name, value: &str| [name, value.as_bytes()].map(|part| varint::put_bytes(out, Some(part)));
        if let Some(id) = self.id {
            put(ID, Uuid::from_bytes(id).hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        }
        if let Some(time) = self.time_us {
            put(TIME, &time.to_string());
        }
    }
}
