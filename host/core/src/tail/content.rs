//! A file's content, whether it is stored plain or with gzip.

use std::io::{self, BufReader, ErrorKind, Read};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;

use crate::disk::{File, FileReader};
use crate::store::state::Mark;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const OTHER_MAGICS: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "zip"),
    (b"\xfd7zXZ\0", "xz"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\x04\x22\x4d\x18", "lz4"),
    (b"7z\xbc\xaf\x27\x1c", "7z"),
    (b"\x1f\x9d\x90", "compress"),
];
const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
const INFLATE_STEP_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// Too short to tell.
    Blank,
    Plain,
    Gzip,
    /// An archive that edgebus cannot read.
    Other(&'static str),
}

impl Format {
    pub fn of(head: &[u8]) -> Format {
        let mut magics = OTHER_MAGICS.iter().map(|(magic, _)| *magic).chain(BYTE_ORDER_MARKS).chain([GZIP_MAGIC]);
        if head.starts_with(GZIP_MAGIC) {
            Format::Gzip
        } else if let Some((_, name)) = OTHER_MAGICS.iter().find(|(magic, _)| head.starts_with(magic)) {
            Format::Other(name)
        } else if head.starts_with(b"BZh") && head.get(4..10) == Some(b"1AY&SY") {
            Format::Other("bzip2")
        } else if is_tar(head) {
            Format::Other("tar")
        } else if magics.any(|magic| head.len() < magic.len() && magic.starts_with(head)) {
            Format::Blank
        } else {
            Format::Plain
        }
    }
}

pub fn is_tar(head: &[u8]) -> bool {
    matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head[..100].contains(&0)
}

/// How a gzip stream ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Complete,
    /// The file stops in the middle of the stream.
    Cut,
    Corrupt(String),
}

pub struct Content {
    file: Arc<dyn File>,
    inflater: Option<Box<Inflater>>,
}

impl Content {
    pub fn new(file: Arc<dyn File>, gzip: bool) -> Content {
        Content { inflater: gzip.then(|| Inflater::new(&file)), file }
    }

    pub fn file(&self) -> &Arc<dyn File> {
        &self.file
    }

    /// Replaces the content of `buffer` with up to `length` bytes from `offset`. With gzip, an
    /// offset well below the last one starts the decompression over.
    pub fn read_into(&mut self, buffer: &mut Vec<u8>, offset: u64, length: usize) -> io::Result<()> {
        let Some(inflater) = &mut self.inflater else {
            return self.file.read_into(buffer, offset, length);
        };
        if offset < inflater.window_start {
            *inflater = Inflater::new(&self.file);
        }
        // The bytes before are kept too, since a mark there is often asked for next.
        let keep_from = offset.saturating_sub(Mark::BYTES as u64).max(inflater.window_start);
        let filled = inflater.fill(keep_from, offset + length as u64);
        if filled.is_err() {
            *inflater = Inflater::new(&self.file);
        }
        buffer.clear();
        let rest = inflater.window.get((offset - inflater.window_start) as usize..).unwrap_or_default();
        buffer.extend_from_slice(&rest[..length.min(rest.len())]);
        filled
    }

    pub fn head(&mut self) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.read_into(&mut head, 0, Mark::BYTES).map(|()| head)
    }

    /// The mark at `offset`, if the content reaches that far.
    pub fn mark_at(&mut self, offset: u64) -> io::Result<Option<Mark>> {
        let (mut before, length) = (Vec::new(), offset.min(Mark::BYTES as u64));
        self.read_into(&mut before, offset - length, length as usize)?;
        Ok((before.len() as u64 == length).then(|| Mark::new(offset, &before)))
    }

    pub fn has(&mut self, mark: Mark) -> io::Result<bool> {
        Ok(mark.offset == 0 || self.mark_at(mark.offset)? == Some(mark))
    }

    /// The mark at the last line feed near `size`. What follows that may still be taken back, and
    /// zeros may be space that the writer has reserved.
    pub fn last_line_mark(&mut self, size: u64) -> io::Result<Option<Mark>> {
        let (from, mut bytes) = (size.saturating_sub(2 * Mark::BYTES as u64), Vec::new());
        self.read_into(&mut bytes, from, (size - from) as usize)?;
        let end = memchr::memrchr(b'\n', &bytes).map(|feed| feed + 1).filter(|&end| from == 0 || end >= Mark::BYTES);
        Ok(end.map(|end| Mark::new(from + end as u64, &bytes[..end])))
    }

    /// The mark at the end of the content. With gzip this decompresses the whole file.
    pub fn end(&mut self) -> io::Result<Mark> {
        let Some(inflater) = &mut self.inflater else {
            let size = self.file.stat()?.size;
            return Ok(self.mark_at(size)?.unwrap_or_default());
        };
        while inflater.ending.is_none() {
            let end = inflater.window_end();
            inflater.fill(end.saturating_sub(Mark::BYTES as u64).max(inflater.window_start), end + 1)?;
        }
        let end = inflater.window_end();
        Ok(self.mark_at(end)?.unwrap_or_default())
    }

    /// Known once a read has reached the end of a gzip file.
    pub fn ending(&self) -> Option<(u64, &Ending)> {
        let inflater = self.inflater.as_ref()?;
        Some((inflater.window_end(), inflater.ending.as_ref()?))
    }
}

struct Inflater {
    decoder: MultiGzDecoder<BufReader<FileReader>>,
    /// The content from `window_start` up to where the decoder stands.
    window: Vec<u8>,
    window_start: u64,
    ending: Option<Ending>,
}

impl Inflater {
    fn new(file: &Arc<dyn File>) -> Box<Inflater> {
        let decoder = MultiGzDecoder::new(BufReader::new(FileReader::new(file.clone(), 0)));
        Box::new(Inflater { decoder, window: Vec::new(), window_start: 0, ending: None })
    }

    fn window_end(&self) -> u64 {
        self.window_start + self.window.len() as u64
    }

    /// Moves the window to start at `from` and reach `to`, as far as the content does.
    fn fill(&mut self, from: u64, to: u64) -> io::Result<()> {
        loop {
            let passed = (from - self.window_start).min(self.window.len() as u64);
            self.window.drain(..passed as usize);
            self.window_start += passed;
            if self.window_end() >= to || self.ending.is_some() {
                return Ok(());
            }
            let filled = self.window.len();
            self.window.resize(filled + INFLATE_STEP_BYTES, 0);
            let read = self.decoder.read(&mut self.window[filled..]);
            self.window.truncate(filled + read.as_ref().map_or(0, |&read| read));
            self.ending = match read {
                Ok(0) => Some(Ending::Complete),
                Ok(_) => None,
                Err(error) if self.decoder.get_ref().get_ref().has_failed => return Err(error),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Some(Ending::Cut),
                Err(error) => Some(Ending::Corrupt(error.to_string())),
            };
        }
    }
}
