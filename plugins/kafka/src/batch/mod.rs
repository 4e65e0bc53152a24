//! Messages as brokers store them: record batches (magic 2), and the message sets from before Kafka
//! 0.11 (magic 0 and 1). Each begins with an offset and a length, and has its magic at byte 16.

mod codec;
mod read;
#[cfg(test)]
mod tests;
pub(crate) mod varint;
mod write;

pub use codec::Codec;
use crc::{CRC_32_ISCSI, CRC_32_ISO_HDLC, Crc, Table};
pub use read::{Batch, Role};
pub use write::{Format, Sequence, write};

use crate::headers::Headers;

/// The offset and the length.
pub const PREFIX_BYTES: usize = 12;
/// What a batch of one message takes beside the key and the value, at most.
pub const OVERHEAD_BYTES_MAX: usize = 61 + RECORD_OVERHEAD_BYTES_MAX;
pub const RECORD_OVERHEAD_BYTES_MAX: usize = 22 + Headers::BYTES_MAX;

static BATCH_CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);
static MESSAGE_CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISO_HDLC);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Message<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers,
}

/// A message, and what its partition knows of it.
#[derive(Debug, PartialEq)]
pub struct Stored<'a> {
    pub offset: i64,
    /// Negative if there is none.
    pub time_ms: i64,
    pub message: Message<'a>,
}

/// Why a batch cannot be read.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// This part of it would have to be in memory at once, and is past the limit.
    TooLarge(&'static str),
    Damaged(&'static str),
}

const CUT_SHORT: Fault = Fault::Damaged("its lengths do not add up");
