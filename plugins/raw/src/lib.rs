//! The `raw` parser: wraps each line of plain text as `{"message": "..."}`.

use std::borrow::Cow;

use edgebus_record::push_string;
use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError, pipeline};
use edgebus_time::EventTime;

edgebus_time::settings! {
    pub struct Settings {
        field: Option<String>,
    }
}

pub struct Raw {
    /// The record up to its value.
    opening: String,
    time: Option<EventTime>,
}

impl Plugin for Raw {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        if settings.time().field.is_some() {
            return Err(SettingsError::new(
                "time_field",
                "plain text has no fields; find its time with `time_pattern`",
            ));
        }
        let field = serde_json::Value::from(settings.field.as_deref().unwrap_or("message"));
        Ok(Raw { opening: format!("{{{field}:"), time: EventTime::if_located(settings.time())? })
    }
}

impl Parser for Raw {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let text = str::from_utf8(line.bytes()).map_or_else(|_| replace_invalid(line.bytes()), Cow::Borrowed);
        output.push_with(|record| {
            record.extend_from_slice(self.opening.as_bytes());
            push_string(record, text.as_bytes(), 0..text.len());
            record.push(b'}');
        });
        let Some(time) = &mut self.time else { return Ok(()) };
        let reading = time.search(&text);
        time.stamp(reading, output)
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
    use edgebus_sdk::testing::{configure, event_time_us, parse};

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
    fn the_event_time_is_the_first_group_or_the_whole_match() {
        let time = |settings, line| event_time_us(&mut configure::<Raw>(settings).unwrap(), line);
        assert_eq!(time("{}", "1970-01-01T00:00:02Z up"), Ok(None));
        assert_eq!(time(r#"{"time_pattern":"^\\S+"}"#, "1970-01-01T00:00:02Z up"), Ok(Some(2_000_000)));
        assert_eq!(time(r#"{"time_pattern":"<(.*?)>"}"#, "é <01/Jan/1970:01:00:02 +0100>"), Ok(Some(2_000_000)));
        assert_eq!(
            time(r#"{"time_pattern":"<(.*?)>","time_fallback":"reject"}"#, "up"),
            Err("the event time is not found by `time_pattern`".to_owned())
        );
    }

    #[test]
    fn the_field_name_stays_text() {
        check(r#"{"field":"a\"b"}"#, b"x", r#"{"a\"b":"x"}"#);
    }
}
