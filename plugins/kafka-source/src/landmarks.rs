//! Batches that were read, by which the part of a log that survived a cut is recognised.
//!
//! If a batch is still at its offset, all before it is what was read. An offset alone proves nothing,
//! since new messages may have taken the place of those that were cut off.

const LANDMARKS_MAX: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Landmark {
    pub offset: i64,
    /// In every format, these bytes include the checksum.
    opening: Option<[u8; 9]>,
}

impl Landmark {
    pub fn new(offset: i64, batch: &[u8]) -> Landmark {
        Landmark { offset, opening: batch.first_chunk().copied() }
    }
}

/// In order of offset, and the sparser the older.
#[derive(Default)]
pub struct Landmarks(Vec<Landmark>);

impl Landmarks {
    pub fn note(&mut self, landmark: Landmark) {
        if self.0.len() == LANDMARKS_MAX {
            self.0 = self.0.iter().step_by(2).copied().collect();
        }
        if self.0.last().is_none_or(|last| last.offset < landmark.offset) {
            self.0.push(landmark);
        }
    }

    /// Forgets those from `end` on, and gives the last that is left.
    pub fn cut(&mut self, end: i64) -> Option<Landmark> {
        self.0.retain(|landmark| landmark.offset < end);
        self.0.last().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_cut_finds_a_near_landmark_and_a_long_one_an_early_one() {
        let mut landmarks = Landmarks::default();
        (0..1000).for_each(|offset| landmarks.note(Landmark::new(offset, b"123456789")));
        assert!(landmarks.0.len() <= LANDMARKS_MAX);
        let found = [998, 5, 0].map(|end| landmarks.cut(end).map(|landmark| landmark.offset));
        assert_eq!(found, [Some(997), Some(0), None]);
    }
}
