//! A sink's view of the WAL: synced entries only, with damage reported and passed.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::entry::{Header, decode_body};
use super::segment_path;
use crate::chunk::{Chunk, GIANT_BYTES};
use crate::disk::{File, IoResultExt};
use crate::store::frame::{Frame, Frames};
use crate::store::{Store, damage};

pub struct Entry {
    frame: Frame<Header>,
    segment: Segment,
}

impl Entry {
    pub fn header(&self) -> &Header {
        &self.frame.header
    }

    pub fn offsets(&self) -> Range<u64> {
        self.frame.address..self.frame.end
    }

    pub fn records(&self) -> Range<u64> {
        self.header().first_record..self.header().first_record + u64::from(self.header().records)
    }
}

#[derive(Clone)]
struct Segment {
    file: Arc<dyn File>,
    offsets: Range<u64>,
}

impl Segment {
    fn frames(&self) -> Frames<'_> {
        Frames { file: &*self.file, start: self.offsets.start, end: self.offsets.end }
    }
}

pub struct WalReader {
    store: Arc<Store>,
    open: Option<Segment>,
    body: Vec<u8>,
}

impl WalReader {
    pub fn new(store: &Arc<Store>) -> WalReader {
        WalReader { store: store.clone(), open: None, body: Vec::new() }
    }

    /// The first entry that starts within `offsets`, which must be synced.
    pub fn first_in(&mut self, offsets: Range<u64>) -> io::Result<Option<Entry>> {
        let mut offset = offsets.start;
        while offset < offsets.end {
            let (current, next_start) = {
                let segments = &self.store.shared().segments;
                let current = segments.range(..=offset).next_back().map(|(&start, &end)| start..end);
                (current, segments.range(offset + 1..).next().map_or(offsets.end, |(&start, _)| start))
            };
            let segment = match current.filter(|current| current.contains(&offset)) {
                Some(current) => self.open(current)?,
                None => None,
            };
            let Some(segment) = segment else {
                damage::note(&self.store, None, offset..next_start)?;
                offset = next_start;
                continue;
            };
            let frame = segment.frames().from(offset).at(&segment_path(&self.store, segment.offsets.start))?;
            let intact_from = frame.as_ref().map_or(segment.offsets.end, |frame| frame.address);
            if intact_from > offset {
                damage::note(&self.store, Some(segment.frames()), offset..intact_from)?;
            }
            match frame {
                Some(frame) => {
                    return Ok((frame.address < offsets.end).then_some(Entry { frame, segment }));
                }
                None => offset = intact_from,
            }
        }
        Ok(None)
    }

    fn open(&mut self, offsets: Range<u64>) -> io::Result<Option<Segment>> {
        let path = segment_path(&self.store, offsets.start);
        let file = match self.open.take().filter(|open| open.offsets.start == offsets.start) {
            Some(open) => Some(open.file),
            None => self.store.disk.open(&path).found().at(&path)?,
        };
        self.open = file.map(|file| Segment { file, offsets });
        Ok(self.open.clone())
    }

    /// The entry's records, unless they are damaged.
    pub fn chunk(&mut self, Entry { frame, segment }: &Entry) -> io::Result<Option<Chunk>> {
        let read = segment.frames().read_body(frame, &mut self.body);
        let intact = read.at(&segment_path(&self.store, segment.offsets.start))?;
        let chunk = intact.then(|| decode_body(&frame.header, &self.body)).flatten();
        if self.body.capacity() > GIANT_BYTES {
            self.body = Vec::new();
        }
        if chunk.is_none() {
            damage::note(&self.store, Some(segment.frames()), frame.address..frame.end)?;
        }
        Ok(chunk)
    }
}
