//! Sweeps that remove delivered files. Every APPID has a veto, and one that does not answer uses it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edgebus_core::tail::OldFile;
use edgebus_core::throttle::Throttle;

use super::hub::Hub;
use crate::clock;
use crate::os::SystemDisk;
use crate::pipeline::Handle;

/// The first sweep comes this soon, since a collector may be restarted more often than it sweeps.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sweeps {
    /// When the last began, and its thread.
    last: (Instant, Option<JoinHandle<()>>),
}

impl Sweeps {
    pub fn new() -> Sweeps {
        Sweeps { last: (Instant::now(), None) }
    }

    /// Starts a sweep if one is due, and gives the time until the next.
    pub fn poll(&mut self, hub: &Hub) -> Duration {
        let apps = hub.apps();
        let intervals =
            apps.iter().flat_map(|handle| &handle.app.sources).filter_map(|source| Some(source.removal?.interval));
        let Some(interval) = intervals.min() else { return Duration::MAX };
        let (began, thread) = &mut self.last;
        let wait = if thread.is_none() { interval.min(FIRST_WAIT) } else { interval }.saturating_sub(began.elapsed());
        if !wait.is_zero() {
            return wait;
        }
        *began = Instant::now();
        if thread.as_ref().is_none_or(JoinHandle::is_finished) {
            *thread = thread::Builder::new().spawn(move || sweep(&apps)).ok();
        }
        interval
    }
}

pub fn sweep(apps: &[Arc<Handle>]) {
    let (mut failures, mut removed) = (Throttle::new(5, "files could not be removed"), Vec::new());
    for file in delivered(apps).unwrap_or_default() {
        match file.remove(&SystemDisk) {
            Ok(true) => {
                log::info!("removed {}, which is delivered and old enough", file.path.display());
                removed.push(file);
            }
            Ok(false) => {}
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            Err(error) => {
                failures.warn(clock::now().tick, format_args!("cannot remove {}: {error}", file.path.display()))
            }
        }
    }
    for handle in apps.iter().filter(|_| !removed.is_empty()) {
        let removed = removed.clone();
        handle.ask(PATIENCE, move |intake| intake.tailer().note_removed(&removed, clock::now()));
    }
}

fn delivered(apps: &[Arc<Handle>]) -> Option<Vec<OldFile>> {
    let mut files = Vec::new();
    for handle in apps {
        for (source, removal) in
            handle.app.sources.iter().enumerate().filter_map(|(index, source)| Some((index, source.removal?)))
        {
            let before_ns =
                clock::now().unix_ns().saturating_sub(removal.age.as_nanos().try_into().unwrap_or(i64::MAX));
            files.extend(handle.ask(PATIENCE, move |intake| intake.tailer().old_files(source, before_ns))?);
        }
    }
    for handle in apps {
        if files.is_empty() {
            break;
        }
        let kept = handle.ask(PATIENCE, move |intake| intake.retain_delivered(&mut files).map(|()| files))?;
        files = kept.inspect_err(|error| log::warn!("no file is removed in this sweep: {error}")).ok()?;
    }
    Some(files)
}
