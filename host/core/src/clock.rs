//! Time as a value.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

/// A moment on a clock that never jumps.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Tick {
    ms: u64,
}

impl Add<Duration> for Tick {
    type Output = Tick;

    fn add(self, span: Duration) -> Tick {
        Tick { ms: self.ms.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)) }
    }
}

impl Sub for Tick {
    type Output = Duration;

    /// Zero if `earlier` is not earlier.
    fn sub(self, earlier: Tick) -> Duration {
        Duration::from_millis(self.ms.saturating_sub(earlier.ms))
    }
}

/// The present by both clocks. Waits go by `tick`; `unix_ms` is only for what gets stored.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub tick: Tick,
    pub unix_ms: u64,
}

impl Now {
    /// `running` is the time since the process started.
    pub fn new(running: Duration, wall: SystemTime) -> Now {
        // Starting a day in makes `Tick::default()` mean long ago.
        let tick = Tick::default() + Duration::from_hours(24) + running;
        Now { tick, unix_ms: wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64 }
    }

    /// The tick of a moment in the past, such as a file's time.
    pub fn tick_of(self, unix_ns: i64) -> Tick {
        let age_ms = self.unix_ns().saturating_sub(unix_ns).max(0) as u64 / 1_000_000;
        Tick { ms: self.tick.ms.saturating_sub(age_ms) }
    }

    pub fn unix_ns(self) -> i64 {
        (self.unix_ms as i64).saturating_mul(1_000_000)
    }
}
