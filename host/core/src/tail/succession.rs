//! Files that are rotated by being followed: SDKs open a new name for each date or index, and
//! rename nothing.

use super::Tailer;
use super::names::Dated;
use super::survey::ACTIVE;
use crate::clock::Tick;
use crate::store::state::Generation;

impl Tailer {
    /// Notes which files have a successor, in the folders where that may have changed.
    pub(super) fn mark_superseded(&mut self, now: Tick) {
        for path in std::mem::take(&mut self.unchained) {
            let link = |&generation: &Generation| {
                let track = &self.tracks[&generation];
                let name = track.location.text();
                let dated = Dated::of(&name).filter(|_| !track.superseded)?;
                Some((dated.chain(&name), dated.order, generation))
            };
            let named = self.folders.get(&path).into_iter().flat_map(|folder| folder.names.values());
            let mut links: Vec<_> = named.filter_map(link).collect();
            links.sort_unstable();
            for chain in links.chunk_by(|one, next| one.0 == next.0) {
                let (_, newest_order, newest) = chain[chain.len() - 1];
                for &(_, order, generation) in chain {
                    if order < newest_order
                        && !self.tracks[&generation].is_written_alongside(self.tracks[&newest].first_seen_at)
                    {
                        self.supersede(generation, now);
                    }
                }
            }
        }
    }

    fn supersede(&mut self, generation: Generation, now: Tick) {
        let has_surveyed = self.has_surveyed;
        let track = self.track_mut(generation);
        track.superseded = true;
        if (has_surveyed || now - track.changed_at < ACTIVE) && !track.is_gzip() {
            // Its last lines must not be overtaken by its successor's first.
            track.changed_at = if has_surveyed { now } else { track.changed_at };
            track.cleared = false;
            self.flagged.insert(generation);
            self.mark_unread(generation);
            self.note_active(generation);
        }
    }
}
