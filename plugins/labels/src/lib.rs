//! The `labels` enricher: splices fixed fields into each record. A record's own value wins.

use std::ops::Range;

use edgebus_record::te::{Operation, TopKey};
use edgebus_record::{Malformed, may_have_key, members, text};
use edgebus_sdk::{Enricher, Output, Plugin, Record, Reject, SettingsError};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    labels: Map<String, Value>,
}

struct Label {
    name: String,
    /// `"name":value`
    member: String,
    top_key: Option<TopKey>,
    /// Whether the record at hand gets this label.
    wanted: bool,
}

pub struct Labels {
    labels: Vec<Label>,
    /// Every label's member, each followed by a comma.
    joined: String,
    /// What a `#type` label makes of records that have no type.
    default_operation: Option<Operation>,
}

impl Plugin for Labels {
    type Settings = Settings;

    fn new(Settings { labels }: Settings) -> Result<Self, SettingsError> {
        if labels.contains_key("properties") {
            return Err(SettingsError::new("labels", "`properties` holds a TE record's fields; pick another name"));
        }
        let default_operation = labels.get("#type").and_then(|name| Operation::of(name.as_str()?.as_bytes()));
        let label = |(name, value): (String, Value)| Label {
            member: format!("{}:{value}", Value::from(name.as_str())),
            top_key: TopKey::of(name.as_bytes()),
            wanted: true,
            name,
        };
        let labels: Vec<_> = labels.into_iter().map(label).collect();
        Ok(Labels { joined: labels.iter().flat_map(|label| [&label.member, ","]).collect(), labels, default_operation })
    }
}

impl Enricher for Labels {
    fn enrich(&mut self, record: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let record = record.bytes().trim_ascii();
        if let Some(at) = self.place_for_all(record) {
            output.push_with(|out| {
                out.extend_from_slice(&record[..at]);
                out.extend_from_slice(self.joined.as_bytes());
                out.extend_from_slice(&record[at..]);
            });
            return Ok(());
        }
        let properties = self.choose(record)?;
        output.push_with(|out| {
            let Some(properties) = properties else {
                out.extend_from_slice(&record[..record.len() - 1]);
                return self.close(out, record, |_| true);
            };
            let object = if record[properties.start] == b'{' { &record[properties.clone()] } else { b"{}" };
            out.extend_from_slice(&record[..properties.start]);
            out.extend_from_slice(&object[..object.len() - 1]);
            self.close(out, object, |label| label.top_key.is_none());
            out.extend_from_slice(&record[properties.end..record.len() - 1]);
            self.close(out, record, |label| label.top_key.is_some());
        });
        Ok(())
    }
}

impl Labels {
    /// The usual case, settled without looking inside `properties`: an event that has properties,
    /// and none of the labels. Gives the place just inside their opening brace.
    #[inline]
    fn place_for_all(&self, record: &[u8]) -> Option<usize> {
        let (mut top_level, mut is_event) = (members(record), false);
        let start = loop {
            if let Some(start) = top_level.peek_value(b"\"properties\"") {
                break start;
            }
            let member = top_level.next()?.ok()?;
            is_event |= TopKey::of(&member.key()) == Some(TopKey::Type) && member.value() == b"\"track\"";
        };
        let is_new = |label: &Label| label.top_key.is_none() && !may_have_key(&record[start..], label.name.as_bytes());
        (is_event && record[start..].starts_with(b"{\"") && self.labels.iter().all(is_new)).then_some(start + 1)
    }

    /// Marks the labels that `record` gets. If some go under `properties`, gives that value's place.
    fn choose(&mut self, record: &[u8]) -> Result<Option<Range<usize>>, Malformed> {
        self.labels.iter_mut().for_each(|label| label.wanted = true);
        let (mut operation, mut properties, mut has_fields) = (self.default_operation, None, false);
        for member in members(record) {
            let member = member?;
            let Some(key) = TopKey::of(&member.key()) else {
                has_fields = true;
                continue;
            };
            self.withhold(|label| label.top_key == Some(key));
            match key {
                TopKey::Type => operation = text(member.value()).and_then(|name| Operation::of(&name)),
                TopKey::Properties if matches!(member.value(), [b'{', ..] | b"null") => properties = Some(member),
                _ => {}
            }
        }
        if operation == Some(Operation::ChangeUser) {
            self.withhold(|label| label.top_key.is_none());
            return Ok(None);
        }
        match properties {
            Some(properties) if properties.value() != b"null" => self.yield_to(properties.value())?,
            None if has_fields => self.yield_to(record)?,
            _ => {}
        }
        Ok(properties.map(|member| member.value_range()))
    }

    /// Withholds the labels that `object` has. TE and Hive ignore the case of a name.
    fn yield_to(&mut self, object: &[u8]) -> Result<(), Malformed> {
        for member in members(object) {
            let key = member?.key();
            self.withhold(|label| label.top_key.is_none() && label.name.as_bytes().eq_ignore_ascii_case(&key));
        }
        Ok(())
    }

    #[inline]
    fn withhold(&mut self, test: impl Fn(&Label) -> bool) {
        self.labels.iter_mut().filter(|label| test(label)).for_each(|label| label.wanted = false);
    }

    /// Appends the wanted labels that `belong`, and the closing brace of `object`.
    #[inline]
    fn close(&self, out: &mut Vec<u8>, object: &[u8], belongs: impl Fn(&Label) -> bool) {
        let mut empty = object[1..].trim_ascii_start().starts_with(b"}");
        for label in self.labels.iter().filter(|label| label.wanted && belongs(label)) {
            if !std::mem::take(&mut empty) {
                out.push(b',');
            }
            out.extend_from_slice(label.member.as_bytes());
        }
        out.push(b'}');
    }
}

edgebus_sdk::export_enricher!(Labels);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, enrich};

    use super::*;

    const SITE: &str = r#"{"site":"e7"}"#;

    /// Single quotes stand for double quotes.
    #[track_caller]
    fn check(labels: &str, record: &str, expected: &str) {
        let mut plugin = configure::<Labels>(&format!("{{\"labels\":{}}}", labels.replace('\'', "\""))).unwrap();
        assert_eq!(enrich(&mut plugin, record.replace('\'', "\"")), Ok(vec![expected.replace('\'', "\"")]));
    }

    #[test]
    fn a_label_goes_under_properties_or_into_a_flat_record() {
        check(
            SITE,
            "{'properties':{'a':1.10},'#type':'track'}",
            "{'properties':{'a':1.10,'site':'e7'},'#type':'track'}",
        );
        check(SITE, "{'#type':'track','properties':{'a':1}}", "{'#type':'track','properties':{'site':'e7','a':1}}");
        check(SITE, "{'properties': { } }", "{'properties': { 'site':'e7'} }");
        check(SITE, "{'properties':null}", "{'properties':{'site':'e7'}}");
        check(SITE, "{'properties':'text'}", "{'properties':'text','site':'e7'}");
        check(SITE, "{'a':{'site':1}}", "{'a':{'site':1},'site':'e7'}");
        check("{'a':1,'b':true}", "{}", "{'a':1,'b':true}");
    }

    #[test]
    fn a_records_own_value_wins() {
        for record in [
            "{'site':0}",
            "{'#type':'track','properties':{'SITE':0}}",
            r"{'#type':'track','properties':{'\u0073ite':0}}",
        ] {
            check(SITE, record, record);
        }
        check("{'#type':'track'}", "{'#type':'user_set'}", "{'#type':'user_set'}");
    }

    #[test]
    fn tes_top_level_names_go_to_the_top_level() {
        check(
            "{'#event_name':'hit','#zone_offset':8}",
            "{'properties':{}}",
            "{'properties':{'#zone_offset':8},'#event_name':'hit'}",
        );
    }

    #[test]
    fn user_operations_keep_their_meaning() {
        for operation in ["user_add", "user_unset", "user_append", "user_uniq_append", "user_del"] {
            let record = format!("{{'properties':{{'a':1}},'#type':'{operation}'}}");
            check(SITE, &record, &record);
        }
        check("{'#type':'user_add','site':'e7'}", "{'a':1}", "{'a':1,'#type':'user_add'}");
        check(SITE, "{'#type':'user_setOnce','properties':{}}", "{'#type':'user_setOnce','properties':{'site':'e7'}}");
    }

    #[test]
    fn names_and_values_stay_text() {
        check(r"{'a\'':'\',\'b\':\''}", "{}", r"{'a\'':'\',\'b\':\''}");
    }
}
