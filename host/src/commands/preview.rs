//! `preview` and `-path FILE`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use edgebus_core::chunk::Raw;
use edgebus_core::store::dead_letters::Letter;
use edgebus_core::tail::{FileSource, Pattern};

use super::{Paths, readable_file};
use crate::config::{App, resolve_folder};
use crate::output::{Findings, count, excerpt, say};
use crate::pipeline::Pipeline;
use crate::status;
use crate::trial::{Source, Summary, Trial, Verdict};

const RECORDS_SHOWN: u64 = 3;
/// Of a source's, that is. A file that is named is tried to its end.
const RECORDS_TRIED: u64 = 10_000;

#[derive(Args, Default)]
pub struct Preview {
    /// Try all of this file, in place of the start of the configured ones
    #[arg(long, value_name = "FILE")]
    pub path: Option<PathBuf>,
    /// Only this APPID [default: all, or those that would read the file]
    #[arg(long)]
    pub appid: Option<String>,
    /// How many records to show in full [default: 3]
    #[arg(long, short = 'n', value_name = "COUNT")]
    pub records: Option<u64>,
}

impl Preview {
    pub fn execute(self, paths: &Paths) -> Result<ExitCode> {
        let (config, data_dir, mut runtime) = (paths.config()?, paths.data_dir()?, paths.runtime()?);
        let file = self.path.as_deref().map(readable_file).transpose()?;
        let mut apps = config.apps_named(self.appid.as_deref())?;
        if let Some(file) = &file {
            let reads_it = |app: &&App| app.sources.iter().any(|source| reads(&source.files, file));
            apps = if apps.iter().any(reads_it) {
                apps.into_iter().filter(reads_it).collect()
            } else {
                apps[..1].to_vec()
            };
        }
        let mut findings = Findings::default();
        for app in apps {
            let pipeline = Pipeline::load(&config, app, &mut runtime)?;
            let stand_in = file.as_deref().map(|file| Source::Files(in_place_of_source(file, &pipeline)));
            let mut trial = Trial::new(pipeline)?;
            for source in stand_in.map_or_else(|| trial.sources(), |source| vec![source]) {
                let (Source::Files(FileSource { name, .. }) | Source::Network(_, name)) = &source;
                say(format_args!("APPID {}, source {name}", app.id));
                if let Err(error) = self.show_source(&source, &mut trial, &data_dir, &mut findings) {
                    findings.problem(format_args!("  {error:#}"));
                }
            }
        }
        say("nothing was sent, and no position has moved");
        Ok(findings.exit_code())
    }

    fn show_source(&self, source: &Source, trial: &mut Trial, data_dir: &Path, findings: &mut Findings) -> Result<()> {
        if let Source::Files(source) = source {
            let files = status::look_at(source, data_dir);
            let skipped = files.last_warning.filter(|_| self.path.is_some() && files.file_count == 0);
            let problems =
                skipped.map_or_else(|| [files.unreadable, files.unmatched].concat(), |warning| vec![warning]);
            problems.iter().for_each(|problem| findings.problem(format_args!("  {problem}")));
        }
        let shown_max = self.records.unwrap_or(RECORDS_SHOWN);
        let records_max = if self.path.is_some() { u64::MAX } else { RECORDS_TRIED.max(shown_max) };
        let (mut examples_shown, mut places_seen) = (0, BTreeSet::new());
        let is_cut_short = trial.read(source, data_dir, records_max, |trial, mut raw| {
            while trial.summary.records < shown_max && !raw.chunk.is_empty() {
                let (one, rest) = (raw.chunk.slice(0..1), raw.chunk.slice(1..raw.chunk.len()));
                say(format_args!("  {}, offset {}", one.origin.name, one.offsets[0]));
                findings.add("    line", Ok(excerpt(one.records.get(0))));
                show(trial.judge(Raw { chunk: one, ..Raw::default() }, true)?, &mut places_seen, findings);
                (raw.chunk, examples_shown) = (rest, trial.summary.examples.len());
            }
            trial.judge(raw, false).map(drop)
        })?;
        for (file, letter) in &trial.summary.examples[examples_shown..] {
            say(format_args!("  {file}, offset {}", letter.offset));
            findings.add("    record", Ok(excerpt(&letter.bytes)));
            show_letter(letter, findings);
        }
        let Summary { records, set_aside, dropped, .. } = trial.summary;
        let (first, tried) = (if is_cut_short { "the first " } else { "" }, count(records, "record"));
        let sum = format!("{first}{tried}: {set_aside} would be set aside, and {dropped} dropped on purpose");
        findings.add("  tried", if set_aside == 0 { Ok(sum) } else { Err(sum) });
        Ok(())
    }
}

/// The source that would read the file, or else the first, with only that file.
fn in_place_of_source(file: &Path, pipeline: &Pipeline) -> FileSource {
    let (name, text) = match pipeline.sources.iter().find(|source| reads(source, file)).or(pipeline.sources.first()) {
        Some(FileSource { name, text, .. }) => (name, text),
        None => (&pipeline.app.network_sources[0].source.name, &pipeline.app.network_sources[0].source.text),
    };
    FileSource {
        name: name.clone(),
        patterns: vec![Pattern::exactly(file)],
        exclusions: Vec::new(),
        start_at_end: false,
        text: text.clone(),
    }
}

/// A pattern may lead to the file through `..` or a link.
fn reads(source: &FileSource, file: &Path) -> bool {
    source.patterns.iter().any(|pattern| {
        let root = resolve_folder(&pattern.root().join("name")).map(|path| path.with_file_name(""));
        root.ok()
            .and_then(|root| file.strip_prefix(root).ok())
            .is_some_and(|rest| source.wants(&pattern.root().join(rest)))
    })
}

/// Each place is shown only the first time.
fn show(verdict: Verdict, places_seen: &mut BTreeSet<String>, findings: &mut Findings) {
    verdict
        .dropped
        .iter()
        .for_each(|(stage, _)| findings.add("    dropped", Ok(format!("on purpose, by the {stage}"))));
    verdict.letters.iter().for_each(|letter| show_letter(letter, findings));
    for (sink, request) in verdict.requests {
        let label = format!("    sink {sink}");
        if places_seen.insert(request.place.clone()) {
            findings.add(&label, Ok(request.place));
        }
        findings.add(&label, Ok(excerpt(&request.body)));
    }
}

fn show_letter(letter: &Letter, findings: &mut Findings) {
    findings.add("    set aside", Err(format!("by the {}: {}", letter.stage, letter.reason)));
}
