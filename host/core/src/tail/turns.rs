//! Which file to read next. The files of a series form a lane, oldest first; lanes take turns.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use super::failure::{FAILURE_WAIT, Failure};
use super::handles::Need;
use super::text::More;
use super::track::{Reach, Rest, Track};
use super::{Reading, Tailer};
use crate::clock::Tick;
use crate::store::state::Generation;

/// How long a rotated file's unfinished last line waits for its writer.
const LAST_LINE_WAIT: Duration = Duration::from_secs(5);
/// The same for any file, when files are read only once.
const LAST_LINE_WAIT_ONCE: Duration = Duration::from_secs(1);
/// A file that grew this recently is being written.
const GROWING: Duration = Duration::from_secs(2);
const FAILURE_RETRY: Duration = Duration::from_millis(50);
/// With more unread files than this, the lanes are not sorted anew after every survey.
const RESORT_ALWAYS_MAX: usize = 1024;

struct Lane {
    key: u64,
    tracks: VecDeque<Generation>,
}

#[derive(Default)]
pub struct Turns {
    lanes: VecDeque<Lane>,
    last_key: u64,
    valid: bool,
    /// Since the lanes were sorted.
    surveys: usize,
}

impl Turns {
    pub fn invalidate(&mut self) {
        self.valid = false;
    }

    pub fn surveyed(&mut self) {
        self.surveys += 1;
    }
}

enum Turn {
    Read(More),
    /// Not now, and nothing behind it either.
    Wait,
    /// Not now, but those behind it may go.
    StepAside,
    Done,
}

/// What the caller of [`Tailer::next`] wants.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub only_source: Option<usize>,
    /// The collector is stopping, so a multi-line record waits no longer.
    pub stopping: bool,
}

impl Tailer {
    pub fn has_unread(&self) -> bool {
        self.unread.iter().any(|generation| self.is_active(&self.tracks[generation]))
    }

    pub(super) fn is_active(&self, track: &Track) -> bool {
        track.source.is_some_and(|source| !self.sources[usize::from(source)].paused)
    }

    /// The next chunk of any file. Nothing moves until it is [committed](Self::commit).
    pub fn next(&mut self, wish: Wish, now: Tick) -> Option<Reading> {
        if !self.turns.valid || self.turns.surveys > self.unread.len() / RESORT_ALWAYS_MAX {
            self.sort_lanes(now);
        }
        for _ in 0..self.turns.lanes.len() {
            let mut lane = self.turns.lanes.pop_front()?;
            let (key, reading) = (lane.key, self.next_in(&mut lane, wish, now));
            if !lane.tracks.is_empty() {
                self.turns.lanes.push_back(lane);
            }
            if reading.is_some() {
                self.turns.last_key = key;
                return reading;
            }
        }
        None
    }

    fn next_in(&mut self, lane: &mut Lane, wish: Wish, now: Tick) -> Option<Reading> {
        while let Some(&generation) = lane.tracks.front() {
            match self.turn(generation, wish, now) {
                Turn::Wait => return None,
                Turn::Read(more) => {
                    match self.read(generation, more, now) {
                        Ok(Some(reading)) => {
                            self.failing.remove(&generation);
                            return Some(reading);
                        }
                        Ok(None) => drop(self.failing.remove(&generation)),
                        Err(error) => _ = self.read_failed(generation, &error, now),
                    }
                    continue;
                }
                Turn::StepAside => {}
                Turn::Done => {
                    self.unread.remove(&generation);
                    self.inflating.take_if(|inflating| inflating.generation == generation);
                    if self.tracks.get(&generation).is_some_and(|track| track.reach == Reach::Named) {
                        self.handles.set_need(generation, Need::Idle);
                    }
                }
            }
            lane.tracks.pop_front();
        }
        None
    }

    fn turn(&self, generation: Generation, wish: Wish, now: Tick) -> Turn {
        let Some(track) = self.tracks.get(&generation).filter(|track| track.reach != Reach::Gone) else {
            return Turn::Done;
        };
        let Some(source) = track.source.map(usize::from).filter(|_| self.is_active(track)) else {
            return Turn::StepAside;
        };
        match self.failing.get(&generation).map(|failure| (failure.is_passed_over(), now - failure.last_at())) {
            Some((false, ago)) if ago < FAILURE_RETRY => return Turn::Wait,
            Some((true, ago)) if ago < FAILURE_WAIT || !track.cleared => return Turn::StepAside,
            _ => {}
        }
        let decoder_is_taken = self
            .inflating
            .as_ref()
            .is_some_and(|other| other.generation != generation && now - other.used_at < GROWING);
        // Each growth of an archive means decompressing it from its start.
        let gzip_waits = track.is_gzip() && (decoder_is_taken || now - track.grew_at < GROWING);
        if !track.cleared || gzip_waits || wish.only_source.is_some_and(|only| only != source) {
            return Turn::Wait;
        }
        let quiet = now - track.changed_at;
        let blocks_writer = track.is_deleted() && self.disk.habits().handles_keep_names;
        let is_final = blocks_writer
            || (track.is_rotated() && quiet >= LAST_LINE_WAIT)
            || (self.reads_once && quiet >= LAST_LINE_WAIT_ONCE);
        let rules = &self.sources[source].files.text;
        match track.rest {
            Rest::Unread => Turn::Read(More::Anything),
            Rest::Nothing => Turn::Done,
            _ if is_final => Turn::Read(More::Nothing),
            // A record with an open quote is known to be unfinished, so it stays for the next start.
            Rest::OpenRecord if (wish.stopping && rules.quoting().is_none()) || quiet >= rules.open_record_wait() => {
                Turn::Read(More::NoMoreLines)
            }
            _ if track.is_rotated() => Turn::Wait,
            // Its writer is at work, and the rest is the next run's.
            _ if self.reads_once && track.grew_at > Tick::default() => Turn::Done,
            _ if self.reads_once => Turn::Wait,
            Rest::OpenRecord => Turn::StepAside,
            Rest::PartLine => Turn::Done,
        }
    }

    /// Says whether the failure has lasted.
    pub(super) fn read_failed(&mut self, generation: Generation, error: &io::Error, now: Tick) -> bool {
        let earlier = self.failing.get(&generation).copied();
        let failure = Failure::after(earlier, now);
        self.failing.insert(generation, failure);
        let has_lasted = failure.is_passed_over();
        let is_news = has_lasted && !earlier.is_some_and(|it| it.is_passed_over());
        if let Some(track) = self.tracks.get(&generation).filter(|_| is_news) {
            self.warnings.warn(now, format_args!("cannot read {}: {error}; trying again", track.location));
        }
        has_lasted
    }

    fn sort_lanes(&mut self, now: Tick) {
        let place = |&generation: &Generation| {
            let track = Some(&self.tracks[&generation]).filter(|track| self.is_active(track))?;
            Some((track.home().series(), track.age(), generation))
        };
        let mut places: Vec<_> = self.unread.iter().filter_map(place).collect();
        places.sort_unstable();
        let mut lanes = Vec::new();
        for series in places.chunk_by(|one, next| one.0 == next.0) {
            let mut tracks: VecDeque<_> = series.iter().map(|&(.., generation)| generation).collect();
            while self.runs_alongside(&tracks, now) {
                lanes
                    .extend(tracks.pop_front().map(|generation| Lane { key: generation, tracks: [generation].into() }));
            }
            lanes.push(Lane { key: series[0].0, tracks });
        }
        // Going on after the last lane served keeps turns fair across sortings.
        let last_key = self.turns.last_key;
        lanes.sort_unstable_by_key(|lane| lane.key.wrapping_sub(last_key).wrapping_sub(1));
        self.turns = Turns { lanes: lanes.into(), last_key, valid: true, surveys: 0 };
    }

    /// Whether the first track is being written at the same time as the one behind it.
    fn runs_alongside(&self, tracks: &VecDeque<Generation>, now: Tick) -> bool {
        let [Some(first), Some(second)] =
            [0, 1].map(|index| tracks.get(index).map(|generation| &self.tracks[generation]))
        else {
            return false;
        };
        now - first.grew_at < GROWING
            && first.is_written_alongside(second.first_seen_at)
            && first.home() != second.home()
    }
}
