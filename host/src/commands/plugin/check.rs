//! `plugin test`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use edgebus_core::intake::{Crashes, Processed};
use edgebus_core::store::dead_letters::Letter;

use super::rig::Options;
use crate::commands::Paths;
use crate::output::{Findings, count, excerpt, mask, say};
use crate::trial::Trial;

const DIFFERENCES_SHOWN: usize = 10;
/// A server may never run out of records.
const SOURCE_RECORDS_MAX: usize = 1000;

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    options: Options,
    /// What the output must be [default: expected.txt; without that, the output is printed]
    #[arg(long, value_name = "FILE")]
    expected: Option<PathBuf>,
    /// Write the output to the expected file
    #[arg(long)]
    update: bool,
}

impl Test {
    pub fn execute(self, paths: &Paths) -> Result<ExitCode> {
        let output = mask(&self.output(paths)?.concat());
        let path = self.expected.clone().unwrap_or_else(|| self.options.subject.file("expected.txt"));
        if self.update {
            fs::write(&path, &output).with_context(|| format!("cannot write {}", path.display()))?;
            say(format_args!("wrote {} to {}", count(output.lines().count() as u64, "line"), path.display()));
        } else if self.expected.is_none() && !path.exists() {
            output.lines().for_each(say);
        } else {
            return compare(&output, &path);
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Records, the bodies of a sink's requests, and the reasons for setting records aside. Each ends a line.
    fn output(&self, paths: &Paths) -> Result<Vec<String>> {
        let (rig, mut output) = (self.options.rig()?, Vec::new());
        let mut pipeline = rig.pipeline(&mut paths.runtime()?)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned() + "\n";
        let reason = |letter: &Letter| text(format!("set aside: {}", letter.reason).as_bytes());
        match rig.outline.kind {
            "source" => {
                let mut trial = Trial::new(pipeline)?;
                trial.read(&trial.sources()[0], Path::new(""), SOURCE_RECORDS_MAX as u64, |trial, raw| {
                    trial.summary.records += raw.chunk.len() as u64;
                    output.extend(raw.chunk.records.iter().map(text));
                    Ok(())
                })?;
                output.truncate(SOURCE_RECORDS_MAX);
            }
            "sink" => {
                let (readings, mut trial) = (self.options.readings(&pipeline)?, Trial::new(pipeline)?);
                for raw in readings {
                    let verdict = trial.judge(raw, true)?;
                    output.extend(verdict.requests.iter().map(|(_, request)| text(&request.body)));
                    output.extend(verdict.letters.iter().map(reason));
                }
            }
            _ => {
                let mut crashes = Crashes::default();
                for raw in self.options.readings(&pipeline)? {
                    let Processed { chunk, letters, .. } =
                        Processed::of(raw, &mut pipeline.stages, &mut crashes).map_err(anyhow::Error::msg)?;
                    let records = chunk.offsets.iter().copied().zip(chunk.records.iter().map(text));
                    let mut lines: Vec<_> =
                        records.chain(letters.iter().map(|letter| (letter.offset, reason(letter)))).collect();
                    lines.sort_by_key(|(offset, _)| *offset);
                    output.extend(lines.into_iter().map(|(_, line)| line));
                }
            }
        }
        Ok(output)
    }
}

fn compare(output: &str, path: &Path) -> Result<ExitCode> {
    let expected = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (expected, found): (Vec<_>, Vec<_>) = (expected.lines().collect(), output.lines().collect());
    let lines = expected.len().max(found.len());
    let different: Vec<_> = (0..lines).filter(|&index| expected.get(index) != found.get(index)).collect();
    let mut findings = Findings::default();
    for &index in different.iter().take(DIFFERENCES_SHOWN) {
        let shown = |lines: &[&str]| lines.get(index).map_or("nothing".to_owned(), |line| excerpt(line.as_bytes()));
        say(format_args!("{}:{}", path.display(), index + 1));
        findings.add("  expected", Ok(shown(&expected)));
        findings.add("  found", Err(shown(&found)));
    }
    match (different.len(), count(lines as u64, "line")) {
        (0, all) => say(format_args!("passed: {all} as in {}", path.display())),
        (wrong, all) => say(format_args!("failed: {wrong} of {all} differ; if the output is right, add --update")),
    }
    Ok(findings.exit_code())
}
