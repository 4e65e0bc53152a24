//! A set of file spans.

use std::collections::BTreeMap;

use crate::store::state::{Generation, Span};

/// Each span's end, by its generation and start. Spans neither overlap nor touch.
#[derive(Clone, Default)]
pub struct Spans(BTreeMap<(Generation, u64), u64>);

impl Spans {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, Span { generation, mut from, mut to }: Span) {
        while let Some(other) = self.last_starting_by(generation, to).filter(|other| other.to >= from) {
            self.0.remove(&(generation, other.from));
            (from, to) = (from.min(other.from), to.max(other.to));
        }
        self.insert(generation, from, to);
    }

    pub fn remove(&mut self, Span { generation, from, to }: Span) {
        let mut kept = Vec::new();
        while let Some(other) = self.last_starting_by(generation, to).filter(|other| other.to > from) {
            self.0.remove(&(generation, other.from));
            kept.extend([(other.from, from), (to, other.to)]);
        }
        kept.into_iter().for_each(|(from, to)| self.insert(generation, from, to));
    }

    pub fn to_vec(&self) -> Vec<Span> {
        self.0.iter().map(|(&(generation, from), &to)| Span { generation, from, to }).collect()
    }

    fn insert(&mut self, generation: Generation, from: u64, to: u64) {
        if from < to {
            self.0.insert((generation, from), to);
        }
    }

    fn last_starting_by(&self, generation: Generation, offset: u64) -> Option<Span> {
        let (&(_, from), &to) = self.0.range((generation, 0)..=(generation, offset)).next_back()?;
        Some(Span { generation, from, to })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_behave_as_a_set_of_offsets() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut spans, mut model) = (Spans::default(), [[false; 40]; 2]);
        for _ in 0..2000 {
            let (generation, from, add) = (random.usize(..2), random.usize(..30), random.bool());
            let to = from + random.usize(1..10);
            let span = Span { generation: generation as u64, from: from as u64, to: to as u64 };
            if add {
                spans.add(span)
            } else {
                spans.remove(span)
            }
            model[generation][from..to].fill(add);
            let mut found = [[false; 40]; 2];
            for span in spans.to_vec() {
                found[span.generation as usize][span.from as usize..span.to as usize].fill(true);
            }
            assert_eq!(found, model);
        }
    }
}
