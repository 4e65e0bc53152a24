//! A sink's journal: its unfinished batches, and where the next one starts.
//!
//! Two files take turns, each overwritten in place. A torn write leaves the other one, and a full
//! disk does not stop the deliveries that would make room on it.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::{self, Frames};
use super::{Place, Store};
use crate::disk::{File, IoResultExt};

const SLOTS: [&str; 2] = ["a", "b"];
const RESERVED_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Journal {
    pub batches: Vec<Batch>,
    pub next: Place,
    /// Stretches of the WAL, after `next`, that were written while the sink was not configured.
    pub absences: Vec<Absence>,
    /// The dead letters before this size belong to work that will not be done again.
    pub dead_letter_bytes: u64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Batch {
    /// The entry that holds the first record, or an earlier one.
    pub offset: u64,
    pub records: Range<u64>,
    /// What the plugin fixed about the batch before its first attempt.
    pub plan: Option<Vec<u8>>,
    /// The records that the plugin itself refuses are in dead letters.
    pub screened: bool,
    /// The destination refused its last attempt, so it holds no copy that a retry must match.
    pub refused: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Absence {
    pub from: Place,
    /// `None` while it lasts.
    pub to: Option<Place>,
}

impl Journal {
    /// The WAL offsets that this sink has yet to deliver.
    pub(crate) fn needs(&self) -> Vec<Range<u64>> {
        let mut from = self.batches.iter().map(|batch| batch.offset).fold(self.next.offset, u64::min);
        let mut needs = Vec::new();
        for absence in &self.absences {
            needs.push(from..absence.from.offset);
            from = absence.to.map_or(u64::MAX, |to| to.offset);
        }
        needs.push(from..u64::MAX);
        needs.retain(|range| !range.is_empty());
        needs
    }

    /// The latest point in the WAL that the journal speaks of.
    pub fn furthest(&self) -> Place {
        self.absences.last().map_or(self.next, |absence| absence.to.unwrap_or(absence.from))
    }

    /// How many records are waiting for the sink, if the WAL ends at `end`.
    pub fn backlog(&self, end: Place) -> u64 {
        let absent = |absence: &Absence| absence.to.unwrap_or(end).record.saturating_sub(absence.from.record);
        let planned: u64 = self.batches.iter().map(|batch| batch.records.end - batch.records.start).sum();
        planned + end.record.saturating_sub(self.next.record + self.absences.iter().map(absent).sum::<u64>())
    }
}

pub struct JournalFile {
    store: Arc<Store>,
    sink: String,
    slots: Vec<(PathBuf, Arc<dyn File>)>,
    /// Of the last write that was synced. Its parity picks the slot.
    sequence: u64,
}

impl JournalFile {
    /// The sinks that have journal files.
    pub fn sinks(store: &Store) -> io::Result<BTreeSet<String>> {
        let sink = |name: String| {
            name.rsplit_once('.').filter(|(_, slot)| SLOTS.contains(slot)).map(|(sink, _)| sink.to_owned())
        };
        Ok(store.disk.names(&store.journals())?.into_iter().filter_map(sink).collect())
    }

    /// Also gives the stored journal, if there is one that can be read.
    pub fn open(store: &Arc<Store>, sink: &str) -> io::Result<(JournalFile, Option<Journal>)> {
        let (mut slots, mut stored) = (Vec::new(), Vec::new());
        for slot in SLOTS {
            let path = slot_path(store, sink, slot);
            let file = store.disk.create(&path).at(&path)?;
            stored.extend(read_slot(&path, &*file).at(&path)?);
            slots.push((path, file));
        }
        store.disk.sync_folder(&store.journals()).at(&store.journals())?;
        let (sequence, journal) = stored.into_iter().max_by_key(|(sequence, _)| *sequence).unzip();
        let file = JournalFile { store: store.clone(), sink: sink.to_owned(), slots, sequence: sequence.unwrap_or(0) };
        journal.iter().for_each(|journal| file.publish(journal));
        Ok((file, journal))
    }

    /// Makes the stored journals known to [`Store::report`], and changes nothing.
    pub(crate) fn peek_all(store: &Store) -> io::Result<()> {
        for sink in JournalFile::sinks(store)? {
            let read = |slot| {
                let file = store.disk.open(&slot_path(store, &sink, slot)).ok()?;
                Frames::whole(&*file, 0).and_then(|frames| frames.at::<(u64, Journal)>(0)).ok()?
            };
            let latest = SLOTS.into_iter().filter_map(read).max_by_key(|frame| frame.header.0);
            store.shared().journals.extend(latest.map(|frame| (sink, frame.header.1)));
        }
        Ok(())
    }

    /// Gives up the sink's backlog.
    pub fn remove(store: &Store, sink: &str) -> io::Result<()> {
        for path in SLOTS.map(|slot| slot_path(store, sink, slot)) {
            store.disk.remove(&path).found().at(&path)?;
        }
        store.disk.sync_folder(&store.journals()).at(&store.journals())
    }

    /// Gives the backlog of one sink to another, which may have taken its place since.
    pub fn hand_over(store: &Arc<Store>, from: &str, to: &str) -> io::Result<()> {
        let refuse = |why: String| Err(io::Error::other(why));
        let (_, Some(mut journal)) = JournalFile::open(store, from)? else {
            return refuse(format!("the journal of sink {from} cannot be read"));
        };
        let (mut file, successor) = JournalFile::open(store, to)?;
        if let Some(successor) = successor {
            let absence = journal.absences.last_mut().filter(|absence| absence.to.is_none());
            match absence.filter(|absence| successor.batches.is_empty() && absence.from.record <= successor.next.record)
            {
                Some(absence) => absence.to = Some(successor.next),
                None => return refuse(format!("sink {to} has to deliver its own backlog first")),
            }
            journal.absences.extend(successor.absences);
            journal.dead_letter_bytes = successor.dead_letter_bytes;
        }
        file.save(&journal)?;
        JournalFile::remove(store, from)
    }

    pub fn save(&mut self, journal: &Journal) -> io::Result<()> {
        let sequence = self.sequence + 1;
        let (path, file) = &self.slots[sequence as usize % SLOTS.len()];
        let mut bytes = Vec::new();
        frame::encode(&mut bytes, 0, &(sequence, journal), |_| {});
        file.write_at(&bytes, 0).and_then(|()| file.sync()).at(path)?;
        self.sequence = sequence;
        self.publish(journal);
        Ok(())
    }

    fn publish(&self, journal: &Journal) {
        self.store.shared().journals.insert(self.sink.clone(), journal.clone());
    }
}

fn slot_path(store: &Store, sink: &str, slot: &str) -> PathBuf {
    store.journals().join(format!("{sink}.{slot}"))
}

fn read_slot(path: &std::path::Path, file: &(dyn File + 'static)) -> io::Result<Option<(u64, Journal)>> {
    let frames = Frames::whole(file, 0)?;
    let stored = frames.at(0)?.map(|frame| frame.header);
    let mut first = [0; 8];
    file.read_at(&mut first, 0)?;
    if stored.is_none() && first != [0; 8] {
        log::warn!("{} is damaged; the sink goes by its other journal file and may repeat a batch", path.display());
    }
    if let Some(missing) = RESERVED_BYTES.checked_sub(frames.end as usize).filter(|&missing| missing > 0) {
        file.write_at(&vec![0; missing], frames.end)?;
    }
    file.sync_again(0..frames.end)?;
    Ok(stored)
}
