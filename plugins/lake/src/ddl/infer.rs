//! The types of the fields in a sample of JSON records.

use edgebus_columns::Kind;
use edgebus_record::{members, text};
use serde_json::value::RawValue;

/// An object with more keys than this has data for keys. Those past it get no column.
const FIELDS_MAX: usize = 500;
/// In all objects together, so that the sample's shape cannot exhaust the memory.
const NODES_MAX: usize = 20_000;
/// Anything deeper stays JSON.
const DEPTH_MAX: usize = 6;

pub type Fields = Vec<(String, Type)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Only nulls were seen.
    Unknown,
    Bool,
    Int,
    Float,
    /// In JSON, RFC 3339 with an offset.
    Time,
    Text,
    List(Box<Type>),
    Object(Fields),
    /// Values of several shapes.
    Json,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Type {
        match kind {
            Kind::Bool => Type::Bool,
            Kind::Int => Type::Int,
            Kind::Float => Type::Float,
            Kind::Date => Type::Time,
            Kind::String => Type::Text,
            Kind::List => Type::List(Box::new(Type::Text)),
        }
    }
}

impl Type {
    pub fn is_scalar(&self) -> bool {
        !matches!(self, Type::List(_) | Type::Object(_) | Type::Json)
    }

    fn of_scalar(value: &[u8]) -> Type {
        // Engines refuse a leap second, and a zone's name in brackets.
        let is_usual = |text: &str| !text.contains('[') && !text.contains(":60");
        let is_time = |text: &[u8]| {
            str::from_utf8(text).is_ok_and(|text| is_usual(text) && text.parse::<jiff::Timestamp>().is_ok())
        };
        match text(value) {
            Some(text) if text.get(4) == Some(&b'-') && is_time(&text) => Type::Time,
            Some(_) => Type::Text,
            None if matches!(value, b"true" | b"false") => Type::Bool,
            None if value.iter().any(|byte| b".eE".contains(byte)) => Type::Float,
            None if str::from_utf8(value).is_ok_and(|digits| digits.parse::<i64>().is_ok()) => Type::Int,
            // A double would round it.
            None => Type::Text,
        }
    }

    /// Widens it to hold `value` too.
    fn admit(&mut self, value: &[u8], depth: usize, nodes: &mut usize) {
        if *self == Type::Unknown {
            *self = match value {
                b"null" => return,
                [b'{' | b'[', ..] if depth >= DEPTH_MAX => Type::Json,
                [b'{', ..] => Type::Object(Vec::new()),
                [b'[', ..] => Type::List(Box::new(Type::Unknown)),
                _ => Type::of_scalar(value),
            };
        }
        match (&mut *self, value) {
            (_, b"null") => {}
            (Type::Object(fields), [b'{', ..]) => admit_members(fields, value, depth + 1, nodes),
            (Type::List(element), [b'[', ..]) => {
                let items: Vec<&RawValue> = serde_json::from_slice(value).unwrap_or_default();
                items.iter().for_each(|item| element.admit(item.get().as_bytes(), depth + 1, nodes));
            }
            (Type::Object(_) | Type::List(_) | Type::Json, _) | (_, [b'{' | b'[', ..]) => *self = Type::Json,
            (known, _) => {
                *known = match (&*known, Type::of_scalar(value)) {
                    (known, found) if *known == found => found,
                    (Type::Int | Type::Float, Type::Int | Type::Float) => Type::Float,
                    _ => Type::Text,
                }
            }
        }
    }
}

fn admit_members(fields: &mut Fields, object: &[u8], depth: usize, nodes: &mut usize) {
    for member in members(object).flatten() {
        let key = member.key();
        let known = fields.iter().position(|(name, _)| name.as_bytes() == &*key);
        if known.is_none() && fields.len() < FIELDS_MAX && *nodes < NODES_MAX {
            fields.push((String::from_utf8_lossy(&key).into_owned(), Type::Unknown));
            *nodes += 1;
        } else if known.is_none() {
            continue;
        }
        let index = known.unwrap_or(fields.len() - 1);
        fields[index].1.admit(member.value(), depth, nodes);
    }
}

#[derive(Default)]
pub struct Inference {
    /// In the order in which they were first seen.
    pub fields: Fields,
    nodes: usize,
}

impl Inference {
    pub fn add(&mut self, record: &[u8]) {
        admit_members(&mut self.fields, record, 0, &mut self.nodes);
    }

    pub fn is_cut_short(&self) -> bool {
        fn is_full(fields: &Fields) -> bool {
            fields.len() == FIELDS_MAX
                || fields.iter().any(|(_, kind)| matches!(kind, Type::Object(inner) if is_full(inner)))
        }
        self.nodes == NODES_MAX || is_full(&self.fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_widens_to_hold_every_value() {
        for (values, expected) in [
            ("null", Type::Unknown),
            ("1 null -2", Type::Int),
            ("1 2.5 3", Type::Float),
            ("1 9223372036854775808", Type::Text),
            ("true 1", Type::Text),
            ("'2024-12-08T10:00:00Z'", Type::Time),
            ("'2024-12-08T10:00:00Z' '2024-12-08T10:00:00'", Type::Text),
            ("[] [1,null]", Type::List(Box::new(Type::Int))),
            ("{'x':1} {'y':true}", Type::Object(vec![("x".to_owned(), Type::Int), ("y".to_owned(), Type::Bool)])),
            ("{} 1", Type::Json),
            ("1 []", Type::Json),
        ] {
            let mut inference = Inference::default();
            values
                .split(' ')
                .for_each(|value| inference.add(format!("{{'a':{value}}}").replace('\'', "\"").as_bytes()));
            assert_eq!(inference.fields, [("a".to_owned(), expected)], "{values}");
        }
    }
}
