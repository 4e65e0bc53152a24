//! One attempt at a batch: sorting its records, and making its objects.

use std::io;
use std::ops::Range;

use edgebus_sdk::objects::{self, Spool};
use edgebus_sdk::{Record, Reject, SettingsError, clock, pipeline};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::encode::{Encoder, describe};
use crate::layout::{Layout, PartitionTime};
use crate::partition::Partitioner;
use crate::rolling::{Amount, Share};
use crate::shape::Shape;
use crate::spooled::{self, Reader, Spooled};
use crate::store::{Failure, Leftover, Object, Root, Store};

/// For one column. Parquet's footer waits in memory, with an entry for each column of each row group,
/// and more columns also make more groups.
const PARQUET_RECORDS_MAX: u64 = 40_000_000_000;

#[derive(Deserialize, Serialize)]
pub struct Plan {
    pub nonce: [u64; 2],
    pub closed_ms: u64,
    pub layout: Layout,
    /// See [`machine_offset`].
    pub machine_offset: i32,
    /// The folder is part of the objects' names, so a retry keeps it if it can.
    pub root: Root,
    pub progress: Progress,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Progress {
    /// Of the records that `objects_done` counts for.
    fingerprint: u64,
    objects_done: u64,
    leftover: Option<Leftover>,
}

/// A retry can run in another zone, as a service may after a shell, and must still make the same objects.
pub fn machine_offset(unix_ms: u64) -> i32 {
    clock::zone_span_at("", (unix_ms / 1000) as i64).map_or(0, |span| span.offset_seconds)
}

/// What a layout does to each record.
pub struct Sorter {
    pub partitioner: Partitioner,
    pub shape: Shape,
    pub by_arrival: bool,
}

impl Sorter {
    pub fn new(layout: &Layout) -> Result<Sorter, SettingsError> {
        let by_arrival = layout.partition_time == PartitionTime::Arrival;
        Ok(Sorter { partitioner: Partitioner::new(layout)?, shape: Shape::new(layout)?, by_arrival })
    }
}

pub struct Attempt {
    plan: Plan,
    sorter: Sorter,
    spool: Spool,
    spooled: Amount,
    /// The records' bytes as the host counted them towards `max_size`.
    counted_bytes: u64,
    overhead_bytes: u64,
    /// Of all that decides where objects begin. It is part of their names, so that if a damaged buffer
    /// or a new time zone changes the batch, no name gets other bytes and no record is passed over.
    fingerprint: u64,
    /// The partition that is being read, and what is left of it.
    partition: String,
    left: Amount,
    reader: Reader,
    largest: Amount,
    objects_begun: u64,
}

impl Attempt {
    pub fn new(mut plan: Plan, records: Range<u64>) -> Result<Attempt, String> {
        if plan.layout.time_zone.is_none() && plan.machine_offset != machine_offset(plan.closed_ms) {
            let (sign, minutes) = (if plan.machine_offset < 0 { '-' } else { '+' }, plan.machine_offset.abs() / 60);
            plan.layout.time_zone = Some(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60));
        }
        let sorter = Sorter::new(&plan.layout).map_err(|error| format!("this batch's layout: {}", error.message))?;
        Ok(Attempt {
            plan,
            overhead_bytes: sorter.shape.overhead_bytes().into(),
            sorter,
            spool: Spool::default(),
            spooled: Amount::default(),
            counted_bytes: 0,
            fingerprint: records.start,
            partition: String::new(),
            left: Amount::default(),
            reader: Reader::default(),
            largest: Amount::default(),
            objects_begun: 0,
        })
    }

    #[inline]
    pub fn add(&mut self, record: Record<'_>) -> Result<(), Reject> {
        let Sorter { partitioner, shape, by_arrival } = &mut self.sorter;
        let time_us = record.time_us().unwrap_or_else(objects::arrival_us);
        let partition = partitioner.path(record.bytes(), if *by_arrival { objects::arrival_us() } else { time_us })?;
        let (selected, mut size) = (shape.select(record.bytes())?, 0);
        self.spool.add(partition, |out| {
            size = spooled::push(out, time_us, |out| shape.write(&selected, record.origin(), time_us, out));
        });
        self.spooled = Amount { records: self.spooled.records + 1, bytes: self.spooled.bytes + size };
        self.counted_bytes += record.bytes().len() as u64 + self.overhead_bytes;
        self.fingerprint = xxh3_64_with_seed(partition.as_bytes(), self.fingerprint.wrapping_add(size));
        Ok(())
    }

    pub fn upload(mut self, store: &mut impl Store) -> Result<(), Failure> {
        let root = store.root();
        if self.plan.root.space != root.space {
            (self.plan.root, self.plan.progress.leftover) = (root.clone(), None);
        }
        let result = self.upload_to_planned_root(store);
        if matches!(result, Err(Failure::Denied(_))) && self.plan.root != root {
            if let Some(Leftover { path, .. }) = self.plan.progress.leftover.take() {
                pipeline::warning(&format!(
                    "if an earlier attempt has stored {path}, its records are now stored twice"
                ));
            }
            self.plan.root = root;
            objects::save_plan(&self.plan)?;
            return result
                .map_err(|failure| format!("{}; this batch now follows the new `url`", failure.reason()).into());
        }
        result
    }

    fn upload_to_planned_root(&mut self, store: &mut impl Store) -> Result<(), Failure> {
        let progress = &mut self.plan.progress;
        if progress.fingerprint != self.fingerprint && progress.objects_done > 0 {
            pipeline::warning("a batch has changed since its last attempt; all of it is stored again, under new names");
            progress.objects_done = 0;
        }
        progress.fingerprint = self.fingerprint;
        let earlier = progress.leftover.take();
        earlier.iter().try_for_each(|leftover| store.clean_up(leftover))?;

        while let Some((path, id)) = self.next_object()? {
            if self.objects_begun <= self.plan.progress.objects_done {
                self.read_object(|_| Ok(()))?;
                continue;
            }
            let mut encoder = Encoder::new(&self.plan.layout, id.into_bytes()).map_err(cannot_encode)?;
            self.read_object(|record| encoder.write(record))?;
            let (body, content_type) = (encoder.finish().map_err(cannot_encode)?, self.plan.layout.content_type());
            store.put(&Object { path: &path, content_type, body: &body }, &mut |leftover| {
                self.plan.progress.leftover = Some(leftover);
                objects::save_plan(&self.plan)
            })?;
            self.plan.progress = Progress { objects_done: self.objects_begun, leftover: None, ..self.plan.progress };
            objects::save_plan(&self.plan)?;
        }
        objects::set_spread(self.spooled.times(self.largest).clamp(1, u32::MAX.into()) as u32);
        // A request of the earlier attempt may have been slower than the first cleaning.
        earlier.iter().try_for_each(|leftover| store.clean_up(leftover))
    }

    /// Each object's path and content, for people.
    pub fn preview(&mut self) -> Result<Vec<(String, Vec<u8>)>, String> {
        let (mut objects, layout) = (Vec::new(), self.plan.layout.clone());
        while let Some((path, _)) = self.next_object()? {
            let mut text = String::new();
            self.read_object(|record| describe(&layout, record).map(|line| text += &line))?;
            objects.push((path, text.into_bytes()));
        }
        Ok(objects)
    }

    /// Gives its path and id. [`read_object`](Self::read_object) has to follow.
    fn next_object(&mut self) -> Result<Option<(String, Uuid)>, String> {
        if self.left.records == 0 {
            let Some(group) = self.spool.next_group()? else { return Ok(None) };
            (self.partition, self.reader) = (group.key, Reader::default());
            self.left = Amount { records: group.records, bytes: group.bytes };
            self.largest =
                Amount { records: self.largest.records.max(group.records), bytes: self.largest.bytes.max(group.bytes) };
        }
        self.objects_begun += 1;
        let Plan { nonce, closed_ms, layout: Layout { prefix, ending, .. }, root, .. } = &self.plan;
        let seed = [nonce[0], nonce[1], self.fingerprint, self.objects_begun].map(u64::to_le_bytes);
        let id = uuid::Builder::from_random_bytes(xxh3_128(seed.as_flattened()).to_le_bytes()).into_uuid();
        Ok(Some((format!("{}{}{prefix}{}-{id}{ending}", root.folder, self.partition, closed_ms / 1000), id)))
    }

    fn read_object(&mut self, mut visit: impl FnMut(Spooled<'_>) -> io::Result<()>) -> Result<(), String> {
        let mut share = Share::of(self.left, self.limit());
        while !share.is_full() {
            let record = self.reader.peek(&mut self.spool)?;
            let size = record.size();
            if !share.take(size) {
                break;
            }
            visit(record).map_err(cannot_encode)?;
            self.reader.advance(size);
        }
        self.left =
            Amount { records: self.left.records - share.taken.records, bytes: self.left.bytes - share.taken.bytes };
        Ok(())
    }

    /// In the spool's bytes. A batch that the host closed at `max_size` thus fits in one object.
    fn limit(&self) -> Amount {
        let Layout { max_size, max_records, .. } = self.plan.layout;
        let bytes = u128::from(max_size) * u128::from(self.spooled.bytes) / u128::from(self.counted_bytes);
        let columns = self.plan.layout.columns.len().max(1) as u64;
        Amount {
            records: u64::from(max_records).min(PARQUET_RECORDS_MAX / (columns * columns)),
            bytes: (bytes as u64).max(1),
        }
    }
}

fn cannot_encode(error: io::Error) -> String {
    format!("cannot make the object: {error}")
}
