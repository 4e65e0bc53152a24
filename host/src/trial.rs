//! Trying a pipeline on real records, with no position stored and nothing sent.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use edgebus_core::chunk::{Chunk, Raw};
use edgebus_core::intake::{Crashes, Processed};
use edgebus_core::outbox::Outcome;
use edgebus_core::store::dead_letters::Letter;
use edgebus_core::tail::{FileSource, Tailer, Wish};

use crate::os::SystemDisk;
use crate::pipeline::{Pipeline, tailer_settings};
use crate::plugins::{Feed, Mode, Rehearsal, SinkInstance};
use crate::{clock, logging};

/// A file that is found in one survey may be cleared for reading only by the next.
const SURVEYS: usize = 2;
/// A network source that gives nothing for this long has no more to show.
const SILENCE_MAX: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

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
pub fn readings(source: FileSource, data_dir: &Path) -> impl Iterator<Item = Raw> + use<> {
    let mut tailer = logging::silently(|| surveyed(source, data_dir));
    // By then every wait for a writer is over.
    let later = clock::now().tick + Duration::from_hours(1);
    std::iter::from_fn(move || {
        let reading = tailer.next(Wish::default(), later)?;
        tailer.commit(reading.step);
        Some(reading.raw)
    })
}

#[derive(Clone)]
pub enum Source {
    Files(FileSource),
    /// By its place among the pipeline's network sources, with its name.
    Network(usize, String),
}

pub struct Trial {
    pipeline: Pipeline,
    instances: Vec<SinkInstance>,
    pub summary: Summary,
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

/// What a trial of many records comes to.
#[derive(Default)]
pub struct Summary {
    pub records: u64,
    pub set_aside: u64,
    pub dropped: u64,
    /// The first letter for each of the first few reasons, with its origin.
    pub examples: Vec<(String, Letter)>,
}

impl Trial {
    pub fn new(pipeline: Pipeline) -> Result<Trial> {
        let instantiate = |sink: &crate::pipeline::Sink| {
            smol::block_on(sink.plugin.instantiate_for_rehearsal())
                .map_err(|error| anyhow!("sink {}: {error}", sink.name))
        };
        Ok(Trial {
            instances: pipeline.sinks.iter().map(instantiate).collect::<Result<_>>()?,
            pipeline,
            summary: Summary::default(),
        })
    }

    pub fn sources(&self) -> Vec<Source> {
        let network = self
            .pipeline
            .network_sources
            .iter()
            .enumerate()
            .map(|(index, plugin)| Source::Network(index, plugin.name.clone()));
        self.pipeline.sources.iter().cloned().map(Source::Files).chain(network).collect()
    }

    pub fn sinks(&mut self) -> impl Iterator<Item = (&str, &mut SinkInstance)> {
        self.pipeline.sinks.iter().map(|sink| sink.name.as_str()).zip(&mut self.instances)
    }

    /// Starts a new summary, and gives `visit` the source's records until it has seen `records_max`.
    /// Says whether there were more.
    pub fn read(
        &mut self,
        source: &Source,
        data_dir: &Path,
        records_max: u64,
        mut visit: impl FnMut(&mut Trial, Raw) -> Result<()>,
    ) -> Result<bool> {
        self.summary = Summary::default();
        let mut each = |trial: &mut Trial, raw| {
            if trial.summary.records < records_max { visit(trial, raw).map(|()| true) } else { Ok(false) }
        };
        match source {
            Source::Files(files) => {
                for raw in readings(files.clone(), data_dir) {
                    if !each(self, raw)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Source::Network(index, _) => self.receive(*index, each),
        }
    }

    fn receive(&mut self, index: usize, mut each: impl FnMut(&mut Trial, Raw) -> Result<bool>) -> Result<bool> {
        let (plugin, me) = (self.pipeline.network_sources[index].clone(), thread::current());
        let (feed, rules) =
            (Arc::new(Feed::new(move || me.unpark())), self.pipeline.app.network_sources[index].source.text.clone());
        feed.set_room(true);
        let shared = feed.clone();
        let source = thread::spawn(move || smol::block_on(plugin.run(&shared, Mode::Preview)));
        let mut heard_at = Instant::now();
        while !(source.is_finished() && feed.is_empty()) {
            if let Some(submitted) = feed.take() {
                heard_at = Instant::now();
                if !each(self, Raw::received(submitted.chunk, &rules)).inspect_err(|_| feed.stop())? {
                    feed.stop();
                    return Ok(true);
                }
                feed.confirm(submitted.ticket);
            } else if heard_at.elapsed() >= SILENCE_MAX {
                feed.stop();
                return feed.state().problems.values().next().map_or(Ok(false), |problem| Err(anyhow!("{problem}")));
            } else {
                thread::park_timeout(POLL);
            }
        }
        source.join().expect("a panic ends the process").map(|()| false).map_err(anyhow::Error::msg)
    }

    /// Tries up to about `records_max` records, which the sinks also get as samples.
    pub fn sample(&mut self, source: &Source, data_dir: &Path, records_max: u64) -> Result<()> {
        self.read(source, data_dir, records_max, |trial, raw| trial.judge(raw, false).map(drop)).map(drop)
    }

    /// The verdict has requests only if they are `shown`.
    pub fn judge(&mut self, raw: Raw, shown: bool) -> Result<Verdict> {
        let records = raw.chunk.len() + raw.oversized.iter().filter(|part| !part.continues).count();
        let Processed { mut chunk, mut letters, dropped, .. } =
            Processed::of(raw, &mut self.pipeline.stages, &mut Crashes::default()).map_err(anyhow::Error::msg)?;
        let mut requests = Vec::new();
        for (name, instance) in self.sinks() {
            let stage = format!("sink {name}");
            let rehearsed = smol::block_on(rehearse(instance, &mut chunk, &stage, shown));
            let (refused, made) =
                rehearsed.map_err(|outcome| anyhow!("{stage}: {}", outcome.reason().unwrap_or_default()))?;
            letters.extend(refused);
            requests.extend(made.into_iter().map(|request| (name.to_owned(), request)));
        }
        letters.sort_by_key(|letter| letter.offset);
        let verdict = Verdict { letters, dropped, requests };
        self.summary.add(records as u64, &chunk.origin.name, &verdict);
        Ok(verdict)
    }
}

pub async fn rehearse(
    instance: &mut SinkInstance,
    chunk: &mut Chunk,
    stage: &str,
    shown: bool,
) -> Result<(Vec<Letter>, Vec<Rehearsal>), Outcome> {
    if chunk.is_empty() {
        return Ok(Default::default());
    }
    chunk.arrival_ms = clock::now().unix_ms;
    instance.sample(chunk).await.map_err(Outcome::Retry)?;
    let plan = instance.plan().await?;
    instance.begin(&plan, &(0..chunk.len() as u64)).await??;
    let (rejects, _) = instance.write(chunk).await?;
    let requests = if shown && rejects.len() < chunk.len() { instance.preview().await? } else { Vec::new() };
    Ok((
        rejects.iter().map(|reject| Letter::new(chunk, reject.index as usize, stage, &reject.reason)).collect(),
        requests,
    ))
}

impl Summary {
    const EXAMPLES_MAX: usize = 5;

    fn add(&mut self, records: u64, origin: &str, verdict: &Verdict) {
        let whole =
            verdict.letters.chunk_by(|one, next| one.offset == next.offset).filter(|letters| !letters[0].continues);
        (self.records, self.set_aside) = (self.records + records, self.set_aside + whole.count() as u64);
        self.dropped += verdict.dropped.iter().map(|(_, records)| records).sum::<u64>();
        for letter in &verdict.letters {
            if self.examples.len() < Self::EXAMPLES_MAX
                && !self.examples.iter().any(|(_, known)| known.reason == letter.reason)
            {
                self.examples.push((origin.to_owned(), letter.clone()));
            }
        }
    }
}
