//! The `s3` and `hdfs` sinks. The ignored tests use real stores and query engines.

mod crashes;
mod credentials;
mod engines;
mod hdfs;
mod hdfs_faults;
mod layout;
mod s3_faults;

use std::fs::{self, DirBuilder};
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use edgebus_tests::lake::{KEYS, statements};
use edgebus_tests::receiver::{Receiver, seq};
use edgebus_tests::site::{Ran, Site, assert_same};

/// The files of a new data folder with both sinks compiled, which takes seconds.
static COMPILED: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let (site, hdfs) = (Site::with(Receiver::start()), "[app.game.sink.hdfs]\nuse = 'hdfs'\nurl = 'hdfs://127.0.0.1/'");
    site.write_config("edgebus.toml", &s3_config("http://127.0.0.1", hdfs));
    site.write("a.log", "");
    run_once(&site);
    let cached = fs::read_dir(site.path("edgebus-data/cache")).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| (path.strip_prefix(site.path("")).unwrap().to_owned(), fs::read(&path).unwrap());
    cached.chain([site.path("edgebus-data/format")]).map(read).collect()
});

/// A site with this config. An example's log folder becomes the site's.
fn site_with(config: &str) -> Site {
    let site = Site::with(Receiver::start());
    site.write_config("edgebus.toml", &config.replace("/var/log/app/", "logs/"));
    DirBuilder::new().recursive(true).mode(0o700).create(site.path("edgebus-data/cache")).unwrap();
    COMPILED.iter().for_each(|(path, bytes)| fs::write(site.path("").join(path), bytes).unwrap());
    site
}

/// `sink` is the keys of the sink `lake`, and any tables after it.
fn config(sink: &str) -> String {
    format!(
        "[app.game.source.logs]\npaths = ['logs/*.log']\n[app.game.parser]\nuse = 'json'\ntime_field = 'timestamp'\n\
         [app.game.sink.lake]\n{sink}\n"
    )
}

fn s3_config(endpoint: &str, rest: &str) -> String {
    config(&format!("use = 's3'\nurl = 's3://mybucket/logs/'\nendpoint = '{endpoint}'\n{rest}"))
}

/// With none of the user's AWS settings.
fn without_keys(site: &Site, words: &str) -> Command {
    let mut words = words.split(' ');
    let mut command = site.command(words.next().unwrap());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
        command.env_remove(name);
    }
    command.args(words).env("HOME", site.path("home"));
    command
}

fn with_keys(site: &Site, words: &str) -> Command {
    let mut command = without_keys(site, words);
    command.envs(KEYS);
    command
}

#[track_caller]
fn run(site: &Site, words: &str) -> Ran {
    site.run_with(&mut with_keys(site, words))
}

#[track_caller]
fn run_once(site: &Site) -> String {
    run(site, "run --once").says(0, &[]).text
}

#[track_caller]
fn ddl(site: &Site, dialect: &str, table: &str) -> Vec<String> {
    statements(&run(site, &format!("ddl --dialect {dialect} --table {table}")).says(0, &[]).text)
}

/// Three days take turns. At this hour it is already the next day in Shanghai.
fn line(seq: u64) -> String {
    let (shop, day) = (seq % 50, 7 + seq % 3);
    format!("{{\"seq\":{seq},\"shop\":{shop},\"timestamp\":\"2024-12-{day:02}T20:00:00Z\"}}\n")
}

fn lines(seqs: Range<u64>) -> String {
    seqs.map(line).collect()
}

/// Lines of 10 kB.
fn long_lines(seqs: Range<u64>) -> String {
    seqs.map(|seq| line(seq).replace('}', &format!(",\"pad\":\"{}\"}}", "x".repeat(10_000)))).collect()
}

fn seqs_in<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Vec<u64> {
    let of_text = |text: T| text.as_ref().lines().map(|line| seq(line).unwrap()).collect::<Vec<_>>();
    let mut seqs: Vec<_> = texts.into_iter().flat_map(of_text).collect();
    seqs.sort_unstable();
    seqs
}

#[track_caller]
fn assert_once_each<T: AsRef<str>>(texts: impl IntoIterator<Item = T>, count: u64, log: &str) {
    assert_same(&seqs_in(texts), &Vec::from_iter(0..count), log);
}

/// Whether it is `<epoch seconds>-<uuid>` between these two.
fn is_named(path: &str, start: &str, end: &str) -> bool {
    let middle = path.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).unwrap_or_default();
    middle.split('-').map(str::len).eq([10, 8, 4, 4, 4, 12])
        && middle.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
