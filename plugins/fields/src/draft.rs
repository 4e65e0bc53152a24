//! A record that is being changed. All bytes but those of the changed members stay as written.

use std::ops::Range;

/// A place in the record, and what takes it. Without a replacement, the place is a whole member.
pub type Edit<'a> = (Range<usize>, Option<&'a [u8]>);

#[derive(Default)]
pub struct Draft {
    pub record: Vec<u8>,
    spare: Vec<u8>,
}

impl Draft {
    /// `edits` are in the record's order, and do not overlap.
    pub fn apply(&mut self, edits: &[Edit<'_>]) {
        if edits.is_empty() {
            return;
        }
        let (record, out, mut copied) = (&self.record, &mut self.spare, 0);
        out.clear();
        for (place, replacement) in edits {
            out.extend_from_slice(&record[copied..place.start]);
            copied = place.end;
            if let Some(replacement) = replacement {
                out.extend_from_slice(replacement);
                continue;
            }
            // A member goes with the comma before it, or if it is the first, with the one after it.
            out.truncate(out.trim_ascii_end().len());
            if out.pop_if(|last| *last == b',').is_none()
                && let [b',', rest @ ..] = record[copied..].trim_ascii_start()
            {
                copied = record.len() - rest.len();
            }
        }
        out.extend_from_slice(&record[copied..]);
        std::mem::swap(&mut self.record, &mut self.spare);
    }

    /// Makes `member` the last of the object at `object`.
    pub fn append(&mut self, object: Range<usize>, member: &[u8]) {
        let end = object.end - 1;
        let comma = (!self.record[object.start + 1..end].trim_ascii().is_empty()).then_some(b',');
        self.record.splice(end..end, comma.into_iter().chain(member.iter().copied()));
    }
}
