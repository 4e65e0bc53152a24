//! Runs a chunk through the parser and the enrichers, trusting nothing that they return.

use crate::chunk::{Chunk, Packed, Reject, rejects_are_valid, sibling_id};
use crate::store::dead_letters::Letter;

/// A parser or an enricher.
pub trait Stage {
    /// As dead letters give it: `parser`, or `enricher N`.
    fn name(&self) -> &str;
    /// Leaves `input` as it was. After [`StageError::Failed`], the next call gets a fresh instance.
    fn process(&mut self, input: &mut Chunk) -> Result<Output, StageError>;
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
    /// The plugin cannot be started, which no record is to blame for.
    Unavailable(String),
}

/// What is left of a chunk after all stages, and what they set aside.
pub struct Processed {
    pub chunk: Chunk,
    pub letters: Vec<Letter>,
}

impl Processed {
    /// How many records failed before the first that passed.
    pub fn leading_failures(&self) -> u32 {
        let first_pass = self.chunk.offsets.first().copied().unwrap_or(u64::MAX);
        self.letters.iter().filter(|letter| letter.offset < first_pass).count() as u32
    }
}

pub fn process(stages: &mut [Box<dyn Stage>], mut chunk: Chunk) -> Result<Processed, String> {
    let mut letters = Vec::new();
    for (number, stage) in stages.iter_mut().enumerate() {
        if !chunk.is_empty() {
            chunk = apply(&mut **stage, number, chunk, &mut letters)?;
        }
    }
    Ok(Processed { chunk, letters })
}

/// After a failure, halves the chunk until the record at fault is alone.
fn apply(stage: &mut dyn Stage, number: usize, mut input: Chunk, letters: &mut Vec<Letter>) -> Result<Chunk, String> {
    let reason = match stage.process(&mut input) {
        Ok(output) if output.is_valid(input.len()) => {
            letters.extend(
                output
                    .rejects
                    .iter()
                    .map(|reject| Letter::new(&input, reject.index as usize, stage.name(), &reject.reason)),
            );
            return Ok(output.into_chunk(input, number));
        }
        Ok(_) => "the plugin returned columns that do not fit together".to_owned(),
        Err(StageError::Failed(reason)) => reason,
        Err(StageError::Unavailable(reason)) => {
            return Err(format!("the {} cannot be started: {reason}", stage.name()));
        }
    };
    if input.len() == 1 {
        letters.push(Letter::new(&input, 0, stage.name(), &reason));
        return Ok(input.slice(0..0));
    }
    let middle = input.len() / 2;
    let (first, second) = (input.slice(0..middle), input.slice(middle..input.len()));
    drop(input);
    let mut output = apply(stage, number, first, letters)?;
    output.append(apply(stage, number, second, letters)?);
    Ok(output)
}

impl Output {
    fn is_valid(&self, inputs: usize) -> bool {
        let Packed { data, ends } = &self.records;
        ends.is_sorted()
            && ends.last().map_or(0, |&end| end as usize) == data.len()
            && self.inputs.len() == ends.len()
            && self.inputs.is_sorted()
            && self.inputs.last().is_none_or(|&last| (last as usize) < inputs)
            && (self.times.is_empty() || self.times.len() == ends.len())
            && rejects_are_valid(&self.rejects, inputs)
            && self.rejects.iter().all(|reject| self.inputs.binary_search(&reject.index).is_err())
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
        Chunk {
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
        let Processed { chunk, letters } = process(&mut [Box::new(Doubler), Box::new(Doubler)], chunk).unwrap();
        assert_eq!(chunk.records.data, b"aaaabbbbcccc");
        assert_eq!(chunk.ids.iter().collect::<BTreeSet<_>>().len(), 12);
        assert_eq!(letters.iter().map(|letter| letter.offset).collect::<Vec<_>>(), [1, 3]);
    }
}
