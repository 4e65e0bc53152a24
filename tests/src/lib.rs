//! What the end-to-end tests, the demo and the benchmark share. All of it stays on loopback.

pub mod certificates;
pub mod collector;
pub mod dialogue;
pub mod docs;
pub mod flume;
pub mod hdfs;
pub mod installation;
pub mod java;
pub mod kafka;
pub mod lake;
pub mod proxy;
pub mod receiver;
pub mod server;
pub mod site;
pub mod workload;

use std::time::{Duration, Instant};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Says whether `done` came true in time.
pub fn eventually(mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        pause_ms(10);
    }
    true
}

pub fn pause_ms(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// `long` under `cargo xtask test --full`.
pub fn short_or_full<T>(short: T, long: T) -> T {
    if std::env::var_os("EDGEBUS_FULL").is_some() { long } else { short }
}
