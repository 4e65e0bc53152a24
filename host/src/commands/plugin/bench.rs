//! `plugin bench`. It times a plugin's calls, with the copies in and out and the host's check of the output.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use edgebus_core::chunk::{CHUNK_BYTES, CHUNK_RECORDS_MAX, Chunk, Raw};
use edgebus_core::intake::{Crashes, Processed, Stage, StageError};
use indicatif::HumanCount;

use super::rig::Options;
use crate::output::{Findings, count, size};
use crate::pipeline::Pipeline;
use crate::plugins::Runtime;
use crate::trial::{Trial, rehearse};

const SPAN: Duration = Duration::from_secs(2);
/// Only this much of a sample is used.
const CHUNKS_MAX: usize = 64;

pub fn bench(options: &Options) -> Result<()> {
    let rig = options.rig()?;
    ensure!(rig.outline.kind != "source", "a source is as fast as its server; measure it in a running collector");
    let (mut runtime, began) = (Runtime::new(None)?, Instant::now());
    // The pipeline gives any error again, with its place.
    let start_time = rig.start(&mut runtime).map(|()| began.elapsed());
    let mut pipeline = rig.pipeline(&mut runtime)?;
    let start_time = start_time.map_err(|error| anyhow!("{error}"))?;
    let mut chunks = input(options, &mut pipeline, rig.outline.kind != "parser")?;

    let ((time, rejects), memory_bytes) = if rig.outline.kind == "sink" {
        let mut trial = Trial::new(pipeline)?;
        let (name, sink) = trial.sinks().next().expect("the rig has the sink");
        let timed = best_pass(&mut chunks, |chunk| {
            let made = smol::block_on(rehearse(sink, chunk, name, true));
            made.map(|(letters, _)| letters.len()).map_err(|outcome| outcome.reason().unwrap_or_default().to_owned())
        })?;
        (timed, sink.memory_bytes())
    } else {
        let mut stage = rig.stage(&mut runtime).map_err(|error| anyhow!("{error}"))?;
        let timed = best_pass(&mut chunks, |chunk| match stage.process(chunk) {
            Ok(output) => Ok(output.rejects.len()),
            Err(StageError::Failed(why) | StageError::TimedOut(why) | StageError::Unavailable(why)) => Err(why),
        })?;
        (timed, stage.memory_bytes())
    };

    let records: usize = chunks.iter().map(Chunk::len).sum();
    let bytes: usize = chunks.iter().map(|chunk| chunk.records.data.len()).sum();
    let (per_second, mut findings) = (|amount: usize| amount as f64 / time.as_secs_f64(), Findings::default());
    let speed =
        format!("{} records a second, {:.1} MB/s", HumanCount(per_second(records) as u64), per_second(bytes) / 1e6);
    let lines = [
        (
            "input",
            format!("{} of {} bytes on average; {rejects} set aside", count(records as u64, "record"), bytes / records),
        ),
        ("speed", speed),
        ("memory", format!("{} in each instance", size(memory_bytes as u64))),
        ("first start", format!("{:.2} s, for a component of {}", start_time.as_secs_f64(), size(rig.outline.bytes))),
    ];
    lines.into_iter().for_each(|(label, text)| findings.add(label, Ok(text)));
    Ok(())
}

/// A small sample is repeated until it fills a chunk, as a backlog would.
fn input(options: &Options, pipeline: &mut Pipeline, is_parsed: bool) -> Result<Vec<Chunk>> {
    let readings = options.readings(pipeline)?.take(CHUNKS_MAX);
    let before = &mut pipeline.stages[..usize::from(is_parsed)];
    let prepare = |raw: Raw| Processed::of(raw, before, &mut Crashes::default()).map(|processed| processed.chunk);
    let mut chunks = readings.map(prepare).collect::<Result<Vec<_>, _>>().map_err(anyhow::Error::msg)?;
    chunks.retain(|chunk| !chunk.is_empty());
    ensure!(!chunks.is_empty(), "the sample has no {}", if is_parsed { "JSON object" } else { "line" });
    if let [only] = &mut chunks[..] {
        let copies = (CHUNK_BYTES / only.records.data.len().max(1)).min(CHUNK_RECORDS_MAX / only.len());
        std::iter::repeat_n(only.clone(), copies.saturating_sub(1)).for_each(|copy| only.append(copy));
    }
    Ok(chunks)
}

/// Adds up each chunk's shortest time, which other work on the machine disturbs least. Also gives how many
/// records a pass sets aside.
fn best_pass(
    chunks: &mut [Chunk],
    mut call: impl FnMut(&mut Chunk) -> Result<usize, String>,
) -> Result<(Duration, usize)> {
    let (began, mut best) = (Instant::now(), vec![Duration::MAX; chunks.len()]);
    loop {
        let mut rejects = 0;
        for (chunk, best) in chunks.iter_mut().zip(&mut best) {
            let called = Instant::now();
            rejects += call(chunk).map_err(anyhow::Error::msg)?;
            *best = called.elapsed().min(*best);
        }
        if began.elapsed() >= SPAN {
            return Ok((best.iter().sum(), rejects));
        }
    }
}
