//! `env`: all that can be checked without the network.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use edgebus_core::disk::Disk;
use edgebus_core::intake::usable_bytes;

use super::Paths;
use super::background::{ensure_can_launch, ensure_can_serve_metrics, ping};
use crate::collector::cutover;
use crate::config::{App, Config, SourceConfig};
use crate::os::{self, SystemDisk};
use crate::output::{self, Findings, count, say, size};
use crate::pipeline::Pipeline;
use crate::status;
use crate::trial::{Summary, Trial};

/// As many as it takes for a source to be paused.
const RECORDS_TRIED: u64 = 1000;

pub fn env(paths: &Paths) -> ExitCode {
    let mut findings = Findings::default();
    let (version, system, cpu) = (env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    findings.add("edgebus", Ok(format!("{version} on {system} {cpu}; no Java is needed")));
    if let Err(error) = check(paths, &mut findings) {
        show_error("config", &error, &mut findings);
    }
    match findings.problems {
        0 => say("no problems found; `edgebus server` tests the way to the receiver"),
        problems => say(format_args!("{} found", count(problems as u64, "problem"))),
    }
    findings.exit_code()
}

/// Its first line is the problem, and the rest shows the place.
fn show_error(label: &str, error: &anyhow::Error, findings: &mut Findings) {
    let text = crate::describe(error);
    let mut lines = text.lines();
    findings.add(label, Err(lines.next().unwrap_or_default().trim_start_matches("error: ").to_owned()));
    // A line of the config may itself end in a star.
    lines.for_each(|line| output::print(&format!("{:15} {line} \n", "")));
}

fn check(paths: &Paths, findings: &mut Findings) -> Result<()> {
    let (config, data_dir, mut runtime) = (paths.config()?, paths.data_dir()?, paths.runtime()?);
    findings.add("config", Ok(config.path().display().to_string()));
    check_data_dir(&config, &data_dir, findings);
    let running = ping(&data_dir).map_err(|error| error.to_string());
    findings.add(
        "collector",
        running.map(|pid| pid.map_or("not running".to_owned(), |pid| format!("running as process {pid}"))),
    );
    if let Err(error) = ensure_can_serve_metrics(&config, &data_dir) {
        show_error("metrics", &error, findings);
    }
    if let Err(question) = cutover::insist(&config, &data_dir, false) {
        findings.add("first start", Ok(question.to_string()));
    }
    for app in &config.apps {
        say(format_args!("APPID {}", app.id));
        let trial = Pipeline::load(&config, app, &mut runtime).and_then(Trial::new);
        match &trial {
            Ok(_) => findings.add("  plugins", Ok(format!("{}: loaded, with their settings", plugin_names(app)))),
            Err(error) => show_error("  plugins", error, findings),
        }
        let has_files: Vec<_> = app.sources.iter().map(|source| check_files(source, &data_dir, findings)).collect();
        let Ok(mut trial) = trial else { continue };
        // Network sources come last, and are left out.
        for (source, _) in trial.sources().iter().zip(has_files).filter(|(_, has_files)| *has_files) {
            let tried = trial.sample(source, &data_dir, RECORDS_TRIED).map_err(|error| format!("{error:#}"));
            findings.add("  records", tried.and_then(|()| judge(&trial.summary)));
        }
        for (name, instance) in trial.sinks() {
            let advice = smol::block_on(instance.advice()).unwrap_or_else(|error| vec![Err(error)]);
            advice.into_iter().for_each(|finding| findings.add(&format!("  sink {name}"), finding));
        }
    }
    Ok(())
}

fn plugin_names(app: &App) -> String {
    let mut names: Vec<_> = app.plugins().map(|plugin| plugin.component.to_string()).collect();
    names.dedup();
    names.join(", ")
}

fn check_data_dir(config: &Config, data_dir: &Path, findings: &mut Findings) {
    let existing = data_dir.ancestors().find(|folder| folder.exists()).unwrap_or(data_dir);
    let writable = ensure_can_launch(data_dir).map_err(|error| error.to_string()).and_then(|()| {
        tempfile::tempfile_in(existing).map_err(|error| {
            format!("cannot write in {}: {}; pick another with --data-dir", existing.display(), error.kind())
        })
    });
    let state = if existing == data_dir { "" } else { " (made at the first start)" };
    findings.add("data folder", writable.map(|_| format!("{}{state}", data_dir.display())));
    let quotas = config.apps.iter().fold(0, |sum: u64, app| sum.saturating_add(app.quota_bytes));
    let room = SystemDisk.space(existing).map_err(|error| error.to_string()).and_then(|space| {
        let free = size(space.free_bytes);
        match usable_bytes(&space) {
            0 => Err(format!("only {free} free, so reading would wait for room")),
            usable if usable < quotas => {
                Ok(format!("{free} free: in a long outage, reading pauses before the quota of {}", size(quotas)))
            }
            _ => Ok(format!("{free} free, for a quota of {}", size(quotas))),
        }
    });
    findings.add("disk", room);
}

/// Says whether it has any.
fn check_files(source: &SourceConfig, data_dir: &Path, findings: &mut Findings) -> bool {
    let files = status::look_at(&source.files, data_dir);
    if let Some(example) = files.files.first() {
        findings.add(
            "  files",
            Ok(format!(
                "{} with {}, such as {}",
                count(files.file_count, "file"),
                size(files.size_bytes),
                example.path
            )),
        );
    }
    files
        .unreadable
        .into_iter()
        .chain(files.unmatched)
        .chain(files.last_gap)
        .for_each(|problem| findings.add("  files", Err(problem)));
    if let Some((removal, example)) = source.removal.zip(files.files.first()) {
        let folder = Path::new(&example.path).with_file_name("");
        let finding = match os::may_remove_from(&folder) {
            true => Ok(format!("delivered files go once they are {} old", humantime::format_duration(removal.age))),
            false => Err(format!("this user may not remove files from {}", folder.display())),
        };
        findings.add("  removal", finding);
    }
    files.file_count > 0
}

/// A few bad lines are the data's fault. Mostly bad ones are the config's.
fn judge(&Summary { records, set_aside, dropped, ref examples }: &Summary) -> Result<String, String> {
    let Some((file, letter)) = examples.first() else {
        return Ok(format!("{} tried, and none would be set aside", count(records, "record")));
    };
    let text = format!(
        "{set_aside} of the first {} would be set aside. {file}, offset {}, by the {}: {}; see `edgebus preview`",
        count(records, "record"),
        letter.offset,
        letter.stage,
        letter.reason
    );
    if set_aside * 2 >= records.saturating_sub(dropped) { Err(text) } else { Ok(text) }
}
