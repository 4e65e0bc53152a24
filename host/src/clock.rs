//! The real clock and real randomness, for `edgebus-core`.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use edgebus_core::clock::Now;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Now {
    Now::new(STARTED.elapsed(), SystemTime::now())
}

pub fn running() -> Duration {
    STARTED.elapsed()
}

pub fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub fn random() -> u64 {
    getrandom::u64().expect("the system has a source of randomness")
}
