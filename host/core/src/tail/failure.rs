//! Tells an error that passes, such as a lock or a rotation under way, from one that lasts.

use std::time::Duration;

use crate::clock::Tick;

/// A read error this short is a lock, so the file's series waits. After that it goes on, and retries slow down.
pub const FAILURE_WAIT: Duration = Duration::from_secs(5);
/// Counted in surveys as well as time, so that a stall of the collector is not held against a file.
const SURVEYS_MIN: u32 = 10;

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    since: Tick,
    last_at: Tick,
    surveys: u32,
}

impl Failure {
    pub fn after(earlier: Option<Failure>, now: Tick) -> Failure {
        let Failure { since, last_at, surveys } = earlier.unwrap_or(Failure { since: now, last_at: now, surveys: 1 });
        Failure { since, last_at: now, surveys: surveys + u32::from(now > last_at) }
    }

    pub fn last_at(self) -> Tick {
        self.last_at
    }

    pub fn is_passed_over(self) -> bool {
        self.has_lasted(FAILURE_WAIT)
    }

    pub fn has_lasted(self, span: Duration) -> bool {
        self.surveys >= SURVEYS_MIN && self.last_at - self.since >= span
    }
}
