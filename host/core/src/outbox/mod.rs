//! One sink's side of the WAL: batches, their journal, retries and dead letters.
//!
//! The caller owns the plugin and the network. For each [`Attempt`] from [`Outbox::poll`] it calls
//! [`commit`](Outbox::commit), then [`read`](Outbox::read) and [`written`](Outbox::written) for
//! each chunk, then [`clear_to_send`](Outbox::clear_to_send), sends if it may, and in every case
//! ends with [`finish`](Outbox::finish). Several attempts can be under way at once.

mod gather;
mod schedule;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use gather::Batching;

use self::gather::Gathering;
use self::schedule::{Schedule, Verdict};
use crate::activity::{LastError, SinkActivity};
use crate::chunk::{Chunk, GIANT_BYTES, Reject};
use crate::clock::{Now, Tick};
use crate::store::dead_letters::{DeadLetters, Letter};
use crate::store::journal::{Absence, Batch, Journal, JournalFile};
use crate::store::wal::WalReader;
use crate::store::{Place, Store};
use crate::throttle::Throttle;

/// No destination's size limit is this low, so one that says otherwise is refusing everything.
const NEVER_TOO_LARGE_BYTES: u64 = 1024;

/// How an attempt ended. The WIT contract describes the replies.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// [`Outbox::clear_to_send`] said no.
    NotSent,
    Delivered,
    Retry(String),
    Blocked(String),
    TooLarge(String),
    Rejected(String),
}

impl Outcome {
    pub fn reason(&self) -> Option<&str> {
        match self {
            Outcome::NotSent | Outcome::Delivered => None,
            Outcome::Retry(reason)
            | Outcome::Blocked(reason)
            | Outcome::TooLarge(reason)
            | Outcome::Rejected(reason) => Some(reason),
        }
    }
}

pub struct Attempt {
    pub records: Range<u64>,
    /// `None` before a batch's first attempt.
    pub plan: Option<Vec<u8>>,
    /// The next entry to read.
    offset: u64,
    /// This attempt puts the records that the plugin refuses into dead letters.
    screens: bool,
    ordered: bool,
    /// What the plugin has taken into its request.
    taken: u64,
    bytes: u64,
}

/// A sink's stored state, between the intake that opens it and the thread that delivers.
pub struct SinkState {
    pub name: String,
    pub(crate) store: Arc<Store>,
    pub(crate) file: JournalFile,
    pub(crate) journal: Journal,
    pub(crate) dead_letters: DeadLetters,
}

pub struct Outbox {
    name: String,
    stage: String,
    store: Arc<Store>,
    batching: Batching,
    reader: WalReader,
    gathering: Gathering,
    /// The last batch was closed before it was full.
    last_was_short: bool,
    absences: Vec<Absence>,
    schedule: Schedule,
    file: JournalFile,
    /// `None` after a failed save, when the file may hold either journal.
    stored: Option<Journal>,
    dead_letters: DeadLetters,
    dead_letter_bytes: u64,
    problems: Throttle,
    had_problem: bool,
}

impl Outbox {
    pub fn new(
        SinkState { name, store, file, journal, dead_letters }: SinkState,
        batching: Batching,
        seed: u64,
    ) -> Outbox {
        // The settings may be what was refused, and may have been mended since.
        let replan = |batch: &Batch| {
            if batch.refused { Batch { plan: None, screened: false, ..batch.clone() } } else { batch.clone() }
        };
        Outbox {
            stage: format!("sink {name}"),
            problems: Throttle::new(5, format!("attempts of sink {name} failed")),
            name,
            reader: WalReader::new(&store),
            store,
            batching,
            gathering: Gathering::new(journal.next),
            last_was_short: false,
            absences: journal.absences.clone(),
            schedule: Schedule::new(journal.batches.iter().map(replan).collect(), seed),
            file,
            dead_letters,
            dead_letter_bytes: journal.dead_letter_bytes,
            stored: Some(journal),
            had_problem: false,
        }
    }

    /// The next attempt, if one is due. With `hurry`, a batch does not wait to fill.
    pub fn poll(&mut self, now: Now, hurry: bool) -> Option<Attempt> {
        self.problems.poll(now.tick);
        self.dead_letters.poll_log(now);
        if self.schedule.wants_batch(now.tick)
            && let Err(error) = self.gather(now, hurry)
        {
            self.stall(now, &error);
        }
        let Some(records) = self.schedule.pick(now.tick) else {
            if let Err(error) = self.save() {
                self.stall(now, &error);
            }
            return None;
        };
        let batch = self.schedule.batch_mut(records.start);
        let screens = !batch.screened && batch.records == records;
        Some(Attempt {
            records,
            plan: batch.plan.clone(),
            offset: batch.offset,
            screens,
            ordered: false,
            taken: 0,
            bytes: 0,
        })
    }

    fn gather(&mut self, now: Now, hurry: bool) -> io::Result<()> {
        let (synced, pressed) = self.store.news();
        let suspects = self.schedule.refuses_everything();
        if suspects
            && std::mem::take(&mut self.last_was_short)
            && let Some(unsent) = self.schedule.take_back_unsent()
        {
            self.gathering = Gathering::new(Place { offset: unsent.offset, record: unsent.records.start });
        }
        loop {
            let absence = self.absences.first().copied();
            let end = absence.map_or(synced, |absence| absence.from.offset);
            self.gathering.extend(&mut self.reader, end, &self.batching, now)?;
            let is_short = !self.gathering.is_full() && absence.is_none();
            if let Some(batch) = self.gathering.close(now.tick, hurry || pressed || suspects || absence.is_some()) {
                self.last_was_short = is_short;
                self.schedule.add(batch);
                return Ok(());
            }
            let Some(back) = absence.and_then(|absence| absence.to) else { return Ok(()) };
            self.absences.remove(0);
            self.gathering = Gathering::new(back);
        }
    }

    /// When to poll again, unless the WAL grows or an attempt ends first.
    pub fn wake_at(&self, now: Now) -> Option<Tick> {
        let batch_due = self.gathering.due.filter(|_| self.schedule.wants_batch(now.tick));
        [batch_due, self.schedule.wake_at(now.tick)].into_iter().flatten().min()
    }

    /// Whether all that is synced has been sent, or cannot be for now.
    pub fn is_settled(&self) -> bool {
        let idle = !self.schedule.has_work() && self.gathering.from.offset >= self.store.news().0;
        idle || self.schedule.is_failing() || self.schedule.refuses_everything()
    }

    pub fn has_open_batch(&self) -> bool {
        self.schedule.has_work()
    }

    /// How many records are waiting.
    pub fn backlog(&self) -> u64 {
        let synced = self.store.shared().synced;
        self.journal().backlog(synced)
    }

    /// Stores the batch, with its plan, so that a retry after a crash is the same batch.
    pub fn commit(&mut self, attempt: &Attempt) -> io::Result<()> {
        let batch = self.schedule.batch_mut(attempt.records.start);
        // A probe settles nothing about the rest of its batch.
        if batch.records == attempt.records {
            (batch.plan, batch.refused) = (attempt.plan.clone(), false);
        }
        self.save()
    }

    /// For when the sink has got another plugin, which may also refuse other records.
    pub fn forget_plan(&mut self, attempt: &Attempt) {
        let batch = self.schedule.batch_mut(attempt.records.start);
        (batch.plan, batch.screened) = (None, false);
    }

    /// Stores a plan that says how much of the batch is done.
    pub fn save_progress(&mut self, records: &Range<u64>, plan: Vec<u8>) -> io::Result<()> {
        let batch = self.schedule.batch_mut(records.start);
        if batch.records == *records {
            batch.plan = Some(plan);
        }
        self.save()
    }

    /// Whether the attempt's batch has ever been cleared for sending.
    pub fn may_be_sent_in_part(&mut self, attempt: &Attempt) -> bool {
        self.schedule.batch_mut(attempt.records.start).screened
    }

    /// For the batches that are not closed yet.
    pub fn set_batching(&mut self, batching: Batching) {
        self.batching = batching;
    }

    /// The attempt's next records.
    pub fn read(&mut self, attempt: &mut Attempt) -> io::Result<Option<Chunk>> {
        let end = self.absences.first().map_or(self.store.news().0, |absence| absence.from.offset);
        while let Some(entry) = self.reader.first_in(attempt.offset..end)? {
            let held = entry.records();
            attempt.offset = if held.end >= attempt.records.end { u64::MAX } else { entry.offsets().end };
            let wanted = held.start.max(attempt.records.start)..held.end.min(attempt.records.end);
            if !wanted.is_empty()
                && entry.header().is_for(&self.name)
                && let Some(chunk) = self.reader.chunk(&entry)?
            {
                let indices = (wanted.start - held.start) as usize..(wanted.end - held.start) as usize;
                return Ok(Some(if wanted == held { chunk } else { chunk.slice(indices) }));
            }
        }
        Ok(None)
    }

    /// What the plugin made of a chunk from [`read`](Self::read).
    pub fn written(
        &mut self,
        attempt: &mut Attempt,
        chunk: &Chunk,
        rejects: &[Reject],
        ordered: bool,
        now: Now,
    ) -> io::Result<()> {
        attempt.ordered |= ordered;
        attempt.taken += (chunk.len() - rejects.len()) as u64;
        attempt.bytes += chunk.records.data.len() as u64;
        if !attempt.screens {
            return Ok(());
        }
        let letter = |reject: &Reject| Letter::new(chunk, reject.index as usize, &self.stage, &reject.reason);
        self.dead_letters.append(&chunk.origin, rejects.iter().map(letter).collect(), now)
    }

    /// Whether to send, once every chunk is written.
    pub fn clear_to_send(&mut self, attempt: &Attempt) -> bool {
        self.schedule.batch_mut(attempt.records.start).screened |= attempt.screens;
        self.schedule.clear_to_send(&attempt.records, attempt.ordered) && attempt.taken > 0
    }

    pub fn finish(&mut self, attempt: Attempt, outcome: Outcome, now: Now) {
        let (mut verdict, mut reason) = match outcome {
            Outcome::NotSent if attempt.taken == 0 => (Verdict::Empty, None),
            Outcome::NotSent => (Verdict::Deferred, None),
            Outcome::Delivered => (Verdict::Accepted, None),
            Outcome::Retry(reason) => (Verdict::Retry { blocked: false }, Some(reason)),
            Outcome::Blocked(reason) => (Verdict::Retry { blocked: true }, Some(reason)),
            Outcome::TooLarge(reason) if attempt.bytes > NEVER_TOO_LARGE_BYTES => (Verdict::TooLarge, Some(reason)),
            Outcome::TooLarge(reason) | Outcome::Rejected(reason) => (Verdict::Refused, Some(reason)),
        };
        if verdict == Verdict::TooLarge && attempt.taken > 1 {
            // Spares each later batch the same refusal.
            self.batching.bytes_max = self.batching.bytes_max.min((attempt.bytes / 2).max(GIANT_BYTES as u64));
        }
        if self.schedule.condemns(&attempt.records, verdict)
            && let Err(error) = self.set_aside(&attempt.records, &reason.take().unwrap_or_default(), now)
        {
            (verdict, reason) = (Verdict::Retry { blocked: false }, Some(error.to_string()));
        }
        if verdict == Verdict::Accepted {
            self.note(|activity| {
                activity.delivered.add(attempt.taken, now.tick);
                activity.is_failing = false;
            });
        }
        let alone = attempt.records.end - attempt.records.start == 1;
        self.schedule.settle(&attempt.records, verdict, now.tick);
        match (verdict, reason) {
            (Verdict::Retry { .. }, Some(reason)) => self.report(now, &reason),
            (Verdict::Refused, Some(reason)) if self.schedule.refuses_everything() => {
                self.report(now, &format!("every record is refused: {reason}"));
            }
            (Verdict::Refused, Some(reason)) if alone && !self.had_problem => self.report(now, &reason),
            (Verdict::Accepted, _) if std::mem::take(&mut self.had_problem) => {
                self.problems.log(now.tick, log::Level::Info, format_args!("{} is delivering again", self.stage));
            }
            _ => {}
        }
        if let Err(error) = self.save() {
            self.stall(now, &error);
        }
    }

    fn set_aside(&mut self, records: &Range<u64>, reason: &str, now: Now) -> io::Result<()> {
        let offset = self.schedule.batch_mut(records.start).offset;
        let mut again =
            Attempt { records: records.clone(), plan: None, offset, screens: true, ordered: false, taken: 0, bytes: 0 };
        let Some(chunk) = self.read(&mut again)? else { return Ok(()) };
        self.written(&mut again, &chunk, &[Reject { index: 0, reason: reason.to_owned() }], false, now)
    }

    fn journal(&self) -> Journal {
        Journal {
            batches: self.schedule.batches().cloned().collect(),
            next: self.gathering.from,
            absences: self.absences.clone(),
            dead_letter_bytes: self.dead_letter_bytes,
        }
    }

    fn save(&mut self) -> io::Result<()> {
        let all_screened = self.schedule.batches().all(|batch| batch.screened || batch.plan.is_none());
        if all_screened {
            self.dead_letter_bytes = self.dead_letters.size();
        }
        let journal = self.journal();
        if self.stored.take().is_none_or(|stored| stored != journal) {
            self.file.save(&journal)?;
        }
        self.stored = Some(journal);
        if all_screened {
            self.dead_letters.commit();
        }
        Ok(())
    }

    fn note(&self, change: impl FnOnce(&mut SinkActivity)) {
        change(self.store.shared().activity.sinks.entry(self.name.clone()).or_default());
    }

    fn stall(&mut self, now: Now, error: &io::Error) {
        self.schedule.back_off(false, now.tick);
        self.report(now, &error.to_string());
    }

    fn report(&mut self, now: Now, reason: &str) {
        self.had_problem = true;
        self.note(|activity| {
            activity.failed_attempts += 1;
            (activity.is_failing, activity.last_error) = (true, LastError::new(now, reason));
        });
        let (stage, waiting) = (&self.stage, self.backlog());
        self.problems.warn(now.tick, format_args!("{stage}: {reason}. Keeping {waiting} records, and trying again"));
    }
}
