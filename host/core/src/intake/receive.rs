//! Records from network sources. They have no position here: their source acknowledges them once
//! they are synced, and gets them again if they are not.

use std::io;

use super::Intake;
use super::stages::{Processed, Stage};
use crate::chunk::{Chunk, NO_TIME, Oversized, Raw};
use crate::clock::Now;
use crate::store::wal::Addition;
use crate::tail::TextRules;

#[derive(Clone)]
pub struct NetworkSource {
    pub name: String,
    /// Only the encoding and the size limit apply.
    pub text: TextRules,
}

/// A chunk's place in the WAL.
#[derive(Clone, Copy)]
pub struct Receipt {
    end: u64,
    failed_syncs: u64,
}

impl Intake {
    /// Whether the network source at `index` should hand over more.
    pub fn has_room_for(&mut self, index: usize, now: Now) -> bool {
        let is_waiting =
            self.is_paused || self.is_broken() || self.retry_at.is_some_and(|retry_at| now.tick < retry_at);
        if is_waiting || self.sources[self.probation_of(index)].paused {
            return false;
        }
        self.room
            .is_free(&self.store, self.wal.bytes(), now.tick)
            .inspect_err(|error| self.fail(error, now))
            .unwrap_or(false)
    }

    /// Takes the chunk even without room, since its source may have a client waiting. Gives nothing
    /// if it is not stored, and the log says why.
    pub fn receive(&mut self, index: usize, chunk: Chunk, stages: &mut [Box<dyn Stage>], now: Now) -> Option<Receipt> {
        let is_stored =
            self.try_to_receive(index, chunk, stages, now).inspect_err(|error| self.fail(error, now)).ok()?;
        is_stored.then(|| Receipt { end: self.wal.end().offset, failed_syncs: self.failed_syncs })
    }

    fn try_to_receive(
        &mut self,
        index: usize,
        chunk: Chunk,
        stages: &mut [Box<dyn Stage>],
        now: Now,
    ) -> io::Result<bool> {
        self.save_changes(now)?;
        let (source, size) = (self.probation_of(index), (chunk.len() as u64, chunk.records.data.len() as u64));
        let raw = Raw::received(chunk, &self.network_sources[index].text);
        let processed = Processed::of(raw, stages, &mut self.crashes).map_err(io::Error::other)?;
        if !self.pass_or_pause(source, &processed) {
            return Ok(false);
        }
        self.store_processed(source, processed, Addition::default(), size, now).map(|()| true)
    }

    /// `None` if the chunk has been lost to a failed sync.
    pub fn is_synced(&self, receipt: Receipt) -> Option<bool> {
        (receipt.failed_syncs == self.failed_syncs).then(|| self.store.news().0 >= receipt.end)
    }

    /// For a client that is waiting.
    pub fn sync_now(&mut self, now: Now) {
        if let Err(error) = self.sync() {
            self.fail(&error, now);
        }
    }

    /// The defaults, for a source that is not configured.
    pub(super) fn rules_of(&self, source: &str) -> TextRules {
        let network = self.network_sources.iter().find(|other| other.name == source);
        network.map_or_else(|| self.tailer.rules_of(source), |network| network.text.clone())
    }

    /// They come after the file sources.
    fn probation_of(&self, index: usize) -> usize {
        self.sources.len() - self.network_sources.len() + index
    }
}

impl Raw {
    /// Decodes a network source's records, and takes out those that are too long.
    pub fn received(chunk: Chunk, rules: &TextRules) -> Raw {
        let record_bytes_max = rules.record_bytes_max;
        let is_plain =
            |record: &[u8]| record.len() <= record_bytes_max && encoding_rs::Encoding::for_bom(record).is_none();
        if rules.encoding == encoding_rs::UTF_8 && chunk.records.iter().all(is_plain) {
            return Raw { chunk, ..Raw::default() };
        }
        let mut raw = Raw { chunk: Chunk { origin: chunk.origin.clone(), ..Chunk::default() }, ..Raw::default() };
        for (index, bytes) in chunk.records.iter().enumerate() {
            let (id, offset) = (chunk.ids[index], chunk.offsets[index]);
            if bytes.len() > record_bytes_max {
                raw.oversized.push(Oversized {
                    id,
                    offset,
                    bytes: bytes.to_vec(),
                    continues: false,
                    context: chunk.context(index).map(|context| String::from_utf8_lossy(context).into_owned()),
                    event_time_us: chunk.time(index),
                    record_bytes_max,
                });
                continue;
            }
            let (text, is_decoded) = rules.decode(bytes);
            raw.undecoded.extend((!is_decoded).then(|| (offset, bytes.to_vec())));
            raw.chunk.push_context(chunk.context(index));
            raw.chunk.records.push(&text);
            raw.chunk.offsets.push(offset);
            raw.chunk.ids.push(id);
            raw.chunk.times.push(chunk.time(index).unwrap_or(NO_TIME));
        }
        raw
    }
}
