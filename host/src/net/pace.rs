//! An upload limit. It only ever delays.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use smol::Timer;

/// Bytes go out in slices that take this long, and a pause earns no more credit than one of them.
const SLICE: Duration = Duration::from_millis(50);

/// When all that has been let through is paid for.
type Ledger = Arc<Mutex<Instant>>;

#[derive(Clone)]
pub struct Pace {
    pub bytes_per_second: u64,
    ledger: Ledger,
}

impl Pace {
    pub fn new(bytes_per_second: u64) -> Pace {
        Pace { bytes_per_second, ledger: Arc::new(Mutex::new(Instant::now())) }
    }

    /// One limit for the whole process, whichever config a sink was loaded from.
    pub fn shared(bytes_per_second: u64) -> Pace {
        static LEDGER: LazyLock<Ledger> = LazyLock::new(|| Pace::new(0).ledger);
        Pace { bytes_per_second, ledger: LEDGER.clone() }
    }

    /// Gives when the bytes may go.
    fn book(&self, bytes: usize, now: Instant) -> Instant {
        let mut paid_at = crate::locked(&self.ledger);
        let from = (*paid_at).max(now.checked_sub(SLICE).unwrap_or(now));
        *paid_at = from + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        *paid_at
    }
}

/// Waits until every limit lets the first part of `bytes` through, and gives that part.
pub async fn admit<'a>(limits: &[Pace], bytes: &'a [u8]) -> &'a [u8] {
    let slices = limits.iter().map(|limit| (limit.bytes_per_second as f64 * SLICE.as_secs_f64()) as usize);
    let length = slices.fold(bytes.len(), usize::min);
    if let Some(due) = limits.iter().map(|limit| limit.book(length, Instant::now())).max() {
        Timer::at(due).await;
    }
    &bytes[..length]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_share_the_rate_and_a_pause_earns_no_burst() {
        let (pace, later) = (Pace::new(1000), Instant::now() + Duration::from_hours(1));
        let waits = [pace.clone(), pace.clone(), pace].map(|sender| (sender.book(500, later) - later).as_millis());
        assert_eq!(waits, [450, 950, 1450]);
    }
}
