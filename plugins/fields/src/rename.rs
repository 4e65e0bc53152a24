//! Gives a field another key.

use std::ops::Range;

use edgebus_record::te::TopKey;
use edgebus_record::{FieldPath, members, properties, same_name};
use serde_json::Value;

use crate::draft::{Draft, Edit};

pub struct Rename {
    pub from: FieldPath,
    pub to: String,
    /// `"to":`
    key: String,
}

impl Rename {
    pub fn new(from: &str, to: &str) -> Result<Rename, &'static str> {
        if to == "properties" || from == "properties" {
            return Err("`properties` holds a TE record's fields, and keeps its name");
        }
        FieldPath::new(to)?;
        Ok(Rename { from: FieldPath::new(from)?, to: to.to_owned(), key: format!("{}:", Value::from(to)) })
    }

    /// The field stays in its place, unless TE wants a field of the new name elsewhere.
    pub fn apply(&self, draft: &mut Draft) {
        let record = &draft.record;
        let Some(field) = self.from.find(record) else { return };
        let renamed = [self.key.as_bytes(), &record[field.value.clone()]].concat();
        let is_top_key = |name: &str| TopKey::of(name.as_bytes()).is_some();
        let home = |record: &[u8]| match (is_top_key(self.from.name()), is_top_key(&self.to)) {
            (_, true) => Some(0..record.len()),
            (true, false) => properties(record),
            (false, false) => None,
        };
        let moves_to = home(record).filter(|home| *home != field.object);

        let old_key = keys(record, &field.object).find(|(place, _)| *place == field.whole).map(|(_, key)| key);
        let mut edits: Vec<Edit<'_>> = Vec::new();
        for (place, key) in keys(record, &field.object) {
            if place == field.whole && moves_to.is_none() {
                edits.push((place, Some(&renamed)));
            } else if Some(&key) == old_key.as_ref() || (moves_to.is_none() && same_name(&key, self.to.as_bytes())) {
                edits.push((place, None));
            }
        }
        draft.apply(&edits);

        if moves_to.is_some() {
            let home = |record: &[u8]| home(record).unwrap_or(0..record.len());
            let taken = keys(&draft.record, &home(&draft.record)).filter(|(_, key)| same_name(key, self.to.as_bytes()));
            draft.apply(&taken.map(|(place, _)| (place, None)).collect::<Vec<_>>());
            draft.append(home(&draft.record), &renamed);
        }
    }
}

/// The members of the object at `object`: their places in the record, and their keys.
fn keys<'a>(
    record: &'a [u8],
    object: &Range<usize>,
) -> impl Iterator<Item = (Range<usize>, std::borrow::Cow<'a, [u8]>)> + use<'a> {
    let start = object.start;
    members(&record[object.clone()])
        .flatten()
        .map(move |member| (start + member.range().start..start + member.range().end, member.key()))
}
