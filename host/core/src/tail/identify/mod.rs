//! Which track, if any, a file that is not yet one continues.
//!
//! First by file id, with the marks to confirm it. Then by content: a file that has a track's marks
//! takes over that track if the original is truncated or gone. While the original is still there, a
//! file that repeats it is a *twin*: perhaps a copy in the making, perhaps just alike. It waits.

mod by_content;
mod by_id;
mod copies;
mod found;
mod index;
mod pending;
mod relatives;

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub use found::{Claim, Found, Sample};
pub use index::Index;
pub use pending::Pending;

use super::track::{Reach, Track};
use super::{Tailer, names};
use crate::clock::Now;

impl Tailer {
    pub(super) fn identify(&mut self, mut found: Vec<Found>, now: Now) {
        let mut index = if found.is_empty() { Index::default() } else { Index::new(&self.tracks) };
        found.retain_mut(|file| !self.match_by_id(file, &index, now));
        let lost = self.lost.iter().filter_map(|lost| self.tracks.get(lost)).filter(|track| track.reach == Reach::Lost);
        let lost_in: BTreeSet<_> = lost.map(|track| track.location.folder.clone()).collect();
        self.hold_lost(now);

        // Originals go before their copies, and a file at a lost track's path before its look-alikes.
        found.sort_by_cached_key(|file| {
            let is_unnamed = |other| self.tracks.get(&other).is_some_and(|other| other.reach != Reach::Named);
            let (name, replaces) = (file.location.text(), index.at(&file.location).any(is_unnamed));
            (name.ends_with(".gz"), !names::rotated_from(&name).is_empty(), !replaces, Reverse(file.stat.size))
        });
        for mut file in found {
            // Two names of one new file are found together.
            if !self.match_by_id(&mut file, &index, now) {
                let may_continue = lost_in.contains(&file.location.folder);
                self.match_by_content(file, may_continue, &mut index, now);
            }
        }
        self.settle_lost(now);
        self.mark_superseded(now.tick);
    }

    fn source_after_move(&self, track: &Track, file: &Found) -> Option<u16> {
        match file.claim {
            Claim::Matched(source) if track.history().home.is_none() && track.location.name == file.location.name => {
                Some(source)
            }
            Claim::Matched(source) => self.source_at(&track.home()).or(Some(source)),
            _ => self.source_at(&track.home()),
        }
    }
}
