//! Runs a chunk through the parser and the enrichers, trusting nothing that they return.

use crate::chunk::{Chunk, Oversized, Packed, Raw, Reject, rejects_are_valid, sibling_id};
use crate::store::dead_letters::Letter;

/// As many as pause a source that fails from its start.
const CRASHES_MAX: u32 = 1000;
/// Finding a record on which a plugin spins takes seconds, so fewer of those are waited for.
const CRASHES_PER_TIMEOUT: u32 = 100;

/// Why a replayed record stays a letter. The APPID that it belongs to may never have read it.
pub(super) const ROUTED_ELSEWHERE: &str = "the route gives it to another APPID";

/// A parser or an enricher.
pub trait Stage: Send {
    /// As dead letters give it: `parser`, `route`, `context` or `enricher N`.
    fn name(&self) -> &str;
    /// Whether it is one of this source's stages.
    fn takes(&self, _source: &str) -> bool {
        true
    }
    /// Leaves `input` as it was, but empties a `file_start` that makes no difference. After [`StageError::Failed`], the next call gets a fresh instance.
    fn process(&mut self, input: &mut Chunk) -> Result<Output, StageError>;
    /// Called while there is nothing to read. Says whether it has given up memory.
    fn rest(&mut self) -> bool {
        false
    }
}

/// The WIT contract describes the columns.
#[derive(Default)]
pub struct Output {
    pub records: Packed,
    pub inputs: Vec<u32>,
    pub times: Vec<i64>,
    pub rejects: Vec<Reject>,
}

pub enum StageError {
    /// The plugin failed on this input, so a record may be at fault.
    Failed(String),
    /// The same, by running out of time.
    TimedOut(String),
    /// The plugin cannot be started, which no record is to blame for.
    Unavailable(String),
}

/// Tells a plugin that fails on everything from one that fails on some records.
#[derive(Default)]
pub struct Crashes {
    /// The stage that failed last, and how often since it last worked.
    run: (String, u32),
    /// A person has said to set the records of this run aside.
    is_forgiven: bool,
    is_replay: bool,
    /// Why nothing more is to be read.
    pub(super) verdict: Option<String>,
}

impl Crashes {
    /// For records that are known to have failed before.
    pub(super) fn of_replay() -> Crashes {
        Crashes { is_replay: true, ..Crashes::default() }
    }

    fn count(&mut self, stage: &str, weight: u32, reason: &str) -> Result<(), String> {
        let earlier = if self.run.0 == stage { self.run.1 } else { 0 };
        self.run = (stage.to_owned(), earlier.saturating_add(weight));
        if self.run.1 < CRASHES_MAX || self.is_forgiven || self.is_replay {
            return Ok(());
        }
        Err(self.verdict.insert(format!("the {stage} fails on every record: {reason}")).clone())
    }

    pub(super) fn forgive(&mut self) {
        self.is_forgiven |= self.verdict.take().is_some();
    }
}

/// What is left of a chunk after all stages, and what they set aside.
pub struct Processed {
    pub chunk: Chunk,
    pub letters: Vec<Letter>,
    /// How many records each stage dropped on purpose.
    pub dropped: Vec<(String, u64)>,
    /// The offset of the first record that an enricher dropped on purpose.
    first_filtered: Option<u64>,
}

impl Processed {
    /// Fails only if a plugin cannot be started, or fails on everything.
    pub fn of(raw: Raw, stages: &mut [Box<dyn Stage>], crashes: &mut Crashes) -> Result<Processed, String> {
        let Raw { chunk, undecoded, oversized } = raw;
        let file_start = (!oversized.is_empty() && !chunk.file_start.is_empty())
            .then(|| String::from_utf8_lossy(&chunk.file_start).into_owned());
        let mut processed = process_from(stages, 0, chunk, crashes)?;
        for (offset, bytes) in undecoded {
            let is_its = |letter: &&mut Letter| letter.offset == offset && letter.stage == "parser";
            if let Some(letter) = processed.letters.iter_mut().find(is_its) {
                letter.bytes = bytes;
            }
        }
        let letter = |line| Letter { file_start: file_start.clone(), ..long_line_letter(line) };
        processed.letters.extend(oversized.into_iter().map(letter));
        Ok(processed)
    }

    /// A record that is filtered out shows that the config fits as well as one that is kept.
    pub(super) fn has_pass(&self) -> bool {
        self.first_pass().is_some()
    }

    fn first_pass(&self) -> Option<u64> {
        self.chunk.offsets.first().copied().into_iter().chain(self.first_filtered).min()
    }

    /// How many records a plugin refused before the first that passed.
    pub(super) fn leading_failures(&self) -> u32 {
        let first_pass = self.first_pass().unwrap_or(u64::MAX);
        self.letters.iter().filter(|letter| letter.offset < first_pass && letter.stage != "source").count() as u32
    }
}

fn long_line_letter(line: Oversized) -> Letter {
    let Oversized { id, offset, bytes, continues, context, event_time_us, record_bytes_max } = line;
    let reason = format!("the line is longer than {record_bytes_max} bytes, the source's `max_record_size`");
    Letter {
        id,
        stage: "source".to_owned(),
        later_enrichers: 0,
        offset,
        event_time_us,
        context,
        file_start: None,
        reason,
        bytes,
        continues,
    }
}

/// Passes over the stages before the one at `first`.
pub fn process_from(
    stages: &mut [Box<dyn Stage>],
    first: usize,
    mut chunk: Chunk,
    crashes: &mut Crashes,
) -> Result<Processed, String> {
    let source = chunk.origin.source.clone();
    let mut processed =
        Processed { chunk: Chunk::default(), letters: Vec::new(), dropped: Vec::new(), first_filtered: None };
    let enrichers = enrichers(stages, &source);
    let own = stages.iter_mut().enumerate().filter(|(_, stage)| stage.takes(&source));
    for (number, (index, stage)) in own.enumerate() {
        let has_work = if stage.name() == "context" { !chunk.context.data.is_empty() } else { !chunk.is_empty() };
        if index >= first && has_work {
            let earlier_letters = processed.letters.len();
            chunk = apply(&mut **stage, number, chunk, &mut processed, crashes)?;
            let later = enrichers.iter().rev().position(|&enricher| enricher == index).unwrap_or(0);
            processed.letters[earlier_letters..].iter_mut().for_each(|letter| letter.later_enrichers = later);
        }
    }
    Ok(Processed { chunk, ..processed })
}

/// The places of a source's enrichers among `stages`.
pub fn enrichers(stages: &[Box<dyn Stage>], source: &str) -> Vec<usize> {
    let is_enricher = |&index: &usize| stages[index].name().starts_with("enricher") && stages[index].takes(source);
    (0..stages.len()).filter(is_enricher).collect()
}

/// After a failure, halves the chunk until the record at fault is alone.
fn apply(
    stage: &mut dyn Stage,
    number: usize,
    mut input: Chunk,
    processed: &mut Processed,
    crashes: &mut Crashes,
) -> Result<Chunk, String> {
    let (reason, weight) = match stage.process(&mut input) {
        Ok(output) if output.is_valid(input.len()) => {
            if crashes.run.0 == stage.name() {
                (crashes.run, crashes.is_forgiven) = Default::default();
            }
            if crashes.is_replay && stage.name() == "route" {
                let letter = |index| Letter::new(&input, index as usize, "route", ROUTED_ELSEWHERE);
                processed.letters.extend(output.dropped(input.len()).map(letter));
            } else if let Some(first) = output.dropped(input.len()).next() {
                processed.dropped.push((stage.name().to_owned(), output.dropped(input.len()).count() as u64));
                let filtered = (number > 0).then(|| input.offsets[first as usize]);
                processed.first_filtered = processed.first_filtered.into_iter().chain(filtered).min();
            }
            processed.letters.extend(
                output
                    .rejects
                    .iter()
                    .map(|reject| Letter::new(&input, reject.index as usize, stage.name(), &reject.reason)),
            );
            return Ok(output.into_chunk(input, number));
        }
        Ok(_) => ("the plugin returned columns that do not fit together".to_owned(), 1),
        Err(StageError::Failed(reason)) => (reason, 1),
        Err(StageError::TimedOut(reason)) => (reason, CRASHES_PER_TIMEOUT),
        Err(StageError::Unavailable(reason)) => {
            return Err(format!("the {} cannot be started: {reason}", stage.name()));
        }
    };
    if input.len() == 1 {
        crashes.count(stage.name(), weight, &reason)?;
        processed.letters.push(Letter::new(&input, 0, stage.name(), &reason));
        return Ok(input.slice(0..0));
    }
    let middle = input.len() / 2;
    let (first, second) = (input.slice(0..middle), input.slice(middle..input.len()));
    drop(input);
    let mut output = apply(stage, number, first, processed, crashes)?;
    output.append(apply(stage, number, second, processed, crashes)?);
    Ok(output)
}

impl Output {
    fn is_valid(&self, inputs: usize) -> bool {
        let ends = &self.records.ends;
        self.records.is_valid()
            && self.inputs.len() == ends.len()
            && self.inputs.is_sorted()
            && self.inputs.last().is_none_or(|&last| (last as usize) < inputs)
            && (self.times.is_empty() || self.times.len() == ends.len())
            && rejects_are_valid(&self.rejects, inputs)
            && self.rejects.iter().all(|reject| self.inputs.binary_search(&reject.index).is_err())
    }

    /// The inputs that have neither an output nor a reject.
    fn dropped(&self, inputs: usize) -> impl Iterator<Item = u32> {
        let mut made = self.inputs.chunk_by(|one, next| one == next).map(|siblings| siblings[0]).peekable();
        let mut rejected = self.rejects.iter().map(|reject| reject.index).peekable();
        (0..inputs as u32).filter(move |index| made.next_if_eq(index).or_else(|| rejected.next_if_eq(index)).is_none())
    }

    fn into_chunk(self, input: Chunk, stage: usize) -> Chunk {
        let from = |index: &u32| *index as usize;
        let mut ids = Vec::with_capacity(self.inputs.len());
        for siblings in self.inputs.chunk_by(|one, next| one == next) {
            let id = input.ids[from(&siblings[0])];
            ids.push(id);
            ids.extend((1..siblings.len() as u64).map(|index| sibling_id(id, stage, index)));
        }
        let inherits_times = self.times.is_empty() && !input.times.is_empty();
        let mut context = Packed::default();
        // The stage after the parser adds it to the records.
        if stage == 0 && !input.context.data.is_empty() {
            self.inputs.iter().for_each(|index| context.push(input.context(from(index)).unwrap_or_default()));
        }
        Chunk {
            context,
            file_start: Vec::new(),
            arrival_ms: 0,
            offsets: self.inputs.iter().map(|index| input.offsets[from(index)]).collect(),
            times: if inherits_times {
                self.inputs.iter().map(|index| input.times[from(index)]).collect()
            } else {
                self.times
            },
            ids,
            records: self.records,
            origin: input.origin,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Doubles each record. Traps on `trap`, and returns too many inputs on `lie`.
    struct Doubler;

    impl Stage for Doubler {
        fn name(&self) -> &str {
            "parser"
        }

        fn process(&mut self, input: &mut Chunk) -> Result<Output, StageError> {
            let mut output = Output::default();
            for (index, record) in input.records.iter().enumerate().flat_map(|pair| [pair; 2]) {
                match record {
                    b"trap" => return Err(StageError::Failed("trapped".to_owned())),
                    b"lie" => {}
                    _ => output.records.push(record),
                }
                output.inputs.push(index as u32);
            }
            Ok(output)
        }
    }

    #[test]
    fn only_the_records_that_break_a_plugin_are_set_aside() {
        let mut chunk = Chunk::default();
        for (index, record) in ["a", "trap", "b", "lie", "c"].into_iter().enumerate() {
            chunk.records.push(record.as_bytes());
            chunk.offsets.push(index as u64);
            chunk.ids.push([index as u8; 16]);
        }
        let Processed { chunk, letters, .. } =
            process_from(&mut [Box::new(Doubler), Box::new(Doubler)], 0, chunk, &mut Crashes::default()).unwrap();
        assert_eq!(chunk.records.data, b"aaaabbbbcccc");
        assert_eq!(chunk.ids.iter().collect::<BTreeSet<_>>().len(), 12);
        assert_eq!(letters.iter().map(|letter| letter.offset).collect::<Vec<_>>(), [1, 3]);
    }
}
