//! One attempt at a batch: sorting its records, and making its objects.

use std::io;
use std::ops::Range;

use edgebus_sdk::objects::{self, Spool};
use edgebus_sdk::{Record, Reject, SettingsError, clock, pipeline};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::encode::{Encoder, describe};
use crate::layout::{Layout, PartitionTime};
use crate::lead::Lead;
use crate::partition::Partitioner;
use crate::rolling::{Amount, Share};
use crate::shape::Shape;
use crate::spooled::{Reader, Spooled};
use crate::store::{Failure, Leftover, Object, Root, Store};

/// For one column. Parquet's footer waits in memory, with an entry for each column of each row group,
/// and more columns also make more groups.
const PARQUET_RECORDS_MAX: u64 = 40_000_000_000;
/// How full the largest partition's object is meant to get. The rest allows for its share to vary.
const FILL: f64 = 0.9;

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

impl Plan {
    /// Unique to the batch and to `numbers`, and the same in each retry.
    fn token(&self, numbers: [u64; 2]) -> [u8; 16] {
        let seed = [self.nonce, numbers].map(|pair| pair.map(u64::to_le_bytes));
        xxh3_128(seed.as_flattened().as_flattened()).to_le_bytes()
    }

    /// For the batch's object of this number, from 1.
    fn encoder(&self, number: u64) -> io::Result<Encoder> {
        Encoder::new(&self.layout, self.token([number, 0]))
    }

    /// Of one object, in bytes as the host counts them.
    fn limit(&self) -> Amount {
        let columns = self.layout.columns.len().max(1) as u64;
        let records = u64::from(self.layout.max_records).min(PARQUET_RECORDS_MAX / (columns * columns));
        Amount { records, bytes: self.layout.max_size }
    }
}

#[derive(Default, Deserialize, Serialize)]
pub struct Progress {
    /// Of the records that an attempt has begun to store.
    fingerprint: Option<u64>,
    objects_done: u64,
    leftover: Option<Leftover>,
}

/// What a retry goes by, if the zone of the first attempt had no name and has changed.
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
    /// The record at hand, as it is written.
    shaped: Vec<u8>,
    /// A preview has none, since it reads each record back.
    lead: Option<Lead>,
    is_preview: bool,
    spool: Spool,
    /// All records, in the spool's bytes.
    total: Amount,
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
    /// The lead's partition, and how much of that it took.
    led: (String, Amount),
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
            shaped: Vec::new(),
            lead: None,
            is_preview: objects::is_preview(),
            spool: Spool::default(),
            total: Amount::default(),
            counted_bytes: 0,
            fingerprint: records.start,
            partition: String::new(),
            left: Amount::default(),
            reader: Reader::default(),
            led: Default::default(),
            largest: Amount::default(),
            objects_begun: 0,
        })
    }

    #[inline]
    pub fn add(&mut self, record: Record<'_>) -> Result<(), Reject> {
        let Sorter { partitioner, shape, by_arrival } = &mut self.sorter;
        let time_us = record.time_us().unwrap_or_else(objects::arrival_us);
        let partition = partitioner.path(record.bytes(), if *by_arrival { objects::arrival_us() } else { time_us })?;
        self.shaped.clear();
        shape.write(&shape.select(record.bytes())?, record.origin(), time_us, &mut self.shaped);
        let (shaped, counted_bytes) =
            (Spooled { time_us, bytes: &self.shaped }, record.bytes().len() as u64 + self.overhead_bytes);
        if self.total.records == 0 && !self.is_preview {
            self.lead = Some(Lead::new(partition, self.plan.limit(), self.plan.encoder(1)));
        }
        if !self.lead.as_mut().is_some_and(|lead| lead.take(partition, shaped, counted_bytes)) {
            self.spool.add(partition, |piece| shaped.push_to(piece));
        }
        self.total += Amount { records: 1, bytes: shaped.size() };
        self.counted_bytes += counted_bytes;
        let sizes = shaped.size() ^ counted_bytes << 32;
        self.fingerprint = xxh3_64_with_seed(partition.as_bytes(), self.fingerprint.wrapping_add(sizes));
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
        if progress.fingerprint != Some(self.fingerprint) {
            if progress.fingerprint.replace(self.fingerprint).is_some() {
                pipeline::warning(
                    "a batch has changed since its last attempt; all of it is stored again, under new names",
                );
            }
            progress.objects_done = 0;
            objects::save_plan(&self.plan)?;
        }
        let earlier = self.plan.progress.leftover.take();
        earlier.iter().try_for_each(|leftover| store.clean_up(leftover))?;

        if let Some(Lead { partition, amount, encoder, .. }) = self.lead.take() {
            let path = self.begin_object(&partition);
            (self.largest, self.led) = (amount, (partition, amount));
            if !self.is_object_done() {
                self.put(store, &path, encoder.map_err(cannot_encode)?)?;
            }
        }
        while let Some(path) = self.next_spooled_object()? {
            if self.is_object_done() {
                self.read_object(|_| Ok(()))?;
                continue;
            }
            let mut encoder = self.plan.encoder(self.objects_begun).map_err(cannot_encode)?;
            self.read_object(|record| encoder.write(record))?;
            self.put(store, &path, encoder)?;
        }
        objects::set_spread(self.total.times(self.largest) * FILL);
        // A request of the earlier attempt may have been slower than the first cleaning.
        earlier.iter().try_for_each(|leftover| store.clean_up(leftover))
    }

    fn is_object_done(&self) -> bool {
        self.objects_begun <= self.plan.progress.objects_done
    }

    fn put(&mut self, store: &mut impl Store, path: &str, encoder: Encoder) -> Result<(), Failure> {
        let (body, content_type) = (encoder.finish().map_err(cannot_encode)?, self.plan.layout.content_type());
        store.put(&Object { path, content_type, body: &body }, &mut |leftover| {
            self.plan.progress.leftover = Some(leftover);
            objects::save_plan(&self.plan)
        })?;
        self.plan.progress = Progress { objects_done: self.objects_begun, leftover: None, ..self.plan.progress };
        Ok(objects::save_plan(&self.plan)?)
    }

    /// Each object's path and content, for people.
    pub fn preview(&mut self) -> Result<Vec<(String, Vec<u8>)>, String> {
        let (mut objects, layout) = (Vec::new(), self.plan.layout.clone());
        while let Some(path) = self.next_spooled_object()? {
            let mut text = String::new();
            self.read_object(|record| describe(&layout, record).map(|line| text += &line))?;
            objects.push((path, text.into_bytes()));
        }
        Ok(objects)
    }

    /// Gives its path. [`read_object`](Self::read_object) has to follow.
    fn next_spooled_object(&mut self) -> Result<Option<String>, String> {
        if self.left.records == 0 {
            let Some(group) = self.spool.next_group()? else { return Ok(None) };
            (self.partition, self.reader) = (group.key, Reader::default());
            self.left = Amount { records: group.records, bytes: group.bytes };
            let mut whole = self.left;
            if self.partition == self.led.0 {
                whole += self.led.1;
            }
            self.largest =
                Amount { records: self.largest.records.max(whole.records), bytes: self.largest.bytes.max(whole.bytes) };
        }
        Ok(Some(self.begin_object(&self.partition.clone())))
    }

    /// Gives its path.
    fn begin_object(&mut self, partition: &str) -> String {
        self.objects_begun += 1;
        let id = uuid::Builder::from_random_bytes(self.plan.token([self.fingerprint, self.objects_begun])).into_uuid();
        let Plan { closed_ms, layout: Layout { prefix, ending, .. }, root, .. } = &self.plan;
        format!("{}{partition}{prefix}{}-{id}{ending}", root.folder, closed_ms / 1000)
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
        let limit = self.plan.limit();
        let bytes = u128::from(limit.bytes) * u128::from(self.total.bytes) / u128::from(self.counted_bytes);
        Amount { bytes: (bytes as u64).max(1), ..limit }
    }
}

fn cannot_encode(error: io::Error) -> String {
    format!("cannot make the object: {error}")
}
