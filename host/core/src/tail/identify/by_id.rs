//! Recognising a file by the id that the system gives it.

use std::cmp::Reverse;
use std::io;

use super::{Claim, Found, Index};
use crate::clock::Now;
use crate::store::state::Generation;
use crate::tail::track::{Reach, Track};
use crate::tail::{Tailer, names};

impl Tailer {
    /// Says whether the file is dealt with.
    pub(super) fn match_by_id(&mut self, file: &mut Found, index: &Index, now: Now) -> bool {
        for generation in self.lives_with_id_of(file, index) {
            if self.tracks[&generation].reach == Reach::Named {
                if !matches!(self.stat_named(generation), Ok(None)) {
                    // Another link to the same file.
                    return true;
                }
                self.lose(generation, false);
            }
            let track = &self.tracks[&generation];
            let is_sure =
                track.id.born_ns != 0 || self.handles.get(generation).is_some() || track.location == file.location;
            let Some(source) =
                self.source_after_move(track, file).filter(|_| is_sure || outweighs_id_reuse(track, file))
            else {
                continue;
            };
            if track.is_blank() && file.stat.size > 0 {
                if !matches!(file.claim, Claim::Matched(_)) {
                    file.claim = Claim::Sibling { source, home: Box::new(track.home()), wanted: true };
                }
                self.bury(generation, now);
                continue;
            }
            match self.is_same_content(track, file) {
                Ok(false) => self.lose(generation, true),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.folders.entry(file.location.folder.clone()).and_modify(|folder| folder.stale = true);
                    return true;
                }
                Err(_) if !is_sure => {}
                // Reading checks again, and reports what keeps it from doing so.
                Ok(true) | Err(_) => {
                    self.attach(generation, file, source, now);
                    return true;
                }
            }
        }
        false
    }

    /// Several may have had one id. The latest is the likeliest, and comes first.
    fn lives_with_id_of(&self, file: &Found, index: &Index) -> Vec<Generation> {
        let has_id = |generation: &Generation| {
            let Some(track) = self.tracks.get(generation) else { return false };
            let remounted = !track.is_reachable() && track.id.born_ns != 0 && track.id.is_on_any_device(file.stat.id);
            !track.history().truncated && (track.id == file.stat.id || remounted)
        };
        let mut lives: Vec<_> = index.with_id(file.stat.id).filter(has_id).collect();
        lives.sort_by_key(|generation| {
            let track = &self.tracks[generation];
            (track.reach != Reach::Named, Reverse(track.unnamed_ms().unwrap_or(u64::MAX)), Reverse(track.read.offset))
        });
        lives
    }

    fn is_same_content(&self, track: &Track, file: &Found) -> io::Result<bool> {
        let is_untouched =
            track.is_drained(&file.stat) && file.stat.modified_ns <= track.since_ns && track.location == file.location;
        Ok(is_untouched || track.is_in(&file.open(&*self.disk)?)?)
    }
}

/// Without a birth time or an open handle, only content or the name tells a file from a reuse of its id.
fn outweighs_id_reuse(track: &Track, file: &Found) -> bool {
    match track.is_blank() {
        true => names::shares_stem(&file.location.text(), &track.location.text()),
        false => track.reach != Reach::Gone && (track.read.offset > 0 || track.is_gzip()),
    }
}
