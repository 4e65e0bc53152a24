//! The collector as it mostly runs: waiting, trickling and restarting.

use std::io::{BufWriter, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use edgebus_tests::collector::Process;
use edgebus_tests::receiver::{Receiver, Reply};
use edgebus_tests::site::{Site, event};
use edgebus_tests::workload::Workload;
use edgebus_tests::{eventually, pause_ms};

use crate::drain::{Job, backlog, link};
use crate::peers::Racer;
use crate::tally::Tally;
use crate::{Options, mib};

pub fn site_sending_to(url: &str, more: &str) -> Site {
    let site = Site::with(Receiver::start());
    send_to(&site, url, more);
    site
}

fn send_to(site: &Site, url: &str, more: &str) {
    site.write_config(
        "logBus.conf",
        &format!("APPID=game\nTAIL_FILE=logs/*.log\nPUSH_URL={url}\nLABELS=site edge7\n{more}\n"),
    );
}

fn percent_of_a_core(collector: &Process, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (cpu_before, began) = (collector.cpu_time(), Instant::now());
    work()?;
    Ok(100.0 * (collector.cpu_time() - cpu_before).div_duration_f64(began.elapsed()))
}

pub fn steady(options: &Options) -> Result<()> {
    const SECONDS: u64 = 15;
    println!();
    for rate in [20, 20_000] {
        for racer in Racer::all_for(&Job::te(), options) {
            let (site, tally, mut workload) = (Site::with(Receiver::start()), Tally::start(None), Workload::new(true));
            let (mut log, collector) = (site.open("game.log"), racer.start(&site, tally.server.address, &Job::te())?);
            pause_ms(2000);
            let share = percent_of_a_core(&collector, || {
                let (began, mut line) = (Instant::now(), Vec::new());
                for written in 0..SECONDS * rate {
                    std::thread::sleep(Duration::from_millis(written * 1000 / rate).saturating_sub(began.elapsed()));
                    line.clear();
                    workload.write(&mut line, 1)?;
                    log.write_all(&line)?;
                }
                Ok(())
            })?;
            ensure!(eventually(|| tally.is_exactly(SECONDS * rate)), "records are lost or repeated");
            let (name, peak) = (racer.name(), mib(collector.peak_rss_kib()));
            println!(
                "steady: {rate} lines a second, one write each, cost {name} {share:.2}% of a core and {peak:.1} MiB"
            );
        }
    }
    Ok(())
}

pub fn commands() -> Result<()> {
    println!();
    for files in [1, 5000] {
        let tally = Tally::start(None);
        let site = site_sending_to(&tally.url(), "");
        link(backlog(&Job { files, ..Job::te() }, 100_000)?.path(), &site)?;
        for words in ["run --once", "env", "preview", "start", "status", "stop"] {
            let began = Instant::now();
            site.run(words).says(0, &[]);
            println!("commands: with {files} files, `{words}` takes {} ms", began.elapsed().as_millis());
        }
    }
    Ok(())
}

/// Measured at a receiver that is sent each record at once. A sink reads only synced entries, so
/// the line was in the WAL before that.
pub fn latency() -> Result<()> {
    const LINES: u64 = 2000;
    let (receiver, arrivals) = (Receiver::start(), Arc::new(Mutex::new(Vec::new())));
    let noted = arrivals.clone();
    receiver.reply(move |request| {
        noted.lock().unwrap().extend(request.seqs().into_iter().map(|seq| (seq, Instant::now())));
        Reply::Code(0)
    });
    let site = site_sending_to(&receiver.url(), "INTERVAL_SECONDS=0");
    let (_collector, mut random, mut written) = (site.start(), fastrand::Rng::with_seed(1), Vec::new());
    for seq in 0..LINES {
        // Bursts, with rests between them, over files that are new at first.
        pause_ms(if seq % 100 == 0 { random.u64(..1500) } else { random.u64(..20) });
        written.push(Instant::now());
        site.write(&format!("{}.log", random.u8(..100)), event(seq));
    }
    ensure!(eventually(|| receiver.count() == LINES as usize), "records are lost or repeated");
    let mut delays: Vec<_> =
        arrivals.lock().unwrap().iter().map(|&(seq, arrived)| (arrived - written[seq as usize]).as_millis()).collect();
    delays.sort_unstable();
    let [median, p99, most] = [50, 99, 100].map(|percent| delays[(delays.len() - 1) * percent / 100]);
    println!(
        "\nlatency: {LINES} lines over 100 files reach the WAL in {median} ms at the median, {p99} ms at p99, {most} ms at most"
    );
    Ok(())
}

pub fn idle() -> Result<()> {
    println!();
    for files in [100, 20_000] {
        let tally = Tally::start(None);
        let site = site_sending_to(&tally.url(), "");
        (0..files).for_each(|seq| site.write(&format!("player-{seq}.log"), event(seq)));
        let collector = site.start();
        ensure!(eventually(|| tally.is_exactly(files)), "records are lost or repeated");
        // Files count as active for 30 seconds. The 40 that follow take in a full listing of the folder.
        pause_ms(32_000);
        let share = percent_of_a_core(&collector, || {
            pause_ms(40_000);
            Ok(())
        })?;
        let (rss, peak) = (mib(collector.rss_kib()), mib(collector.peak_rss_kib()));
        println!("idle: {files} files cost {share:.2}% of a core; RSS {rss:.1} MiB, peak {peak:.1} MiB");
    }
    Ok(())
}

pub fn restart() -> Result<()> {
    const WAL_BYTES: u64 = 5 << 30;
    const LINES_PER_FILE: u64 = 250_000;
    let outage = Receiver::start();
    outage.go_down();
    let site = site_sending_to(&outage.url(), "");
    let (collector, mut random, mut seqs) = (site.start(), fastrand::Rng::with_seed(1), 0..0);
    while site.wal_bytes() < WAL_BYTES {
        // Text that does not compress keeps the input no larger than the WAL.
        let (mut log, name) = (BufWriter::new(site.open("next")), format!("{}.log", seqs.end));
        seqs = seqs.end..seqs.end + LINES_PER_FILE;
        for seq in seqs.clone() {
            let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(1000).collect();
            log.write_all(event(seq).replace("}}", &format!(",\"noise\":\"{noise}\"}}}}")).as_bytes())?;
        }
        log.flush()?;
        site.rename("next", &name);
        let mut before = 0;
        while std::mem::replace(&mut before, site.wal_bytes()) != before || before == 0 {
            pause_ms(500);
        }
        site.remove(&name);
    }
    collector.kill();
    site.append("new.log", seqs.end..seqs.end + 1);

    let (tally, wal_bytes) = (Tally::start(None), site.wal_bytes());
    let last_segment = site.segments().pop().expect("there is a WAL");
    send_to(&site, &tally.url(), "");
    let (size_before, began) = (last_segment.metadata()?.len(), Instant::now());
    let collector = site.launch(&mut site.command("run"));
    ensure!(
        eventually(|| tally.records() > 0 && last_segment.metadata().is_ok_and(|now| now.len() > size_before)),
        "it does not get going"
    );
    let ready_ms = began.elapsed().as_millis();
    while let arrived = tally.records()
        && arrived <= seqs.end
    {
        ensure!(eventually(|| tally.records() > arrived), "it stalls");
    }
    ensure!(tally.is_exactly(seqs.end + 1), "records are lost or repeated");
    let (gib, peak) = (wal_bytes as f64 / f64::from(1 << 30), mib(collector.peak_rss_kib()));
    println!(
        "\nrestart: killed with {gib:.1} GiB in the WAL, it reads and delivers again {ready_ms} ms after its start; peak RSS {peak:.1} MiB until all is delivered"
    );
    Ok(())
}
