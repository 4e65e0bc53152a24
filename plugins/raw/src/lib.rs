//! The `raw` parser: wraps each line of plain text as `{"message": "..."}`.

use std::borrow::Cow;

use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError, pipeline};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    field: Option<String>,
}

pub struct Raw {
    /// The record up to its value.
    opening: String,
}

impl Plugin for Raw {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let field = serde_json::Value::from(settings.field.as_deref().unwrap_or("message"));
        Ok(Raw { opening: format!("{{{field}:") })
    }
}

impl Parser for Raw {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let text = str::from_utf8(line.bytes()).map_or_else(|_| replace_invalid(line.bytes()), Cow::Borrowed);
        output.push_with(|record| {
            record.extend_from_slice(self.opening.as_bytes());
            serde_json::to_writer(&mut *record, &text).expect("a Vec takes every write");
            record.push(b'}');
        });
        Ok(())
    }
}

#[cold]
fn replace_invalid(bytes: &[u8]) -> Cow<'_, str> {
    let invalid = bytes.utf8_chunks().map(|chunk| chunk.invalid().len() as u64).sum();
    pipeline::count("invalid bytes replaced with U+FFFD; check the source's `encoding`", invalid);
    String::from_utf8_lossy(bytes)
}

edgebus_sdk::export_parser!(Raw);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, parse};

    use super::*;

    fn check(settings: &str, line: &[u8], expected: &str) {
        assert_eq!(parse(&mut configure::<Raw>(settings).unwrap(), line), Ok(vec![expected.to_owned()]));
    }

    #[test]
    fn text_becomes_one_string() {
        check("{}", b"a \"b\"\n\tat C:\\x", r#"{"message":"a \"b\"\n\tat C:\\x"}"#);
    }

    #[test]
    fn only_the_invalid_byte_is_replaced() {
        check("{}", b"caf\xe9 \xc3\xa9", "{\"message\":\"caf\u{fffd} é\"}");
    }

    #[test]
    fn the_field_name_stays_text() {
        check(r#"{"field":"a\"b"}"#, b"x", r#"{"a\"b":"x"}"#);
    }
}
