//! A request body of any size in constant memory. It is compressed as it comes, and all but its
//! last part waits in a file, because a request states its length before its body.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use edgebus_core::disk::{File, IoResultExt};
use edgebus_core::store::Store;
use flate2::write::GzEncoder;

use crate::os::SystemFile;

/// Written to the file, and read back from it, at a time. A body this small never touches the disk.
const BLOCK_BYTES: usize = 128 << 10;
/// What may stay in memory while the disk is full. Deliveries are what makes room on it.
const UNSPILLED_BYTES_MAX: usize = 8 << 20;
/// Level 1 sends an eighth more; level 3 costs half as much again for a twelfth less.
const GZIP_LEVEL: u32 = 2;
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
    spare: Mutex<Option<SpillFile>>,
}

struct SpillFile {
    store: Arc<Store>,
    file: SystemFile,
    size: u64,
}

impl Spill {
    pub fn new(store: &Arc<Store>) -> Arc<Spill> {
        Arc::new(Spill { store: store.clone(), spare: Mutex::new(None) })
    }

    /// Gives the disk space back.
    pub fn release(&self) {
        self.spare().take();
    }

    fn spare(&self) -> MutexGuard<'_, Option<SpillFile>> {
        crate::locked(&self.spare)
    }

    fn take(&self) -> io::Result<SpillFile> {
        let folder = self.store.root();
        let create = || {
            Ok(SpillFile {
                store: self.store.clone(),
                file: SystemFile::new(tempfile::tempfile_in(folder).at(folder)?, folder),
                size: 0,
            })
        };
        self.spare().take().map_or_else(create, Ok)
    }
}

impl SpillFile {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let growth = (offset + bytes.len() as u64).saturating_sub(self.size);
        self.size += growth;
        self.store.count_spill(growth as i64);
        self.file.write_at(bytes, offset)
    }
}

impl Drop for SpillFile {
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

    /// Some of the bytes from `offset` on; none at the end.
    pub fn block_at<'a>(&'a self, offset: u64, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let Some(offset) = offset.checked_sub(self.prefix.len() as u64) else {
            return Ok(&self.prefix[offset as usize..]);
        };
        let Some(spill) = self.file.as_ref().filter(|_| offset < self.spilled) else {
            let rest = &self.tail[(offset - self.spilled) as usize..];
            return Ok(&rest[..rest.len().min(BLOCK_BYTES)]);
        };
        (&spill.file as &dyn File).read_into(
            buffer,
            offset,
            (self.spilled - offset).min(BLOCK_BYTES as u64) as usize,
        )?;
        if buffer.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(buffer) }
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

impl Drop for Payload {
    fn drop(&mut self) {
        if let Some(file) = self.file.take() {
            *self.spill.spare() = Some(file);
        }
    }
}

pub enum Body {
    Plain(Payload),
    Gzip(Box<GzEncoder<Payload>>),
    Snappy { payload: Payload, encoder: Box<snap::raw::Encoder>, raw_bytes: u64 },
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
            Body::Plain(payload) => payload.write_all(bytes),
            Body::Gzip(encoder) => encoder.write_all(bytes),
            // A raw block is its length followed by elements. The length of the whole comes last.
            Body::Snappy { payload, encoder, raw_bytes } => bytes.chunks(SNAPPY_BLOCK_BYTES).try_for_each(|block| {
                *raw_bytes += block.len() as u64;
                payload.write_all(&encoder.compress_vec(block)?[varint(block.len() as u64).len()..])
            }),
        }
    }

    pub fn into_bytes(self) -> io::Result<Vec<u8>> {
        let (payload, mut bytes, mut buffer) = (self.finish()?, Vec::new(), Vec::new());
        while (bytes.len() as u64) < payload.size() {
            bytes.extend_from_slice(payload.block_at(bytes.len() as u64, &mut buffer)?);
        }
        Ok(bytes)
    }

    pub fn finish(self) -> io::Result<Payload> {
        match self {
            Body::Plain(payload) => Ok(payload),
            Body::Gzip(encoder) => encoder.finish(),
            Body::Snappy { mut payload, raw_bytes, .. } => {
                payload.prefix = varint(raw_bytes);
                Ok(payload)
            }
        }
    }
}

/// Snappy's lengths and postcard's integers are both LEB128.
fn varint(number: u64) -> Vec<u8> {
    postcard::to_stdvec(&number).expect("a Vec takes every write")
}
