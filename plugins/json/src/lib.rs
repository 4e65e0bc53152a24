//! The `json` parser: passes on each line that is one JSON object, byte for byte.

use edgebus_record::{FieldPath, KeySearch, as_text, objects_in};
use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError};
use edgebus_time::{EventTime, Reading, Unreadable, offset_of_hours};

edgebus_time::settings! {
    pub struct Settings {
        split_arrays: Option<bool>,
    }
}

pub struct Json {
    split_arrays: bool,
    time: Option<EventTime>,
    time_field: Option<FieldPath>,
    /// TE's `#time` is on the clock that this field describes.
    offset_field: Option<(FieldPath, KeySearch)>,
}

impl Plugin for Json {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let time = settings.time();
        let path = |name: Option<&str>| {
            name.map(FieldPath::new).transpose().map_err(|why| SettingsError::new("time_field", why))
        };
        Ok(Json {
            split_arrays: settings.split_arrays.unwrap_or(false),
            time: EventTime::if_located(time)?,
            time_field: path(time.field)?,
            offset_field: path((time.field == Some("#time")).then_some("#zone_offset"))?
                .zip(Some(KeySearch::new("#zone_offset"))),
        })
    }
}

impl Parser for Json {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        match line.bytes().trim_ascii() {
            [] => Ok(()),
            array @ [b'[', ..] if self.split_arrays => self.split(array, output),
            record => {
                edgebus_record::check(line.bytes())?;
                self.pass_on(record, output)
            }
        }
    }

    /// A file that starts like a table may be meant for another parser, which needs its header to replay the rows.
    fn file_start(&mut self, lines: &[u8]) -> bool {
        let has_json = lines.split(|&byte| byte == b'\n').any(|line| matches!(line, [b'{' | b'[', ..]));
        !has_json && lines.first().is_some_and(|first| !first.is_ascii_digit())
    }
}

impl Json {
    /// A fault in any item sets the whole array aside.
    #[inline(never)]
    fn split(&mut self, array: &[u8], output: &mut Output) -> Result<(), Reject> {
        let not_objects = |at: usize| format!("not a JSON array of objects, after byte {at} of the record").into();
        let mut end = 1;
        for (place, number) in objects_in(array).zip(1..) {
            if array[end..place.start].trim_ascii() != if number == 1 { &b""[..] } else { b"," } {
                return Err(not_objects(end));
            }
            end = place.end;
            edgebus_record::check(&array[place.clone()])
                .map_err(|fault| format!("item {number} of the array: {fault}"))?;
            self.pass_on(&array[place], output)?;
        }
        if array[end..].trim_ascii() == b"]" { Ok(()) } else { Err(not_objects(end)) }
    }

    #[inline(always)]
    fn pass_on(&mut self, record: &[u8], output: &mut Output) -> Result<(), Reject> {
        output.push(record);
        let Some(time) = &mut self.time else { return Ok(()) };
        let reading = match &self.time_field {
            Some(field) => read_field(time, field, self.offset_field.as_ref(), record),
            None => time.search(str::from_utf8(record)?),
        };
        time.stamp(reading, output)
    }
}

#[inline(never)]
fn read_field(
    time: &mut EventTime,
    field: &FieldPath,
    offset_field: Option<&(FieldPath, KeySearch)>,
    record: &[u8],
) -> Result<Reading, Unreadable> {
    let value = field.value(record).filter(|value| *value != b"null").ok_or(Unreadable::Missing)?;
    let reading = time.read(&as_text(value))?;
    let own_offset = || {
        let hours = offset_field.filter(|(_, search)| search.may_be_in(record))?.0.value(record)?;
        offset_of_hours(&as_text(hours))
    };
    Ok(Reading { offset: reading.offset.or_else(own_offset), ..reading })
}

edgebus_sdk::export_parser!(Json);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, event_time_us, parse, set_now_us};

    use super::*;

    fn plain() -> Json {
        configure("{}").unwrap()
    }

    #[test]
    fn the_event_time_comes_from_where_the_settings_say() {
        const HOUR_US: i64 = 3_600_000_000;
        set_now_us(7);
        let te = "{'time_field':'#time','time_zone':'+01:00'}";
        for (settings, line, expected) in [
            ("{}", "{'#time':'1970-01-01 09:00:00'}", Ok(None)),
            ("{'time_zone':'UTC'}", "{'#time':'1970-01-01 09:00:00'}", Ok(None)),
            (te, "{'#time':'1970-01-01 09:00:00.250'}", Ok(Some(8 * HOUR_US + 250_000))),
            (te, "{'#time':'1970-01-01 09:00:00','properties':{'#zone_offset':-3.0}}", Ok(Some(12 * HOUR_US))),
            (te, "{'#time':'soon'}", Ok(Some(7))),
            ("{'time_field':'a.t','time_format':'epochMillis'}", "{'a':{'t':5}}", Ok(Some(5000))),
            ("{'time_field':'t','time_zone':'UTC'}", r"{'t':'1970\/01\/02'}", Ok(Some(24 * HOUR_US))),
            ("{'time_pattern':'at ([0-9]+)','time_format':'epoch'}", "{'m':'up at 3'}", Ok(Some(3_000_000))),
            ("{'time_field':'t','time_fallback':'source'}", "{}", Ok(None)),
            ("{'time_field':'t','time_fallback':'reject'}", "{'t':null}", Err("the event time is missing".to_owned())),
        ] {
            let mut json = configure::<Json>(&settings.replace('\'', "\"")).unwrap();
            assert_eq!(event_time_us(&mut json, line.replace('\'', "\"")), expected, "{settings} {line}");
        }
    }

    #[test]
    fn a_mistake_in_the_settings_is_keyed_to_its_setting() {
        for (settings, key, expected) in [
            (
                r#"{"time_feild":"t"}"#,
                "time_feild",
                "unknown field `time_feild`, expected one of `split_arrays`, `time_field`",
            ),
            (r#"{"time_format":"epoch"}"#, "time_format", "no effect"),
            (r#"{"time_field":"t","time_pattern":"t"}"#, "time_pattern", "not both"),
            (r#"{"time_pattern":"(?=a)"}"#, "time_pattern", "look-around"),
            (r#"{"time_zone":"Mars/Olympus"}"#, "time_zone", "Asia/Shanghai, or an offset"),
            (r#"{"time_field":"t","time_fallback":"drop"}"#, "time_fallback", "`now`, `source`, `reject`"),
        ] {
            let error = configure::<Json>(settings).err().unwrap();
            assert!(error.key == key && error.message.contains(expected), "{error:?}");
        }
    }

    #[test]
    fn values_stay_as_written() {
        let line = r#"{"big": 12345678901234567890123, "f":1.10,"e":1E+2,"s":"\u00e9\/é\ud800"}"#;
        assert_eq!(parse(&mut plain(), format!(" {line}\t")), Ok(vec![line.to_owned()]));
    }

    #[test]
    fn an_array_of_objects_is_split_or_set_aside_whole() {
        let mut json = configure::<Json>(r#"{"split_arrays":true}"#).unwrap();
        for (line, expected) in [
            (r#" [ {"a":[{}]} ,{"b":"},{"}] "#, Ok(&[r#"{"a":[{}]}"#, r#"{"b":"},{"}"#][..])),
            ("[]", Ok(&[])),
            ("{}", Ok(&["{}"])),
            ("[{},1]", Err("not a JSON array of objects, after byte 3")),
            ("[[{}]]", Err("after byte 1")),
            ("[{}{}]", Err("after byte 3")),
            ("[{},]", Err("after byte 3")),
            (r#"[{},{"a":"#, Err("after byte 3")),
            (r#"[{},{"a":01}]"#, Err("item 2 of the array: not JSON: invalid number")),
        ] {
            match (parse(&mut json, line), expected) {
                (Ok(records), Ok(expected)) => assert_eq!(records, expected),
                (found, _) => assert!(found.unwrap_err().contains(expected.unwrap_err()), "{line}"),
            }
        }
    }

    #[test]
    fn a_blank_line_is_no_record() {
        assert_eq!(parse(&mut plain(), " \t"), Ok(vec![]));
    }

    #[test]
    fn a_reason_names_the_fault_and_its_byte() {
        let cases: [(&[u8], &str); 10] = [
            (b"hello", "expected an object, starting with `{`, at byte 1"),
            (b"[{}]", "expected an object"),
            (b"{}\r{}", "lines end in CR alone, where LF or CRLF is needed, at byte 3"),
            (br#"{"a":1"#, "cut short at byte 7"),
            (br#"{"a":NaN}"#, "NaN or Infinity, which JSON does not have, at byte 6"),
            (br#"{"a":-Infinity}"#, "NaN or Infinity"),
            (br#"{"a":1}{"b":2}"#, "trailing characters at byte 8"),
            (br#"{"a":01}"#, "invalid number at byte 7"),
            (b"{\"a\":\"caf\xe9\"}", "invalid UTF-8 at byte 10 of the record; set the source's `encoding`"),
            (b"{\0\"\0a\0", "`encoding`"),
        ];
        for (line, expected) in cases {
            let reason = parse(&mut plain(), line).unwrap_err();
            assert!(reason.contains(expected), "{reason}");
        }
    }

    #[test]
    fn nesting_ends_at_128_levels() {
        let nested = |levels: usize| format!("{{\"a\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1));
        assert_eq!(parse(&mut plain(), nested(128)), Ok(vec![nested(128)]));
        assert!(parse(&mut plain(), nested(129)).unwrap_err().starts_with("nested deeper than 128 levels"));
    }
}
