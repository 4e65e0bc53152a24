//! Draining a backlog, alone and against the peers.

use std::fs::{self, DirEntry, File};
use std::io::{self, BufReader, BufWriter};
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
use tempfile::TempDir;

use crate::peers::Racer;
use crate::tally::Tally;
use crate::work::Work;
use crate::{Options, mib};

#[derive(Clone)]
pub struct Job {
    pub work: Work,
    pub gzip: bool,
    pub tls: bool,
    /// How many the backlog is spread over.
    pub files: u64,
    /// A backlog of long records has fewer of them, by this factor.
    pub weight: u64,
    /// What Fluent Bit 5.1, the faster peer, was measured to cost.
    pub peer_yardsticks: Option<f64>,
}

impl Job {
    pub fn of(work: Work) -> Job {
        Job { work, gzip: false, tls: false, files: 1, weight: 1, peer_yardsticks: None }
    }

    pub fn te() -> Job {
        Job::of(Work::events(Lines::Te { with_uuid: true }))
    }
}

pub struct Run {
    pub cpu: Duration,
    pub wall: Duration,
    pub peak_rss_kib: u64,
    pub wire_bytes: u64,
}

/// Gives edgebus's rate against the faster peer's.
pub fn race(name: &str, job: &Job, options: &Options) -> Result<Option<f64>> {
    let (records, racers) = (options.records / job.weight, Racer::all_for(job, options));
    let backlog = backlog(job, records)?;
    // In turns, so that a change in the machine's speed falls on all alike.
    let mut runs = Vec::from_iter(racers.iter().map(|_| Vec::new()));
    for _ in 0..options.runs.max(1) {
        for (racer, runs) in racers.iter().zip(&mut runs) {
            runs.push(drain(racer, job, backlog.path(), records)?);
        }
    }
    let runs: Vec<_> = runs.into_iter().map(|runs| middle(runs, |run| run.cpu)).collect();

    println!("\n{name}: {records} records of {} bytes", bytes(backlog.path())? / records);
    println!("{:12}{:>16}{:>12}{:>14}{:>14}", "", "records/CPU-s", "records/s", "peak RSS MiB", "bytes/record");
    for (racer, Run { cpu, wall, peak_rss_kib, wire_bytes }) in racers.iter().zip(&runs) {
        let (per_cpu, per_wall) = (records as f64 / cpu.as_secs_f64(), records as f64 / wall.as_secs_f64());
        let (rss, bytes) = (mib(*peak_rss_kib), wire_bytes / records);
        println!("{:12}{per_cpu:>16.0}{per_wall:>12.0}{rss:>14.1}{bytes:>14}", racer.name());
    }
    if let Some((peer, run)) = racers.iter().zip(&runs).skip(1).min_by_key(|(_, run)| run.cpu) {
        let ratio = run.cpu.div_duration_f64(runs[0].cpu);
        println!("{ratio:.1}x {}, the faster peer in this run, per CPU-second", peer.name());
        return Ok(Some(ratio));
    }
    if let Some(recorded) = job.peer_yardsticks {
        let own = runs[0].cpu.div_duration_f64(yardstick(backlog.path())?);
        println!("{own:.2} yardsticks: {:.1}x Fluent Bit, going by its recorded cost of {recorded}", recorded / own);
    }
    Ok(None)
}

pub fn tenfold(job: &Job, records: u64) -> Result<()> {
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

/// The receiver shares the machine's cores, so here it only takes the bytes in.
pub fn two_appids(options: &Options) -> Result<()> {
    const BATCH_RECORDS_MAX: u64 = 10_000;
    ensure!(options.records > BATCH_RECORDS_MAX, "too few records for a rate");
    let backlog = backlog(&Job::te(), options.records)?;
    let rate = |appids: &[&str]| {
        let (site, tally) = (Site::with(Receiver::start()), Tally::start_trusting());
        let (patterns, ids) = (vec!["logs/*.log"; appids.len()].join(","), appids.join(","));
        let config = format!("APPID={ids}\nTAIL_FILE={patterns}\nPUSH_URL={}\nLABELS=site edge7\n", tally.url());
        site.write_config("logBus.conf", &config);
        // The last batch waits to fill.
        let records = (options.records - BATCH_RECORDS_MAX) * appids.len() as u64;
        let run = measure(&mut site.start(), || link(backlog.path(), &site), || tally.records(), records)?;
        anyhow::Ok((records as f64 / run.wall.as_secs_f64(), run))
    };
    let runs = (0..options.runs.max(1)).map(|_| Ok([rate(&["one"])?, rate(&["one", "two"])?]));
    let pair = middle(runs.collect::<Result<_>>()?, |[one, two]| (1000.0 * two.0 / one.0) as u64);
    println!();
    for (appids, (rate, run)) in (1..).zip(&pair) {
        let (cores, peak) = (run.cpu.div_duration_f64(run.wall), mib(run.peak_rss_kib));
        println!(
            "two-appids: {appids} deliver {rate:.0} records a second on {cores:.2} cores, in {peak:.1} MiB: {:.2}x",
            rate / pair[0].0
        );
    }
    Ok(())
}

pub fn middle<T, K: Ord>(mut all: Vec<T>, key: impl Fn(&T) -> K) -> T {
    all.sort_by_key(key);
    all.swap_remove(all.len() / 2)
}

/// A folder of logs.
pub fn backlog(job: &Job, records: u64) -> Result<TempDir> {
    let (folder, mut workload) = (TempDir::new()?, Workload::of(job.work.lines));
    for file in 0..job.files {
        let mut out = BufWriter::new(File::create(folder.path().join(format!("backlog-{file}.log")))?);
        workload.write(&mut out, (file + 1) * records / job.files - file * records / job.files)?;
        out.into_inner()?.sync_all()?;
    }
    Ok(folder)
}

fn files(backlog: &Path) -> io::Result<Vec<DirEntry>> {
    fs::read_dir(backlog)?.collect()
}

pub fn bytes(backlog: &Path) -> Result<u64> {
    files(backlog)?.iter().map(|file| Ok(file.metadata()?.len())).sum()
}

/// So that each racer finds it in the page cache.
pub fn warm(backlog: &Path) -> Result<()> {
    for file in files(backlog)? {
        io::copy(&mut BufReader::with_capacity(1 << 20, File::open(file.path())?), &mut io::sink())?;
    }
    Ok(())
}

/// Makes the backlog appear among the site's logs.
pub fn link(backlog: &Path, site: &Site) -> Result<()> {
    Ok(files(backlog)?
        .iter()
        .try_for_each(|file| fs::hard_link(file.path(), site.path("logs").join(file.file_name())))?)
}

/// The CPU time of `gzip -1`, which carries a figure from one machine to another.
fn yardstick(backlog: &Path) -> Result<Duration> {
    let (before, files) = (children_cpu_time(), files(backlog)?);
    let status =
        Command::new("gzip").arg("-1c").args(files.iter().map(DirEntry::path)).stdout(Stdio::null()).status()?;
    ensure!(status.success(), "gzip failed");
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
pub fn drain(racer: &Racer, job: &Job, backlog: &Path, records: u64) -> Result<Run> {
    let (site, identity) = (Site::with(Receiver::start()), job.tls.then(|| Identity::signed("127.0.0.1")));
    let tally = Tally::start(identity.as_ref());
    identity.iter().try_for_each(|identity| fs::write(site.path("ca.pem"), &identity.trust))?;
    let mut collector = racer.start(&site, tally.server.address, job)?;
    warm(backlog)?;
    let run = measure(&mut collector, || link(backlog, &site), || tally.records(), records)?;
    // Fluent Bit now and then cuts a stack trace in two, and labels both parts.
    let may_cut = matches!((racer, job.work.lines), (Racer::FluentBit(_), Lines::Traces));
    ensure!(
        tally.surplus_labels(records).is_some_and(|surplus| surplus == 0 || may_cut),
        "{} lost, repeated or did not label some records: {:?}",
        racer.name(),
        tally.counts
    );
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
