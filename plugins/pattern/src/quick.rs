//! A backtracking matcher that passes over a run of a class sixteen bytes at a time.
//!
//! Log patterns are mostly such runs, and seldom go back far, but even a plain `\S+"` is too much
//! for a one-pass automaton. Backtracking can take exponential time, so the work has a budget in
//! proportion to the text, beyond which the general engine takes over.

use crate::steps::Step;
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
    retreats: Vec<Retreat>,
    /// Without forks, each match sets every slot anew.
    has_forks: bool,
}

impl Quick {
    pub fn new(steps: Vec<Step>) -> Quick {
        Quick { has_forks: steps.iter().any(|step| matches!(step, Step::Fork(..))), steps, retreats: Vec::new() }
    }

    /// Whether `text` has a match. `None` if finding out would take too long.
    pub fn search(&mut self, text: &str, slots: &mut [Slot]) -> Option<bool> {
        let mut budget = text.len().saturating_mul(WORK_PER_BYTE).saturating_add(2 * self.steps.len());
        if self.has_forks {
            slots.fill(UNSET);
        }
        let last_start = if matches!(self.steps[0], Step::Start) { 0 } else { text.len() };
        for start in 0..=last_start {
            if self.may_begin(0, text, start) && self.match_at(text, start, slots, &mut budget)? {
                return Some(true);
            }
        }
        Some(false)
    }

    /// A cheap test that spares most attempts.
    #[inline(always)]
    fn may_begin(&self, step: usize, text: &str, at: usize) -> bool {
        let step = step + usize::from(matches!(self.steps[step], Step::Save(_)));
        match self.steps[step] {
            Step::Byte(byte) => text.as_bytes().get(at) == Some(&byte),
            _ => text.is_char_boundary(at),
        }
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
                    let Some(at) = (lowest..highest + 1).find(|&at| self.may_begin(step, text, at)) else { continue };
                    self.retreats.push(Retreat::Extend { step, lowest: at + 1, highest });
                    return Some((step, at));
                }
                Retreat::Resume { step, lowest, highest } => {
                    let Some(at) = (lowest..highest + 1).rfind(|&at| self.may_begin(step, text, at)) else { continue };
                    if at > lowest {
                        self.retreats.push(Retreat::Resume { step, lowest, highest: at - 1 });
                    }
                    return Some((step, at));
                }
            }
        }
    }
}
