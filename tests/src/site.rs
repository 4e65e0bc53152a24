//! A folder with a config, log files and a data folder, and a receiver to send to.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;
use tempfile::TempDir;

use crate::collector::{Process, binary, command, native, under_wine};
use crate::receiver::Receiver;
use crate::{eventually, pause_ms};

/// A valid TE event without a `#uuid`, and its line end.
pub fn event(seq: u64) -> String {
    format!(
        "{{\"#type\":\"track\",\"#account_id\":\"a{seq}\",\"#time\":\"2026-03-14 09:00:00\",\"#event_name\":\"login\",\"properties\":{{\"seq\":{seq}}}}}\n"
    )
}

pub fn events(seqs: Range<u64>) -> String {
    seqs.map(event).collect()
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

/// A command that has ended.
pub struct Ran {
    pub code: i32,
    /// Both of its streams.
    pub text: String,
}

impl Ran {
    #[track_caller]
    pub fn says(self, code: i32, texts: &[&str]) -> Ran {
        assert!(
            self.code == code && texts.iter().all(|text| self.text.contains(text)),
            "{code} and {texts:?}, not {} and\n{}",
            self.code,
            self.text
        );
        self
    }

    /// The lines that are marked as problems.
    pub fn problems(&self) -> Vec<&str> {
        self.text.lines().filter(|line| line.ends_with('*')).collect()
    }
}

pub struct Site {
    folder: TempDir,
    pub receiver: Receiver,
    config_name: Mutex<&'static str>,
    starts: AtomicU32,
}

impl Site {
    /// APPID `game` reads `logs/PATTERN`.
    pub fn tailing(pattern: &str) -> Site {
        let site = Site::with(Receiver::start());
        site.configure(&format!("paths = ['logs/{pattern}']"), "");
        site
    }

    pub fn with(receiver: Receiver) -> Site {
        let site = Site {
            folder: TempDir::new().unwrap(),
            receiver,
            config_name: Mutex::new("edgebus.toml"),
            starts: AtomicU32::new(0),
        };
        fs::create_dir(site.path("logs")).unwrap();
        site
    }

    /// `source` is the source's keys. `rest` follows the sink's, so it can add to them or start tables.
    pub fn configure(&self, source: &str, rest: &str) {
        self.write_config(
            "edgebus.toml",
            &format!("[app.game.source.logs]\nuse = 'file'\n{source}\n{}{rest}\n", sink("te", &self.receiver)),
        );
    }

    pub fn write_config(&self, name: &'static str, text: &str) {
        *self.config_name.lock().unwrap() = name;
        fs::write(self.path(name), text).unwrap();
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// A path in `logs/`.
    pub fn log(&self, name: &str) -> PathBuf {
        self.path("logs").join(name)
    }

    /// A path in `game`'s part of the data folder.
    pub fn stored(&self, relative: &str) -> PathBuf {
        self.path("edgebus-data/apps/game").join(relative)
    }

    pub fn open(&self, name: &str) -> File {
        fs::create_dir_all(self.log(name).parent().unwrap()).unwrap();
        OpenOptions::new().create(true).append(true).open(self.log(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.open(name).write_all(bytes.as_ref()).unwrap();
    }

    pub fn append(&self, name: &str, seqs: Range<u64>) {
        self.write(name, events(seqs));
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.log(from), self.log(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.log(name)).unwrap();
    }

    pub fn copy_and_truncate(&self, from: &str, to: &str) {
        fs::copy(self.log(from), self.log(to)).unwrap();
        File::create(self.log(from)).unwrap();
    }

    /// As `gzip` does it, but under any name.
    pub fn compress(&self, from: &str, to: &str) {
        self.write(to, gzip(&fs::read_to_string(self.log(from)).unwrap()));
        self.remove(from);
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut edgebus = command(&binary());
        edgebus.args([subcommand, "--config", &native(&self.path(*self.config_name.lock().unwrap()))]);
        edgebus
    }

    /// Runs the command that `words` make, separated by spaces, to its end.
    #[track_caller]
    pub fn run(&self, words: &str) -> Ran {
        let mut words = words.split(' ');
        self.run_with(self.command(words.next().unwrap()).args(words))
    }

    #[track_caller]
    pub fn run_with(&self, command: &mut Command) -> Ran {
        let mut process = self.launch(command);
        Ran { code: process.await_end().code().unwrap_or(-1), text: process.log() }
    }

    /// Waits until `status --json` passes `test`, and gives it.
    #[track_caller]
    pub fn await_status(&self, test: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        let passes = eventually(|| {
            status = serde_json::from_str(&self.run("status --json").text).unwrap_or_default();
            test(&status)
        });
        assert!(passes, "{status:#}");
        status
    }

    /// Does not wait for it to be up.
    pub fn launch(&self, command: &mut Command) -> Process {
        Process::start(command, &self.path(&format!("run-{}.txt", self.starts.fetch_add(1, Ordering::Relaxed))))
    }

    #[track_caller]
    pub fn start(&self) -> Process {
        self.start_with(&mut self.command("run"))
    }

    #[track_caller]
    pub fn start_with(&self, command: &mut Command) -> Process {
        let mut collector = self.launch(command);
        assert!(
            eventually(|| collector.log().contains("is running") || collector.has_ended()) && !collector.has_ended(),
            "it does not start"
        );
        collector
    }

    /// What `edgebus run` says when it refuses to start.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let mut collector = self.launch(&mut self.command("run"));
        assert!(!collector.await_end().success());
        collector.log()
    }

    #[track_caller]
    pub fn await_count(&self, count: usize) {
        assert!(
            eventually(|| self.receiver.count() >= count),
            "only {} of {count} records arrive",
            self.receiver.count()
        );
    }

    /// Waits for `count` records, stops the collector once any more had time to come, and gives its log.
    #[track_caller]
    pub fn finish(&self, collector: Process, count: usize) -> String {
        self.await_count(count);
        pause_ms(400);
        let log = collector.stop();
        assert_eq!(self.receiver.count(), count, "{log}");
        log
    }

    /// As [`finish`](Self::finish), for events that must arrive once each and in this order.
    #[track_caller]
    pub fn expect(&self, collector: Process, seqs: impl IntoIterator<Item = u64>) -> String {
        let seqs: Vec<_> = seqs.into_iter().collect();
        let log = self.finish(collector, seqs.len());
        assert_same(&self.receiver.seqs(), &seqs, &log);
        log
    }

    /// As [`expect`](Self::expect), in any order.
    #[track_caller]
    pub fn expect_unordered(&self, collector: Process, seqs: Range<u64>) -> String {
        let log = self.finish(collector, seqs.clone().count());
        let mut arrived = self.receiver.seqs();
        arrived.sort_unstable();
        assert_same(&arrived, &seqs.collect::<Vec<_>>(), &log);
        log
    }

    /// `name` is `intake` or `sink-NAME`.
    pub fn dead_letters(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.stored(&format!("dead-letters/{name}.ndjson"))).unwrap_or_default();
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Oldest first.
    pub fn segments(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            fs::read_dir(self.stored("wal")).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    pub fn wal_bytes(&self) -> u64 {
        self.segments().iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
    }
}

impl Drop for Site {
    /// A collector in the background is nobody's child.
    fn drop(&mut self) {
        for data_dir in ["edgebus-data", "conf/edgebus-data"].map(|name| self.path(name)) {
            if File::open(data_dir.join("lock")).is_ok_and(|lock| lock.try_lock().is_err())
                || (under_wine() && data_dir.join("log").exists())
            {
                let _ =
                    self.launch(command(&binary()).args(["stop_atOnce", "--data-dir", &native(&data_dir)])).await_end();
            }
        }
    }
}

/// A sink's table for APPID `game`. Its batches do not wait a second to fill.
pub fn sink(name: &str, receiver: &Receiver) -> String {
    format!("[app.game.sink.{name}]\nuse = 'receiver'\nurl = '{}'\ninterval = '50ms'\n", receiver.url())
}

/// Shows only where two long lists part.
#[track_caller]
pub fn assert_same(found: &[u64], expected: &[u64], context: &str) {
    let same = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
    let after = |list: &[u64]| list[same..].iter().take(8).copied().collect::<Vec<_>>();
    assert_eq!(
        after(found),
        after(expected),
        "after {same} of {} found and {} expected\n{context}",
        found.len(),
        expected.len()
    );
}
