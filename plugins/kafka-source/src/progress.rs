//! How far one partition has been submitted, synced and committed.

use std::collections::VecDeque;
use std::time::Duration;

use crate::landmarks::{Landmark, Landmarks};

#[derive(Default)]
pub struct Progress {
    /// Where the next fetch begins, once that is known.
    position: Option<i64>,
    /// Tickets that are not synced yet, each with the offset after its records.
    unsynced: VecDeque<(u64, i64)>,
    /// All before this is on disk.
    synced: Option<i64>,
    pub committed: Option<i64>,
    /// The end of what can be read, as last heard.
    pub end: Option<i64>,
    /// No fetch asks for it before this time.
    pub rests_until: Duration,
    /// When it last gave data. A fetch names first those that have waited longest.
    pub served_at: Duration,
    pub setbacks: u32,
    /// Why it cannot be read until a person acts.
    pub pause: Option<String>,
    /// The group has lost the offset that was committed, so the position may be that of a deleted topic.
    pub is_orphaned: bool,
    /// It starts beyond the goal of a run that has an end, and so perhaps beyond the log.
    pub may_be_past_end: bool,
    pub landmarks: Landmarks,
    /// What the next fetch must begin with, or else the log was cut further back.
    pub expected: Option<Landmark>,
}

impl Progress {
    /// For a partition that has just been assigned. `before` is from the last generation, if it was
    /// this member's then.
    pub fn resume(before: Option<Progress>, committed: Option<i64>) -> Progress {
        // What is on this disk needs no second reading just because its commit came too late. But an
        // offset that somebody else has set, in either direction, is obeyed.
        let is_ours =
            |before: &Progress| !before.is_orphaned && (before.committed..=before.synced).contains(&committed);
        let position = before.filter(is_ours).map_or(committed, |before| before.synced);
        Progress { position, synced: position, committed, ..Progress::default() }
    }

    pub fn position(&self) -> Option<i64> {
        self.position
    }

    /// Moves on to `offset`. `ticket` is that of the records before it, unless there were none.
    pub fn advance(&mut self, offset: i64, ticket: Option<u64>) {
        self.position = Some(offset);
        match (ticket, self.unsynced.back_mut()) {
            (Some(ticket), _) => self.unsynced.push_back((ticket, offset)),
            (None, Some((_, last))) => *last = offset,
            (None, None) => self.synced = Some(offset),
        }
    }

    /// Goes back to the last landmark in `log`, or else to its start. A landmark's offset is not committed
    /// before a fetch has confirmed it.
    pub fn rewind(&mut self, log: std::ops::Range<i64>) -> i64 {
        self.expected = self.landmarks.cut(log.end).filter(|landmark| landmark.offset > log.start);
        match self.expected {
            Some(landmark) => self.position = Some(landmark.offset),
            None => self.start_over(log.start),
        }
        self.expected.map_or(log.start, |landmark| landmark.offset)
    }

    /// Forgets what was read, so that no offset of it is committed any more.
    pub fn start_over(&mut self, earliest: i64) {
        (self.landmarks, self.expected, self.unsynced) = Default::default();
        self.advance(earliest, None);
    }

    /// Says whether all that was submitted is synced.
    pub fn note_synced(&mut self, synced_ticket: u64) -> bool {
        while let Some((_, offset)) = self.unsynced.pop_front_if(|(ticket, _)| *ticket <= synced_ticket) {
            self.synced = Some(offset);
        }
        self.unsynced.is_empty()
    }

    /// The offset that may be committed.
    pub fn synced(&self) -> Option<i64> {
        self.synced
    }

    pub fn lag(&self) -> Option<u64> {
        Some(self.end?.saturating_sub(self.position?).max(0) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_may_be_committed_only_once_all_before_it_is_synced() {
        let mut progress = Progress::resume(None, Some(10));
        progress.advance(20, Some(3));
        progress.advance(30, Some(5));
        progress.advance(31, None);
        let after = [2, 4, 5].map(|ticket| (progress.note_synced(ticket), progress.synced().unwrap()));
        assert_eq!(after, [(false, 10), (false, 20), (true, 31)]);
        progress.advance(32, None);
        assert_eq!(progress.synced(), Some(32));
    }

    #[test]
    fn a_rewind_to_a_landmark_is_not_committed_unconfirmed() {
        let mut progress = Progress::resume(None, Some(100));
        [40, 90].into_iter().for_each(|offset| progress.landmarks.note(Landmark::new(offset, b"123456789")));
        let after = [98, 90, 40].map(|end| (progress.rewind(5..end), progress.synced().unwrap()));
        assert_eq!(after, [(90, 100), (40, 100), (5, 5)]);
    }

    #[test]
    fn a_regained_partition_goes_on_from_this_disk_unless_its_offset_was_moved() {
        for (committed, expected) in
            [(Some(10), Some(20)), (Some(15), Some(20)), (Some(25), Some(25)), (Some(0), Some(0)), (None, None)]
        {
            let mut before = Progress::resume(None, Some(10));
            before.advance(20, Some(1));
            before.advance(30, Some(2));
            before.note_synced(1);
            assert_eq!(Progress::resume(Some(before), committed).position(), expected);
        }
    }
}
