//! One test of one field.

use edgebus_pattern::Pattern;
use edgebus_record::{FieldPath, text};
use serde::Deserialize;
use serde_json::{Number, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a condition like { field = \"level\", equals = \"debug\" }")]
struct Settings {
    field: String,
    equals: Option<Value>,
    matches: Option<String>,
    exists: Option<bool>,
}

enum Test {
    Equals(Vec<Value>),
    Matches(Box<Pattern>),
    Exists(bool),
}

pub struct Condition {
    field: FieldPath,
    test: Test,
}

pub fn one_or_many(setting: Value) -> Vec<Value> {
    match setting {
        Value::Array(values) => values,
        value => vec![value],
    }
}

impl Condition {
    pub fn new(setting: Value) -> Result<Condition, String> {
        let Settings { field, equals, matches, exists } =
            Settings::deserialize(setting).map_err(|error| error.to_string())?;
        let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
        let test = match (equals.map(one_or_many), matches, exists) {
            (Some(values), None, None) if !values.is_empty() && values.iter().all(is_plain) => Test::Equals(values),
            (Some(_), None, None) => {
                return Err(format!(
                    "`equals` for `{field}` takes a text, a number, true or false, or a list of those"
                ));
            }
            (None, Some(pattern), None) => {
                Test::Matches(Box::new(Pattern::new(&pattern).map_err(|why| format!("for `{field}`: {why}"))?))
            }
            (None, None, Some(exists)) => Test::Exists(exists),
            _ => {
                return Err(format!(
                    "the condition on `{field}` needs exactly one of `equals`, `matches` and `exists`"
                ));
            }
        };
        Ok(Condition { field: FieldPath::new(&field)?, test })
    }

    #[inline]
    pub fn holds(&mut self, record: &[u8]) -> bool {
        let Some(value) = self.field.value(record).filter(|value| *value != b"null") else {
            return matches!(self.test, Test::Exists(false));
        };
        let text = text(value);
        match &mut self.test {
            Test::Exists(exists) => *exists,
            Test::Matches(pattern) => {
                str::from_utf8(text.as_deref().unwrap_or(value)).is_ok_and(|text| pattern.search(text))
            }
            Test::Equals(expected) => expected.iter().any(|expected| match expected {
                Value::String(expected) => text.as_deref() == Some(expected.as_bytes()),
                Value::Number(expected) => text.is_none() && is_number(value, expected),
                _ => value == if *expected == true { &b"true"[..] } else { b"false" },
            }),
        }
    }
}

/// Whole numbers are compared exactly, since ids are often too long for a float.
fn is_number(value: &[u8], expected: &Number) -> bool {
    let Ok(value) = str::from_utf8(value) else { return false };
    match (value.parse::<i128>(), expected.as_i128()) {
        (Ok(value), Some(expected)) => value == expected,
        _ => serde_json::from_str(value).ok() == expected.as_f64(),
    }
}
