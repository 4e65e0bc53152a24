//! Finding where the log ends, after a stop of any kind.

use std::io;
use std::sync::Arc;

use super::entry::Header;
use super::spans::Spans;
use super::{Wal, segment_path};
use crate::disk::IoResultExt;
use crate::store::frame::{Frame, Frames};
use crate::store::state::Span;
use crate::store::{Place, Store, damage};

impl Wal {
    /// Finds the segments. Comes before anything else reads the store.
    pub fn discover(store: &Store) -> io::Result<()> {
        for name in store.disk.names(&store.wal())? {
            if let Ok(start) = u64::from_str_radix(&name, 16) {
                let path = segment_path(store, start);
                let size = store.disk.stat(&path).at(&path)?.size;
                store.shared().segments.insert(start, start + size);
            }
        }
        Ok(())
    }

    /// Visits the entries from `checkpoint` on, and changes nothing.
    pub fn peek(store: &Store, checkpoint: Place, mut visit: impl FnMut(Header)) -> io::Result<()> {
        let (segments, mut end) = (store.shared().segments.clone(), checkpoint);
        for &start in segments.range(checkpoint.offset..).map(|(start, _)| start) {
            let path = segment_path(store, start);
            let scanned = Frames::whole(&*store.disk.open(&path).at(&path)?, start).at(&path)?.scan(|frame| {
                end = place_after(&frame);
                visit(frame.header);
            });
            scanned.at(&path)?;
        }
        store.shared().synced = end;
        Ok(())
    }

    /// Replays the entries from `checkpoint` on, and cuts off a damaged end. `replay` is told whether
    /// damage comes just before an entry, and gives back the spans that are missing there. New entries
    /// go after `floor`.
    pub fn recover(
        store: &Arc<Store>,
        checkpoint: Place,
        floor: Place,
        mut replay: impl FnMut(Header, bool) -> Vec<Span>,
    ) -> io::Result<Wal> {
        let mut starts: Vec<u64> =
            store.shared().segments.range(checkpoint.offset..).map(|(&start, _)| start).collect();
        // A roll was cut short. It is done again, or the segment before would get no summary.
        if let [_, .., last] = starts[..]
            && is_blank(store, last).at(&segment_path(store, last))?
        {
            store.disk.remove(&segment_path(store, last)).at(&segment_path(store, last))?;
            store.shared().segments.remove(&last);
            starts.pop();
        }
        if starts.is_empty() {
            starts.push(checkpoint.offset);
        }
        let (mut end, mut surely_synced, mut last) = (checkpoint, 0, None);
        for start in starts {
            let path = segment_path(store, start);
            let (file, mut spans) = (store.disk.create(&path).at(&path)?, Spans::default());
            end.offset = start;
            let scanned = Frames::whole(&*file, start).at(&path)?.scan::<Header>(|frame| {
                let follows_damage = frame.address > end.offset;
                end = place_after(&frame);
                surely_synced = frame.address - frame.header.unsynced_bytes;
                frame
                    .header
                    .span
                    .into_iter()
                    .chain(replay(frame.header, follows_damage))
                    .for_each(|span| spans.add(span));
            });
            scanned.at(&path)?;
            last = Some((start, file, spans));
        }
        let (start, file, spans) = last.expect("there is a segment");
        let path = segment_path(store, start);
        cut_tail(store, Frames::whole(&*file, start).at(&path)?, end.offset).at(&path)?;
        // The last process may have died between a write and its sync.
        file.sync_again(surely_synced.saturating_sub(start)..end.offset - start).at(&path)?;
        store.disk.sync_folder(&store.wal()).at(&path)?;

        end.record = end.record.max(floor.record);
        Ok(Wal::resume(store, (start, file, spans), end, floor))
    }
}

fn place_after(frame: &Frame<Header>) -> Place {
    Place { offset: frame.end, record: frame.header.first_record + u64::from(frame.header.records) }
}

fn is_blank(store: &Store, start: u64) -> io::Result<bool> {
    Ok(Frames::whole(&*store.disk.open(&segment_path(store, start))?, start)?.from::<Header>(start)?.is_none())
}

fn cut_tail(store: &Store, whole: Frames<'_>, intact_end: u64) -> io::Result<()> {
    let segment = Frames { end: whole.stale_from(intact_end)?, ..whole };
    if intact_end < segment.end {
        // The copy is a courtesy. A full disk must not keep the log from opening.
        let copy = match damage::keep_tail(store, segment, intact_end) {
            Ok(path) => format!("a copy is kept in {}", path.display()),
            Err(error) => format!("no copy could be kept ({error})"),
        };
        log::warn!(
            "{}: the last {} bytes are cut short or damaged, as after a crash mid-write; {copy}. \
             Truncating to {} bytes and reading their lines again",
            segment_path(store, segment.start).display(),
            segment.end - intact_end,
            intact_end - segment.start,
        );
    }
    if intact_end < whole.end {
        whole.file.set_size(intact_end - whole.start)?;
    }
    Ok(())
}
