//! A long run, to show that nothing piles up.

use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use edgebus_tests::eventually;
use edgebus_tests::workload::Workload;

use crate::field::site_sending_to;
use crate::mib;
use crate::tally::Tally;

const SECONDS: u64 = 30 * 60;
const LINES_PER_SECOND: u64 = 2000;
const ROTATION_SECONDS: u64 = 5;
const FILES_KEPT: u64 = 5;
/// The receiver is down for the first quarter of each.
const CYCLE_SECONDS: u64 = 150;

pub fn run() -> Result<()> {
    let (tally, mut workload) = (Tally::start(None), Workload::new(true));
    let site = site_sending_to(&tally.url(), "");
    let (collector, began, mut highest) = (site.start(), Instant::now(), (0, 0));
    println!();
    for second in 1..=SECONDS {
        let mut lines = Vec::new();
        workload.write(&mut lines, LINES_PER_SECOND)?;
        site.open("game.log").write_all(&lines)?;
        if second % ROTATION_SECONDS == 0 {
            site.rename("game.log", &format!("game.log.{}", second / ROTATION_SECONDS % FILES_KEPT));
        }
        tally.counts.is_down.store(second % CYCLE_SECONDS < CYCLE_SECONDS / 4 && second < SECONDS, SeqCst);
        std::thread::sleep(Duration::from_secs(second).saturating_sub(began.elapsed()));
        highest = (collector.rss_kib().max(highest.0), collector.open_files().len().max(highest.1));
        if second % (2 * CYCLE_SECONDS) == 0 {
            let (rss, files) = std::mem::take(&mut highest);
            println!("soak: up to minute {}, at most {:.1} MiB and {files} open files", second / 60, mib(rss));
        }
    }
    ensure!(eventually(|| tally.is_exactly(SECONDS * LINES_PER_SECOND)), "records are lost or repeated");
    println!("soak: all {} records came once; peak RSS {:.1} MiB", tally.records(), mib(collector.peak_rss_kib()));
    Ok(())
}
