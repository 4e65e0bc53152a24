//! The checksummed unit of every binary file that edgebus stores.
//!
//! ```text
//! magic, version | header length | body length | body CRC | frame CRC | header (postcard) | body
//! ```
//!
//! The first five fields are four bytes each, little-endian. The frame CRC covers the frame's
//! address, the four fields before it and the header. So a header can be trusted without its body,
//! and a frame that turns up anywhere else, as stale disk blocks do, is not taken for one.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::FORMAT;
use crate::disk::File;

const MAGIC: [u8; 4] = [0xeb, b'u', b's', FORMAT];
const END_MAGIC: [u8; 4] = [0xeb, b'e', b'n', b'd'];
const PREFIX_BYTES: usize = 20;
/// Read with the prefix, so that a usual header takes one read.
const FIRST_READ_BYTES: usize = 512;
/// Bounds what a garbled length can make the reader allocate.
const HEADER_BYTES_MAX: usize = 4 << 20;
const SEARCH_BYTES: usize = 64 << 10;

/// Replaces the content of `out` with a frame for `address`, whose body `write_body` appends.
pub fn encode(out: &mut Vec<u8>, address: u64, header: &impl Serialize, write_body: impl FnOnce(&mut Vec<u8>)) {
    out.clear();
    out.resize(PREFIX_BYTES, 0);
    postcard::to_io(header, &mut *out).expect("a Vec takes every write");
    let body_start = out.len();
    write_body(out);
    let fields = [
        MAGIC,
        ((body_start - PREFIX_BYTES) as u32).to_le_bytes(),
        ((out.len() - body_start) as u32).to_le_bytes(),
        crc32fast::hash(&out[body_start..]).to_le_bytes(),
    ];
    out[..16].copy_from_slice(fields.as_flattened());
    let crc = frame_crc(address, &out[..body_start]);
    out[16..PREFIX_BYTES].copy_from_slice(&crc.to_le_bytes());
}

/// Stands at `address` in a file that is being written over, to say that all after it is stale.
pub fn end_mark(address: u64) -> Vec<u8> {
    [&END_MAGIC[..], &address.to_le_bytes()].concat()
}

fn frame_crc(address: u64, prefix_and_header: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&address.to_le_bytes());
    crc.update(&prefix_and_header[..16]);
    crc.update(&prefix_and_header[PREFIX_BYTES..]);
    crc.finalize()
}

/// A frame whose header is intact.
pub struct Frame<H> {
    pub header: H,
    pub address: u64,
    /// The address after the body.
    pub end: u64,
    body_bytes: u32,
    body_crc: u32,
}

/// The frames of a file that holds the addresses from `start` up to `end`.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    pub file: &'a (dyn File + 'static),
    pub start: u64,
    pub end: u64,
}

impl<'a> Frames<'a> {
    pub fn whole(file: &'a (dyn File + 'static), start: u64) -> io::Result<Frames<'a>> {
        Ok(Frames { file, start, end: start + file.stat()?.size })
    }

    pub fn at<H: DeserializeOwned>(self, address: u64) -> io::Result<Option<Frame<H>>> {
        let mut bytes = Vec::new();
        self.file.read_into(&mut bytes, address - self.start, FIRST_READ_BYTES)?;
        let &[MAGIC, header_bytes, body_bytes, body_crc, crc, ..] = bytes.as_chunks().0 else {
            return Ok(None);
        };
        let [header_bytes, body_bytes, body_crc, crc] =
            [header_bytes, body_bytes, body_crc, crc].map(u32::from_le_bytes);
        let end = address + PREFIX_BYTES as u64 + u64::from(header_bytes) + u64::from(body_bytes);
        if header_bytes as usize > HEADER_BYTES_MAX || end > self.end {
            return Ok(None);
        }
        let length = PREFIX_BYTES + header_bytes as usize;
        if length > bytes.len() {
            self.file.read_into(&mut bytes, address - self.start, length)?;
        }
        let intact = bytes.get(..length).filter(|bytes| frame_crc(address, bytes) == crc);
        let header = intact.and_then(|bytes| postcard::from_bytes(&bytes[PREFIX_BYTES..]).ok());
        Ok(header.map(|header| Frame { header, address, end, body_bytes, body_crc }))
    }

    /// The first frame at or after `address`, past any damage.
    pub fn from<H: DeserializeOwned>(self, address: u64) -> io::Result<Option<Frame<H>>> {
        if address >= self.end {
            return Ok(None);
        }
        match self.at(address)? {
            None => self.search(address, MAGIC, |address| self.at(address)),
            found => Ok(found),
        }
    }

    /// The address of the first [`end_mark`] at or after `address`, or else the end.
    pub fn stale_from(self, address: u64) -> io::Result<u64> {
        let mut bytes = Vec::new();
        let found = self.search(address, END_MAGIC, |address| {
            let mark = end_mark(address);
            self.file.read_into(&mut bytes, address - self.start, mark.len())?;
            Ok((bytes == mark).then_some(address))
        });
        Ok(found?.unwrap_or(self.end))
    }

    /// Gives the first thing that `read` finds where `magic` stands.
    fn search<T>(
        self,
        from: u64,
        magic: [u8; 4],
        mut read: impl FnMut(u64) -> io::Result<Option<T>>,
    ) -> io::Result<Option<T>> {
        let mut block = Vec::new();
        for address in (from..self.end).step_by(SEARCH_BYTES) {
            self.file.read_into(&mut block, address - self.start, SEARCH_BYTES + magic.len() - 1)?;
            for at in memchr::memmem::find_iter(&block, &magic) {
                if let Some(found) = read(address + at as u64)? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// Reads the frame's body into `body`, and says whether it is intact.
    pub fn read_body<H>(self, frame: &Frame<H>, body: &mut Vec<u8>) -> io::Result<bool> {
        let offset = frame.end - u64::from(frame.body_bytes) - self.start;
        self.file.read_into(body, offset, frame.body_bytes as usize)?;
        Ok(body.len() == frame.body_bytes as usize && crc32fast::hash(body) == frame.body_crc)
    }

    /// Visits each frame that is intact, body and all.
    pub fn scan<H: DeserializeOwned>(self, mut visit: impl FnMut(Frame<H>)) -> io::Result<()> {
        let (mut address, mut body) = (self.start, Vec::new());
        while let Some(frame) = self.from(address)? {
            address = frame.end;
            if self.read_body(&frame, &mut body)? {
                visit(frame);
            }
        }
        Ok(())
    }
}
