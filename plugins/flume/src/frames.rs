//! Avro's framing for Netty: a serial number, a count of buffers, and each buffer after its length.
//! With Flume's `compression-type = deflate`, one zlib stream in each direction holds all frames.

use flate2::{Decompress, FlushDecompress};

/// A zlib stream begins with this. A serial number counts up from 1, so it begins with zero.
const ZLIB_FIRST_BYTE: u8 = 0x78;
const INFLATE_BYTES: usize = 16 << 10;
const NOT_AVRO: &str = "what it sends is not Flume's Avro RPC, or is larger than `max_request_size`";

#[derive(Debug, PartialEq)]
pub struct Frame {
    pub serial: u32,
    /// Its buffers, joined.
    pub bytes: Vec<u8>,
}

enum Due {
    Serial,
    Count,
    Length,
    Bytes(usize),
}

enum Packing {
    Unknown,
    Plain,
    Zlib { inflater: Box<Decompress>, packed: Vec<u8>, has_answered: bool },
}

/// Memory is taken only for bytes that have arrived, never for a length that was announced.
pub struct Frames {
    bytes_max: usize,
    packing: Packing,
    /// Not looked at yet.
    input: Vec<u8>,
    due: Due,
    frame: Frame,
    buffers_left: usize,
    /// How many more bytes the frame may announce.
    allowance: usize,
    /// Inflating has stopped for lack of room.
    pub is_stalled: bool,
}

impl Frames {
    pub fn new(bytes_max: usize) -> Frames {
        let (packing, frame) = (Packing::Unknown, Frame { serial: 0, bytes: Vec::new() });
        Frames {
            bytes_max,
            packing,
            input: Vec::new(),
            due: Due::Serial,
            frame,
            buffers_left: 0,
            allowance: 0,
            is_stalled: false,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if let Packing::Unknown = self.packing {
            let zlib =
                || Packing::Zlib { inflater: Decompress::new(true).into(), packed: Vec::new(), has_answered: false };
            self.packing = if bytes.starts_with(&[ZLIB_FIRST_BYTE]) { zlib() } else { Packing::Plain };
        }
        match &mut self.packing {
            Packing::Zlib { packed, .. } => packed.extend_from_slice(bytes),
            _ => self.input.extend_from_slice(bytes),
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.frame.bytes.len()
    }

    pub fn is_between_frames(&self) -> bool {
        matches!(self.due, Due::Serial) && self.input.is_empty()
    }

    /// Nothing until more bytes are fed. Inflating stops once a frame holds `room` bytes.
    pub fn next(&mut self, room: usize) -> Result<Option<Frame>, &'static str> {
        loop {
            let input = std::mem::take(&mut self.input);
            let mut rest = &input[..];
            let frame = self.consume(&mut rest)?;
            self.input = rest.to_vec();
            self.is_stalled = matches!(self.packing, Packing::Zlib { .. }) && self.held_bytes() >= room;
            if frame.is_some() || self.is_stalled || !self.inflate()? {
                return Ok(frame);
            }
        }
    }

    fn consume(&mut self, rest: &mut &[u8]) -> Result<Option<Frame>, &'static str> {
        loop {
            self.due = match self.due {
                Due::Length if self.buffers_left == 0 => {
                    self.due = Due::Serial;
                    return Ok(Some(Frame { serial: self.frame.serial, bytes: std::mem::take(&mut self.frame.bytes) }));
                }
                Due::Bytes(0) => Due::Length,
                Due::Bytes(_) if rest.is_empty() => return Ok(None),
                Due::Bytes(left) => {
                    let (bytes, after) = rest.split_at(left.min(rest.len()));
                    self.frame.bytes.extend_from_slice(bytes);
                    *rest = after;
                    Due::Bytes(left - bytes.len())
                }
                _ => {
                    let Some((number, after)) = rest.split_first_chunk() else { return Ok(None) };
                    *rest = after;
                    self.take_number(u32::from_be_bytes(*number)).ok_or(NOT_AVRO)?
                }
            };
        }
    }

    fn take_number(&mut self, number: u32) -> Option<Due> {
        let size = number as usize;
        Some(match self.due {
            Due::Serial => {
                self.frame.serial = number;
                Due::Count
            }
            Due::Count => {
                (self.buffers_left, self.allowance) = (size, self.bytes_max.checked_sub(size.checked_mul(4)?)?);
                Due::Length
            }
            _ => {
                (self.buffers_left, self.allowance) = (self.buffers_left - 1, self.allowance.checked_sub(size)?);
                Due::Bytes(size)
            }
        })
    }

    /// Says whether that got anywhere.
    fn inflate(&mut self) -> Result<bool, &'static str> {
        let Packing::Zlib { inflater, packed, .. } = &mut self.packing else { return Ok(false) };
        let (read_before, length_before) = (inflater.total_in(), self.input.len());
        self.input.reserve_exact(INFLATE_BYTES);
        let status = inflater.decompress_vec(packed, &mut self.input, FlushDecompress::None).map_err(|_| NOT_AVRO)?;
        let read = packed.drain(..(inflater.total_in() - read_before) as usize).count();
        if status == flate2::Status::StreamEnd && !packed.is_empty() && self.input.len() == length_before {
            return Err(NOT_AVRO);
        }
        Ok(read > 0 || self.input.len() > length_before)
    }

    /// Appends a frame of one short buffer, packed as the client's are.
    pub fn write(&mut self, out: &mut Vec<u8>, serial: u32, bytes: &[u8]) {
        if let Packing::Zlib { has_answered, .. } = &mut self.packing {
            if !std::mem::replace(has_answered, true) {
                out.extend([ZLIB_FIRST_BYTE, 1]);
            }
            // A stored block, which spares each client a compressor's 300 KB.
            let length = (12 + bytes.len()) as u16;
            out.extend([&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes()].concat());
        }
        out.extend([serial, 1, bytes.len() as u32].into_iter().flat_map(u32::to_be_bytes).chain(bytes.iter().copied()));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn numbers(numbers: &[u32]) -> Vec<u8> {
        numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
    }

    fn zlib(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.flush()).unwrap();
        encoder.get_ref().clone()
    }

    #[test]
    fn frames_are_the_same_however_the_stream_is_cut_or_packed() {
        let long = vec![b'x'; 50_000];
        let plain =
            [&numbers(&[1, 3, 2])[..], b"ab", &numbers(&[0, 50_000]), &long, &numbers(&[2, 1, 1]), b"c"].concat();
        let expected =
            [(1, [b"ab", &long[..]].concat()), (2, b"c".to_vec())].map(|(serial, bytes)| Frame { serial, bytes });
        let mut random = fastrand::Rng::with_seed(1);
        for (stream, piece_max) in [(&plain, 9), (&plain, 100_000), (&zlib(&plain), 9), (&zlib(&plain), 100_000)] {
            let (mut frames, mut rest, mut found) = (Frames::new(60_000), &stream[..], Vec::new());
            while !rest.is_empty() {
                frames.feed(rest.split_off(..random.usize(1..piece_max).min(rest.len())).unwrap());
                found.extend(std::iter::from_fn(|| frames.next(usize::MAX).unwrap()));
            }
            assert!(found == expected && frames.is_between_frames());
        }
    }

    #[test]
    fn what_is_past_the_limit_is_refused_as_it_is_announced() {
        let streams = [b"GET / HTTP/1.1".to_vec(), numbers(&[1, u32::MAX]), numbers(&[1, 1, 997]), b"xyz".to_vec()];
        for stream in streams.into_iter().chain([zlib(&numbers(&[1, 1, 997]))]) {
            let mut frames = Frames::new(1000);
            frames.feed(&stream);
            assert_eq!(frames.next(usize::MAX), Err(NOT_AVRO));
        }
    }

    #[test]
    fn inflating_waits_for_room() {
        let mut frames = Frames::new(1 << 20);
        frames.feed(&zlib(&[numbers(&[1, 1, 500_000]), vec![b'x'; 500_000]].concat()));
        assert_eq!(frames.next(1000), Ok(None));
        assert!(frames.is_stalled && frames.held_bytes() < 1000 + 2 * INFLATE_BYTES);
        assert_eq!(frames.next(usize::MAX).unwrap().unwrap().bytes.len(), 500_000);
        assert!(!frames.is_stalled);
    }

    #[test]
    fn packed_answers_make_one_zlib_stream() {
        let (mut server, mut client, mut out) = (Frames::new(99), Frames::new(99), Vec::new());
        server.feed(&zlib(b""));
        for serial in [7, 8] {
            server.write(&mut out, serial, b"ok");
            client.feed(&std::mem::take(&mut out));
            assert_eq!(client.next(usize::MAX), Ok(Some(Frame { serial, bytes: b"ok".to_vec() })));
        }
    }
}
