//! Which tracks a file is compared with, and the comparison.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use super::{Found, Index, Sample};
use crate::store::state::{Generation, Mark};
use crate::tail::track::{Reach, Track};
use crate::tail::{Tailer, names};

/// A track with a name costs reads of its own file; one without costs only reads of the found file.
const NAMED_MAX: usize = 8;
const UNNAMED_MAX: usize = 64;

/// Sorts the likeliest relative first.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Rank {
    is_named: bool,
    unnamed_since_ms: Reverse<u64>,
    /// It has the file's name, or had its place or inode.
    is_closest: Reverse<bool>,
    is_related_by_name: Reverse<bool>,
    is_rotated: bool,
    read_offset: Reverse<u64>,
}

pub enum Kinship {
    /// All of the file, up to this mark, is the start of the track's content.
    Twin(Mark),
    /// The file starts with all of the track's content, and has more.
    Longer,
    /// The track needs another file, which this may be.
    Orphan,
    None,
}

impl Tailer {
    /// The tracks that the file may be a copy of, by name or by its first bytes; the likeliest first.
    pub(super) fn relatives(&self, file: &Found, head: &[u8], index: &Index) -> Vec<Generation> {
        let name = file.location.text();
        let mut by_name: BTreeSet<_> = index.at(&file.location).filter(|_| file.stat.size > 0).collect();
        for live in names::rotated_from(&name) {
            by_name.extend(index.at(&file.location.sibling(&live)));
        }
        let rank = |generation: Generation| {
            let track = self.tracks.get(&generation).filter(|track| fits_head(track, head))?;
            let is_named = track.reach == Reach::Named;
            let is_closest = match is_named {
                true => track.location.text() == names::without_gz(&name),
                false => track.id.is_on_any_device(file.stat.id) || track.location == file.location,
            };
            let rank = Rank {
                is_named,
                unnamed_since_ms: Reverse(track.unnamed_ms().unwrap_or(u64::MAX)),
                is_closest: Reverse(is_closest),
                is_related_by_name: Reverse(by_name.contains(&generation)),
                is_rotated: track.is_rotated(),
                read_offset: Reverse(track.read.offset),
            };
            Some((rank, generation))
        };
        let ranked: BTreeSet<_> = index.with_head(head).chain(by_name.iter().copied()).filter_map(rank).collect();
        let likeliest = |is_named, most| ranked.iter().filter(move |(rank, _)| rank.is_named == is_named).take(most);
        likeliest(false, UNNAMED_MAX).chain(likeliest(true, NAMED_MAX)).map(|&(_, generation)| generation).collect()
    }

    pub(super) fn kinship(&mut self, generation: Generation, file: &Found, sample: &mut Sample) -> io::Result<Kinship> {
        // Compared before it is confirmed, so that a truncation in between cannot pass for a difference.
        let end = self.repeated_by(generation, sample)?;
        let Some(mut original) = self.confirm(generation)? else { return Ok(Kinship::Orphan) };
        let is_longer = end.is_none()
            && !sample.is_gzip
            && !self.tracks[&generation].is_gzip()
            && sample.content.has(original.end()?)?;
        let track = &self.tracks[&generation];
        // An editor or rsync has put a new version in its place, or a backup has been put back.
        let is_restored = track.reach == Reach::Held && track.may_return_to(&file.location);
        let is_same = end.is_some_and(|end| !sample.is_gzip && end.offset == track.size);
        Ok(match end {
            _ if (track.is_deleted() || is_restored) && (is_longer || is_same) => Kinship::Orphan,
            Some(end) => Kinship::Twin(end),
            None if is_longer => Kinship::Longer,
            None => Kinship::None,
        })
    }

    /// The sample's end, if all of the sample is the start of the track's content.
    fn repeated_by(&self, generation: Generation, sample: &mut Sample) -> io::Result<Option<Mark>> {
        let Some(mut original) = self.content_of(generation)? else { return Ok(None) };
        if !original.head()?.starts_with(&sample.head) {
            return Ok(None);
        }
        let end = sample.content.end()?;
        Ok(original.has(end)?.then_some(end))
    }
}

/// Whether a file that starts with `head` can have the track's content, or a first part of it.
fn fits_head(track: &Track, head: &[u8]) -> bool {
    match head.get(..track.head.offset as usize) {
        _ if track.is_blank() => track.is_reachable(),
        Some(common) => Mark::of_head(common) == track.head,
        None => track.is_reachable() || track.history().copy_end.is_some(),
    }
}
