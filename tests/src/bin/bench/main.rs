//! `cargo xtask bench`: the release binary's speed and memory. `docs/performance.md` explains the
//! figures.

mod brokers;
mod drain;
mod field;
mod lake;
mod parsing;
mod peers;
mod plugins;
mod tally;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use edgebus_tests::workload::Lines;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// What to measure [default: te te-no-uuid]
    cases: Vec<Case>,
    /// Measure every case; that takes about ten minutes and 20 GB of disk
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
    /// The backlog of te-gzip to S3, as NDJSON and as Parquet
    Lake,
    /// Memory on ten times the backlog
    TeTenfold,
    /// Kafka to receiver and file to Kafka, beside file to receiver
    Kafka,
    /// Avro RPC to HDFS, against a Flume agent
    Flume,
    /// A writer at 20,000 lines a second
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
}

fn main() -> Result<()> {
    let options = Options::parse();
    let cases = match &options.cases[..] {
        _ if options.all => Case::value_variants(),
        [] => &[Case::Te, Case::TeNoUuid],
        cases => cases,
    };
    let te = drain::Job { lines: Lines::Te { with_uuid: true }, gzip: false, tls: false };
    for case in cases {
        match case {
            Case::Te => drain::race("te", te, &options)?,
            Case::TeNoUuid => {
                drain::race("te-no-uuid", drain::Job { lines: Lines::Te { with_uuid: false }, ..te }, &options)?
            }
            Case::TeGzip => drain::race("te-gzip", drain::Job { gzip: true, ..te }, &options)?,
            Case::TeHttps => drain::race("te-https", drain::Job { tls: true, ..te }, &options)?,
            Case::Access => drain::race("access", drain::Job { lines: Lines::Access, ..te }, &options)?,
            Case::Csv => drain::race("csv", drain::Job { lines: Lines::Csv, ..te }, &options)?,
            Case::Lake => lake::race(&options)?,
            Case::TeTenfold => drain::tenfold(te, options.records)?,
            Case::Kafka => brokers::kafka(te, &options)?,
            Case::Flume => brokers::flume(&options)?,
            Case::Steady => field::steady()?,
            Case::Latency => field::latency()?,
            Case::Idle => field::idle()?,
            Case::Restart => field::restart()?,
            Case::Plugins => plugins::languages()?,
            Case::Appids => plugins::appids()?,
        }
    }
    Ok(())
}

fn mib(kib: u64) -> f64 {
    kib as f64 / 1024.0
}
