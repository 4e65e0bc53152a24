//! A file that is known about but is not a track.

use std::io;
use std::time::Duration;

use crate::clock::Tick;
use crate::disk::{FileId, Stat};
use crate::store::state::Generation;
use crate::tail::failure::Failure;
use crate::tail::track::{Location, Reach};
use crate::throttle::Throttle;

/// An error this short is a lock or a rotation under way. Until then, the file's folder waits for it.
const UNREADABLE_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub enum Doubt {
    /// It has to be compared with a file that the next pass will know.
    #[default]
    Unexamined,
    Unreadable {
        reported: bool,
    },
    /// A gzip file that is still being written, perhaps from one of `inputs`.
    Unfinished {
        inputs: Vec<Generation>,
    },
    Twin {
        original: Generation,
        until: Tick,
    },
    /// It may be a track's file on its way back, of which only a part is there so far.
    Returning,
    /// Not to be read: an archive of another kind, or a copy while its original stands.
    Skipped {
        copy_of: Option<Generation>,
    },
}

#[derive(Default)]
pub struct Pending {
    pub doubt: Doubt,
    /// Once wanted, a file stays so while it is in doubt.
    pub wanted: bool,
    pub first_seen_at: Tick,
    pub changed_at: Tick,
    seen: (FileId, u64, i64),
    changed: bool,
    failure: Option<Failure>,
}

impl Pending {
    /// What is known of a file that has this `stat` now.
    pub fn after(earlier: Option<Pending>, stat: &Stat, wanted: bool, now: Tick) -> Pending {
        let seen = (stat.id, stat.size, stat.modified_ns);
        let mut earlier = earlier.unwrap_or_default();
        if earlier.id() != stat.id {
            earlier.first_seen_at = now;
        }
        let changed = earlier.seen != seen;
        Pending { wanted, seen, changed, changed_at: if changed { now } else { earlier.changed_at }, ..earlier }
    }

    pub fn id(&self) -> FileId {
        self.seen.0
    }

    pub fn original(&self) -> Option<Generation> {
        match self.doubt {
            Doubt::Twin { original, .. } => Some(original),
            Doubt::Skipped { copy_of } => copy_of,
            _ => None,
        }
    }

    /// The doubt from last time, if nothing has happened that could lift it.
    pub fn standing_doubt(&self, now: Tick, reach_of: impl Fn(Generation) -> Reach) -> Option<Doubt> {
        let holds = match self.doubt {
            Doubt::Twin { original, until } => !self.changed && now < until && reach_of(original) == Reach::Named,
            Doubt::Skipped { copy_of: Some(original) } => {
                !self.changed && matches!(reach_of(original), Reach::Named | Reach::Held)
            }
            Doubt::Skipped { copy_of: None } => true,
            _ => false,
        };
        holds.then(|| self.doubt.clone())
    }

    pub fn set_doubt(&mut self, doubt: Doubt, now: Tick) {
        let has_failed = matches!(doubt, Doubt::Unexamined | Doubt::Unreadable { .. });
        (self.failure, self.doubt) = (has_failed.then(|| Failure::after(self.failure, now)), doubt);
    }

    pub fn set_unreadable(&mut self, location: &Location, error: &io::Error, now: Tick, warnings: &mut Throttle) {
        let reported = self.has_failed_long();
        if reported && !matches!(self.doubt, Doubt::Unreadable { reported: true }) {
            warnings.warn(now, format_args!("cannot read {location}: {error}; trying again"));
        }
        self.set_doubt(Doubt::Unreadable { reported }, now);
    }

    /// Whether it has gone unexamined for so long that it must wait for no other file any more.
    pub fn has_failed_long(&self) -> bool {
        self.failure.is_some_and(|failure| failure.has_lasted(UNREADABLE_WAIT))
    }

    /// Whether each survey has to look at it again.
    pub fn is_unsettled(&self) -> bool {
        !matches!(self.doubt, Doubt::Skipped { .. } | Doubt::Unreadable { reported: true })
    }

    pub fn is_unreadable(&self) -> bool {
        matches!(self.doubt, Doubt::Unreadable { .. })
    }

    pub fn is_unexamined(&self) -> bool {
        matches!(self.doubt, Doubt::Unexamined | Doubt::Unreadable { reported: false } | Doubt::Unfinished { .. })
    }

    /// Whether it may be a copy of the track whose end is not known.
    pub fn may_copy(&self, generation: Generation) -> bool {
        match &self.doubt {
            Doubt::Unexamined => true,
            Doubt::Unreadable { reported } => !reported,
            Doubt::Unfinished { inputs } => inputs.contains(&generation),
            _ => false,
        }
    }
}
