//! The `json` parser: passes on each line that is one JSON object, byte for byte.

use edgebus_sdk::{NoSettings, Output, Parser, Plugin, Record, Reject, SettingsError};

pub struct Json;

impl Plugin for Json {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self, SettingsError> {
        Ok(Json)
    }
}

impl Parser for Json {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let record = line.bytes().trim_ascii();
        if !record.is_empty() {
            edgebus_record::check(line.bytes())?;
            output.push(record);
        }
        Ok(())
    }
}

edgebus_sdk::export_parser!(Json);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::parse;

    use super::*;

    #[test]
    fn values_stay_as_written() {
        let line = r#"{"big": 12345678901234567890123, "f":1.10,"e":1E+2,"s":"\u00e9\/é\ud800"}"#;
        assert_eq!(parse(&mut Json, format!(" {line}\t")), Ok(vec![line.to_owned()]));
    }

    #[test]
    fn a_blank_line_is_no_record() {
        assert_eq!(parse(&mut Json, " \t"), Ok(vec![]));
    }

    #[test]
    fn a_reason_names_the_fault_and_its_byte() {
        let cases: [(&[u8], &str); 9] = [
            (b"hello", "expected an object, starting with `{`, at byte 1"),
            (b"[{}]", "expected an object"),
            (br#"{"a":1"#, "cut short at byte 7"),
            (br#"{"a":NaN}"#, "NaN or Infinity, which JSON does not have, at byte 6"),
            (br#"{"a":-Infinity}"#, "NaN or Infinity"),
            (br#"{"a":1}{"b":2}"#, "text after the object at byte 8"),
            (br#"{"a":01}"#, "malformed number at byte 6"),
            (b"{\"a\":\"caf\xe9\"}", "invalid UTF-8 at byte 10 of the record; set the source's `encoding`"),
            (b"{\0\"\0a\0", "`encoding`"),
        ];
        for (line, expected) in cases {
            let reason = parse(&mut Json, line).unwrap_err();
            assert!(reason.contains(expected), "{reason}");
        }
    }

    #[test]
    fn nesting_ends_at_128_levels() {
        let nested = |levels: usize| format!("{{\"a\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1));
        assert_eq!(parse(&mut Json, nested(128)), Ok(vec![nested(128)]));
        assert!(parse(&mut Json, nested(129)).unwrap_err().starts_with("nested deeper than 128 levels"));
    }
}
