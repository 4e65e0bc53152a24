//! Reading one batch, a message at a time.

use super::codec::Plain;
use super::{BATCH_CRC, CUT_SHORT, Codec, Fault, MESSAGE_CRC, Message, PREFIX_BYTES, Stored, varint};
use crate::headers::Headers;

const APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;
const BAD_CHECKSUM: Fault = Fault::Damaged("its checksum is wrong");

/// A batch's part in a transaction, with the id of the producer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Plain,
    Transactional(i64),
    /// It ends the producer's transaction, and holds no message for readers.
    Marker(i64),
}

enum Layout<'a> {
    Records {
        left: i32,
        first_time_ms: i64,
    },
    /// An old message that is not compressed, until it is read.
    Single(Option<Stored<'a>>),
    /// The old messages inside a compressed one.
    Wrapped,
}

pub struct Batch<'a> {
    /// Compaction may have removed the message that had it.
    pub last_offset: i64,
    pub role: Role,
    /// What its messages' own offsets are added to.
    base_offset: i64,
    /// The broker's time, which replaces the producer's.
    append_time_ms: Option<i64>,
    layout: Layout<'a>,
    plain: Plain<'a>,
}

impl<'a> Batch<'a> {
    /// `body` is what follows the offset and the length. No part that is held in memory passes `bytes_max`.
    pub fn open(offset: i64, body: &'a [u8], bytes_max: usize) -> Result<Batch<'a>, Fault> {
        match body.get(4).ok_or(CUT_SHORT)? {
            0 | 1 => Batch::of_message(offset, body, bytes_max),
            2 => Batch::of_records(offset, body, bytes_max),
            _ => Err(Fault::Damaged("its format is of an unknown version")),
        }
    }

    fn of_records(base_offset: i64, mut body: &'a [u8], bytes_max: usize) -> Result<Batch<'a>, Fault> {
        let rest = &mut body;
        let (_epoch_and_magic, checksum) = (fixed::<5>(rest)?, u32::from_be_bytes(fixed(rest)?));
        if BATCH_CRC.checksum(rest) != checksum {
            return Err(BAD_CHECKSUM);
        }
        let (attributes, last_delta) = (i16::from_be_bytes(fixed(rest)?), i32::from_be_bytes(fixed(rest)?));
        let [first_time_ms, last_time_ms, producer] =
            [fixed(rest)?, fixed(rest)?, fixed(rest)?].map(i64::from_be_bytes);
        let (_epoch_and_sequence, left) = (fixed::<6>(rest)?, i32::from_be_bytes(fixed(rest)?));
        Ok(Batch {
            last_offset: base_offset.saturating_add(last_delta.into()),
            role: match attributes {
                _ if attributes & CONTROL != 0 => Role::Marker(producer),
                _ if attributes & TRANSACTIONAL != 0 => Role::Transactional(producer),
                _ => Role::Plain,
            },
            base_offset,
            append_time_ms: (attributes & APPEND_TIME != 0).then_some(last_time_ms),
            layout: Layout::Records { left, first_time_ms },
            plain: Plain::new(if left > 0 { Codec::of(attributes)? } else { Codec::None }, rest, bytes_max)?,
        })
    }

    fn of_message(last_offset: i64, body: &'a [u8], bytes_max: usize) -> Result<Batch<'a>, Fault> {
        let (checksum, checked) = body.split_first_chunk().ok_or(CUT_SHORT)?;
        if MESSAGE_CRC.checksum(checked) != u32::from_be_bytes(*checksum) {
            return Err(BAD_CHECKSUM);
        }
        let (attributes, outer) = old_message(last_offset, body)?;
        let (codec, inner) = (Codec::of(attributes)?, outer.message.value.unwrap_or_default());
        let mut batch = Batch {
            last_offset,
            role: Role::Plain,
            base_offset: 0,
            append_time_ms: (attributes & APPEND_TIME != 0).then_some(outer.time_ms),
            layout: if codec == Codec::None { Layout::Single(Some(outer)) } else { Layout::Wrapped },
            plain: Plain::new(codec, inner, bytes_max)?,
        };
        if codec != Codec::None {
            // Inner offsets may be relative, and only the last is known. A first pass finds it in flat memory.
            let mut last_inner = 0;
            while let Some(stored) = batch.next_message()? {
                last_inner = stored.offset;
            }
            batch.base_offset = last_offset.saturating_sub(last_inner);
            batch.plain = Plain::new(codec, inner, bytes_max)?;
        }
        Ok(batch)
    }

    #[inline]
    pub fn next_message(&mut self) -> Result<Option<Stored<'_>>, Fault> {
        let mut stored = match &mut self.layout {
            Layout::Records { left: ..=0, .. } => return Ok(None),
            Layout::Records { left, first_time_ms } => {
                *left -= 1;
                let mut ahead = self.plain.peek(varint::BYTES_MAX)?;
                let before = ahead.len();
                let length = varint::get(&mut ahead).and_then(|length| i32::try_from(length).ok());
                let (prefix, length) = (before - ahead.len(), length.filter(|length| *length >= 0).ok_or(CUT_SHORT)?);
                record(&self.plain.take(prefix + length as usize)?[prefix..], *first_time_ms).ok_or(CUT_SHORT)?
            }
            Layout::Single(single) => return Ok(single.take()),
            Layout::Wrapped => {
                if self.plain.peek(1)?.is_empty() {
                    return Ok(None);
                }
                let prefix = &mut self.plain.take(PREFIX_BYTES)?;
                let (offset, length) = (i64::from_be_bytes(fixed(prefix)?), i32::from_be_bytes(fixed(prefix)?));
                old_message(offset, self.plain.take(length.max(0) as usize)?)?.1
            }
        };
        stored.offset = stored.offset.saturating_add(self.base_offset);
        stored.time_ms = self.append_time_ms.unwrap_or(stored.time_ms);
        Ok(Some(stored))
    }

    /// For a [`Role::Marker`]: whether the transaction was aborted.
    pub fn aborts(&mut self) -> Result<bool, Fault> {
        Ok(matches!(self.next_message()?.and_then(|marker| marker.message.key), Some([_, _, 0, 0, ..])))
    }
}

#[inline]
fn record(bytes: &[u8], first_time_ms: i64) -> Option<Stored<'_>> {
    let rest = &mut bytes.get(1..)?;
    let (time_ms, offset) = (first_time_ms.saturating_add(varint::get(rest)?), varint::get(rest)?);
    let (key, value) = (varint::get_bytes(rest)?, varint::get_bytes(rest)?);
    Some(Stored { offset, time_ms, message: Message { key, value, headers: Headers::read(rest)? } })
}

/// Also gives its attributes.
fn old_message(offset: i64, mut body: &[u8]) -> Result<(i16, Stored<'_>), Fault> {
    let [_, _, _, _, magic, attributes] = fixed(&mut body)?;
    let time_ms = if magic == 0 { -1 } else { i64::from_be_bytes(fixed(&mut body)?) };
    let mut field = || match i32::from_be_bytes(fixed(&mut body)?) {
        ..0 => Ok(None),
        length => body.split_off(..length as usize).map(Some).ok_or(CUT_SHORT),
    };
    let message = Message { key: field()?, value: field()?, headers: Headers::default() };
    Ok((attributes.into(), Stored { offset, time_ms, message }))
}

fn fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], Fault> {
    let bytes;
    (bytes, *rest) = rest.split_first_chunk().ok_or(CUT_SHORT)?;
    Ok(*bytes)
}
