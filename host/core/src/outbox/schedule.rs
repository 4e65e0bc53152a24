//! Which batch to send next, and what a reply means for it. No I/O.
//!
//! A refused batch is halved, in order, down to the record at fault. That record is set aside only
//! if it is refused on both sides of an acceptance, which a destination that refuses everything
//! never brings about. Until then it is held, and the batches behind it go ahead. Once many records
//! are held, the destination is the likelier fault: each slow round then tries the oldest held
//! record, and one waiting record: the newest, or one picked at random.

use std::ops::Range;
use std::time::Duration;

use crate::clock::Tick;
use crate::store::journal::Batch;

const BACKOFF_MIN: Duration = Duration::from_millis(250);
const BACKOFF_MAX: Duration = Duration::from_secs(30);
/// `BACKOFF_MIN` doubled this often is where a wait for a person starts.
const BLOCKED_DOUBLINGS: u32 = 4;
/// With this many records held, the destination is suspected.
const HELD_MAX: usize = 16;
/// No batch is added beyond this many, which bounds the journal.
const BATCHES_MAX: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    /// Nothing was sent, because the plugin set every record aside.
    Empty,
    /// Not sent, because an earlier batch must finish first.
    Deferred,
    Retry {
        blocked: bool,
    },
    TooLarge,
    Refused,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Flying,
    Held,
}

#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    None,
    /// Refused, alone or with others.
    Refused,
    /// Refused, and the destination has accepted other records since.
    Isolated,
}

#[derive(Clone)]
struct Slot {
    batch: Batch,
    state: State,
    /// Known once the plugin has seen the records.
    ordered: Option<bool>,
    doubt: Doubt,
    /// It is as it was gathered, in this run.
    is_whole: bool,
}

pub struct Schedule {
    /// In the order of their records.
    slots: Vec<Slot>,
    random: fastrand::Rng,
    failures: u32,
    paused_until: Tick,
    rechecks: u32,
    /// When to try the oldest held record again.
    recheck_at: Tick,
    probe_due: bool,
    /// This round's new batch is in.
    round_has_batch: bool,
}

impl Schedule {
    pub fn new(batches: Vec<Batch>, seed: u64) -> Schedule {
        Schedule {
            slots: batches.into_iter().map(Slot::new).collect(),
            random: fastrand::Rng::with_seed(seed),
            failures: 0,
            paused_until: Tick::default(),
            rechecks: 0,
            recheck_at: Tick::default(),
            probe_due: false,
            round_has_batch: false,
        }
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.slots.iter().map(|slot| &slot.batch)
    }

    pub fn batch_mut(&mut self, record: u64) -> &mut Batch {
        let index = self.index(record);
        &mut self.slots[index].batch
    }

    pub fn refuses_everything(&self) -> bool {
        self.count(State::Held) >= HELD_MAX
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    pub fn has_work(&self) -> bool {
        self.slots.iter().any(|slot| slot.state != State::Held)
    }

    pub fn wants_batch(&self, now: Tick) -> bool {
        let wanted = match self.refuses_everything() {
            true => self.probe_due && !self.round_has_batch,
            false => self.count(State::Waiting) == 0,
        };
        wanted && now >= self.paused_until && self.slots.len() < BATCHES_MAX
    }

    /// Takes back the last batch if it was never sent, so that it can be gathered again with what has
    /// come since. Otherwise a trickle of refused records would use up the batches, one each round.
    pub fn take_back_unsent(&mut self) -> Option<Batch> {
        self.slots
            .pop_if(|slot| slot.state == State::Waiting && slot.batch.plan.is_none() && slot.is_whole)
            .map(|slot| slot.batch)
    }

    pub fn add(&mut self, batch: Batch) {
        self.slots.push(Slot { is_whole: true, ..Slot::new(batch) });
        self.round_has_batch = true;
        if !self.refuses_everything() {
            // If the destination has recovered, the held records should still go first.
            self.recheck_at = Tick::default();
        }
    }

    /// The records to send now: a whole batch, or one record of it as a probe.
    pub fn pick(&mut self, now: Tick) -> Option<Range<u64>> {
        let (flying, held) = (self.count(State::Flying), self.first(State::Held));
        if now < self.paused_until || (flying > 0 && (self.failures > 0 || held.is_some())) {
            return None;
        }
        let index = match held {
            Some(held) if now >= self.recheck_at => {
                self.rechecks += 1;
                (self.probe_due, self.round_has_batch) = (true, false);
                held
            }
            Some(_) if self.refuses_everything() => return self.pick_probe(),
            _ => self.first(State::Waiting).filter(|&index| self.has_way(index))?,
        };
        self.slots[index].state = State::Flying;
        Some(self.slots[index].batch.records.clone())
    }

    fn pick_probe(&mut self) -> Option<Range<u64>> {
        if !std::mem::take(&mut self.probe_due) {
            return None;
        }
        let waiting: Vec<_> = self.slots.iter_mut().filter(|slot| slot.state == State::Waiting).collect();
        // If the writer has been mended, the newest record is the one that shows it. It gets every other turn.
        let newest = self.rechecks % 2 == 1;
        let slot = if newest { waiting.into_iter().next_back() } else { self.random.choice(waiting) }?;
        slot.state = State::Flying;
        let record = if newest { slot.batch.records.end - 1 } else { self.random.u64(slot.batch.records.clone()) };
        Some(record..record + 1)
    }

    /// When `pick` may have something without any other event.
    pub fn wake_at(&self, now: Tick) -> Option<Tick> {
        let recheck = self.first(State::Held).map(|_| self.recheck_at.max(self.paused_until));
        [Some(self.paused_until), recheck].into_iter().flatten().filter(|&tick| tick > now).min()
    }

    /// Notes what the plugin found in the records, and says whether they may be sent now.
    pub fn clear_to_send(&mut self, records: &Range<u64>, ordered: bool) -> bool {
        let index = self.index(records.start);
        if self.slots[index].batch.records == *records {
            self.slots[index].ordered = Some(ordered);
        }
        self.refuses_everything() || self.has_way(index)
    }

    /// A batch with ordered records neither overtakes nor is overtaken.
    fn has_way(&self, index: usize) -> bool {
        let mut ahead = self.slots[..index].iter().filter(|slot| slot.state != State::Held);
        ahead.all(|slot| slot.ordered == Some(false) && self.slots[index].ordered != Some(true))
    }

    /// Whether `verdict` means that these records, just one, belong in dead letters.
    pub fn condemns(&self, records: &Range<u64>, verdict: Verdict) -> bool {
        let slot = &self.slots[self.index(records.start)];
        slot.batch.records.end - slot.batch.records.start == 1
            && (verdict == Verdict::TooLarge || (verdict == Verdict::Refused && slot.doubt == Doubt::Isolated))
    }

    pub fn settle(&mut self, records: &Range<u64>, verdict: Verdict, now: Tick) {
        let index = self.index(records.start);
        let whole = self.slots[index].batch.records.clone();
        self.slots[index].state = State::Waiting;
        match verdict {
            Verdict::Deferred => return,
            Verdict::Retry { blocked } => return self.back_off(blocked, now),
            Verdict::Accepted => {
                self.replace(index, [whole.start..records.start, records.end..whole.end]);
                self.rechecks = 0;
                for slot in self.slots.iter_mut().filter(|slot| slot.doubt == Doubt::Refused) {
                    slot.doubt = Doubt::Isolated;
                    if slot.state == State::Held {
                        slot.state = State::Waiting;
                    }
                }
            }
            // A probe that failed says nothing about the rest of its batch.
            _ if *records != whole => {}
            Verdict::Empty => return self.replace(index, []),
            _ if self.condemns(records, verdict) => self.replace(index, []),
            Verdict::TooLarge | Verdict::Refused => {
                let slot = &mut self.slots[index];
                slot.batch.refused = verdict == Verdict::Refused;
                if verdict == Verdict::Refused && slot.doubt == Doubt::None {
                    slot.doubt = Doubt::Refused;
                }
                if whole.end - whole.start == 1 {
                    slot.state = State::Held;
                    self.recheck_at = now + self.backoff(self.rechecks + 2);
                } else {
                    let middle = whole.start.midpoint(whole.end);
                    self.replace(index, [whole.start..middle, middle..whole.end]);
                }
            }
        }
        self.failures = 0;
    }

    pub fn back_off(&mut self, blocked: bool, now: Tick) {
        // Requests that were in flight together count as one failure.
        if now >= self.paused_until {
            let doublings = self.failures.max(if blocked { BLOCKED_DOUBLINGS } else { 0 });
            self.failures = doublings + 1;
            self.paused_until = now + self.backoff(doublings);
        }
    }

    fn backoff(&mut self, doublings: u32) -> Duration {
        let ceiling = BACKOFF_MAX.min(BACKOFF_MIN * (1 << doublings.min(16)));
        ceiling.mul_f64(0.5 + self.random.f64() / 2.0)
    }

    fn replace<const N: usize>(&mut self, index: usize, parts: [Range<u64>; N]) {
        let slot = self.slots[index].clone();
        let part = |records| {
            let ordered = slot.ordered.filter(|ordered| !ordered);
            Slot { batch: Batch { records, ..slot.batch.clone() }, ordered, is_whole: false, ..slot }
        };
        self.slots.iter_mut().for_each(|slot| slot.is_whole = false);
        self.slots.splice(index..=index, parts.into_iter().filter(|part| !part.is_empty()).map(part));
    }

    fn index(&self, record: u64) -> usize {
        self.slots.partition_point(|slot| slot.batch.records.end <= record)
    }

    fn first(&self, state: State) -> Option<usize> {
        self.slots.iter().position(|slot| slot.state == state)
    }

    fn count(&self, state: State) -> usize {
        self.slots.iter().filter(|slot| slot.state == state).count()
    }
}

impl Slot {
    fn new(batch: Batch) -> Slot {
        Slot { batch, state: State::Waiting, ordered: None, doubt: Doubt::None, is_whole: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(records: Range<u64>) -> Batch {
        Batch { offset: 0, records, plan: None, screened: false, refused: false }
    }

    /// A destination and a clock around a schedule.
    struct Rig {
        schedule: Schedule,
        now: Tick,
        requests: usize,
        accepted: Vec<u64>,
        set_aside: Vec<u64>,
    }

    impl Rig {
        fn new(records: Range<u64>) -> Rig {
            let schedule = Schedule::new(vec![batch(records)], 1);
            Rig { schedule, now: Tick::default(), requests: 0, accepted: Vec::new(), set_aside: Vec::new() }
        }

        fn run(&mut self, span: Duration, is_bad: impl Fn(u64) -> bool) {
            let end = self.now + span;
            while self.now < end {
                let Some(records) = self.schedule.pick(self.now) else {
                    self.now = self.schedule.wake_at(self.now).unwrap_or(end);
                    continue;
                };
                self.requests += 1;
                assert!(self.schedule.clear_to_send(&records, true));
                let verdict = if records.clone().any(&is_bad) { Verdict::Refused } else { Verdict::Accepted };
                if verdict == Verdict::Accepted {
                    self.accepted.extend(records.clone());
                } else if self.schedule.condemns(&records, verdict) {
                    self.set_aside.push(records.start);
                }
                self.schedule.settle(&records, verdict, self.now);
            }
        }
    }

    #[test]
    fn a_bad_record_is_found_at_once_and_the_rest_keep_their_order() {
        for bad in [0, 37, 99] {
            let mut rig = Rig::new(0..100);
            rig.run(Duration::from_millis(1), |record| record == bad);
            assert_eq!(rig.set_aside, [bad]);
            assert_eq!(rig.accepted, (0..100).filter(|&record| record != bad).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_bad_record_alone_in_its_batch_waits_for_an_acceptance() {
        let mut rig = Rig::new(0..1);
        rig.run(Duration::from_mins(5), |record| record == 0);
        assert_eq!(rig.set_aside, [0; 0]);
        rig.schedule.add(batch(1..3));
        rig.run(Duration::from_millis(1), |record| record == 0);
        assert_eq!((rig.accepted, rig.set_aside), (vec![1, 2], vec![0]));
    }

    #[test]
    fn a_destination_that_refuses_everything_is_tried_slowly_and_loses_nothing() {
        let mut rig = Rig::new(0..10_000);
        rig.run(Duration::from_hours(1), |_| true);
        assert!(rig.schedule.refuses_everything() && rig.requests < 450, "{} requests", rig.requests);
        rig.run(Duration::from_mins(1), |_| false);
        assert_eq!((rig.accepted, rig.set_aside), ((0..10_000).collect(), vec![]));
    }

    #[test]
    fn a_long_run_of_bad_records_does_not_block_those_behind_it() {
        let mut rig = Rig::new(0..1000);
        rig.run(Duration::from_mins(1), |record| record < 500);
        assert_eq!((rig.accepted.len(), rig.set_aside), (500, (0..500).collect()));
    }

    #[test]
    fn only_unordered_batches_fly_together() {
        let now = Tick::default();
        let mut schedule = Schedule::new([0..1, 1..2, 2..3, 3..4].map(batch).to_vec(), 1);
        for (records, ordered) in [(0..1, false), (1..2, false), (2..3, true)] {
            assert_eq!(schedule.pick(now), Some(records.clone()));
            assert_eq!(schedule.clear_to_send(&records, ordered), !ordered);
        }
        schedule.settle(&(2..3), Verdict::Deferred, now);
        schedule.settle(&(1..2), Verdict::Accepted, now);
        assert_eq!(schedule.pick(now), None);
        schedule.settle(&(0..1), Verdict::Accepted, now);
        assert_eq!([schedule.pick(now), schedule.pick(now)], [Some(2..3), None]);
    }

    #[test]
    fn waits_double_with_jitter_up_to_30_seconds() {
        let (mut schedule, mut now) = (Schedule::new(vec![batch(0..1)], 1), Tick::default());
        for ceiling_ms in [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000] {
            let records = schedule.pick(now).unwrap();
            schedule.settle(&records, Verdict::Retry { blocked: false }, now);
            assert_eq!(schedule.pick(now), None);
            let wake_at = schedule.wake_at(now).unwrap();
            assert!((ceiling_ms / 2..ceiling_ms).contains(&(wake_at - now).as_millis()));
            now = wake_at;
        }
    }
}
