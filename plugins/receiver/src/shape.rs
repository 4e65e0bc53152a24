//! Writes a record as the receiver wants it, changing as few bytes as it can.

use std::ops::Range;

use edgebus_record::te::{Operation, TopKey};
use edgebus_record::{Malformed, Members, members, text};
use serde::{Deserialize, Serialize};

pub const ADDED_BYTES_MAX: u32 = r##","properties":{},"#uuid":"00000000-0000-0000-0000-000000000000""##.len() as u32;

/// A record's top-level TE fields.
#[derive(Default)]
pub struct Fields<'a> {
    record: &'a [u8],
    /// By `TopKey`. Empty for a key that is not there.
    places: [Range<usize>; TopKey::COUNT],
    has_others: bool,
    pub operation: Option<Operation>,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn of(record: &'a [u8]) -> Result<Self, Malformed> {
        let mut fields = Fields { record: record.trim_ascii(), ..Fields::default() };
        fields.find()?;
        Ok(fields)
    }

    /// For a record that keeps its shape, in which only `#type`, `#first_check_id` and `#uuid` matter.
    #[inline(always)]
    pub fn of_unshaped(record: &'a [u8]) -> Result<Self, Malformed> {
        let record = record.trim_ascii();
        let may_be_one = |at: usize| matches!(record[at..], [b'#', b't' | b'f' | b'u', ..] | [b'\\', b'u', ..]);
        match record {
            [b'{', .., b'}'] if !memchr::memchr2_iter(b'#', b'\\', record).any(may_be_one) => {
                Ok(Fields { record, ..Fields::default() })
            }
            _ => Fields::of(record),
        }
    }

    #[inline(never)]
    fn find(&mut self) -> Result<(), Malformed> {
        let mut top_level = members(self.record);
        loop {
            while let Some((key, value)) = next_usual(&mut top_level) {
                self.places[key as usize] = value;
            }
            if let Some(start) = top_level.peek_value(b"\"properties\":")
                && is_last_object(&self.record[start..])
            {
                self.places[TopKey::Properties as usize] = start..self.record.len() - 1;
                break;
            }
            let Some(member) = top_level.next().transpose()? else { break };
            match TopKey::of(&member.key()) {
                Some(key) => self.places[key as usize] = member.value_range(),
                None => self.has_others = true,
            }
        }
        self.operation = match self.get(TopKey::Type) {
            Some(b"\"track\"") => Some(Operation::Track),
            other => other.and_then(text).and_then(|name| Operation::of(&name)),
        };
        Ok(())
    }

    /// The record from the key's value on.
    #[inline]
    pub fn rest_from(&self, key: TopKey) -> &'a [u8] {
        &self.record[self.place(key).start..]
    }

    /// The value as written. `null` and the empty string count as absent.
    #[inline]
    pub fn get(&self, key: TopKey) -> Option<&'a [u8]> {
        Some(&self.record[self.place(key)]).filter(|value| !matches!(value, [] | [b'n', ..] | [b'"', b'"']))
    }

    #[inline]
    fn place(&self, key: TopKey) -> Range<usize> {
        self.places[key as usize].clone()
    }
}

/// Passes the next member if it is written as TE's SDKs write their usual ones, and gives its value's place.
#[inline(always)]
fn next_usual(members: &mut Members<'_>) -> Option<(TopKey, Range<usize>)> {
    macro_rules! first_of {
        ($($opening:literal => $key:ident),*) => {
            $(if let Some(start) = members.peek_value($opening) { (TopKey::$key, start) } else)* { return None }
        };
    }
    members.peek_value(b"\"#")?;
    let (key, start) = first_of!(
        b"\"#type\":" => Type,
        b"\"#time\":" => Time,
        b"\"#uuid\":" => Uuid,
        b"\"#ip\":" => Ip,
        b"\"#account_id\":" => AccountId,
        b"\"#distinct_id\":" => DistinctId,
        b"\"#event_name\":" => EventName
    );
    Some((key, members.pass_string(start)?))
}

/// True if `rest` starts with an object that plainly ends the record, since only brackets follow the first `}`.
#[inline(always)]
fn is_last_object(rest: &[u8]) -> bool {
    let only_closes = |first: usize| rest[first..].iter().all(|byte| matches!(byte, b'}' | b']'));
    rest.first() == Some(&b'{') && memchr::memchr(b'}', rest).is_some_and(only_closes)
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Shape {
    pub te_format: bool,
    pub add_uuid: bool,
}

impl Shape {
    #[inline]
    pub fn append(self, fields: &Fields<'_>, id: [u8; 16], out: &mut Vec<u8>) {
        let record = fields.record;
        let needs_uuid = self.add_uuid && fields.get(TopKey::Uuid).is_none();
        let is_flat = fields.has_others && fields.place(TopKey::Properties).is_empty();
        let blank_uuid = fields.place(TopKey::Uuid);
        if self.te_format && is_flat {
            nest(record, needs_uuid, out);
        } else if needs_uuid && !blank_uuid.is_empty() {
            out.extend_from_slice(&record[..blank_uuid.start]);
            out.extend_from_slice(&quoted_uuid(id));
            return out.extend_from_slice(&record[blank_uuid.end..]);
        } else {
            out.extend_from_slice(&record[..record.len() - 1]);
        }
        if needs_uuid {
            if !record[1..].trim_ascii_start().starts_with(b"}") {
                out.push(b',');
            }
            out.extend_from_slice(b"\"#uuid\":");
            out.extend_from_slice(&quoted_uuid(id));
        }
        out.push(b'}');
    }
}

/// Writes a flat record with TE's keys at the top level and the rest under `properties`, up to
/// its closing brace.
fn nest(record: &[u8], without_uuid: bool, out: &mut Vec<u8>) {
    out.push(b'{');
    for member in members(record).flatten() {
        if TopKey::of(&member.key()).is_some_and(|key| !(without_uuid && key == TopKey::Uuid)) {
            out.extend_from_slice(member.whole());
            out.push(b',');
        }
    }
    out.extend_from_slice(b"\"properties\":");
    let mut separator = b'{';
    for member in members(record).flatten().filter(|member| TopKey::of(&member.key()).is_none()) {
        out.push(std::mem::replace(&mut separator, b','));
        out.extend_from_slice(member.whole());
    }
    out.push(b'}');
}

#[inline]
fn quoted_uuid(id: [u8; 16]) -> [u8; 38] {
    const PLACES: [usize; 16] = [1, 3, 5, 7, 10, 12, 15, 17, 20, 22, 25, 27, 29, 31, 33, 35];
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut text = *b"\"00000000-0000-0000-0000-000000000000\"";
    for (byte, at) in id.into_iter().zip(PLACES) {
        text[at] = DIGITS[usize::from(byte >> 4)];
        text[at + 1] = DIGITS[usize::from(byte & 15)];
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const TE: Shape = Shape { te_format: true, add_uuid: true };

    /// Single quotes stand for double quotes, and `ID` for the record's id.
    #[track_caller]
    fn check(shape: Shape, record: &str, expected: &str) {
        let (record, mut out) = (record.replace('\'', "\""), Vec::new());
        shape.append(&Fields::of(record.as_bytes()).unwrap(), std::array::from_fn(|index| index as u8 * 17), &mut out);
        let expected = expected.replace("ID", "'00112233-4455-6677-8899-aabbccddeeff'").replace('\'', "\"");
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn the_id_is_added_only_where_the_record_has_none() {
        check(TE, "{'#uuid':'own', 'properties':{}}", "{'#uuid':'own', 'properties':{}}");
        check(TE, "{'properties':{'#uuid':1}}", "{'properties':{'#uuid':1},'#uuid':ID}");
        for rest in ["'properties':{'a':'}'},'b':1,'#uuid':'own'", "'properties':{},'#uuid':'own','b':{}"] {
            check(TE, &format!("{{{rest}}}"), &format!("{{{rest}}}"));
        }
        check(TE, "{'#uuid':null,'#ip':'x'}", "{'#uuid':ID,'#ip':'x'}");
        check(Shape { te_format: true, add_uuid: false }, "{'#ip':'x'}", "{'#ip':'x'}");
        check(Shape { te_format: false, add_uuid: true }, "{ }", "{ '#uuid':ID}");
    }

    #[test]
    fn a_flat_record_gains_properties() {
        check(
            TE,
            "{'a': 1.10,'#type':'track','#uuid':'','#zone_offset':8,'#ip':'x'}",
            "{'#type':'track','#ip':'x','properties':{'a': 1.10,'#zone_offset':8},'#uuid':ID}",
        );
    }

    #[test]
    fn a_record_that_keeps_its_shape_still_shows_the_keys_that_matter() {
        for (key, top_key) in [
            ("#type", TopKey::Type),
            (r"\u0023type", TopKey::Type),
            (r"#\u0075uid", TopKey::Uuid),
            ("#uuid", TopKey::Uuid),
            ("#first_check_id", TopKey::FirstCheckId),
        ] {
            let record = format!(r##"{{"#a":"\n","{key}":"x"}}"##);
            assert_eq!(Fields::of_unshaped(record.as_bytes()).unwrap().get(top_key), Some(&b"\"x\""[..]), "{key}");
        }
    }

    #[test]
    fn outside_te_format_a_record_is_unchanged() {
        check(Shape { te_format: false, add_uuid: false }, "{'a':1,'#ip':'x'}", "{'a':1,'#ip':'x'}");
    }
}
