//! A JSON log to S3, against the same log to the receiver with gzip.

use std::path::Path;

use anyhow::{Result, ensure};
use edgebus_tests::lake::{KEYS, S3StandIn};
use edgebus_tests::receiver::{Receiver, seq};
use edgebus_tests::site::Site;
use edgebus_tests::{eventually, pause_ms};

use crate::drain::{Job, Run, backlog, bytes, drain, link, middle, warm};
use crate::peers::Racer;
use crate::{Options, mib};

const OBJECT_BYTES: u64 = 250_000_000;
const PARQUET: &str =
    "format = 'parquet'\nschema = '#type string,#time date,#event_name string,#account_id string,seq int'";

pub fn race(options: &Options) -> Result<()> {
    let (job, records) = (&Job { gzip: true, ..Job::te() }, options.records);
    let backlog = backlog(job, records)?;
    ensure!(bytes(backlog.path())? > OBJECT_BYTES, "too few records for an object of 250 MB");
    let sinks = [("s3", "wrap = 'log'"), ("s3-parquet", PARQUET)];
    let mut runs: [Vec<Run>; 3] = Default::default();
    for _ in 0..options.runs.max(1) {
        runs[0].push(drain(&Racer::Edgebus, job, backlog.path(), records)?);
        for ((_, settings), runs) in sinks.iter().zip(&mut runs[1..]) {
            runs.push(ship(settings, backlog.path(), records)?);
        }
    }
    let runs = runs.map(|runs| middle(runs, |run| run.cpu));
    println!("\nlake: {records} records, in objects of up to 250 MB");
    println!("{:16}{:>16}{:>14}{:>14}{:>14}", "", "records/CPU-s", "of receiver", "peak RSS MiB", "bytes/record");
    for (name, Run { cpu, peak_rss_kib, wire_bytes, .. }) in
        ["receiver, gzip", sinks[0].0, sinks[1].0].iter().zip(&runs)
    {
        let (rate, share) = (records as f64 / cpu.as_secs_f64(), 100.0 * runs[0].cpu.div_duration_f64(*cpu));
        println!("{name:16}{rate:>16.0}{share:>13.0}%{:>14.1}{:>14}", mib(*peak_rss_kib), wire_bytes / records);
    }
    Ok(())
}

/// With the same label as the receiver gets. The last object waits out a shortened `interval`.
fn ship(settings: &str, backlog: &Path, records: u64) -> Result<Run> {
    let (site, store) = (Site::with(Receiver::start()), S3StandIn::start());
    site.write_config(
        "edgebus.toml",
        &format!(
            "[app.bench.source.files]\npaths = ['logs/*.log']\n[[app.bench.enricher]]\nuse = 'labels'\nlabels.site = 'edge7'\n\
             [app.bench.sink.lake]\nuse = 's3'\nurl = 's3://bench/logs/'\nendpoint = '{}'\ninterval = '20s'\n{settings}\n",
            store.endpoint()
        ),
    );
    let collector = site.start_with(site.command("run").envs(KEYS));
    warm(backlog)?;
    pause_ms(1000);
    let (cpu_before, began) = (collector.cpu_time(), std::time::Instant::now());
    link(backlog, &site)?;
    let is_delivered = || {
        pause_ms(2000);
        let status: serde_json::Value = serde_json::from_str(&site.run("status --json").text).unwrap_or_default();
        status["apps"][0]["sinks"][0]["delivered_records"] == records
    };
    ensure!(eventually(is_delivered) || eventually(is_delivered), "edgebus stalls:\n{}", collector.log());
    let wire_bytes = store.state().objects.values().map(|bytes| bytes.len() as u64).sum();
    let (cpu, peak_rss_kib) = (collector.cpu_time() - cpu_before, collector.peak_rss_kib());
    if settings != PARQUET {
        let seqs = store.texts().values().flat_map(|text| text.lines().filter_map(seq)).map(|seq| seq + 1).sum::<u64>();
        ensure!(seqs == records * (records + 1) / 2, "edgebus lost or repeated some records");
    }
    Ok(Run { cpu, wall: began.elapsed(), peak_rss_kib, wire_bytes })
}
