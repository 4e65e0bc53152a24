//! Whether there is room on disk for more.

use std::io;
use std::time::Duration;

use crate::clock::Tick;
use crate::disk::{IoResultExt, Space};
use crate::store::Store;
use crate::throttle::Throttle;

/// Left free for the machine's other work, or a twentieth of a smaller disk.
const RESERVE_BYTES: u64 = 256 << 20;
const SEGMENT_BYTES_MAX: u64 = 16 << 20;
const UNCOMPRESSED_BYTES_MAX: u64 = 256 << 20;
/// With more room than the reserve, a measurement is good for this long.
const MEASUREMENT_KEPT: Duration = Duration::from_secs(1);

pub struct Room {
    quota_bytes: u64,
    /// What may still be written before measuring again.
    allowance: Option<u64>,
    measured_at: Tick,
    is_full: bool,
    log: Throttle,
}

impl Room {
    pub fn new(quota_bytes: u64) -> Room {
        Room {
            quota_bytes,
            allowance: None,
            measured_at: Tick::default(),
            is_full: false,
            log: Throttle::new(4, "pauses and resumptions for lack of room"),
        }
    }

    /// Space comes back a segment at a time, so a small quota gets small segments.
    pub fn segment_bytes_max(&self) -> u64 {
        (self.quota_bytes / 8).min(SEGMENT_BYTES_MAX)
    }

    /// Compressing costs a fifth of the whole job's CPU, and gains nothing while the sinks keep up.
    pub fn is_worth_saving(&self, wal_bytes: u64) -> bool {
        wal_bytes >= (self.quota_bytes / 16).min(UNCOMPRESSED_BYTES_MAX)
    }

    /// Whether a spent segment may be kept for its file.
    pub fn is_ample(&self, wal_bytes: u64) -> bool {
        !self.is_full && wal_bytes < self.quota_bytes / 2
    }

    pub fn measure_again(&mut self, now: Tick) {
        self.allowance.take_if(|&mut left| left < RESERVE_BYTES || now - self.measured_at >= MEASUREMENT_KEPT);
    }

    pub fn spend(&mut self, bytes: u64) {
        self.allowance = self.allowance.and_then(|allowance| allowance.checked_sub(bytes)).filter(|&left| left > 0);
    }

    pub fn is_free(&mut self, store: &Store, wal_bytes: u64, now: Tick) -> io::Result<bool> {
        if let Some(allowance) = self.allowance {
            return Ok(allowance > 0);
        }
        self.measured_at = now;
        let (set_aside, spilled) = (store.set_aside_bytes()?, store.shared().spill_bytes);
        let space = store.disk.space(store.root()).at(store.root())?;
        let in_quota = self.quota_bytes.saturating_sub(wal_bytes + set_aside + spilled);

        let is_full = *self.allowance.insert(in_quota.min(usable_bytes(&space))) == 0;
        let root = store.root().display();
        let reason = is_full.then(|| match in_quota {
            0 => format!(
                "{root} has reached its quota of {} bytes, with {wal_bytes} waiting for sinks and {set_aside} set aside",
                self.quota_bytes
            ),
            _ => format!("the disk of {root} is nearly full, with {} bytes free", space.free_bytes),
        });
        match (std::mem::replace(&mut self.is_full, is_full), &reason) {
            (false, Some(reason)) => {
                self.log.warn(now, format_args!("reading is paused: {reason}. It resumes when there is room"))
            }
            (true, None) => self.log.log(now, log::Level::Info, "there is room again, and reading has resumed"),
            _ => {}
        }
        let mut shared = store.shared();
        (shared.pressed, shared.activity.no_room) = (is_full, reason);
        Ok(!is_full)
    }
}

/// How much of the disk's free space edgebus may take.
pub fn usable_bytes(space: &Space) -> u64 {
    space.free_bytes.saturating_sub(RESERVE_BYTES.min(space.total_bytes / 20))
}
