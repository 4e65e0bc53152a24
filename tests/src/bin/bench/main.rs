//! `cargo xtask bench`: the release binary's speed and memory. `docs/performance.md` explains the
//! figures.

mod brokers;
mod chart;
mod drain;
mod field;
mod lake;
mod peers;
mod plugins;
mod soak;
mod tally;
mod work;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use edgebus_tests::workload::Lines;

use crate::drain::Job;
use crate::work::{BACKTRACKING, SEARCHING, Work};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// What to measure [default: te te-no-uuid]
    cases: Vec<Case>,
    /// Measure every case; that takes about an hour and 20 GB of disk
    #[arg(long)]
    all: bool,
    /// Records in a backlog
    #[arg(long, default_value_t = 1_000_000)]
    records: u64,
    /// Runs of each collector on each backlog; the middle one is shown
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Race this Fluent Bit binary
    #[arg(long, value_name = "PATH")]
    fluent_bit: Option<PathBuf>,
    /// Race this Vector binary
    #[arg(long, value_name = "PATH")]
    vector: Option<PathBuf>,
    /// Draw the races in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// Drain a backlog of TE events, with default settings and one label
    Te,
    /// The same, with events that lack a #uuid
    TeNoUuid,
    /// The same as te, with gzip
    TeGzip,
    /// The same as te, over TLS
    TeHttps,
    /// Drain an access log, cut by a regular expression into typed columns
    Access,
    /// Drain a CSV file with typed columns
    Csv,
    /// JSON records of 80 bytes
    Tiny,
    /// TE events of 64 KiB
    Large,
    /// TE events that are over twenty levels deep
    Nested,
    /// TE events that are full of escapes
    Escaped,
    /// TE events in Chinese
    Chinese,
    /// The records of tiny through filter and fields
    Enriched,
    /// CSV with 121 columns
    WideCsv,
    /// The same, cut by splitter
    Splitter,
    /// A Java log, with a pattern that has to backtrack
    Backtracking,
    /// The same log, with an unanchored pattern that has word boundaries
    Searching,
    /// The same log, each line as one text
    Raw,
    /// The same log, with stack traces to join
    Traces,
    /// The same as te, in 5,000 files
    SmallFiles,
    /// The rate of two busy APPIDs, against that of one
    TwoAppids,
    /// The backlog of te-gzip to S3, as NDJSON and as Parquet
    Lake,
    /// Memory on ten times the backlog
    TeTenfold,
    /// Kafka to receiver and file to Kafka, beside file to receiver
    Kafka,
    /// Avro RPC to HDFS, against a Flume agent
    Flume,
    /// Writers at 20 and at 20,000 lines a second
    Steady,
    /// The time from a line's write to the WAL
    Latency,
    /// The cost of 100 and of 20,000 idle files
    Idle,
    /// A start with 5 GiB in the WAL
    Restart,
    /// The example plugins in Rust, C and Python, against the first compiled natively
    Plugins,
    /// The idle memory of each further APPID
    Appids,
    /// The time that commands take, and a start
    Commands,
    /// Memory and open files through 30 minutes of rotations and outages
    Soak,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let cases = match &options.cases[..] {
        _ if options.all => Case::value_variants(),
        [] => &[Case::Te, Case::TeNoUuid],
        cases => cases,
    };
    let mut ratios = Vec::new();
    for case in cases {
        let name = case.to_possible_value().expect("none is skipped");
        let mut race = |job| {
            let ratio = drain::race(name.get_name(), &job, &options)?;
            ratios.extend(ratio.map(|ratio| (name.get_name().to_owned(), ratio)));
            Ok(())
        };
        let events = |lines| Job::of(Work::events(lines));
        match case {
            Case::Te => race(Job { peer_yardsticks: Some(3.4), ..Job::te() }),
            Case::TeNoUuid => race(Job { peer_yardsticks: Some(3.4), ..events(Lines::Te { with_uuid: false }) }),
            Case::TeGzip => race(Job { gzip: true, peer_yardsticks: Some(5.7), ..Job::te() }),
            Case::TeHttps => race(Job { tls: true, ..Job::te() }),
            Case::Access => race(Job { peer_yardsticks: Some(6.5), ..Job::of(Work::access()) }),
            Case::Csv => race(Job::of(Work::csv())),
            Case::Tiny => race(Job::of(Work::tiny())),
            Case::Large => race(Job { weight: 200, ..events(Lines::Large) }),
            Case::Nested => race(events(Lines::Nested)),
            Case::Escaped => race(events(Lines::Escaped)),
            Case::Chinese => race(events(Lines::Chinese)),
            Case::Enriched => race(Job::of(Work::enriched())),
            Case::WideCsv => race(Job { weight: 10, ..Job::of(Work::wide("csv")) }),
            Case::Splitter => race(Job { weight: 10, ..Job::of(Work::wide("splitter")) }),
            Case::Backtracking => race(Job::of(Work::messages(BACKTRACKING))),
            Case::Searching => race(Job::of(Work::messages(SEARCHING))),
            Case::Raw => race(Job::of(Work::raw())),
            Case::Traces => race(Job { weight: 5, ..Job::of(Work::traces()) }),
            Case::SmallFiles => race(Job { files: 5000, weight: 10, ..Job::te() }),
            Case::TwoAppids => drain::two_appids(&options),
            Case::Lake => lake::race(&options),
            Case::TeTenfold => drain::tenfold(&Job::te(), options.records),
            Case::Kafka => brokers::kafka(&Job::te(), &options),
            Case::Flume => brokers::flume(&options),
            Case::Steady => field::steady(&options),
            Case::Latency => field::latency(),
            Case::Idle => field::idle(),
            Case::Restart => field::restart(),
            Case::Plugins => plugins::languages(),
            Case::Appids => plugins::appids(),
            Case::Commands => field::commands(),
            Case::Soak => soak::run(),
        }?;
    }
    Ok(options.chart.iter().try_for_each(|file| std::fs::write(file, chart::svg(&ratios)))?)
}

fn mib(kib: u64) -> f64 {
    kib as f64 / 1024.0
}
