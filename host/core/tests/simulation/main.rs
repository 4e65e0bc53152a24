//! Writers, rotations, kills, power cuts, disk errors and sink faults, against the real tailer, WAL
//! and delivery logic. One seed decides a whole run.
//!
//! `EDGEBUS_SEEDS=FROM..TO` picks the seeds, and `EDGEBUS_TRACE=1` prints each event.

mod collector;
mod disk;
mod files;
mod model;
mod run;
mod writers;

use std::panic::catch_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

const QUICK_SEEDS: &str = "0..1500";

static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("EDGEBUS_TRACE").is_some());

macro_rules! trace {
    ($($message:tt)*) => {
        if *crate::TRACING {
            println!($($message)*);
        }
    };
}
pub(crate) use trace;

struct TraceLog;

impl log::Log for TraceLog {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        trace!("    {} {}", record.level(), record.args());
    }

    fn flush(&self) {}
}

#[test]
fn no_line_is_lost_doubled_or_out_of_order() {
    log::set_logger(&TraceLog).unwrap();
    log::set_max_level(if *TRACING { log::LevelFilter::Debug } else { log::LevelFilter::Off });
    let seeds = std::env::var("EDGEBUS_SEEDS").unwrap_or_else(|_| QUICK_SEEDS.to_owned());
    let [from, to] = <[_; 2]>::from(seeds.split_once("..").expect("FROM..TO")).map(|seed| seed.parse::<u64>().unwrap());
    let (next, failures) = (AtomicU64::new(from), AtomicU64::new(0));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < to
            && failures.load(Ordering::Relaxed) < 10
        {
            if let Err(fault) = catch_unwind(|| run::run(seed)).unwrap_or_else(|_| Err("a panic".to_owned())) {
                failures.fetch_add(1, Ordering::Relaxed);
                println!(
                    "seed {seed}: {fault}\n  replay: EDGEBUS_SEEDS={seed}..{} EDGEBUS_TRACE=1 cargo test -p edgebus-core --test simulation",
                    seed + 1
                );
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work))
    });
    assert_eq!(failures.into_inner(), 0, "seeds failed");
    println!("the seeds {seeds} pass");
}
