//! The real intake and outboxes, driven as the host drives them, with plugins of a few lines.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use edgebus_core::chunk::{Chunk, Reject};
use edgebus_core::clock::Now;
use edgebus_core::intake::{Intake, IntakeSettings, Output, Pace, Stage, StageError};
use edgebus_core::outbox::{Attempt, Batching, Outbox, Outcome};
use edgebus_core::store::Store;
use edgebus_core::tail::{FileSource, Pattern, TailerSettings, TextRules};
use fastrand::Rng;

use crate::disk::SimDisk;
use crate::model::{Model, Sent, kind};
use crate::trace;
use crate::writers::RECORD_BYTES_MAX;

pub const APP_FOLDER: &str = "/data/app";

/// Drops headers, and refuses bad lines.
struct Parser;

impl Stage for Parser {
    fn name(&self) -> &str {
        "parser"
    }

    fn process(&mut self, input: &mut Chunk) -> Result<Output, StageError> {
        let mut output = Output::default();
        let label =
            |index| String::from_utf8_lossy(input.records.get(index)).split(' ').next().unwrap_or_default().to_owned();
        trace!(
            "    read {} to {} from {} at {}",
            label(0),
            label(input.len() - 1),
            input.origin.name,
            input.offsets[0]
        );
        for (line, index) in input.records.iter().zip(0..).filter(|(line, _)| !line.starts_with(b"#")) {
            let line = str::from_utf8(line).unwrap_or("binary bad");
            if kind(line) == "bad" {
                output.rejects.push(Reject { index, reason: "bad".to_owned() });
            } else {
                output.records.push(line.as_bytes());
                output.inputs.push(index);
            }
        }
        Ok(output)
    }
}

pub struct Settings {
    pub sinks: usize,
    pub quota_bytes: u64,
}

struct Sink {
    outbox: Outbox,
    parallel: usize,
    flying: Vec<(Attempt, Outcome)>,
}

pub struct Collector {
    disk: SimDisk,
    intake: Intake,
    stages: [Box<dyn Stage>; 1],
    sinks: Vec<Sink>,
    /// Without notifications, polling has to find everything.
    is_notified: bool,
    /// A survey is due by then.
    by: edgebus_core::clock::Tick,
}

impl Collector {
    /// What does not have to stay the same from run to run is drawn anew.
    pub fn start(disk: &SimDisk, settings: &Settings, random: &mut Rng) -> io::Result<Collector> {
        let (patterns, now) = {
            let machine = disk.machine();
            (
                machine.writers.iter().map(|writer| Pattern::new(Path::new("/"), &writer.pattern()).unwrap()).collect(),
                machine.now(),
            )
        };
        let text = TextRules { record_bytes_max: RECORD_BYTES_MAX, ..TextRules::default() };
        let source =
            FileSource { name: "logs".to_owned(), patterns, exclusions: Vec::new(), start_at_end: false, text };
        let open_files_max = if random.bool() { 128 } else { 4 };
        let tailer =
            TailerSettings { sources: vec![source], data_dir: "/data".into(), open_files_max, seed: random.u64(..) };
        let sinks = (0..settings.sinks).map(|sink| sink.to_string()).collect();
        let store = Store::create(Arc::new(disk.clone()), Path::new(APP_FOLDER))?;
        let (intake, states) = Intake::open(
            &store,
            IntakeSettings { tailer, network_sources: Vec::new(), sinks, quota_bytes: settings.quota_bytes },
            now,
        )?;
        let is_notified = random.u8(..4) > 0;
        trace!("started: {open_files_max} open files, notified {is_notified}");
        let sink = |state| {
            let interval = Duration::from_millis(random.u64(..500));
            let batching =
                Batching { records_max: random.u64(1..60), bytes_max: 4000, record_overhead_bytes: 1, interval };
            Sink {
                outbox: Outbox::new(state, batching, random.u64(..)),
                parallel: random.usize(1..4),
                flying: Vec::new(),
            }
        };
        let sinks = states.into_iter().map(sink).collect();
        Ok(Collector { disk: disk.clone(), intake, stages: [Box::new(Parser)], sinks, is_notified, by: now.tick })
    }

    fn now(&self) -> Now {
        self.disk.machine().now()
    }

    /// Says whether there is more to do at once.
    pub fn step_intake(&mut self) -> bool {
        let now = self.now();
        let has_news =
            self.is_notified && !self.disk.machine().files.events.is_empty() && now.tick >= self.intake.survey_at();
        if now.tick < self.by && !has_news {
            return false;
        }
        if now.tick >= self.intake.survey_at() {
            trace!("survey at {:?}", now.tick);
            let events = std::mem::take(&mut self.disk.machine().files.events);
            events
                .iter()
                .filter(|_| self.is_notified)
                .for_each(|(path, name_changed)| self.intake.tailer().notice(path, *name_changed));
        }
        let pace = self.intake.step(&mut self.stages, now);
        self.by = if let Pace::Idle { by } = pace { by } else { now.tick };
        pace == Pace::Busy
    }

    /// Whether every log is read, as far as the collector knows.
    pub fn is_read_up(&mut self) -> bool {
        !self.intake.tailer().has_unread()
    }

    pub fn has_backlog(&self) -> bool {
        self.sinks.iter().any(|sink| sink.outbox.backlog() > 0)
    }

    /// Starts a request or ends one. Says whether it did either.
    pub fn step_sink(&mut self, index: usize, model: &mut Model, random: &mut Rng) -> Result<bool, String> {
        let (now, sink) = (self.now(), &mut self.sinks[index]);
        let may_start = sink.flying.len() < sink.parallel && (sink.flying.is_empty() || random.bool());
        let Some(mut attempt) = may_start.then(|| sink.outbox.poll(now, false)).flatten() else {
            return Ok(self.end_request(index, model, random));
        };
        attempt.plan.get_or_insert_with(|| random.u64(..).to_le_bytes().to_vec());
        match fill(&mut sink.outbox, &mut attempt, now) {
            Ok(sent) if sink.outbox.clear_to_send(&attempt) && !self.disk.machine().is_dead() => {
                let outcome = model.receive(index, &attempt, &sent, random)?;
                sink.flying.push((attempt, outcome));
            }
            Ok(_) => sink.outbox.finish(attempt, Outcome::NotSent, now),
            Err(error) => sink.outbox.finish(attempt, Outcome::Retry(error.to_string()), now),
        }
        Ok(true)
    }

    fn end_request(&mut self, index: usize, model: &mut Model, random: &mut Rng) -> bool {
        let (now, sink) = (self.now(), &mut self.sinks[index]);
        if sink.flying.is_empty() {
            return false;
        }
        let (attempt, outcome) = sink.flying.swap_remove(random.usize(..sink.flying.len()));
        let (records, is_delivered) = (attempt.records.clone(), outcome == Outcome::Delivered);
        sink.outbox.finish(attempt, outcome, now);
        let machine = self.disk.machine();
        if is_delivered && !machine.is_dead() && machine.errors == 0 {
            model.acknowledge(index, records);
        }
        true
    }

    pub fn stop(mut self, model: &mut Model, random: &mut Rng) {
        let now = self.now();
        _ = self.intake.stop(&mut self.stages, now);
        for index in 0..self.sinks.len() {
            while self.end_request(index, model, random) {}
        }
    }
}

/// What a sink plugin would put into its request. It refuses unfit lines.
fn fill(outbox: &mut Outbox, attempt: &mut Attempt, now: Now) -> io::Result<Vec<Sent>> {
    outbox.commit(attempt)?;
    let (mut sent, mut next) = (Vec::new(), attempt.records.start);
    while let Some(chunk) = outbox.read(attempt)? {
        let (mut rejects, mut ordered) = (Vec::new(), false);
        next += chunk.len() as u64;
        let first = next - chunk.len() as u64;
        for (index, line) in chunk.records.iter().enumerate() {
            let line = String::from_utf8_lossy(line).into_owned();
            ordered |= kind(&line) == "user";
            match kind(&line) {
                "unfit" => rejects.push(Reject { index: index as u32, reason: "unfit".to_owned() }),
                _ => sent.push(Sent { line, id: chunk.ids[index], record: first + index as u64 }),
            }
        }
        outbox.written(attempt, &chunk, &rejects, ordered, now)?;
    }
    Ok(sent)
}
