//! `dead-letters list`, `replay` and `purge`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use edgebus_core::intake::{Choice, Fate, Sorted};
use edgebus_core::store::letter_files::{self, Content, StoredLetter};

use super::{AppOption, Paths};
use crate::control::{self, Request};
use crate::data_dir::{self, DataDir, app_store};
use crate::output::{self, Findings, count, excerpt, mask, say};
use crate::pipeline::Pipeline;
use crate::{collector, logging};

const LETTERS_SHOWN: u64 = 20;

#[derive(Subcommand)]
pub enum DeadLetters {
    /// Show them, oldest first
    List {
        #[command(flatten)]
        selection: Selection,
        /// Show more than the first 20 of each APPID
        #[arg(long)]
        all: bool,
        /// Print all, as one line of JSON each
        #[arg(long)]
        json: bool,
    },
    /// Give each back to the stage that refused it, under its first id
    Replay(Selection),
    /// Delete them for good
    Purge {
        #[command(flatten)]
        selection: Selection,
        /// Go ahead; without it, they are only counted
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Selection {
    #[command(flatten)]
    app: AppOption,
    /// Only those of this stage: source, parser, route, context, enricher, "enricher N", sink or "sink NAME"
    #[arg(long, value_parser = stage)]
    stage: Option<String>,
    /// Only those whose reason has this text
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only those whose id starts like this
    #[arg(long)]
    id: Option<String>,
}

impl DeadLetters {
    pub fn execute(self, paths: &Paths) -> Result<ExitCode> {
        match self {
            DeadLetters::List { selection, all, json } => {
                let show = |appid: &str, letter: StoredLetter<'_>, number| match json {
                    true => print_json(appid, letter),
                    false if all || number < LETTERS_SHOWN => print_text(&letter),
                    false => {}
                };
                for (appid, letters) in selection.visit(paths, show)?.into_iter().filter(|_| !json) {
                    let more = if all || letters <= LETTERS_SHOWN { "" } else { "; --all lists them" };
                    say(format_args!("APPID {appid}: {}{more}", count(letters, "dead letter")));
                }
                Ok(ExitCode::SUCCESS)
            }
            DeadLetters::Replay(selection) => selection.sort_out(paths, Fate::Replay),
            DeadLetters::Purge { selection, yes: true } => selection.sort_out(paths, Fate::Purge),
            DeadLetters::Purge { selection, .. } => {
                let letters: u64 = selection.visit(paths, |_, _, _| {})?.iter().map(|(_, letters)| letters).sum();
                ensure!(
                    letters == 0,
                    "this would delete {} for good; add --yes to go ahead",
                    count(letters, "dead letter")
                );
                say("there are no such dead letters");
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

impl Selection {
    fn choice(&self) -> Choice {
        Choice { stage: self.stage.clone(), reason: self.reason.clone(), id: self.id.clone() }
    }

    /// `visit` also gets how many of its APPID came before a letter. Gives each APPID's count.
    fn visit(&self, paths: &Paths, visit: impl Fn(&str, StoredLetter<'_>, u64)) -> Result<Vec<(String, u64)>> {
        // Loaded for its secrets, too.
        let (config, data_dir, choice) = (logging::silently(|| paths.config())?, paths.data_dir()?, self.choice());
        let mut appids = data_dir::appids(&data_dir)?;
        appids.retain(|appid| self.app.get().is_none_or(|only| only == appid));
        if appids.is_empty() {
            appids = config.apps_named(self.app.get())?.into_iter().map(|app| app.id.clone()).collect();
        }
        let count = |appid: String| {
            let mut letters = 0;
            letter_files::visit(&app_store(&data_dir, &appid), |letter| {
                if choice.includes(&letter) {
                    let is_whole = !letter.continues;
                    visit(&appid, letter, letters);
                    letters += u64::from(is_whole);
                }
            })?;
            Ok((appid, letters))
        };
        appids.into_iter().map(count).collect()
    }

    fn sort_out(&self, paths: &Paths, fate: Fate) -> Result<ExitCode> {
        let (data_dir, choice) = (paths.data_dir()?, self.choice());
        let request =
            Request::SortOutLetters { appid: self.app.get().map(str::to_owned), choice: choice.clone(), fate };
        let (results, when): (Vec<(String, Sorted)>, _) = match control::ask(&data_dir, &request)? {
            Some(results) => (results, "on their way"),
            None => {
                let (config, locked, mut runtime) = (paths.config()?, DataDir::open(&data_dir)?, paths.runtime()?);
                let sort_out = |app| {
                    collector::sort_out_letters(
                        &mut Pipeline::load(&config, app, &mut runtime)?,
                        &locked,
                        &choice,
                        fate,
                    )
                };
                (
                    config.apps_named(self.app.get())?.into_iter().map(sort_out).collect::<Result<_>>()?,
                    "sent at the next start",
                )
            }
        };
        let mut findings = Findings::default();
        for (appid, Sorted { taken, refused_again, routed_elsewhere, for_sinks, left }) in results {
            match fate {
                Fate::Purge => say(format_args!("APPID {appid}: {} deleted", count(taken, "dead letter"))),
                Fate::Replay => say(format_args!(
                    "APPID {appid}: {} replayed, and {when}",
                    count(taken.saturating_sub(refused_again + routed_elsewhere), "record")
                )),
            }
            if for_sinks > 0 {
                say(format_args!(
                    "APPID {appid}: {for_sinks} return to their sink as they are, past any changed parser or enricher; \
                     `status` shows whether it takes them"
                ));
            }
            if routed_elsewhere > 0 {
                say(format_args!(
                    "APPID {appid}: {routed_elsewhere} belong to another APPID, and stay; once that has delivered them, \
                     run `dead-letters purge --reason \"another APPID\"`"
                ));
            }
            if refused_again > 0 {
                findings.problem(format_args!(
                    "APPID {appid}: {refused_again} set aside again; has the mended config been reloaded?"
                ));
            }
            if left > 0 {
                findings.problem(format_args!(
                    "APPID {appid}: {left} left, whose source or sink is not configured or whose line is still too long"
                ));
            }
        }
        Ok(findings.exit_code())
    }
}

fn print_text(letter: &StoredLetter<'_>) {
    let StoredLetter { id, time, stage, file, offset, reason, .. } = letter;
    say(format_args!("{id} {time} {file}, offset {offset}"));
    say(format_args!("  set aside by the {stage}: {reason}"));
    say(format_args!("  {}", excerpt(&letter.content.bytes().unwrap_or_default())));
}

fn print_json(appid: &str, mut letter: StoredLetter<'_>) {
    let record = if let Content::Record(record) = &mut letter.content { Some(record) } else { None };
    [&mut letter.file, &mut letter.reason].into_iter().chain(record).for_each(|text| *text = mask(text).into());
    let mut line = serde_json::to_value(&letter).unwrap_or_default();
    line["appid"] = mask(appid).into();
    output::print(&format!("{line}\n"));
}

/// A mistyped one would match no letter, and look like success.
fn stage(text: &str) -> Result<String, String> {
    const KINDS: [&str; 6] = ["source", "parser", "route", "context", "enricher", "sink"];
    let is_known = KINDS.iter().any(|kind| text.split(' ').next().is_some_and(|word| word.eq_ignore_ascii_case(kind)));
    if is_known { Ok(text.to_owned()) } else { Err(format!("a stage starts with one of {}", KINDS.join(", "))) }
}
