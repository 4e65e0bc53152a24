//! The `labels` enricher: splices fields into each record. A record's own value wins.

mod facts;

use std::ops::Range;
use std::sync::LazyLock;

use edgebus_record::te::{Operation, TopKey};
use edgebus_record::{KeySearch, Malformed, members, text};
use edgebus_sdk::{Enricher, Output, Plugin, Record, Reject, SettingsError, pipeline};
use memchr::memchr;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::facts::Fact;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    labels: Option<Map<String, Value>>,
    hostname: Option<String>,
    file: Option<String>,
    offset: Option<String>,
    event_time: Option<String>,
    time_format: Option<String>,
    time_zone: Option<String>,
    /// The host sets it, for the stage that adds what a network source knows beside each record.
    #[serde(default)]
    context: bool,
}

struct Label {
    name: String,
    search: KeySearch,
    /// `"name":value`
    member: Vec<u8>,
    /// Where the value starts in `member`.
    value_start: usize,
    /// What gives the value, unless it is fixed.
    fact: Option<Fact>,
    top_key: Option<TopKey>,
    /// Whether the record at hand gets this label.
    wanted: bool,
}

#[derive(Default)]
pub struct Labels {
    labels: Vec<Label>,
    has_facts: bool,
    /// The labels are the members of each record's context.
    follows_context: bool,
    /// Every label's member, each followed by a comma.
    joined: Vec<u8>,
    /// What a `#type` label makes of records that have no type.
    default_operation: Option<Operation>,
}

impl Plugin for Labels {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let mut all = Labels { follows_context: settings.context, ..Labels::default() };
        for (name, value) in settings.labels.iter().flatten() {
            all.add("labels", name, &value.to_string(), None)?;
            if name == "#type" {
                all.default_operation = value.as_str().and_then(|name| Operation::of(name.as_bytes()));
            }
        }
        if let Some(name) = &settings.hostname {
            all.add("hostname", name, &Value::from(pipeline::hostname()).to_string(), None)?;
        }
        for (key, name, fact) in [("file", &settings.file, Fact::File), ("offset", &settings.offset, Fact::Offset)] {
            if let Some(name) = name {
                all.add(key, name, "", Some(fact))?;
            }
        }
        let (format, zone) = (settings.time_format.as_deref(), settings.time_zone.as_deref());
        if let Some(name) = &settings.event_time {
            all.add("event_time", name, "", Some(Fact::event_time(format, zone)?))?;
        } else if let Some(key) = format.map(|_| "time_format").or(zone.map(|_| "time_zone")) {
            return Err(SettingsError::new(key, "this has no effect without `event_time`"));
        }
        if all.labels.is_empty() && settings.labels.is_none() && !settings.context {
            return Err(SettingsError::new("", "missing key `labels`, `hostname`, `file`, `offset` or `event_time`"));
        }
        all.join();
        Ok(all)
    }
}

impl Enricher for Labels {
    fn enrich(&mut self, record: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        if self.has_facts {
            self.learn_facts(record)?;
        } else if self.follows_context && !self.learn_context(record.context().unwrap_or(b"{}"))? {
            output.push(record.bytes());
            return Ok(());
        }
        let record = record.bytes().trim_ascii();
        match self.place_for_all(record) {
            Some(Place::Before(at)) => output.push_with(|out| {
                out.extend_from_slice(&record[..at]);
                out.extend_from_slice(&self.joined);
                out.extend_from_slice(&record[at..]);
            }),
            Some(Place::End) => output.push_with(|out| {
                out.extend_from_slice(record);
                out.pop();
                out.push(b',');
                out.extend_from_slice(&self.joined);
                out.pop();
                out.push(b'}');
            }),
            None => {
                let properties = self.choose(record)?;
                output.push_with(|out| self.write_chosen(out, record, properties));
            }
        }
        Ok(())
    }
}

/// Where `properties` starts, if that is the first object in a `track` event and has members. Up to there every
/// key is at the top level, and a quote after a comma cannot be inside a string.
#[inline(always)]
fn event_properties(record: &[u8]) -> Option<usize> {
    const TRACK: &[u8; 16] = br##","#type":"track""##;
    static LATER_TRACK: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(TRACK));
    let (head, rest) = record.split_at(1 + memchr(b'{', record.get(1..)?)?);
    let is_track = || head[1..].first_chunk::<15>() == TRACK.last_chunk() || LATER_TRACK.find(head).is_some();
    (head.last_chunk() == Some(br#","properties":"#) && rest.get(1) == Some(&b'"') && is_track()).then_some(head.len())
}

/// Where all the labels go, side by side.
enum Place {
    Before(usize),
    End,
}

impl Labels {
    /// `key` is the setting that asks for it.
    fn add(&mut self, key: &str, name: &str, value: &str, fact: Option<Fact>) -> Result<(), SettingsError> {
        if name == "properties" {
            return Err(SettingsError::new(key, "`properties` holds a TE record's fields; pick another name"));
        }
        if self.labels.iter().any(|label| label.name.eq_ignore_ascii_case(name)) {
            return Err(SettingsError::new(key, format!("two labels are named `{name}`, letter case aside")));
        }
        self.has_facts |= fact.is_some();
        let member = format!("{}:{value}", Value::from(name)).into_bytes();
        let (value_start, top_key) = (member.len() - value.len(), TopKey::of(name.as_bytes()));
        self.labels.push(Label {
            name: name.to_owned(),
            search: KeySearch::new(name),
            member,
            value_start,
            fact,
            top_key,
            wanted: true,
        });
        Ok(())
    }

    fn join(&mut self) {
        self.joined.clear();
        for label in &self.labels {
            self.joined.extend_from_slice(&label.member);
            self.joined.push(b',');
        }
    }

    #[inline(never)]
    fn learn_facts(&mut self, record: Record<'_>) -> Result<(), Reject> {
        for Label { member, value_start, fact, .. } in &mut self.labels {
            if let Some(fact) = fact {
                member.truncate(*value_start);
                fact.write(record, member)?;
            }
        }
        self.join();
        Ok(())
    }

    /// Says whether there are any labels.
    #[inline(never)]
    fn learn_context(&mut self, context: &[u8]) -> Result<bool, Reject> {
        edgebus_record::check(context).map_err(|fault| format!("the source's context is not usable: {fault}"))?;
        let mut count = 0;
        for member in members(context) {
            let member = member?;
            let (key, earlier) = (member.key(), &self.labels[..count]);
            if *key == *b"properties" || earlier.iter().any(|label| label.name.as_bytes().eq_ignore_ascii_case(&key)) {
                continue;
            }
            // Most contexts have the names of the one before.
            if self.labels.get(count).is_none_or(|label| label.name.as_bytes() != &*key) {
                self.labels.truncate(count);
                self.add("", &String::from_utf8_lossy(&key), "", None).map_err(|error| error.message)?;
            }
            let label = &mut self.labels[count];
            label.member.truncate(label.value_start);
            label.member.extend_from_slice(member.value());
            count += 1;
        }
        self.labels.truncate(count);
        self.join();
        Ok(count > 0)
    }

    /// The usual cases, settled without visiting each field: an event with properties, or a flat
    /// record, that has none of the labels.
    #[inline(never)]
    fn place_for_all(&self, record: &[u8]) -> Option<Place> {
        if let Some(start) = event_properties(record) {
            return self.are_new_to(&record[start..]).then_some(Place::Before(start + 1));
        }
        let mut is_event = None;
        for member in members(record) {
            let member = member.ok()?;
            match TopKey::of(&member.key()) {
                Some(TopKey::Type) => is_event = Some(member.value() == b"\"track\""),
                Some(TopKey::Properties) => return None,
                Some(_) => {}
                None => return self.all_fit_flat(&record[member.range().start..], is_event).then_some(Place::End),
            }
        }
        None
    }

    /// `rest` starts at the first key that is not one of TE's.
    #[inline(never)]
    fn all_fit_flat(&self, rest: &[u8], is_event: Option<bool>) -> bool {
        static TYPE: LazyLock<KeySearch> = LazyLock::new(|| KeySearch::new("#type"));
        static PROPERTIES: LazyLock<KeySearch> = LazyLock::new(|| KeySearch::new("properties"));
        let is_untyped = || self.default_operation.is_none() && !TYPE.may_be_in(rest);
        self.are_new_to(rest) && is_event.unwrap_or_else(is_untyped) && !PROPERTIES.may_be_in(rest)
    }

    #[inline(always)]
    fn are_new_to(&self, fields: &[u8]) -> bool {
        self.labels.iter().all(|label| label.top_key.is_none() && !label.search.may_be_in(fields))
    }

    fn write_chosen(&self, out: &mut Vec<u8>, record: &[u8], properties: Option<Range<usize>>) {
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
            out.extend_from_slice(&label.member);
        }
        out.push(b'}');
    }
}

edgebus_sdk::export_enricher!(Labels);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, enrich, set_now_us};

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
        check(
            SITE,
            "{'a':1,'#type':'track','properties':{'b':1}}",
            "{'a':1,'#type':'track','properties':{'site':'e7','b':1}}",
        );
        check(
            SITE,
            "{'#type':'track','a':{'b':1,'properties':{'c':1}}}",
            "{'#type':'track','a':{'b':1,'properties':{'c':1}},'site':'e7'}",
        );
        check(SITE, "{'properties': { } }", "{'properties': { 'site':'e7'} }");
        check(SITE, "{'a':1,'properties':{}}", "{'a':1,'properties':{'site':'e7'}}");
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
        check(SITE, "{'a':1,'#type':'user_add'}", "{'a':1,'#type':'user_add'}");
        check("{'#type':'user_add','site':'e7'}", "{'a':1}", "{'a':1,'#type':'user_add'}");
        check(SITE, "{'#type':'user_setOnce','properties':{}}", "{'#type':'user_setOnce','properties':{'site':'e7'}}");
    }

    #[test]
    fn facts_about_a_record_are_labels_too() {
        set_now_us(1_500_000);
        for (settings, record, expected) in [
            ("{'hostname':'h','file':'f','offset':'o'}", "{'a':1}", "{'a':1,'h':'test-host','f':'test.log','o':0}"),
            (
                "{'offset':'o'}",
                "{'#type':'track','properties':{'a':1}}",
                "{'#type':'track','properties':{'o':0,'a':1}}",
            ),
            ("{'offset':'o'}", "{'#type':'user_add','a':1}", "{'#type':'user_add','a':1}"),
            (
                "{'event_time':'#time','time_zone':'UTC+8'}",
                "{'properties':{}}",
                "{'properties':{},'#time':'1970-01-01 08:00:01.500'}",
            ),
            ("{'event_time':'t','time_format':'epochMillis'}", "{}", "{'t':1500}"),
            ("{'event_time':'t','time_format':'epochNano'}", "{}", "{'t':1500000000}"),
        ] {
            let mut labels = configure::<Labels>(&settings.replace('\'', "\"")).unwrap();
            for _ in 0..2 {
                assert_eq!(enrich(&mut labels, record.replace('\'', "\"")), Ok(vec![expected.replace('\'', "\"")]));
            }
        }
    }

    #[test]
    fn a_mistake_in_the_settings_is_keyed_to_its_setting() {
        let key = |settings: &str| configure::<Labels>(&settings.replace('\'', "\"")).err().unwrap().key;
        assert_eq!(key("{'labels':{'host':1},'hostname':'Host'}"), "hostname");
        assert_eq!(key("{'file':'properties'}"), "file");
        assert_eq!(key("{'file':'f','time_zone':'UTC'}"), "time_zone");
        assert_eq!(key("{'event_time':'t','time_format':'yyyy'}"), "time_format");
    }

    #[test]
    fn names_and_values_stay_text() {
        check(r"{'a\'':'\',\'b\':\''}", "{}", r"{'a\'':'\',\'b\':\''}");
    }
}
