//! Where an APPID's first run begins, so that what LogBus has uploaded is not counted twice.

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use edgebus_core::intake::{Crashes, Processed, Stage};
use edgebus_core::tail::{FileSource, Pattern};
use jiff::Timestamp;

use crate::config::{App, Component, Config};
use crate::data_dir::{self, DataDir, app_store};
use crate::output::{count, size};
use crate::pipeline::{self, load_stages, tailer_settings};
use crate::plugins::Runtime;
use crate::status::{AppStatus, look_at};
use crate::{clock, logging, trial};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstRead {
    Beginning,
    End,
    Time(Timestamp),
}

impl FromStr for FirstRead {
    type Err = String;

    fn from_str(text: &str) -> Result<FirstRead, String> {
        let dashed = text.replace('/', "-");
        let unpadded = |format| jiff::civil::DateTime::strptime(format, &dashed).ok();
        let wall = dashed.parse().ok().or_else(|| ["%F %T", "%F %H:%M", "%F"].into_iter().find_map(unpadded));
        let local = || edgebus_zones::zone("").ok()?.to_timestamp(wall?).ok();
        match text.to_ascii_lowercase().as_str() {
            "beginning" => Ok(FirstRead::Beginning),
            "end" => Ok(FirstRead::End),
            _ => match text.parse().ok().or_else(local) {
                Some(time) if time > Timestamp::now() => {
                    Err("that time is still to come; start once it has passed".to_owned())
                }
                Some(time) => Ok(FirstRead::Time(time)),
                None => {
                    Err("give beginning, end, or a time like \"2026-03-14 09:00\" or 2026-03-14T09:00+08:00".to_owned())
                }
            },
        }
    }
}

impl std::fmt::Display for FirstRead {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            FirstRead::Beginning => out.write_str("beginning"),
            FirstRead::End => out.write_str("end"),
            FirstRead::Time(time) => time.fmt(out),
        }
    }
}

/// Something of LogBus's beside the config's folder: its Java libraries, or its state.
fn trace_of_logbus(config: &Config) -> Option<PathBuf> {
    let folder = config
        .path()
        .parent()
        .filter(|folder| folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case("conf")))?;
    let inside =
        |name| folder.with_file_name(name).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let jar = inside("lib").find(|path| path.extension().is_some_and(|extension| extension == "jar"));
    jar.or_else(|| inside("runtime").next())
}

fn is_new(data_dir: &Path, appid: &str) -> bool {
    app_store(data_dir, appid).has_run().is_ok_and(|has_run| !has_run)
}

/// Who may have uploaded a new APPID's records already.
fn predecessor(config: &Config, data_dir: &Path, app: &App) -> Option<String> {
    let open = || app.sources.iter().filter(|source| !source.says_where_to_start);
    let has_taken_them = |default: &&String| !is_new(data_dir, default);
    let default = open().filter_map(|source| source.routing.as_ref()?.default.as_ref()).find(has_taken_them);
    let logbus = || open().next().and(trace_of_logbus(config)).map(|trace| format!("LogBus ({})", trace.display()));
    default.map(|default| format!("its route's default, APPID {default},")).or_else(logbus)
}

/// Fails if an APPID would run for the first time on files that another has uploaded, unless told where.
pub fn insist(config: &Config, data_dir: &Path, is_told: bool) -> Result<()> {
    for app in config.apps.iter().filter(|app| !is_told && is_new(data_dir, &app.id)) {
        if let Some(predecessor) = predecessor(config, data_dir, app) {
            bail!(
                "APPID {} has not run here yet, and {predecessor} may have uploaded its files already. Start or \
                 restart with `--from end` to skip what they hold now, `--from TIME` to skip what was written before \
                 then, or `--from beginning` to upload it all",
                app.id
            )
        }
    }
    Ok(())
}

/// An APPID is told where to begin only once, so a mistyped path or APPID must not use that up.
pub fn check(config: &Config, data_dir: &Path, from: FirstRead) -> Result<()> {
    for app in config.apps.iter().filter(|app| from != FirstRead::Beginning && is_new(data_dir, &app.id)) {
        if let Some(why) = app.sources.iter().flat_map(|source| look_at(&source.files, data_dir).unmatched).next() {
            bail!("APPID {}: {why}. Mend the pattern, or give `--from beginning` if there is nothing to skip", app.id);
        }
        for old in data_dir::appids(data_dir)?.iter().filter(|old| config.app(old).is_none()) {
            let sinks = logging::silently(|| AppStatus::of_stored(data_dir, old, None, 0)).buffer.sinks;
            ensure!(
                sinks.iter().all(|sink| sink.backlog_records == 0),
                "APPID {old} has left the config with undelivered records, which APPID {new} would skip. If it is the \
                 same project, stop and run `edgebus backlog move {old} {new}`; if not, put it back or purge its backlog",
                new = app.id
            );
        }
    }
    Ok(())
}

/// Stores the first positions of each APPID that has never run.
pub fn apply(config: &Config, data_dir: &DataDir, runtime: &mut Runtime, from: FirstRead) -> Result<()> {
    check(config, data_dir.root(), from)?;
    for app in &config.apps {
        if !is_new(data_dir.root(), &app.id) {
            log::info!("APPID {} has run before, so it goes on where it was and --from does not apply", app.id);
            continue;
        }
        let mut sources = app.file_sources();
        sources.iter_mut().for_each(|source| source.start_at_end = from != FirstRead::Beginning);
        let (_, mut intake, _) = pipeline::open(app, tailer_settings(sources, data_dir.root(), 1))?;
        let mut timed = matches!(from, FirstRead::Time(_))
            .then(|| load_stages(config, &with_event_times(app), runtime))
            .transpose()?;
        let offset_in = |source: usize, path: &Path, modified_ns: i64| match (from, &mut timed) {
            (FirstRead::Time(time), Some((sources, stages))) if i128::from(modified_ns) >= time.as_nanosecond() => {
                first_offset_since(time, path, &sources[source], stages, data_dir.root())
            }
            _ => Ok(None),
        };
        intake
            .begin(clock::now(), offset_in)
            .with_context(|| format!("cannot decide where APPID {} begins", app.id))?;
        let files = intake.tailer().report(0);
        let (skipped, all) = (size(files.size_bytes - files.unread_bytes), size(files.size_bytes));
        log::info!(
            "APPID {} begins from {from}: skipping {skipped} of {all} in {}",
            app.id,
            count(files.file_count, "file")
        );
    }
    Ok(())
}

/// Only the parsers, with `json` told where TE keeps the time unless the config says.
fn with_event_times(app: &App) -> App {
    let mut app = App { enrichers: Vec::new(), ..app.clone() };
    let routed = app.sources.iter_mut().filter_map(|source| Some(&mut source.routing.as_mut()?.parser));
    for parser in routed.chain([&mut app.parser]) {
        if parser.component == Component::BuiltIn("json") && parser.settings == "{}" {
            parser.settings = r##"{"time_field":"#time"}"##.to_owned();
        }
    }
    app
}

/// For a file that was written to since `time`. Reading begins just after the last record that is
/// known to be older, before the first that is not. Nothing if all of them are older.
fn first_offset_since(
    time: Timestamp,
    path: &Path,
    source: &FileSource,
    stages: &mut [Box<dyn Stage>],
    data_dir: &Path,
) -> io::Result<Option<u64>> {
    // A record's time can lag its writing, so a file that was begun since is not judged by it.
    if path.metadata()?.created().is_ok_and(|created| Timestamp::try_from(created).is_ok_and(|created| created >= time))
    {
        return Ok(Some(0));
    }
    let source = FileSource { patterns: vec![Pattern::exactly(path)], exclusions: Vec::new(), ..source.clone() };
    let (size, began_us) = (path.metadata()?.len(), Timestamp::now().as_millisecond() * 1000);
    let (mut undated_since, mut has_older) = (None, false);
    for reading in trial::readings(source, data_dir) {
        let Processed { chunk, letters, .. } =
            Processed::of(reading, stages, &mut Crashes::default()).map_err(io::Error::other)?;
        // A parser falls back on the present, which cannot be the time of what was written before.
        let present = began_us..=Timestamp::now().as_microsecond();
        let dated = |(index, &offset)| (offset, chunk.time(index).filter(|us| offset >= size || !present.contains(us)));
        let mut records: Vec<_> = chunk.offsets.iter().enumerate().map(dated).collect();
        records.extend(letters.iter().map(|letter| (letter.offset, None)));
        records.sort_unstable();
        for (offset, time_us) in records {
            match time_us {
                Some(us) if us >= time.as_microsecond() => return Ok(undated_since.or(Some(offset))),
                Some(_) => (undated_since, has_older) = (None, true),
                None => undated_since = undated_since.or(Some(offset)),
            }
        }
    }
    if undated_since.is_some() && !has_older {
        return Err(io::Error::other(format!(
            "{} was begun before that time and written to after it, and its records have no event time or do not \
             parse; see `edgebus preview`, or pick a time between two files",
            path.display()
        )));
    }
    Ok(undated_since)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_need_not_be_padded() {
        let time = |text: &str| match text.parse() {
            Ok(FirstRead::Time(time)) => time,
            _ => panic!("{text} is not read as a time"),
        };
        assert_eq!(time("2020/3/5 9:00"), time("2020-03-05 09:00"));
        assert_eq!(time("2020/3/5"), time("2020-03-05 00:00:00"));
    }
}
