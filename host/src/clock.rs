//! The real clock and real randomness, for `edgebus-core`.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use edgebus_core::clock::Now;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Now {
    Now::new(STARTED.elapsed(), SystemTime::now())
}

pub fn random() -> u64 {
    getrandom::u64().expect("the system has a source of randomness")
}
