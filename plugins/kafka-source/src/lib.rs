//! The `kafka` source: reads topics as a member of a consumer group.
//!
//! Each leader has one fetch under way, and one response at a time is decoded straight from its
//! connection into the intake. A partition's offset is committed only once the ticket of its records is
//! synced. Whatever waits, for the intake or for a sync, keeps up the heartbeats meanwhile.

mod assignment;
mod commands;
mod consumer;
mod group;
mod landmarks;
mod offsets;
mod progress;
mod records;
mod transactions;

use std::cell::Cell;
use std::time::Duration;

use edgebus_kafka::{Access, Names, Response, topic_name};
use edgebus_sdk::intake::{self, State};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::{Finding, Mode, Plugin, Quantity, SettingsError, Source};
use serde::Deserialize;

use crate::consumer::Consumer;

/// Of the five seconds that the host gives a source to stop.
const STOP_TIME: Duration = Duration::from_secs(4);

edgebus_kafka::settings! {
    pub struct Settings {
        topics: Names,
        group: String,
        inherit_group: Option<String>,
        former_group: Option<String>,
        #[serde(default)]
        start_at: StartAt,
        #[serde(default)]
        context: bool,
        #[serde(default)]
        session_timeout: Quantity,
        #[serde(default)]
        max_batch_size: Quantity,
    }
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum StartAt {
    #[default]
    #[serde(alias = "beginning")]
    Earliest,
    #[serde(alias = "end")]
    Latest,
}

pub struct KafkaSource {
    access: Access,
    topics: Vec<String>,
    group: String,
    inherit_group: Option<String>,
    former_group: Option<String>,
    start_at: StartAt,
    context: bool,
    session_timeout: Duration,
    batch_bytes_max: usize,
}

impl Plugin for KafkaSource {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let mut topics =
            settings.topics.each().map(|name| topic_name("topics", name)).collect::<Result<Vec<_>, _>>()?;
        topics.sort();
        topics.dedup();
        if topics.is_empty() {
            return Err(SettingsError::new("topics", "name at least one topic"));
        }
        let group_name = |key, name: &String| match name.len() {
            1..=1000 => Ok(name.clone()),
            _ => Err(SettingsError::new(key, "a group's name has 1 to 1,000 bytes")),
        };
        let seconds = Duration::from_secs;
        Ok(KafkaSource {
            access: settings.access()?,
            topics,
            group: group_name("group", &settings.group)?,
            inherit_group: settings.inherit_group.as_ref().map(|name| group_name("inherit_group", name)).transpose()?,
            former_group: settings.former_group.as_ref().map(|name| group_name("former_group", name)).transpose()?,
            start_at: settings.start_at,
            context: settings.context,
            session_timeout: settings.session_timeout.time(
                "session_timeout",
                seconds(30),
                seconds(3)..=seconds(1800),
            )?,
            batch_bytes_max: settings.max_batch_size.size(
                "max_batch_size",
                8 << 20,
                1024..=Response::FIELD_BYTES_MAX,
            )?,
        })
    }
}

impl Source for KafkaSource {
    fn run(&mut self, mode: Mode) -> Result<(), String> {
        self.access.gives_up = is_out_of_time;
        Ok(Consumer::start(self, mode)?.run()?)
    }

    fn reset(&mut self) -> Result<String, String> {
        Ok(commands::reset(self)?)
    }

    fn check(&mut self) -> Vec<Finding> {
        commands::check(self).unwrap_or_else(|failure| vec![Err(failure.message)])
    }
}

/// How long ago a stop was first noticed.
fn stopping_for() -> Option<Duration> {
    thread_local!(static SINCE: Cell<Option<Duration>> = const { Cell::new(None) });
    if SINCE.get().is_none() && intake::state() == State::Stopping {
        SINCE.set(Some(monotonic()));
    }
    SINCE.get().map(|since| monotonic() - since)
}

fn is_out_of_time() -> bool {
    stopping_for().is_some_and(|time| time > STOP_TIME)
}

edgebus_sdk::export_source!(KafkaSource);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::configure;

    use super::*;

    #[test]
    fn a_mistake_is_keyed_to_its_setting() {
        for (key, value) in [
            ("topics", "[]"),
            ("topics", r#"["a/b"]"#),
            ("servers", "7"),
            ("group", r#""""#),
            ("start_at", r#""now""#),
            ("session_timeout", r#""1s""#),
            ("max_batch_size", r#""big""#),
        ] {
            let settings = format!(r#"{{"servers":"a","topics":"t u","group":"g","{key}":{value}}}"#);
            assert_eq!(configure::<KafkaSource>(&settings).err().unwrap().key, key);
        }
    }

    #[test]
    fn a_password_that_is_no_text_is_not_quoted_back() {
        let settings = r#"{"servers":"a","topics":"t","group":"g","password":987654321}"#;
        let error = configure::<KafkaSource>(settings).err().unwrap();
        assert!(error.key == "password" && !error.message.contains("987"), "{}", error.message);
    }
}
