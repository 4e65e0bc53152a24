//! Writing one batch.

use super::{BATCH_CRC, Codec, MESSAGE_CRC, Message, PREFIX_BYTES, varint};
use crate::wire::Put;

/// What lets a broker know a batch that it has stored already.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sequence {
    pub producer: i64,
    pub epoch: i16,
    pub first: i32,
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    /// Magic 1, which has no headers.
    MessageSet,
    Records(Option<Sequence>),
}

pub fn write(messages: &[Message<'_>], format: Format, codec: Codec, time_ms: i64) -> Vec<u8> {
    let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
    let sizes = messages.iter().map(|one| length(one.key) + length(one.value) + super::RECORD_OVERHEAD_BYTES_MAX);
    let mut out = Vec::with_capacity(sizes.sum::<usize>() + super::OVERHEAD_BYTES_MAX);
    match format {
        Format::Records(sequence) => records(&mut out, messages, sequence, codec, time_ms),
        Format::MessageSet => {
            for (offset, message) in (0..).zip(messages) {
                old_message(&mut out, offset, message, Codec::None, time_ms);
            }
            if codec != Codec::None {
                codec.compress(&mut out, 0);
                let inner = std::mem::take(&mut out);
                let wrapper = Message { value: Some(&inner), ..Message::default() };
                old_message(&mut out, messages.len() as i64 - 1, &wrapper, codec, time_ms);
            }
        }
    }
    out
}

fn records(out: &mut Vec<u8>, messages: &[Message<'_>], sequence: Option<Sequence>, codec: Codec, time_ms: i64) {
    let Sequence { producer, epoch, first } = sequence.unwrap_or(Sequence { producer: -1, epoch: -1, first: -1 });
    let count = messages.len() as i32;
    // Offset, length, leader's epoch, magic and checksum.
    let checked = out.i64(0).i32(0).i32(-1).i8(2).i32(0).len();
    out.i16(codec as i16).i32(count - 1).i64(time_ms).i64(time_ms);
    let start = out.i64(producer).i16(epoch).i32(first).i32(count).len();
    let (mut head, mut tail) = (Vec::new(), Vec::new());
    for (offset, Message { key, value, headers }) in (0..).zip(messages) {
        // No attributes, and the batch's own time.
        head.extend([0, 0]);
        varint::put(&mut head, offset);
        varint::put_bytes(&mut head, *key);
        varint::put(&mut head, value.map_or(-1, |value| value.len() as i64));
        headers.write(&mut tail);
        let value = value.unwrap_or_default();
        varint::put(out, (head.len() + value.len() + tail.len()) as i64);
        out.append(&mut head);
        out.raw(value).append(&mut tail);
    }
    codec.compress(out, start);
    let checksum = BATCH_CRC.checksum(&out[checked..]);
    seal(out, checked - 4, checksum);
}

fn old_message(out: &mut Vec<u8>, offset: i64, message: &Message<'_>, codec: Codec, time_ms: i64) {
    let start = out.len();
    let checked = out.i64(offset).i32(0).i32(0).len();
    out.i8(1).i8(codec as i8).i64(time_ms);
    for part in [message.key, message.value] {
        match part {
            Some(bytes) => out.bytes(bytes),
            None => out.i32(-1),
        };
    }
    let checksum = MESSAGE_CRC.checksum(&out[checked..]);
    seal(&mut out[start..], PREFIX_BYTES, checksum);
}

/// Fills in the length and the checksum.
fn seal(batch: &mut [u8], checksum_at: usize, checksum: u32) {
    let length = (batch.len() - PREFIX_BYTES) as u32;
    batch[PREFIX_BYTES - 4..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    batch[checksum_at..][..4].copy_from_slice(&checksum.to_be_bytes());
}
