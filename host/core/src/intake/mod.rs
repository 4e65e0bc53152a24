//! One APPID's way from its files into its WAL.
//!
//! The order of writes is what makes a crash harmless:
//!
//! 1. What a survey has learnt about files is synced before any of them is read.
//! 2. A chunk's dead letters are synced before its entry is written.
//! 3. The tailer moves on only once the entry is written, and goes back if the sync fails.

mod chores;
mod probation;
mod receive;
mod recover;
mod replay;
mod room;
mod stages;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use probation::RESUME_FILE;
pub use receive::{NetworkSource, Receipt};
pub use replay::{Choice, Fate, Sorted};
pub use room::usable_bytes;
pub use stages::{Crashes, Output, Processed, Stage, StageError};

use self::probation::Probation;
use self::room::Room;
use crate::activity::LastError;
use crate::clock::{Now, Tick};
use crate::store::dead_letters::DeadLetters;
use crate::store::positions::{self, Checkpoint};
use crate::store::state::Change;
use crate::store::wal::{Addition, Wal};
use crate::store::{Store, damage};
use crate::tail::{Reading, Tailer, TailerSettings, Wish};
use crate::throttle::Throttle;

/// The least time between surveys, and the most between syncs. Lines that arrive within it share
/// one entry and one sync.
pub const SURVEY_PERIOD: Duration = Duration::from_millis(100);
/// The most time between surveys, for when notifications do not come.
const IDLE_PERIOD: Duration = Duration::from_secs(1);
const ERROR_WAIT: Duration = Duration::from_secs(1);
const CHANGES_PER_ENTRY: usize = 256;
/// A stop takes in this many more chunks at most; the rest stay in their files.
const LAST_CHUNKS_MAX: usize = 64;

pub struct IntakeSettings {
    pub tailer: TailerSettings,
    pub network_sources: Vec<NetworkSource>,
    pub sinks: Vec<String>,
    pub quota_bytes: u64,
}

pub struct Intake {
    store: Arc<Store>,
    tailer: Tailer,
    wal: Wal,
    dead_letters: DeadLetters,
    /// The offset of the stored checkpoint.
    checkpoint: u64,
    /// Where the WAL ended when it was last tidied.
    tidied_end: u64,
    /// A segment has begun, and nothing may follow until its checkpoint is stored.
    checkpoint_due: Option<Checkpoint>,
    /// The tailer's, then the network's.
    sources: Vec<Probation>,
    network_sources: Vec<NetworkSource>,
    crashes: Crashes,
    failed_syncs: u64,
    /// Something unsynced has come from a file. Records from the network can wait for the next survey.
    has_read_files: bool,
    /// Those with a journal, configured or not.
    sinks: Vec<String>,
    /// The state of `sources` or `sinks` is not in the WAL.
    others_unsaved: bool,
    room: Room,
    survey_at: Tick,
    /// Set after an error.
    retry_at: Option<Tick>,
    errors: Throttle,
    /// Files are only surveyed, which keeps rotated ones in reach.
    pub is_paused: bool,
}

/// When to call [`Intake::step`] again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Busy,
    /// At `by`, or after a notification. Earlier than [`Intake::survey_at`] gains nothing.
    Idle {
        by: Tick,
    },
}

impl Intake {
    pub fn tailer(&mut self) -> &mut Tailer {
        &mut self.tailer
    }

    /// When the next step will survey. Notifications are best passed to the tailer just before.
    pub fn survey_at(&self) -> Tick {
        self.survey_at
    }

    /// Does a bounded piece of work: at most a survey and one chunk.
    pub fn step(&mut self, stages: &mut [Box<dyn Stage>], now: Now) -> Pace {
        if now.tick >= self.survey_at {
            self.survey(now);
        }
        if self.retry_at.is_some_and(|retry_at| now.tick < retry_at) {
            return Pace::Idle { by: self.survey_at };
        }
        match self.take_in(stages, Wish::default(), now) {
            Ok(true) => return Pace::Busy,
            Ok(false) => {}
            Err(error) => self.fail(&error, now),
        }
        if self.has_read_files {
            self.sync_now(now);
        }
        Pace::Idle {
            by: if self.tailer.is_restless() || self.wal.unsynced_bytes() > 0 {
                self.survey_at
            } else {
                now.tick + IDLE_PERIOD
            },
        }
    }

    /// Takes in the last lines, multi-line records that were waiting included.
    pub fn stop(&mut self, stages: &mut [Box<dyn Stage>], now: Now) -> io::Result<()> {
        self.survey(now);
        for _ in 0..LAST_CHUNKS_MAX {
            if !self.take_in(stages, Wish { only_source: None, stopping: true }, now)? {
                break;
            }
        }
        self.save_changes(now)?;
        self.sync()?;
        self.wal.trim()
    }

    /// Goes on while the buffer fails, so that rotated files stay in reach.
    fn survey(&mut self, now: Now) {
        self.survey_at = now.tick + SURVEY_PERIOD;
        self.errors.poll(now.tick);
        self.dead_letters.poll_log(now);
        self.room.measure_again(now.tick);
        let tidied = self.sync().and_then(|()| self.tidy(now));
        self.tailer.survey(now);
        if let Err(error) = tidied {
            self.fail(&error, now);
        }
    }

    fn fail(&mut self, error: &io::Error, now: Now) {
        if let Some(verdict) = &self.crashes.verdict {
            let message = format!(
                "reading is paused: {verdict}. Mend it and reload, or run `edgebus resume` to set the records aside"
            );
            if self.store.shared().activity.failing_sources.insert(String::new(), message.clone()).is_none() {
                return log::error!("{message}");
            }
        }
        self.retry_at = Some(now.tick + ERROR_WAIT);
        let mut shared = self.store.shared();
        (shared.pressed, shared.activity.write_error) = (true, Some(error.to_string()));
        shared.activity.last_error = LastError::new(now, error.to_string());
        drop(shared);
        self.errors.log(
            now.tick,
            log::Level::Error,
            format_args!("reading is paused: {error}. Trying again each second"),
        );
    }

    /// Says whether there may be more to do at once.
    fn take_in(&mut self, stages: &mut [Box<dyn Stage>], wish: Wish, now: Now) -> io::Result<bool> {
        self.save_changes(now)?;
        if self.is_paused || self.is_broken() || !self.tailer.has_unread() {
            // Otherwise `has_room_for` keeps these up to date.
            if self.is_paused || self.network_sources.is_empty() {
                let mut shared = self.store.shared();
                (shared.pressed, shared.activity.write_error, shared.activity.no_room) = (false, None, None);
            }
            return Ok(false);
        }
        if !self.room.is_free(&self.store, self.wal.bytes(), now.tick)? {
            return Ok(false);
        }
        let Some(Reading { source, raw, span, step }) = self.tailer.next(wish, now.tick) else { return Ok(false) };
        let size = (raw.chunk.len() as u64, span.to - span.from);
        let processed = Processed::of(raw, stages, &mut self.crashes).map_err(io::Error::other)?;
        if !self.is_foreseen(source, &processed) {
            self.sync()?;
            self.tailer.commit(step);
            return self.look_ahead(source, processed, stages, now).map(|()| true);
        }
        let position =
            Addition { span: Some(span), changes: vec![self.tailer.change_after(&step)], ..Addition::default() };
        self.store_processed(source, processed, position, size, now)?;
        self.tailer.commit(step);
        self.has_read_files = true;
        Ok(true)
    }

    /// A plugin fails on everything.
    fn is_broken(&self) -> bool {
        self.crashes.verdict.is_some()
    }

    /// `records` and `bytes` are what the source gave.
    fn store_processed(
        &mut self,
        source: usize,
        processed: Processed,
        position: Addition,
        (records, bytes): (u64, u64),
        now: Now,
    ) -> io::Result<()> {
        let (failed, passed) = (processed.leading_failures(), processed.has_pass());
        let Processed { chunk, letters, dropped, .. } = processed;
        let (origin, used_before) = (chunk.origin.name.clone(), self.wal.bytes() + self.dead_letters.size());
        self.dead_letters.append(&chunk.origin, letters, now)?;
        let compress = self.room.is_worth_saving(self.wal.bytes() + chunk.records.data.len() as u64);
        self.wal.append(Addition { chunk, compress, ..position }, self.dead_letters.size(), now)?;
        self.judge(source, failed, passed);
        self.room.spend((self.wal.bytes() + self.dead_letters.size()).saturating_sub(used_before));
        if self.retry_at.take().is_some() {
            self.errors.log(now.tick, log::Level::Info, "the buffer works again, and reading has resumed");
        }
        let activity = &mut self.store.shared().activity;
        activity.add_read(origin, bytes, now.tick);
        (activity.read_records, activity.write_error) = (activity.read_records + records, None);
        dropped.into_iter().for_each(|(stage, records)| *activity.dropped.entry(stage).or_default() += records);
        Ok(())
    }

    /// Leaves the WAL ready for one more entry, with all that is known about files synced.
    fn save_changes(&mut self, now: Now) -> io::Result<()> {
        let mut saved_any = false;
        loop {
            self.roll_if_due(now)?;
            let mut changes = self.tailer.unsaved(CHANGES_PER_ENTRY);
            let files = changes.len();
            // A source counts as started only once the positions of its first files are stored.
            if files == 0 && self.others_unsaved {
                changes.extend(self.other_changes());
            }
            if changes.is_empty() {
                return if saved_any { self.sync() } else { Ok(()) };
            }
            self.wal.append(Addition { changes, ..Addition::default() }, self.dead_letters.size(), now)?;
            self.tailer.saved(files);
            self.others_unsaved &= files > 0;
            saved_any = true;
        }
    }

    fn other_changes(&self) -> impl Iterator<Item = Change> {
        let sources = self.sources.iter().map(|source| Change::Source(source.name.clone(), source.state));
        sources.chain([Change::Sinks(self.sinks.clone())])
    }

    fn sync(&mut self) -> io::Result<()> {
        self.has_read_files = false;
        if self.wal.unsynced_bytes() == 0 {
            return Ok(());
        }
        if let Err(error) = self.wal.sync() {
            self.tailer.roll_back();
            (self.others_unsaved, self.failed_syncs) = (true, self.failed_syncs + 1);
            return Err(error);
        }
        self.tailer.synced();
        self.dead_letters.commit();
        Ok(())
    }

    fn roll_if_due(&mut self, now: Now) -> io::Result<()> {
        if self.checkpoint_due.is_none() && self.wal.must_roll(self.room.segment_bytes_max()) {
            self.sync()?;
            let spent = self.wal.spent_segments(self.checkpoint).first().copied();
            // Listed after that, since a sink notes damage before it lets go. A repair needs the segments.
            let is_whole = damage::notes(&self.store)?.is_empty();
            self.wal.roll(spent.filter(|_| is_whole), self.dead_letters.size(), now)?;
            let place = crate::store::Place { offset: self.wal.segment_start(), ..self.wal.end() };
            self.checkpoint_due = Some(Checkpoint { place, dead_letter_bytes: self.dead_letters.size() });
        }
        if let Some(checkpoint) = self.checkpoint_due {
            positions::save(&self.store, checkpoint, self.tailer.snapshot().chain(self.other_changes()))?;
            (self.checkpoint, self.checkpoint_due) = (checkpoint.place.offset, None);
        }
        Ok(())
    }

    /// Repairs damage, then deletes the segments that every sink is done with. While records flow, one is
    /// kept for the next segment to write over.
    fn tidy(&mut self, now: Now) -> io::Result<()> {
        // Listed first: a sink notes damage before it lets go of the segment.
        let mut spent = self.wal.spent_segments(self.checkpoint);
        // Before the first survey it is not known which files can be read again.
        if !self.tailer.has_surveyed() {
            return Ok(());
        }
        if std::mem::take(&mut self.store.shared().damage_noted) {
            self.repair(now).inspect_err(|_| self.store.shared().damage_noted = true)?;
        }
        let is_flowing = self.tidied_end < self.wal.end().offset;
        self.tidied_end = self.wal.end().offset;
        let keeps_one = is_flowing && self.room.is_ample(self.wal.bytes());
        spent.truncate(spent.len().saturating_sub(keeps_one.into()));
        spent.into_iter().try_for_each(|segment| self.wal.delete_segment(segment))?;
        if !keeps_one {
            self.wal.trim()?;
        }
        self.resume_if_asked()
    }

    fn repair(&mut self, now: Now) -> io::Result<()> {
        let (notes, mut spans) = (damage::notes(&self.store)?, Vec::new());
        for &offset in &notes {
            let (lost, all_known) = self.wal.lost_spans(offset)?;
            if !all_known {
                log::error!("it is not known which lines the WAL held at offset {offset:016x}; they may be lost");
            }
            spans.extend(lost);
            if !self.network_sources.is_empty() {
                log::error!("any records from the network that the WAL held at offset {offset:016x} are lost");
            }
        }
        for span in spans {
            if !self.tailer.redo(span) {
                let (from, to) = (span.from, span.to);
                log::error!("bytes {from} to {to} of a file are lost: the WAL is damaged there, and the file is gone");
            }
        }
        if !notes.is_empty() {
            self.save_changes(now)?;
        }
        notes.into_iter().try_for_each(|offset| damage::close_note(&self.store, offset))
    }
}
