//! Compression. What is read is decompressed a block at a time.

use std::borrow::Cow;
use std::io::{Read, Write};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use ruzstd::decoding::{BlockDecodingStrategy, errors::FrameDecoderError};
use serde::Deserialize;

use super::{CUT_SHORT, Fault};
use crate::wire::Put;

const BLOCK_BYTES: usize = 32 << 10;
/// The header of snappy-java's stream, which ends in two version numbers.
const SNAPPY_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const UNREADABLE: Fault = Fault::Damaged("it cannot be decompressed");

/// Numbered as in a batch's attributes.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub(super) const ALL: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

    pub(super) fn of(attributes: i16) -> Result<Codec, Fault> {
        Codec::ALL.get(attributes as usize & 7).copied().ok_or(Fault::Damaged("its compression is of an unknown kind"))
    }

    /// Compresses what `out` holds from `start` on.
    pub(super) fn compress(self, out: &mut Vec<u8>, start: usize) {
        const IN_MEMORY: &str = "writing to memory cannot fail";
        let plain = if self == Codec::None { Vec::new() } else { out.split_off(start) };
        match self {
            Codec::None => {}
            Codec::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
                encoder.write_all(&plain).and_then(|()| encoder.try_finish()).expect(IN_MEMORY);
            }
            Codec::Snappy => {
                let mut encoder = snap::raw::Encoder::new();
                out.raw(SNAPPY_HEADER);
                for block in plain.chunks(BLOCK_BYTES) {
                    out.bytes(&encoder.compress_vec(block).expect(IN_MEMORY));
                }
            }
            Codec::Lz4 => {
                let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out);
                encoder.write_all(&plain).expect(IN_MEMORY);
                encoder.finish().expect(IN_MEMORY);
            }
            Codec::Zstd => ruzstd::encoding::compress(&plain[..], out, ruzstd::encoding::CompressionLevel::Fastest),
        }
    }
}

enum Decoder<'a> {
    Ended,
    Frames(Box<dyn Read + 'a>),
    /// Blocks that each follow their length.
    Snappy(&'a [u8]),
    Zstd(Box<ruzstd::decoding::FrameDecoder>, &'a [u8]),
}

/// The decompressed bytes of a batch.
pub(super) struct Plain<'a> {
    decoder: Decoder<'a>,
    window: Cow<'a, [u8]>,
    taken: usize,
    bytes_max: usize,
}

impl<'a> Plain<'a> {
    pub fn new(codec: Codec, stored: &'a [u8], bytes_max: usize) -> Result<Plain<'a>, Fault> {
        let mut window = Cow::Owned(Vec::new());
        let decoder = match codec {
            Codec::None => {
                window = Cow::Borrowed(stored);
                Decoder::Ended
            }
            Codec::Gzip => Decoder::Frames(Box::new(flate2::bufread::MultiGzDecoder::new(stored))),
            Codec::Snappy if stored.starts_with(&SNAPPY_HEADER[..8]) => {
                Decoder::Snappy(stored.get(SNAPPY_HEADER.len()..).ok_or(UNREADABLE)?)
            }
            Codec::Snappy => {
                add_snappy_block(stored, window.to_mut(), bytes_max)?;
                Decoder::Ended
            }
            Codec::Lz4 => {
                let (header, blocks) = mend_lz4_header(stored).ok_or(UNREADABLE)?;
                Decoder::Frames(Box::new(FrameDecoder::new(std::io::Cursor::new(header).chain(blocks))))
            }
            Codec::Zstd => open_zstd_frame(stored, bytes_max)?,
        };
        Ok(Plain { decoder, window, taken: 0, bytes_max })
    }

    /// What comes next: at least `count` bytes, unless fewer are left.
    #[inline]
    pub fn peek(&mut self, count: usize) -> Result<&[u8], Fault> {
        if self.window.len() - self.taken < count && !matches!(self.decoder, Decoder::Ended) {
            self.fill(count)?;
        }
        Ok(&self.window[self.taken..])
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&[u8], Fault> {
        if self.peek(count)?.len() < count {
            return Err(CUT_SHORT);
        }
        self.taken += count;
        Ok(&self.window[self.taken - count..self.taken])
    }

    fn fill(&mut self, count: usize) -> Result<(), Fault> {
        if count > self.bytes_max {
            return Err(Fault::TooLarge("a message"));
        }
        let window = self.window.to_mut();
        window.drain(..std::mem::take(&mut self.taken));
        window.reserve_exact(count + BLOCK_BYTES - window.len());
        while window.len() < count {
            match &mut self.decoder {
                Decoder::Ended => break,
                Decoder::Frames(frames) => {
                    if add_block(frames, window)? == 0 {
                        self.decoder = Decoder::Ended;
                    }
                }
                Decoder::Snappy([]) => self.decoder = Decoder::Ended,
                Decoder::Snappy(blocks) => {
                    let (length, rest) = blocks.split_first_chunk().ok_or(UNREADABLE)?;
                    let block;
                    (block, *blocks) = rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or(UNREADABLE)?;
                    add_snappy_block(block, window, self.bytes_max)?;
                }
                Decoder::Zstd(frame, _) if frame.can_collect() > 0 => _ = add_block(frame, window)?,
                Decoder::Zstd(frame, []) if frame.is_finished() => self.decoder = Decoder::Ended,
                Decoder::Zstd(frame, rest) if frame.is_finished() => {
                    self.decoder = open_zstd_frame(rest, self.bytes_max)?
                }
                Decoder::Zstd(frame, rest) => {
                    frame.decode_blocks(rest, BlockDecodingStrategy::UptoBlocks(1)).map_err(|_| UNREADABLE)?;
                }
            }
        }
        Ok(())
    }
}

fn add_block(source: &mut dyn Read, window: &mut Vec<u8>) -> Result<usize, Fault> {
    let start = window.len();
    window.resize(start + BLOCK_BYTES, 0);
    let count = source.read(&mut window[start..]).map_err(|_| UNREADABLE)?;
    window.truncate(start + count);
    Ok(count)
}

fn add_snappy_block(block: &[u8], window: &mut Vec<u8>, bytes_max: usize) -> Result<(), Fault> {
    let (start, length) = (window.len(), snap::raw::decompress_len(block).map_err(|_| UNREADABLE)?);
    if length > bytes_max {
        return Err(Fault::TooLarge("a snappy block"));
    }
    window.resize(start + length, 0);
    snap::raw::Decoder::new().decompress(block, &mut window[start..]).map(drop).map_err(|_| UNREADABLE)
}

/// Kafka's first message format has a wrong checksum there. The batch's own checksum covers the header.
fn mend_lz4_header(frame: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    const HAS_SIZE: u8 = 0x08;
    let checksum_at = if frame.get(4)? & HAS_SIZE == 0 { 6 } else { 14 };
    let (header, blocks) = frame.split_at_checked(checksum_at + 1)?;
    let mut header = header.to_vec();
    header[checksum_at] = (xxhash_rust::xxh32::xxh32(&header[4..checksum_at], 0) >> 8) as u8;
    Some((header, blocks))
}

/// A decoder keeps a window of the size that the frame asks for. High levels ask for far more than a
/// batch holds, so such a frame is decoded at once, if it fits.
fn open_zstd_frame(stored: &[u8], bytes_max: usize) -> Result<Decoder<'_>, Fault> {
    let (mut frame, mut rest) = (Box::new(ruzstd::decoding::FrameDecoder::new()), stored);
    frame.set_max_window_size(bytes_max as u64);
    match frame.init(&mut rest) {
        Err(FrameDecoderError::WindowSizeTooBig { .. }) => {
            frame.set_max_window_size(u64::from(u32::MAX));
            rest = stored;
            frame.init(&mut rest).map_err(|_| UNREADABLE)?;
            if !frame.decode_blocks(&mut rest, BlockDecodingStrategy::UptoBytes(bytes_max)).map_err(|_| UNREADABLE)? {
                return Err(Fault::TooLarge("a zstd window"));
            }
        }
        opened => opened.map_err(|_| UNREADABLE)?,
    }
    Ok(Decoder::Zstd(frame, rest))
}
