//! Regular expressions as users of Java and Go write them, matched in linear time. `\d`, `\w`, `\s`
//! and `\b` are ASCII; everything else works on whole characters.

mod dialect;
mod general;
mod quick;
mod steps;
#[cfg(test)]
mod tests;

use std::ops::Range;

use regex_automata::PatternID;

use crate::general::General;
use crate::quick::Quick;

/// Where a group starts or ends.
type Slot = usize;
const UNSET: Slot = usize::MAX;

pub struct Pattern {
    quick: Option<Quick>,
    general: General,
    /// Two for each group, after an unused two for the whole match.
    slots: Vec<Slot>,
}

impl Pattern {
    /// The error says what is wrong, and where.
    pub fn new(pattern: &str) -> Result<Pattern, String> {
        let tree = dialect::parse(pattern)?;
        let general = General::new(&tree)?;
        let slots = vec![UNSET; general.groups().slot_len()];
        Ok(Pattern { quick: steps::compile(&tree).map(Quick::new), general, slots })
    }

    /// The names of the groups from 1 on.
    pub fn group_names(&self) -> impl Iterator<Item = Option<&str>> {
        self.general.groups().pattern_names(PatternID::ZERO).skip(1)
    }

    /// Whether the pattern matches anywhere in `text`.
    #[inline]
    pub fn search(&mut self, text: &str) -> bool {
        let quick = self.quick.as_mut().and_then(|quick| quick.search(text, &mut self.slots));
        quick.unwrap_or_else(|| self.general.search(text, &mut self.slots))
    }

    /// What a group, counted from 1, took in the last match. Empty if it had no part in it.
    #[inline]
    pub fn group(&self, number: usize) -> Range<usize> {
        let (start, end) = (self.slots[2 * number], self.slots[2 * number + 1]);
        if end == UNSET { 0..0 } else { start..end }
    }
}
