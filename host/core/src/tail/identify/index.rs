//! Ways to look up tracks while files are being identified. It is built when needed and dropped
//! after, so idle files do not pay for it. An answer is a hint: the track may have changed since.

use std::collections::{BTreeMap, BTreeSet};

use crate::disk::FileId;
use crate::store::state::{Generation, Mark};
use crate::tail::track::{Location, Track};

/// Files with a common header all share a head. Comparing each with all would be quadratic.
const SAME_HEAD_MAX: usize = 8;

type Keyed = BTreeSet<(u64, Generation)>;

#[derive(Default)]
pub struct Index {
    ids: Keyed,
    /// By location, and by home.
    places: Keyed,
    heads: Keyed,
    head_lengths: BTreeSet<usize>,
}

fn id_key(id: FileId) -> u64 {
    id.index[0] ^ id.index[1]
}

fn place_keys(track: &Track) -> impl Iterator<Item = u64> + use<> {
    let home = track.history().home.as_ref().map(|_| track.home().key());
    home.into_iter().chain([track.location.key()])
}

fn look_up(keyed: &Keyed, key: u64) -> impl Iterator<Item = Generation> + use<'_> {
    keyed.range((key, 0)..=(key, Generation::MAX)).map(|&(_, generation)| generation)
}

impl Index {
    pub fn new(tracks: &BTreeMap<Generation, Box<Track>>) -> Index {
        Index {
            ids: tracks.iter().map(|(&generation, track)| (id_key(track.id), generation)).collect(),
            places: tracks
                .iter()
                .flat_map(|(&generation, track)| place_keys(track).map(move |key| (key, generation)))
                .collect(),
            heads: tracks.iter().map(|(&generation, track)| (track.head.hash, generation)).collect(),
            head_lengths: tracks.values().map(|track| track.head.offset as usize).collect(),
        }
    }

    pub fn add(&mut self, generation: Generation, track: &Track) {
        self.ids.insert((id_key(track.id), generation));
        self.places.extend(place_keys(track).map(|key| (key, generation)));
        self.heads.insert((track.head.hash, generation));
        self.head_lengths.insert(track.head.offset as usize);
    }

    pub fn with_id(&self, id: FileId) -> impl Iterator<Item = Generation> + use<'_> {
        look_up(&self.ids, id_key(id))
    }

    /// The tracks that are or were at `location`.
    pub fn at(&self, location: &Location) -> impl Iterator<Item = Generation> + use<'_> {
        look_up(&self.places, location.key())
    }

    /// The tracks whose known first bytes `head` starts with.
    pub fn with_head(&self, head: &[u8]) -> impl Iterator<Item = Generation> {
        let lengths = self.head_lengths.range(1..head.len() + 1);
        lengths.flat_map(|&length| look_up(&self.heads, Mark::of_head(&head[..length]).hash).take(SAME_HEAD_MAX))
    }
}
