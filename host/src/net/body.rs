//! A request body of any size in constant memory. It is compressed as it comes, and all but its
//! last part waits in a file, because a request states its length before its body.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use edgebus_core::disk::{File, IoResultExt};
use edgebus_core::store::Store;
use flate2::write::GzEncoder;

use crate::locked;
use crate::os::{self, SystemDisk, SystemFile};

/// Written to the file, and read back from it, at a time. A body this small never touches the disk.
const BLOCK_BYTES: usize = 128 << 10;
/// What may stay in memory while the disk is full. Deliveries are what makes room on it.
const UNSPILLED_BYTES_MAX: usize = 8 << 20;
/// Level 1 sends two fifths more; level 3 costs a third more for a twentieth less.
const GZIP_LEVEL: u32 = 2;
/// Each release costs some page faults, so small bodies share one.
const RELEASE_PERIOD: Duration = Duration::from_millis(25);
/// Snappy never refers further back than this, so blocks of this size can be joined.
const SNAPPY_BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
    Snappy,
}

/// A sink instance's place on disk. The file has no name, and is kept from one body to the next
/// because writing over cached pages costs far less than getting new ones.
pub struct Spill {
    store: Arc<Store>,
    spare: Mutex<Vec<Space>>,
}

/// A file, which counts towards the quota.
struct Space {
    store: Arc<Store>,
    file: SystemFile,
    size: u64,
}

/// Goes back to its [`Spill`] when it is dropped.
pub struct SpillFile {
    spill: Arc<Spill>,
    space: Option<Space>,
}

impl Spill {
    pub fn new(store: &Arc<Store>) -> Arc<Spill> {
        Arc::new(Spill { store: store.clone(), spare: Mutex::default() })
    }

    /// For a command, which has no buffer to spill beside.
    pub fn temporary() -> Arc<Spill> {
        Spill::new(&Store::at(Arc::new(SystemDisk), &std::env::temp_dir()))
    }

    /// Gives the disk space back.
    pub fn release(&self) {
        locked(&self.spare).clear();
    }

    pub fn take(self: &Arc<Spill>) -> io::Result<SpillFile> {
        let folder = self.store.root();
        let create = || {
            Ok(Space {
                store: self.store.clone(),
                file: SystemFile::new(tempfile::tempfile_in(folder).at(folder)?, folder),
                size: 0,
            })
        };
        let space: io::Result<_> = locked(&self.spare).pop().map_or_else(create, Ok);
        Ok(SpillFile { spill: self.clone(), space: Some(space?) })
    }
}

impl SpillFile {
    pub fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let space = self.space.as_mut().expect("only dropping takes it");
        let growth = (offset + bytes.len() as u64).saturating_sub(space.size);
        space.size += growth;
        space.store.count_spill(growth as i64);
        space.file.write_at(bytes, offset)
    }

    pub fn read(&self, part: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(&mut bytes, part).map(|()| bytes)
    }

    fn read_into(&self, buffer: &mut Vec<u8>, part: Range<u64>) -> io::Result<()> {
        let (file, length) =
            (&self.space.as_ref().expect("only dropping takes it").file, (part.end - part.start) as usize);
        (file as &dyn File).read_into(buffer, part.start, length)?;
        if buffer.len() == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        locked(&self.spill.spare).extend(self.space.take());
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        self.store.count_spill(-(self.size as i64));
    }
}

/// The bytes to send: `prefix`, then what is in the file, then `tail`.
pub struct Payload {
    spill: Arc<Spill>,
    prefix: Vec<u8>,
    file: Option<SpillFile>,
    spilled: u64,
    tail: Vec<u8>,
}

impl Payload {
    pub fn size(&self) -> u64 {
        (self.prefix.len() + self.tail.len()) as u64 + self.spilled
    }

    /// The first bytes of `part`, which must lie within the payload.
    pub fn first_block<'a>(&'a self, part: &Range<u64>, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let length = (part.end - part.start).min(BLOCK_BYTES as u64);
        let block = match (part.start.checked_sub(self.prefix.len() as u64), &self.file) {
            (None, _) => &self.prefix[part.start as usize..],
            (Some(offset), Some(file)) if offset < self.spilled => {
                file.read_into(buffer, offset..self.spilled.min(offset + length))?;
                buffer
            }
            (Some(offset), _) => &self.tail[(offset - self.spilled) as usize..],
        };
        Ok(&block[..block.len().min(length as usize)])
    }

    pub fn visit(&self, mut part: Range<u64>, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let mut buffer = Vec::new();
        while !part.is_empty() {
            let block = self.first_block(&part, &mut buffer)?;
            visit(block);
            part.start += block.len() as u64;
        }
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(self.spill.take()?),
        };
        file.write_at(&self.tail, self.spilled)?;
        self.spilled += self.tail.len() as u64;
        self.tail.clear();
        file.write_at(bytes, self.spilled)?;
        self.spilled += bytes.len() as u64;
        Ok(())
    }
}

impl Write for Payload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let held = self.tail.len() + bytes.len();
        // Once there is a file, a sizeable piece goes straight to it.
        let is_due = held > BLOCK_BYTES || (self.file.is_some() && held > BLOCK_BYTES / 4);
        match is_due.then(|| self.spill(bytes)) {
            Some(Ok(())) => {}
            Some(Err(error)) if held > UNSPILLED_BYTES_MAX => return Err(error),
            Some(Err(_)) | None => self.tail.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub enum Body {
    Plain(Payload),
    Gzip(Box<GzEncoder<Payload>>),
    Snappy {
        payload: Payload,
        encoder: Box<snap::raw::Encoder>,
        raw_bytes: u64,
    },
    /// `None` if ending it has failed.
    Finished(Option<Arc<Payload>>),
}

impl Body {
    pub fn new(compression: Compression, spill: &Arc<Spill>) -> Body {
        let payload = Payload { spill: spill.clone(), prefix: Vec::new(), file: None, spilled: 0, tail: Vec::new() };
        match compression {
            Compression::None => Body::Plain(payload),
            Compression::Gzip => Body::Gzip(Box::new(GzEncoder::new(payload, flate2::Compression::new(GZIP_LEVEL)))),
            Compression::Snappy => Body::Snappy { payload, encoder: Box::new(snap::raw::Encoder::new()), raw_bytes: 0 },
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Body::Finished(_) => Err(io::Error::other("it is finished")),
            Body::Plain(payload) => payload.write_all(bytes),
            Body::Gzip(encoder) => encoder.write_all(bytes),
            // A raw block is its length followed by elements. The length of the whole comes last.
            Body::Snappy { payload, encoder, raw_bytes } => bytes.chunks(SNAPPY_BLOCK_BYTES).try_for_each(|block| {
                *raw_bytes += block.len() as u64;
                payload.write_all(&encoder.compress_vec(block)?[varint(block.len() as u64).len()..])
            }),
        }
    }

    /// Ends it, unless that is done.
    pub fn finish(&mut self) -> io::Result<Arc<Payload>> {
        let payload = match std::mem::replace(self, Body::Finished(None)) {
            Body::Plain(payload) => Arc::new(payload),
            Body::Gzip(encoder) => Arc::new(encoder.finish().inspect(|_| release_compressor())?),
            Body::Snappy { payload, raw_bytes, .. } => Arc::new(Payload { prefix: varint(raw_bytes), ..payload }),
            Body::Finished(payload) => payload.ok_or_else(|| io::Error::other("it could not be finished"))?,
        };
        *self = Body::Finished(Some(payload.clone()));
        Ok(payload)
    }
}

/// A compressor's memory is aligned, and glibc often cannot fit the next one where the last was,
/// so the heap would grow by megabytes. One that is used again might not give a retry the same bytes.
fn release_compressor() {
    static RELEASED_AT: Mutex<Option<Instant>> = Mutex::new(None);
    let mut released_at = locked(&RELEASED_AT);
    if released_at.is_none_or(|at| at.elapsed() >= RELEASE_PERIOD) {
        os::release_memory();
        *released_at = Some(Instant::now());
    }
}

/// Snappy's lengths and postcard's integers are both LEB128.
fn varint(number: u64) -> Vec<u8> {
    postcard::to_stdvec(&number).expect("a Vec takes every write")
}
