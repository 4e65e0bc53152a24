//! Appending, syncing and deleting.

use std::io;
use std::sync::Arc;

use super::entry::{Addition, Header, Summary, encode_body};
use super::segment_path;
use super::spans::Spans;
use crate::chunk::{Chunk, GIANT_BYTES};
use crate::clock::Now;
use crate::disk::{File, IoResultExt};
use crate::store::frame::{self, Frames};
use crate::store::journal::Journal;
use crate::store::state::Span;
use crate::store::{Place, Store};

/// A segment is closed at this many spans, which bounds its summary.
const SPANS_MAX: usize = 4096;

pub struct Wal {
    store: Arc<Store>,
    file: Arc<dyn File>,
    /// The open segment's first offset.
    start: u64,
    written: Place,
    synced: Place,
    /// What went into the open segment: the synced part, and the rest.
    spans: Spans,
    unsynced_spans: Vec<Span>,
    /// A failed write or sync may have left bytes after `written`.
    has_debris: bool,
    /// The size of the open segment's file, if that is a spent segment's and still has some of its bytes.
    stale_bytes: u64,
    /// The next segment must start here, before anything more is appended.
    roll_to: Option<u64>,
    sealed_bytes: u64,
    frame: Vec<u8>,
}

impl Wal {
    /// Goes on at `end`, in the last segment. New entries go after `floor`.
    pub(super) fn resume(store: &Arc<Store>, last: (u64, Arc<dyn File>, Spans), end: Place, floor: Place) -> Wal {
        let (start, file, spans) = last;
        let mut shared = store.shared();
        shared.segments.insert(start, end.offset);
        shared.synced = end;
        Wal {
            store: store.clone(),
            file,
            start,
            written: end,
            synced: end,
            spans,
            unsynced_spans: Vec::new(),
            has_debris: false,
            stale_bytes: 0,
            roll_to: (floor.offset > end.offset).then_some(floor.offset),
            sealed_bytes: shared.segments.range(..start).map(|(start, end)| end - start).sum(),
            frame: Vec::new(),
        }
    }

    pub fn end(&self) -> Place {
        self.written
    }

    pub fn segment_start(&self) -> u64 {
        self.start
    }

    pub fn bytes(&self) -> u64 {
        self.sealed_bytes + self.stale_bytes.max(self.written.offset - self.start)
    }

    pub fn unsynced_bytes(&self) -> u64 {
        self.written.offset - self.synced.offset
    }

    /// After an error the entry is not in the log, and those before it still are.
    pub fn append(&mut self, addition: Addition, dead_letter_bytes: u64, now: Now) -> io::Result<()> {
        assert!(self.roll_to.is_none(), "the intake rolls first");
        self.clear_debris()?;
        let Addition { mut chunk, span, changes, compress } = addition;
        let origin = std::mem::take(&mut chunk.origin);
        let header = Header { dead_letter_bytes, origin, span, changes, ..self.header(&chunk, now) };
        frame::encode(&mut self.frame, self.written.offset, &header, |body| encode_body(&chunk, compress, body));
        let written = write_frame(&*self.file, self.start, self.written.offset, &self.frame, self.stale_bytes);
        self.has_debris = written.is_err();
        written.at(&segment_path(&self.store, self.start))?;
        self.written.offset += self.frame.len() as u64;
        self.written.record += chunk.len() as u64;
        self.unsynced_spans.extend(span);
        if self.frame.capacity() > GIANT_BYTES * 2 {
            self.frame = Vec::new();
        }
        Ok(())
    }

    fn header(&self, chunk: &Chunk, now: Now) -> Header {
        Header {
            first_record: self.written.record,
            records: chunk.len() as u32,
            record_bytes: chunk.records.data.len() as u32,
            written_ms: now.unix_ms,
            unsynced_bytes: self.unsynced_bytes(),
            ..Header::default()
        }
    }

    /// After an error nothing since the last sync is in the log: the system may have dropped those
    /// pages, and a second sync would not say so.
    pub fn sync(&mut self) -> io::Result<()> {
        let spans = std::mem::take(&mut self.unsynced_spans);
        if let Err(error) = self.file.sync() {
            (self.written, self.has_debris) = (self.synced, true);
            // Now if it can be done, so that a restart does not find those entries in the cache.
            let _ = self.clear_debris();
            return Err(error).at(&segment_path(&self.store, self.start));
        }
        spans.into_iter().for_each(|span| self.spans.add(span));
        self.publish();
        Ok(())
    }

    fn publish(&mut self) {
        self.synced = self.written;
        let mut shared = self.store.shared();
        shared.segments.insert(self.start, self.synced.offset);
        shared.synced = self.synced;
    }

    fn clear_debris(&mut self) -> io::Result<()> {
        if self.has_debris {
            // A sync that fails here would drop unsynced entries unnoticed, so `sync` does that one.
            self.file.set_size(self.written.offset - self.start).at(&segment_path(&self.store, self.start))?;
            if self.unsynced_bytes() == 0 {
                self.file.sync().at(&segment_path(&self.store, self.start))?;
            }
            (self.has_debris, self.stale_bytes) = (false, 0);
        }
        Ok(())
    }

    /// Cuts off what the open segment's file still holds of a spent one.
    pub fn trim(&mut self) -> io::Result<()> {
        self.has_debris |= self.stale_bytes > 0;
        self.clear_debris()
    }

    pub fn must_roll(&self, segment_bytes_max: u64) -> bool {
        self.roll_to.is_some()
            || self.written.offset - self.start >= segment_bytes_max
            || self.spans.len() + self.unsynced_spans.len() >= SPANS_MAX
    }

    /// Starts a new segment, in the file of a `spent` one if that is given: writing over cached pages and
    /// allotted blocks costs far less than getting new ones. Everything must be synced.
    pub fn roll(&mut self, spent: Option<u64>, dead_letter_bytes: u64, now: Now) -> io::Result<()> {
        assert_eq!(self.written, self.synced, "the intake syncs first");
        self.trim()?;
        // From here a file of that name may exist, so the old segment must not grow past it.
        let start = *self.roll_to.get_or_insert(self.written.offset);
        let summary = Some(Summary { segment: self.start, spans: self.spans.to_vec() });
        let header = Header { dead_letter_bytes, summary, ..self.header(&Chunk::default(), now) };
        frame::encode(&mut self.frame, start, &header, |_| {});

        let path = segment_path(&self.store, start);
        if let Some(spent) = spent {
            self.store.disk.rename(&segment_path(&self.store, spent), &path).found().at(&path)?;
            self.forget_segment(spent);
        }
        let file = self.store.disk.create(&path).at(&path)?;
        // Before the write, so that a power cut cannot leave new bytes under the old name.
        self.store.disk.sync_folder(&self.store.wal()).at(&path)?;
        let stale_bytes = file.stat().at(&path)?.size;
        write_frame(&*file, start, start, &self.frame, stale_bytes).and_then(|()| file.sync()).at(&path)?;
        self.sealed_bytes = self.bytes();
        (self.file, self.start, self.spans, self.roll_to) = (file, start, Spans::default(), None);
        self.stale_bytes = stale_bytes;
        self.written.offset = start + self.frame.len() as u64;
        self.publish();
        Ok(())
    }

    /// The segments before `checkpoint` that no sink needs.
    pub fn spent_segments(&self, checkpoint: u64) -> Vec<u64> {
        let shared = self.store.shared();
        let needs: Vec<_> = shared.journals.values().flat_map(Journal::needs).collect();
        let needed = |start: u64, end: u64| needs.iter().any(|need| need.start < end && start < need.end);
        let closed = shared.segments.range(..checkpoint.min(self.start));
        closed.filter(|&(&start, &end)| !needed(start, end)).map(|(&start, _)| start).collect()
    }

    pub fn delete_segment(&mut self, start: u64) -> io::Result<()> {
        let path = segment_path(&self.store, start);
        self.store.disk.remove(&path).found().at(&path)?;
        self.forget_segment(start);
        Ok(())
    }

    fn forget_segment(&mut self, start: u64) {
        self.sealed_bytes -= self.store.shared().segments.remove(&start).map_or(0, |end| end - start);
    }

    /// The spans that the segment around `offset` has lost, and whether they are known to be all.
    /// Everything must be synced.
    pub fn lost_spans(&self, offset: u64) -> io::Result<(Vec<Span>, bool)> {
        let next = self.store.shared().segments.range(offset + 1..).next().map(|(&start, _)| start);
        let summary = match next {
            None => Some(Summary { segment: self.start, spans: self.spans.to_vec() }),
            Some(next) => {
                self.read(next, |frames| frames.at::<Header>(next))?.flatten().and_then(|first| first.header.summary)
            }
        };
        let Some(Summary { segment, spans }) = summary else { return Ok((Vec::new(), false)) };
        let mut lost = Spans::default();
        spans.into_iter().for_each(|span| lost.add(span));
        self.read(segment, |frames| {
            frames.scan::<Header>(|frame| frame.header.span.into_iter().for_each(|span| lost.remove(span)))
        })?;
        Ok((lost.to_vec(), segment <= offset))
    }

    fn read<T>(&self, start: u64, read: impl FnOnce(Frames<'_>) -> io::Result<T>) -> io::Result<Option<T>> {
        let path = segment_path(&self.store, start);
        let file = self.store.disk.open(&path).found().at(&path)?;
        file.map(|file| read(Frames::whole(&*file, start)?)).transpose().at(&path)
    }
}

/// Into a segment's file whose first `stale_bytes` were a spent segment's.
fn write_frame(file: &dyn File, start: u64, address: u64, frame: &[u8], stale_bytes: u64) -> io::Result<()> {
    let end = address + frame.len() as u64;
    // The mark comes first, so that it also bounds a frame that a kill cuts short.
    if end - start < stale_bytes {
        file.write_at(&frame::end_mark(end), end - start)?;
    }
    file.write_at(frame, address - start)
}
