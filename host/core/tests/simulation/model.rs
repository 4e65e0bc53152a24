//! The destinations, and what the guarantees say they may and must see.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use edgebus_core::chunk::Id;
use edgebus_core::outbox::{Attempt, Outcome};
use fastrand::Rng;

use crate::collector::APP_FOLDER;
use crate::files::Files;
use crate::trace;

/// A line reads `WRITER-NUMBER KIND PADDING`.
pub fn kind(line: &str) -> &str {
    line.split(' ').nth(1).unwrap_or_default()
}

fn writer_and_number(line: &str) -> Option<(&str, u64)> {
    let (writer, number) = line.split(' ').next()?.split_once('-')?;
    Some((writer, number.parse().ok()?))
}

pub struct Sent {
    pub line: String,
    pub id: Id,
    /// Its number in the WAL.
    pub record: u64,
}

#[derive(Default)]
struct Destination {
    stored: BTreeSet<String>,
    /// For each record, the plan and the batch that it was last sent with.
    batches: BTreeMap<u64, (Vec<u8>, Range<u64>)>,
    acknowledged: BTreeSet<u64>,
    /// The last record that was stored, and the last whose order matters.
    last: u64,
    last_ordered: u64,
}

#[derive(Default)]
pub struct Model {
    destinations: BTreeMap<usize, Destination>,
    records: BTreeMap<String, (u64, Id)>,
    lines: BTreeMap<Id, String>,
    /// Lines that must arrive even if their files go.
    pub required: BTreeSet<String>,
    /// Out of 100 requests, how many go wrong.
    pub faults: u32,
    /// Stored state was damaged, so lines may be sent again and out of order.
    pub is_damaged: bool,
    /// A power cut may have left a hole in the WAL, after which records cannot be told by number.
    pub has_holes: bool,
}

impl Model {
    pub fn receive(
        &mut self,
        sink: usize,
        attempt: &Attempt,
        sent: &[Sent],
        random: &mut Rng,
    ) -> Result<Outcome, String> {
        let (destination, plan) = (self.destinations.entry(sink).or_default(), attempt.plan.clone().unwrap());
        for Sent { line, id, record } in sent {
            writer_and_number(line).ok_or_else(|| format!("`{line:.30}` was never written"))?;
            if self.lines.entry(*id).or_insert_with(|| line.clone()) != line {
                return Err(format!("{line:.12} shares its id with another line"));
            }
            let (first_record, first_id) = *self.records.entry(line.clone()).or_insert((*record, *id));
            let earlier = destination.batches.get(record).cloned();
            // A probe sends one record of a batch, and leaves the batch as it is.
            if attempt.records.end - attempt.records.start > 1 || earlier.is_none() {
                let is_probe = attempt.records.end - attempt.records.start == 1;
                destination
                    .batches
                    .insert(*record, (plan.clone(), if is_probe { 0..u64::MAX } else { attempt.records.clone() }));
            }
            let fault = match earlier {
                _ if self.is_damaged => continue,
                _ if first_id != *id => "changed its id",
                _ if self.has_holes => continue,
                _ if first_record != *record => "entered the WAL twice",
                _ if destination.acknowledged.contains(record) => "was sent again after it was acknowledged",
                Some((earlier_plan, _)) if earlier_plan != plan => "was retried with another plan",
                Some((_, batch)) if attempt.records.start < batch.start || attempt.records.end > batch.end => {
                    "was retried in a larger batch"
                }
                _ => continue,
            };
            return Err(format!("{line:.12} {fault}"));
        }

        let fault = (random.u32(..100) < self.faults).then(|| random.u8(..4));
        let (stores, outcome) = match fault {
            _ if sent.iter().any(|sent| kind(&sent.line) == "poison") => {
                (false, Outcome::Rejected("poison".to_owned()))
            }
            Some(0) => (true, Outcome::Retry("the reply was lost".to_owned())),
            Some(1) => (false, Outcome::Blocked("unknown APPID".to_owned())),
            Some(2) if attempt.records.end - attempt.records.start > 1 => (false, Outcome::TooLarge("413".to_owned())),
            Some(_) => (false, Outcome::Retry("503".to_owned())),
            None => (true, Outcome::Delivered),
        };
        if matches!(outcome, Outcome::Rejected(_) | Outcome::TooLarge(_)) {
            // What was refused is not at the destination, so it may be planned anew.
            attempt.records.clone().for_each(|record| _ = destination.batches.remove(&record));
        }
        trace!("  sink {sink} sends {:?}: {outcome:?}", attempt.records);
        for Sent { line, record, .. } in sent.iter().filter(|_| stores) {
            let is_ordered = kind(line) == "user";
            let passed_by = if is_ordered { destination.last } else { destination.last_ordered };
            if destination.stored.insert(line.clone()) && *record < passed_by && !self.is_damaged && !self.has_holes {
                return Err(format!("{line:.12} was overtaken, though order matters"));
            }
            destination.last = destination.last.max(*record);
            destination.last_ordered = destination.last_ordered.max(if is_ordered { *record } else { 0 });
        }
        Ok(outcome)
    }

    pub fn acknowledge(&mut self, sink: usize, records: Range<u64>) {
        self.destinations.entry(sink).or_default().acknowledged.extend(records);
    }

    /// Comes once all that can be delivered is.
    pub fn check_end(&mut self, sinks: usize, files: &Files) -> Result<(), String> {
        let intake = Self::dead_letters(files, "intake");
        for sink in 0..sinks {
            let own = Self::dead_letters(files, &format!("sink-{sink}"));
            let stored = &self.destinations.entry(sink).or_default().stored;
            for line in &self.required {
                let place = match kind(line) {
                    "bad" | "long" => &intake,
                    "unfit" | "poison" => &own,
                    _ => stored,
                };
                if !place.contains(line) {
                    return Err(format!("{line:.12} is lost to sink {sink}"));
                }
            }
        }
        let mut in_wal_order: Vec<_> = self.records.iter().map(|(line, (record, _))| (record, line)).collect();
        in_wal_order.sort();
        let mut latest = BTreeMap::new();
        for (writer, number) in in_wal_order.iter().filter_map(|(_, line)| writer_and_number(line)) {
            if latest.insert(writer, number).is_some_and(|previous| previous > number)
                && !self.has_holes
                && !self.is_damaged
            {
                return Err(format!("{writer}-{number} entered the WAL out of order"));
            }
        }
        Ok(())
    }

    fn dead_letters(files: &Files, name: &str) -> BTreeSet<String> {
        let path = Path::new(APP_FOLDER).join(format!("dead-letters/{name}.ndjson"));
        let text = files
            .names
            .get(&path)
            .map(|inode| String::from_utf8_lossy(&inode.content().bytes).into_owned())
            .unwrap_or_default();
        let (mut lines, mut parts) = (BTreeSet::new(), BTreeMap::<_, String>::new());
        for letter in text.lines().filter_map(|letter| serde_json::from_str::<serde_json::Value>(letter).ok()) {
            let (record, offset) = (letter["record"].as_str().unwrap_or_default(), letter["offset"].as_u64().unwrap());
            let generation = letter["generation"].to_string();
            let line = parts.remove(&(generation.clone(), offset)).unwrap_or_default() + record;
            if letter["continues"] == true {
                parts.insert((generation, offset + record.len() as u64), line);
            } else {
                lines.insert(line);
            }
        }
        lines
    }
}
