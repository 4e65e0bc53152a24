//! How settings name a field, in flat and in TE-shaped records.
//!
//! A name is looked for at the top level, and then under `properties`. A dot leads into a nested
//! object, or is part of a key: `a.b` finds both `{"a":{"b":1}}` and `{"a.b":1}`. In a flat record,
//! `properties.a` finds `a`, which is what TE will get under that name.

use std::ops::Range;

use crate::members::{Member, members, objects_in};

const PROPERTIES: &[u8] = b"properties";

/// The name of a field.
pub struct FieldPath(String);

/// A member that was found, as places in the record.
pub struct Field {
    /// The object that it is a member of.
    pub object: Range<usize>,
    /// Key, colon and value.
    pub whole: Range<usize>,
    pub value: Range<usize>,
}

impl Field {
    #[inline]
    fn new(object: &Range<usize>, member: &Member<'_>) -> Field {
        let place = |range: Range<usize>| object.start + range.start..object.start + range.end;
        Field { object: object.clone(), whole: place(member.range()), value: place(member.value_range()) }
    }
}

impl FieldPath {
    pub fn new(name: &str) -> Result<FieldPath, &'static str> {
        if name.trim().is_empty() { Err("a field's name cannot be empty") } else { Ok(FieldPath(name.to_owned())) }
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The first field of exactly this name.
    #[inline]
    pub fn find(&self, record: &[u8]) -> Option<Field> {
        find(record, 0..record.len(), self.0.as_bytes(), true)
            .or_else(|| find(record, 0..record.len(), self.flat_name(record)?, false))
    }

    fn flat_name(&self, record: &[u8]) -> Option<&[u8]> {
        self.0.as_bytes().strip_prefix(PROPERTIES)?.strip_prefix(b".").filter(|_| properties(record).is_none())
    }

    /// Its value, as written.
    #[inline]
    pub fn value<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        self.find(record).map(|field| &record[field.value])
    }

    /// Every field that could be meant, in the record's order: repeated keys, keys in any letter
    /// case, and those of the objects in a list. None lies inside another.
    pub fn each(&self, record: &[u8], visit: &mut dyn FnMut(Field)) {
        match self.flat_name(record) {
            Some(flat_name) => each(record, 0..record.len(), &[self.0.as_bytes(), flat_name], true, visit),
            None => each(record, 0..record.len(), &[self.0.as_bytes()], true, visit),
        }
    }
}

/// The place of a TE-shaped record's `properties`.
pub fn properties(record: &[u8]) -> Option<Range<usize>> {
    let mut objects = members(record).flatten().filter(|member| member.value().starts_with(b"{"));
    objects.find(|member| *member.key() == *PROPERTIES).map(|member| member.value_range())
}

/// Whether two names differ at most in letter case, which TE and Hive ignore.
#[inline]
pub fn same_name(one: &[u8], other: &[u8]) -> bool {
    fn folded(name: &[u8]) -> impl Iterator<Item = char> {
        name.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).flat_map(char::to_lowercase)
    }
    if one.is_ascii() && other.is_ascii() { one.eq_ignore_ascii_case(other) } else { folded(one).eq(folded(other)) }
}

fn find(record: &[u8], object: Range<usize>, path: &[u8], is_top: bool) -> Option<Field> {
    let mut properties = None;
    for member in members(&record[object.clone()]) {
        let member = member.ok()?;
        let key = member.key();
        if *key == *path {
            return Some(Field::new(&object, &member));
        }
        if member.value().starts_with(b"{") {
            let inner = Field::new(&object, &member).value;
            if let Some([b'.', rest @ ..]) = path.strip_prefix(&*key)
                && let Some(field) = find(record, inner.clone(), rest, false)
            {
                return Some(field);
            }
            if is_top && *key == *PROPERTIES {
                properties.get_or_insert(inner);
            }
        }
    }
    find(record, properties?, path, false)
}

/// `paths` is what may remain of the name at this depth.
fn each(record: &[u8], object: Range<usize>, paths: &[&[u8]], is_top: bool, visit: &mut dyn FnMut(Field)) {
    for member in members(&record[object.clone()]).flatten() {
        let (key, field) = (member.key(), Field::new(&object, &member));
        if paths.iter().any(|path| same_name(&key, path)) {
            visit(field);
        } else if matches!(member.value(), [b'{' | b'[', ..]) {
            let mut rests = if is_top && same_name(&key, PROPERTIES) { paths.to_vec() } else { Vec::new() };
            for path in paths {
                let dots = (0..path.len()).filter(|&at| path[at] == b'.' && same_name(&key, &path[..at]));
                rests.extend(dots.map(|at| &path[at + 1..]));
            }
            if !rests.is_empty() {
                for inner in objects_in(member.value()) {
                    each(record, field.value.start + inner.start..field.value.start + inner.end, &rests, false, visit);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_one_value() {
        for (name, record, expected) in [
            ("a", r#"{"b":0, "a" : 1}"#, Some("1")),
            ("a", r#"{"properties":{"a":1}}"#, Some("1")),
            ("a", r#"{"properties":{"a":1},"a":2}"#, Some("2")),
            ("properties.a", r#"{"a":2,"properties":{"a":1}}"#, Some("1")),
            ("properties.a", r#"{"a":2}"#, Some("2")),
            ("properties.a", r#"{"a":2,"properties":{}}"#, None),
            ("a.b", r#"{"properties":{"a":{"b":[1]}}}"#, Some("[1]")),
            ("a.b.c", r#"{"a":{"x":0},"a.b":{"c":1}}"#, Some("1")),
            ("a", r#"{"\u0061":1}"#, Some("1")),
            ("a", r#"{"A":1,"b":{"a":1},"c":"\"a\":1"}"#, None),
        ] {
            assert_eq!(FieldPath::new(name).unwrap().value(record.as_bytes()), expected.map(str::as_bytes), "{record}");
        }
    }
}
