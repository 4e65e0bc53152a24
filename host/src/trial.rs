//! Trying a pipeline on real files, with no position stored and nothing sent.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use edgebus_core::chunk::Chunk;
use edgebus_core::intake::Processed;
use edgebus_core::outbox::Outcome;
use edgebus_core::store::dead_letters::Letter;
use edgebus_core::tail::{FileSource, Reading, Tailer, Wish};

use crate::os::SystemDisk;
use crate::pipeline::{Pipeline, tailer_settings};
use crate::plugins::{Rehearsal, SinkInstance};
use crate::{clock, logging};

/// A file that is found in one survey may be cleared for reading only by the next.
const SURVEYS: usize = 2;

/// A tailer that has found the source's files, and has read none.
pub fn surveyed(source: FileSource, data_dir: &Path) -> Tailer {
    let sources = vec![FileSource { start_at_end: false, ..source }];
    let mut tailer = Tailer::new(Arc::new(SystemDisk), tailer_settings(sources, data_dir, 1));
    tailer.start_source(0, None, clock::now());
    tailer.read_once();
    (0..SURVEYS).for_each(|_| tailer.survey(clock::now()));
    tailer
}

/// All that the source's files hold, last lines included.
pub fn readings(source: FileSource, data_dir: &Path) -> impl Iterator<Item = Reading> + use<> {
    let mut tailer = logging::silently(|| surveyed(source, data_dir));
    // By then every wait for a writer is over.
    let later = clock::now().tick + Duration::from_hours(1);
    std::iter::from_fn(move || {
        tailer.next(Wish::default(), later).inspect(|reading| tailer.commit(reading.step.clone()))
    })
}

pub struct Trial<'a> {
    pipeline: &'a mut Pipeline,
    sinks: Vec<Option<SinkInstance>>,
}

/// What would become of some records.
pub struct Verdict {
    /// Those of the sinks included.
    pub letters: Vec<Letter>,
    /// How many each stage would drop on purpose.
    pub dropped: Vec<(String, u64)>,
    /// With the name of their sink.
    pub requests: Vec<(String, Rehearsal)>,
}

impl<'a> Trial<'a> {
    pub fn new(pipeline: &'a mut Pipeline) -> Trial<'a> {
        Trial { sinks: pipeline.sinks.iter().map(|_| None).collect(), pipeline }
    }

    pub fn judge(&mut self, reading: Reading) -> Result<Verdict> {
        let Processed { mut chunk, mut letters, dropped, .. } =
            Processed::of(reading, &mut self.pipeline.stages).map_err(anyhow::Error::msg)?;
        let mut requests = Vec::new();
        for (sink, instance) in self.pipeline.sinks.iter().zip(&mut self.sinks) {
            if chunk.is_empty() {
                break;
            }
            let stage = format!("sink {}", sink.name);
            let instance = match instance {
                Some(instance) => instance,
                None => instance.insert(
                    smol::block_on(sink.plugin.instantiate_for_rehearsal())
                        .map_err(|error| anyhow!("{stage}: {error}"))?,
                ),
            };
            let refused = smol::block_on(rehearse(instance, &mut chunk, &stage));
            letters.extend(refused.map_err(|outcome| anyhow!("{stage}: {}", outcome.reason().unwrap_or_default()))?);
            requests.extend(instance.rehearsed().into_iter().map(|request| (sink.name.clone(), request)));
        }
        letters.sort_by_key(|letter| letter.offset);
        Ok(Verdict { letters, dropped, requests })
    }
}

async fn rehearse(instance: &mut SinkInstance, chunk: &mut Chunk, stage: &str) -> Result<Vec<Letter>, Outcome> {
    let plan = instance.plan().await?;
    instance.begin(&plan, &(0..chunk.len() as u64)).await?;
    let (rejects, _) = instance.write(chunk).await?;
    if rejects.len() < chunk.len() {
        instance.finish().await?;
    }
    Ok(rejects.iter().map(|reject| Letter::new(chunk, reject.index as usize, stage, &reject.reason)).collect())
}

/// What a trial of many records comes to.
#[derive(Default)]
pub struct Summary {
    pub records: u64,
    pub set_aside: u64,
    pub dropped: u64,
    /// The first letter for each of the first few reasons, with its file.
    pub examples: Vec<(String, Letter)>,
}

impl Summary {
    const EXAMPLES_MAX: usize = 5;

    pub fn try_on(&mut self, trial: &mut Trial<'_>, reading: Reading) -> Result<Verdict> {
        let ends_long_line = reading.long_line.as_ref().is_some_and(|part| !part.continues);
        self.records += reading.chunk.len() as u64 + u64::from(ends_long_line);
        let file = reading.chunk.origin.name.clone();
        let verdict = trial.judge(reading)?;
        let whole =
            verdict.letters.chunk_by(|one, next| one.offset == next.offset).filter(|letters| !letters[0].continues);
        self.set_aside += whole.count() as u64;
        self.dropped += verdict.dropped.iter().map(|(_, records)| records).sum::<u64>();
        for letter in &verdict.letters {
            if self.examples.len() < Self::EXAMPLES_MAX
                && !self.examples.iter().any(|(_, known)| known.reason == letter.reason)
            {
                self.examples.push((file.clone(), letter.clone()));
            }
        }
        Ok(verdict)
    }
}
