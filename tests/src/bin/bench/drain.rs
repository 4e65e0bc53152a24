//! Draining a backlog, alone and against the peers.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use edgebus_tests::certificates::Identity;
use edgebus_tests::collector::Process;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::Site;
use edgebus_tests::workload::{Lines, Workload};
use edgebus_tests::{eventually, pause_ms};
use tempfile::NamedTempFile;

use crate::peers::Racer;
use crate::tally::Tally;
use crate::{Options, mib};

#[derive(Clone, Copy)]
pub struct Job {
    pub lines: Lines,
    pub gzip: bool,
    pub tls: bool,
}

impl Job {
    /// What Fluent Bit 5.1, the faster peer, was measured to cost.
    fn peer_yardsticks(self) -> Option<f64> {
        match self.lines {
            Lines::Te { .. } if !self.tls => Some(if self.gzip { 5.7 } else { 3.4 }),
            Lines::Access => Some(6.5),
            _ => None,
        }
    }
}

pub struct Run {
    pub cpu: Duration,
    pub wall: Duration,
    pub peak_rss_kib: u64,
    pub wire_bytes: u64,
}

pub fn race(name: &str, job: Job, options: &Options) -> Result<()> {
    let (records, backlog) = (options.records, backlog(job, options.records)?);
    let peers = [options.fluent_bit.clone().map(Racer::FluentBit), options.vector.clone().map(Racer::Vector)];
    let racers: Vec<_> = [Racer::Edgebus].into_iter().chain(peers.into_iter().flatten()).collect();
    // In turns, so that a change in the machine's speed falls on all alike.
    let (mut yardsticks, mut runs) = (Vec::new(), Vec::from_iter(racers.iter().map(|_| Vec::new())));
    for _ in 0..options.runs.max(1) {
        yardsticks.push(yardstick(backlog.path())?);
        for (racer, runs) in racers.iter().zip(&mut runs) {
            runs.push(drain(racer, job, backlog.path(), records)?);
        }
    }
    let yardstick = middle(yardsticks, |&time| time).as_secs_f64();
    let runs: Vec<_> = runs.into_iter().map(|runs| middle(runs, |run| run.cpu)).collect();

    let megabytes = backlog.path().metadata()?.len() / 1_000_000;
    println!("\n{name}: {records} records, {megabytes} MB; the yardstick, gzip -1, takes {yardstick:.2} CPU-seconds");
    println!(
        "{:12}{:>16}{:>12}{:>14}{:>12}{:>14}",
        "", "records/CPU-s", "records/s", "peak RSS MiB", "yardsticks", "bytes/record"
    );
    for (racer, Run { cpu, wall, peak_rss_kib, wire_bytes }) in racers.iter().zip(&runs) {
        let (per_cpu, per_wall) = (records as f64 / cpu.as_secs_f64(), records as f64 / wall.as_secs_f64());
        let (rss, cost, bytes) = (mib(*peak_rss_kib), cpu.as_secs_f64() / yardstick, wire_bytes / records);
        println!("{:12}{per_cpu:>16.0}{per_wall:>12.0}{rss:>14.1}{cost:>12.2}{bytes:>14}", racer.name());
    }
    let own = runs[0].cpu.as_secs_f64();
    match racers.iter().zip(&runs).skip(1).min_by_key(|(_, run)| run.cpu) {
        Some((peer, run)) => {
            println!("{:.1}x {}, the faster peer in this run, per CPU-second", run.cpu.as_secs_f64() / own, peer.name())
        }
        None => {
            let Some(recorded) = job.peer_yardsticks() else { return Ok(()) };
            println!(
                "{:.1}x Fluent Bit per CPU-second, going by its recorded cost of {recorded} yardsticks",
                recorded * yardstick / own
            );
        }
    }
    Ok(())
}

pub fn tenfold(job: Job, records: u64) -> Result<()> {
    println!();
    for records in [records, 10 * records] {
        let run = drain(&Racer::Edgebus, job, backlog(job, records)?.path(), records)?;
        println!(
            "te-tenfold: {records} records at {:.0} a CPU-second, peak RSS {:.1} MiB",
            records as f64 / run.cpu.as_secs_f64(),
            mib(run.peak_rss_kib)
        );
    }
    Ok(())
}

pub fn middle<T>(mut all: Vec<T>, time: impl Fn(&T) -> Duration) -> T {
    all.sort_by_key(time);
    all.swap_remove(all.len() / 2)
}

pub fn backlog(job: Job, records: u64) -> Result<NamedTempFile> {
    let mut out = BufWriter::new(NamedTempFile::new()?);
    Workload::of(job.lines).write(&mut out, records)?;
    let file = out.into_inner()?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// The CPU time of `gzip -1`, which carries a figure from one machine to another.
fn yardstick(input: &Path) -> Result<Duration> {
    let before = children_cpu_time();
    ensure!(
        Command::new("gzip").arg("-1").stdin(File::open(input)?).stdout(Stdio::null()).status()?.success(),
        "gzip failed"
    );
    Ok(children_cpu_time() - before)
}

fn children_cpu_time() -> Duration {
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
        .sum()
}

/// The backlog appears only once the collector has come to rest, so start-up is not timed.
pub fn drain(racer: &Racer, job: Job, backlog: &Path, records: u64) -> Result<Run> {
    let (site, identity) = (Site::with(Receiver::start()), job.tls.then(|| Identity::signed("127.0.0.1")));
    let tally = Tally::start(identity.as_ref());
    identity.iter().try_for_each(|identity| fs::write(site.path("ca.pem"), &identity.trust))?;
    let mut command = racer.prepare(&site, tally.server.address, job)?;
    let mut collector =
        if matches!(racer, Racer::Edgebus) { site.start_with(&mut command) } else { site.launch(&mut command) };
    let start = || Ok(fs::hard_link(backlog, site.log("backlog.log"))?);
    let run = measure(&mut collector, start, || tally.records(), records)?;
    ensure!(tally.is_exactly(records), "{} lost, repeated or did not label some records", racer.name());
    Ok(Run { wire_bytes: tally.counts.wire_bytes.load(std::sync::atomic::Ordering::SeqCst), ..run })
}

/// Lets `collector` come to rest, calls `start`, and measures until `records` have `arrived`.
pub fn measure(
    collector: &mut Process,
    start: impl FnOnce() -> Result<()>,
    arrived: impl Fn() -> u64,
    records: u64,
) -> Result<Run> {
    let mut cpu_before = Duration::MAX;
    while cpu_before.abs_diff(collector.cpu_time()) > Duration::from_millis(20) {
        cpu_before = collector.cpu_time();
        pause_ms(500);
    }

    let (cpu_before, began) = (collector.cpu_time(), Instant::now());
    start()?;
    while let so_far = arrived()
        && so_far < records
    {
        let goes_on = eventually(|| arrived() > so_far || collector.has_ended()) && !collector.has_ended();
        ensure!(goes_on, "the collector stalls:\n{}", collector.log());
    }
    let (wall, cpu) = (began.elapsed(), collector.cpu_time() - cpu_before);
    Ok(Run { wall, cpu, peak_rss_kib: collector.peak_rss_kib(), wire_bytes: 0 })
}
