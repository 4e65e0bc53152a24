//! The engines of `regex-automata` that take every pattern, in linear time.

use regex_automata::Input;
use regex_automata::nfa::thompson::backtrack::{self, BoundedBacktracker};
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{BuildError, NFA};
use regex_automata::util::captures::{Captures, GroupInfo};
use regex_syntax::hir::Hir;

use crate::{Slot, UNSET};

const AUTOMATON_BYTES_MAX: usize = 2 << 20;

pub struct General {
    /// The faster, but only for short texts.
    backtracker: (BoundedBacktracker, backtrack::Cache),
    /// Its cache is large, and seldom needed.
    pike: (PikeVM, Option<pikevm::Cache>),
    found: Captures,
}

impl General {
    pub fn new(pattern: &Hir) -> Result<General, String> {
        let explain = |error: BuildError| match error.size_limit() {
            Some(_) => "the pattern is too large; lower its counts of repetitions".to_owned(),
            None => format!("bad pattern: {error}"),
        };
        let config = NFA::config().nfa_size_limit(Some(AUTOMATON_BYTES_MAX));
        let automaton = NFA::compiler().configure(config).build_from_hir(pattern).map_err(explain)?;
        let backtracker = BoundedBacktracker::new_from_nfa(automaton.clone()).map_err(explain)?;
        let (cache, found) = (backtracker.create_cache(), backtracker.create_captures());
        let pike = PikeVM::new_from_nfa(automaton).map_err(explain)?;
        Ok(General { backtracker: (backtracker, cache), pike: (pike, None), found })
    }

    pub fn groups(&self) -> &GroupInfo {
        self.found.group_info()
    }

    #[inline(never)]
    pub fn search(&mut self, text: &str, slots: &mut [Slot]) -> bool {
        let (input, (backtracker, cache)) = (Input::new(text), &mut self.backtracker);
        if backtracker.try_search(cache, &input, &mut self.found).is_err() {
            let (pike, cache) = &mut self.pike;
            pike.search(cache.get_or_insert_with(|| pike.create_cache()), &input, &mut self.found);
        }
        for (slot, found) in slots.iter_mut().zip(self.found.slots()) {
            *slot = found.map_or(UNSET, |place| place.get());
        }
        self.found.is_match()
    }
}
