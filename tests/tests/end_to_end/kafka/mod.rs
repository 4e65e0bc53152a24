//! Kafka in and out, against real brokers. Most tests share one, each with topics of its own.

mod group;
mod old;
mod renewal;
mod security;
mod sink;
mod source;

use std::ops::Range;
use std::sync::OnceLock;

use edgebus_tests::kafka::Kafka;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{self, Site, assert_same};

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

fn shared() -> &'static Kafka {
    static KAFKA: OnceLock<Kafka> = OnceLock::new();
    extern "C" fn end() {
        KAFKA.get().into_iter().for_each(Kafka::end);
    }
    KAFKA.get_or_init(|| {
        // SAFETY: `end` takes nothing, and uses only a static that is never dropped.
        unsafe { libc::atexit(end) };
        Kafka::start()
    })
}

/// A source's table. Its group is named after its topics.
fn source_table(servers: &str, topics: &str) -> String {
    format!("[app.game.source.bus]\nuse = 'kafka'\nservers = '{servers}'\ntopics = '{topics}'\ngroup = '{topics}'\n")
}

/// `rest` follows the source's keys, and `sink` the receiver sink's.
fn read_with(site: &Site, kafka: &Kafka, topics: &str, rest: &str, sink: &str) {
    let (source, receiver) = (source_table(&kafka.servers(), topics), site::sink("te", &site.receiver));
    site.write_config("edgebus.toml", &format!("{receiver}{sink}\n{source}{rest}"));
}

fn reading(kafka: &Kafka, topics: &str, rest: &str) -> Site {
    let site = Site::with(Receiver::start());
    read_with(&site, kafka, topics, rest, "");
    site
}

fn sink_table(servers: &str, topic: &str) -> String {
    format!("[app.game.sink.{topic}]\nuse = 'kafka'\nservers = '{servers}'\ntopic = '{topic}'\n")
}

/// A site that sends `logs/*` to the sinks in `tables`.
fn writing(tables: &str) -> Site {
    let site = Site::with(Receiver::start());
    site.write_config("edgebus.toml", &format!("[app.game.source.logs]\npaths = ['logs/*']\n{tables}"));
    site
}

/// The receiver has had each of `seqs` once.
#[track_caller]
fn assert_has(site: &Site, seqs: Range<u64>) {
    let mut arrived = site.receiver.seqs();
    arrived.sort_unstable();
    assert_same(&arrived, &seqs.collect::<Vec<_>>(), "");
}

/// Events like those of a real application, whose text compresses as real text does.
fn workload(count: u64) -> String {
    let mut text = Vec::new();
    edgebus_tests::workload::Workload::new(true).write(&mut text, count).unwrap();
    String::from_utf8(text).unwrap()
}

#[track_caller]
fn assert_same_lines(found: impl IntoIterator<Item = impl Into<String>>, expected: &str) {
    let (mut found, mut expected): (Vec<String>, Vec<_>) =
        (found.into_iter().map(Into::into).collect(), expected.lines().collect());
    found.sort();
    expected.sort_unstable();
    assert!(found == expected, "{} lines are found, and are not the {} expected", found.len(), expected.len());
}
