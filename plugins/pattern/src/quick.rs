//! A backtracking matcher that passes over a run of a class sixteen bytes at a time.
//!
//! Log patterns are mostly such runs, and seldom go back far, but even a plain `\S+"` is too much
//! for a one-pass automaton. Backtracking can take exponential time, so the work has a budget in
//! proportion to the text, beyond which the general engine takes over.

use edgebus_record::Stops;
use regex_automata::util::look::LookMatcher;

use crate::steps::{Step, openings};
use crate::{Slot, UNSET};

const WORK_PER_BYTE: usize = 16;
/// Bounds the memory that a giant record can take.
const RETREATS_MAX: usize = 4096;

/// A way back from a failure.
#[derive(Clone, Copy)]
enum Retreat {
    /// Go on at `step`, from each place between `highest` and `lowest` in turn.
    Resume {
        step: usize,
        lowest: usize,
        highest: usize,
    },
    /// The same, from the lowest place up.
    Extend {
        step: usize,
        lowest: usize,
        highest: usize,
    },
    Restore {
        slot: usize,
        place: Slot,
    },
}

pub struct Quick {
    steps: Vec<Step>,
    /// For each step.
    openings: Vec<Option<Stops>>,
    retreats: Vec<Retreat>,
    /// Without forks, each match sets every slot anew.
    has_forks: bool,
}

impl Quick {
    pub fn new(steps: Vec<Step>) -> Quick {
        let has_forks = steps.iter().any(|step| matches!(step, Step::Fork(..)));
        let openings = (0..steps.len()).map(|first| openings(&steps, first)).collect();
        Quick { steps, openings, retreats: Vec::new(), has_forks }
    }

    /// Whether `text` has a match. `None` if finding out would take too long.
    pub fn search(&mut self, text: &str, slots: &mut [Slot]) -> Option<bool> {
        let mut budget = text.len().saturating_mul(WORK_PER_BYTE).saturating_add(2 * self.steps.len());
        if self.has_forks {
            slots.fill(UNSET);
        }
        let (mut start, last_start) = (0, if matches!(self.steps[0], Step::Start) { 0 } else { text.len() });
        while !self.match_at(text, start, slots, &mut budget)? {
            let Some(next) = self.first_opening(0, text, start + 1, last_start) else { return Some(false) };
            start = next;
        }
        Some(true)
    }

    /// The lowest place, up to `highest`, at which `step` is worth trying.
    #[inline(always)]
    fn first_opening(&self, step: usize, text: &str, lowest: usize, highest: usize) -> Option<usize> {
        if lowest > highest {
            return None;
        }
        let (at, within) = (text.ceil_char_boundary(lowest), &text.as_bytes()[..text.len().min(highest + 1)]);
        match &self.openings[step] {
            Some(openings) => Some(openings.find(within, at)).filter(|&at| at < within.len()),
            None => Some(at).filter(|&at| at <= highest),
        }
    }

    #[inline(always)]
    fn last_opening(&self, step: usize, text: &str, lowest: usize, highest: usize) -> Option<usize> {
        let at = match &self.openings[step] {
            Some(openings) => openings.find_last(&text.as_bytes()[..text.len().min(highest + 1)], lowest)?,
            None => highest,
        };
        Some(text.floor_char_boundary(at)).filter(|&at| at >= lowest)
    }

    #[inline(always)]
    fn match_at(&mut self, text: &str, mut at: usize, slots: &mut [Slot], budget: &mut usize) -> Option<bool> {
        let (bytes, mut next) = (text.as_bytes(), 0);
        self.retreats.clear();
        loop {
            *budget = budget.checked_sub(1)?;
            let step = &self.steps[next];
            next += 1;
            let holds = match *step {
                Step::Byte(byte) => {
                    at += 1;
                    bytes.get(at - 1) == Some(&byte)
                }
                Step::One(ref stops) => {
                    let holds = bytes.get(at).is_some_and(|&byte| !stops.contains(byte));
                    at = text.ceil_char_boundary(at + 1);
                    holds
                }
                Step::Run { ref stops, may_be_empty } => {
                    let (lowest, end) = (at + usize::from(!may_be_empty), stops.find(bytes, at));
                    *budget = budget.checked_sub(end - at)?;
                    if end > lowest {
                        self.retreats.push(Retreat::Resume { step: next, lowest, highest: end - 1 });
                    }
                    at = end;
                    end >= lowest
                }
                Step::LazyRun(ref stops) => {
                    let end = stops.find(bytes, at);
                    *budget = budget.checked_sub(end - at)?;
                    self.retreats.push(Retreat::Extend { step: next, lowest: at, highest: end });
                    // The retreat finds the first place worth trying.
                    false
                }
                Step::Field { ref stops, may_be_empty, group, then } => {
                    let (start, end) = (at, stops.find(bytes, at));
                    *budget = budget.checked_sub(end - start)?;
                    self.save(slots, 2 * group, start);
                    self.save(slots, 2 * group + 1, end);
                    at = end + 1;
                    bytes.get(end) == Some(&then) && (may_be_empty || end > start)
                }
                Step::Fork(first, second) => {
                    if self.retreats.len() > RETREATS_MAX {
                        return None;
                    }
                    self.retreats.push(Retreat::Resume { step: second, lowest: at, highest: at });
                    next = first;
                    true
                }
                Step::Jump(target) => {
                    next = target;
                    true
                }
                Step::Save(slot) => {
                    self.save(slots, slot, at);
                    true
                }
                Step::Start => at == 0,
                Step::End => at == bytes.len(),
                Step::Look(look) => LookMatcher::new().matches(look, bytes, at),
                Step::Match => return Some(true),
            };
            if !holds {
                let Some(resumed) = self.retreat(text, slots) else { return Some(false) };
                (next, at) = resumed;
            }
        }
    }

    #[inline(always)]
    fn save(&mut self, slots: &mut [Slot], slot: usize, at: usize) {
        if self.has_forks {
            self.retreats.push(Retreat::Restore { slot, place: slots[slot] });
        }
        slots[slot] = at;
    }

    /// The step and the place to try next. The budget has paid for these places with their run.
    #[inline(always)]
    fn retreat(&mut self, text: &str, slots: &mut [Slot]) -> Option<(usize, usize)> {
        loop {
            match self.retreats.pop()? {
                Retreat::Restore { slot, place } => slots[slot] = place,
                Retreat::Extend { step, lowest, highest } => {
                    let Some(at) = self.first_opening(step, text, lowest, highest) else { continue };
                    self.retreats.push(Retreat::Extend { step, lowest: at + 1, highest });
                    return Some((step, at));
                }
                Retreat::Resume { step, lowest, highest } => {
                    let Some(at) = self.last_opening(step, text, lowest, highest) else { continue };
                    if at > lowest {
                        self.retreats.push(Retreat::Resume { step, lowest, highest: at - 1 });
                    }
                    return Some((step, at));
                }
            }
        }
    }
}
