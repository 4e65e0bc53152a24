//! Keeps a recurring message from flooding the log.

use std::fmt::Display;
use std::time::Duration;

use crate::clock::Tick;

const WINDOW: Duration = Duration::from_secs(60);

/// Lets a few messages through each minute, and counts the rest.
pub struct Throttle {
    /// Completes "N more ...".
    subject: String,
    burst: u32,
    window_ends: Tick,
    shown: u32,
    hidden: u64,
    last: Option<String>,
    pub last_alarm: Option<String>,
}

impl Throttle {
    pub fn new(burst: u32, subject: impl Into<String>) -> Throttle {
        Throttle {
            subject: subject.into(),
            burst,
            window_ends: Tick::default(),
            shown: 0,
            hidden: 0,
            last: None,
            last_alarm: None,
        }
    }

    pub fn warn(&mut self, now: Tick, message: impl Display) {
        self.log(now, log::Level::Warn, message);
    }

    /// A warning that data is missing. It is remembered even if it is not let through.
    pub fn alarm(&mut self, now: Tick, message: String) {
        self.warn(now, &message);
        self.last_alarm = Some(message);
    }

    pub fn log(&mut self, now: Tick, level: log::Level, message: impl Display) {
        self.poll(now);
        if self.shown == 0 {
            self.window_ends = now + WINDOW;
        }
        if self.shown < self.burst {
            self.shown += 1;
            log::log!(level, "{}", self.last.insert(message.to_string()));
        } else {
            self.hidden += 1;
        }
    }

    /// The last message that was let through.
    pub fn last(&self) -> Option<&str> {
        self.last.as_deref()
    }

    /// Sums up the hidden messages once their minute is over.
    pub fn poll(&mut self, now: Tick) {
        if now >= self.window_ends {
            self.sum_up();
        }
    }

    fn sum_up(&mut self) {
        self.shown = 0;
        if self.hidden > 0 {
            log::warn!("{} more {}", std::mem::take(&mut self.hidden), self.subject);
        }
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        self.sum_up();
    }
}
