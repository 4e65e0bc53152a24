//! What is written for a record: its JSON with what the sink adds, or one field's text.

use std::borrow::Cow;
use std::io::Write;

use edgebus_record::{FieldPath, KeySearch, as_text, members, push_string};
use edgebus_sdk::SettingsError;

use crate::layout::{Layout, Metadata};

/// What a path in `__FILENAME__` counts as towards `max_size`. The host needs one number for all records.
const USUAL_PATH_BYTES: usize = 64;
const TIMESTAMP_DIGITS: usize = 13;

pub struct Shape {
    field: Option<FieldPath>,
    /// The start of the object around the record.
    wrapper: Option<String>,
    metadata: Vec<(Metadata, KeySearch)>,
    hostname: String,
}

impl Shape {
    pub fn new(layout: &Layout) -> Result<Shape, SettingsError> {
        let field = layout.field.as_deref().map(FieldPath::new).transpose();
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        Ok(Shape {
            field: field.map_err(|why| SettingsError::new("field", why))?,
            wrapper: layout.wrap.as_deref().map(|key| format!("{{{}:", quoted(key))),
            metadata: layout.metadata.iter().map(|&field| (field, KeySearch::new(field.name()))).collect(),
            hostname: quoted(&layout.hostname),
        })
    }

    /// What each record counts as beyond its own bytes, with its line end.
    pub fn overhead_bytes(&self) -> u32 {
        let value_bytes = |field| match field {
            Metadata::Filename => USUAL_PATH_BYTES,
            Metadata::Source => self.hostname.len(),
            Metadata::Timestamp => TIMESTAMP_DIGITS,
        };
        let added = self.metadata.iter().map(|&(field, _)| ",\"\":".len() + field.name().len() + value_bytes(field));
        (added.sum::<usize>() + self.wrapper.as_ref().map_or(0, |start| start.len() + "}".len()) + "\n".len()) as u32
    }

    /// The part of the record that is written.
    #[inline]
    pub fn select<'a>(&self, record: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
        let Some(field) = &self.field else { return Ok(record.trim_ascii().into()) };
        match field.value(record) {
            Some(value) => Ok(as_text(value)),
            None => Err(format!("it has no field `{}`, which the setting `field` says to write", field.name())),
        }
    }

    #[inline]
    pub fn write(&self, selected: &[u8], origin: &str, time_us: i64, out: &mut Vec<u8>) {
        if self.field.is_some() {
            return out.extend_from_slice(selected);
        }
        out.extend_from_slice(self.wrapper.as_deref().unwrap_or_default().as_bytes());
        let start = out.len();
        out.extend_from_slice(selected);
        // In JSON these can only be white space between tokens. Hadoop ends a line at either.
        for at in memchr::memchr2_iter(b'\n', b'\r', selected) {
            out[start + at] = b' ';
        }
        replace_lone_surrogates(&mut out[start..]);
        if self.wrapper.is_some() {
            out.push(b'}');
        }
        for &(field, ref search) in &self.metadata {
            if self.wrapper.is_some() || !(search.may_be_in(selected) && has_key(selected, field.name().as_bytes())) {
                self.add_member(field, origin, time_us, out);
            }
        }
    }

    /// To the object with which `out` ends.
    fn add_member(&self, field: Metadata, origin: &str, time_us: i64, out: &mut Vec<u8>) {
        out.pop();
        if !out.trim_ascii_end().ends_with(b"{") {
            out.push(b',');
        }
        push_string(out, field.name().as_bytes(), 0..field.name().len());
        out.push(b':');
        match field {
            Metadata::Filename => push_string(out, origin.as_bytes(), 0..origin.len()),
            Metadata::Source => out.extend_from_slice(self.hostname.as_bytes()),
            Metadata::Timestamp => write!(out, "{}", time_us.div_euclid(1000)).expect("a Vec takes every write"),
        }
        out.push(b'}');
    }
}

/// With U+FFFD. JSON allows half of an emoji, as a text that was cut short may end with, but for one of
/// those an engine refuses the whole file.
fn replace_lone_surrogates(json: &mut [u8]) {
    const ESCAPE_BYTES: usize = r"\ud800".len();
    let unit_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match unit_at(json, at) {
            Some(0xd800..=0xdbff) if matches!(unit_at(json, at + ESCAPE_BYTES), Some(0xdc00..=0xdfff)) => {
                2 * ESCAPE_BYTES
            }
            Some(0xd800..=0xdfff) => {
                json[at..at + ESCAPE_BYTES].copy_from_slice(br"\ufffd");
                ESCAPE_BYTES
            }
            _ => r"\n".len(),
        };
    }
}

fn has_key(record: &[u8], key: &[u8]) -> bool {
    members(record).flatten().any(|member| *member.key() == *key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::tests::layout;

    fn written(settings: &str, record: &str) -> Result<String, String> {
        let (shape, mut out) = (Shape::new(&layout(settings)).unwrap(), Vec::new());
        shape.write(&shape.select(record.replace('\'', "\"").as_bytes())?, "C:\\a.log", 5_000_999, &mut out);
        Ok(String::from_utf8(out).unwrap().replace('"', "'"))
    }

    #[test]
    fn a_record_is_written_as_the_settings_say() {
        let all = "{'metadata':['__FILENAME__','__SOURCE__','__TIMESTAMP__']}";
        for (settings, record, expected) in [
            ("{}", "{'a':\r\n1.10,'b':'\\n'}", "{'a':  1.10,'b':'\\n'}"),
            ("{}", r"{'\ud83d':'\uD83D\ude00\ude00\\ud83d'}", r"{'\ufffd':'\uD83D\ude00\ufffd\\ud83d'}"),
            ("{'wrap':'log'}", "{'a':1}", "{'log':{'a':1}}"),
            ("{'wrap':'log','metadata':['__TIMESTAMP__']}", "{}", "{'log':{},'__TIMESTAMP__':5000}"),
            (all, "{ }", "{ '__FILENAME__':'C:\\\\a.log','__SOURCE__':'test-host','__TIMESTAMP__':5000}"),
            (all, "{'__FILENAME__':1,'__SOURCE__':'{'}", "{'__FILENAME__':1,'__SOURCE__':'{','__TIMESTAMP__':5000}"),
            ("{'format':'text'}", "{'message':'a\\tb'}", "a\tb"),
            ("{'format':'sequencefile','field':'a.b'}", "{'a':{'b':[1]}}", "[1]"),
        ] {
            assert_eq!(written(settings, record).unwrap(), expected);
        }
        assert!(written("{'format':'text'}", "{'a':1}").unwrap_err().contains("no field `message`"));
    }

    #[test]
    fn the_overhead_is_what_a_line_gains() {
        let settings = "{'wrap':'log','metadata':['__SOURCE__']}";
        let overhead = Shape::new(&layout(settings)).unwrap().overhead_bytes() as usize;
        assert_eq!(written(settings, "{}").unwrap().len() + "\n".len(), "{}".len() + overhead);
    }
}
