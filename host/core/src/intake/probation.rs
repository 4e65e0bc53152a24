//! A source whose first records all fail is misconfigured. Sending its files to dead letters would
//! fill the quota and move past them, so it is paused where it started.

use std::io;

use super::stages::Processed;
use super::{Intake, Stage};
use crate::clock::Now;
use crate::disk::IoResultExt;
use crate::store::dead_letters::Letter;
use crate::store::state::SourceState;
use crate::tail::Wish;

const FAILURES_MAX: u32 = 1000;
/// `edgebus resume` leaves a file of this name in the APPID's folder.
pub const RESUME_FILE: &str = "resume";

pub struct Probation {
    pub name: String,
    pub state: SourceState,
    /// Failures ahead that are known not to reach the limit.
    pub foreseen: u32,
    pub paused: bool,
}

impl Intake {
    /// Whether a processed reading of this source may be stored as it is.
    pub(super) fn is_foreseen(&self, source: usize, processed: &Processed) -> bool {
        let source = &self.sources[source];
        source.state.failures.is_none() || processed.leading_failures() <= source.foreseen
    }

    /// Reads on from `first`, which is committed but not stored, to see whether a record passes in
    /// time. Then takes all of that back.
    pub(super) fn look_ahead(
        &mut self,
        source: usize,
        first: Processed,
        stages: &mut [Box<dyn Stage>],
        now: Now,
    ) -> io::Result<()> {
        let earlier = self.sources[source].state.failures.unwrap_or(0);
        let (mut ahead, mut passed, mut result) = (first.leading_failures(), first.has_pass(), Ok(()));
        for _ in 0..FAILURES_MAX {
            let wish = Wish { only_source: Some(source), stopping: false };
            let Some(reading) =
                (!passed && earlier + ahead < FAILURES_MAX).then(|| self.tailer.next(wish, now.tick)).flatten()
            else {
                break;
            };
            self.tailer.commit(reading.step);
            match Processed::of(reading.raw, stages, &mut self.crashes) {
                Ok(next) => (ahead, passed) = (ahead + next.leading_failures(), next.has_pass()),
                Err(reason) => (passed, result) = (true, Err(io::Error::other(reason))),
            }
        }
        self.tailer.roll_back();
        if earlier + ahead < FAILURES_MAX {
            self.sources[source].foreseen = ahead;
        } else {
            self.pause(source, &first);
            self.tailer.pause_and_rewind(source);
        }
        result
    }

    /// A network source cannot be read ahead, so it is paused at the chunk that reaches the limit.
    /// Says whether the chunk may be stored.
    pub(super) fn pass_or_pause(&mut self, source: usize, processed: &Processed) -> bool {
        let earlier = self.sources[source].state.failures;
        let passes = earlier.is_none_or(|earlier| earlier + processed.leading_failures() < FAILURES_MAX);
        if !passes {
            self.pause(source, processed);
        }
        passes
    }

    fn pause(&mut self, source: usize, example: &Processed) {
        let is_reread = source < self.sources.len() - self.network_sources.len();
        let probation = &mut self.sources[source];
        let letters = match probation.state.failures.unwrap_or(0) {
            0 => String::new(),
            earlier if is_reread => format!(". Either way its {earlier} dead letters are read again, so purge those"),
            earlier => format!(". Either way the first {earlier} are in dead letters, and need a replay"),
        };
        (probation.paused, probation.state.failures, self.others_unsaved) = (true, Some(0), true);
        let place =
            |letter: &Letter| format!("{}, offset {}: {}", example.chunk.origin.name, letter.offset, letter.reason);
        let message = format!(
            "source {} is paused: its first {FAILURES_MAX} records all fail ({}). Fix its config and restart or reload, \
             and it starts over; or run `edgebus resume` to set them aside and go on{letters}",
            probation.name,
            example.letters.first().map(place).unwrap_or_default(),
        );
        log::error!("{message}");
        self.store.shared().activity.failing_sources.insert(probation.name.clone(), message);
    }

    /// Counts what a stored reading says about its source.
    pub(super) fn judge(&mut self, source: usize, failed: u32, passed: bool) {
        let probation = &mut self.sources[source];
        if let Some(failures) = probation.state.failures.filter(|_| passed || failed > 0) {
            probation.state.failures = (!passed).then_some(failures + failed);
            probation.foreseen = probation.foreseen.saturating_sub(failed);
            self.others_unsaved = true;
        }
    }

    pub(super) fn resume_if_asked(&mut self) -> io::Result<()> {
        // A request waits only for a pause that may be about to happen, not for some later mistake.
        let is_undecided = |source: &Probation| source.state.failures.is_some() && !source.paused;
        let file_sources = self.sources.len() - self.network_sources.len();
        if !self.is_broken() && self.tailer.has_unread() && self.sources[..file_sources].iter().any(is_undecided) {
            return Ok(());
        }
        let request = self.store.root().join(RESUME_FILE);
        if self.store.disk.stat(&request).is_err() {
            return Ok(());
        }
        self.store.disk.remove(&request).at(&request)?;
        self.crashes.forgive();
        self.store.shared().activity.failing_sources.clear();
        for (index, source) in self.sources.iter_mut().enumerate().filter(|(_, source)| source.paused) {
            (source.paused, source.state.failures, self.others_unsaved) = (false, None, true);
            if index < file_sources {
                self.tailer.resume(index);
            }
            log::info!("source {} has resumed", source.name);
        }
        Ok(())
    }
}
