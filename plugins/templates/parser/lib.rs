//! Turns `WARN disk is full` into `{"level":"WARN","message":"disk is full"}`.

use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError};
use serde::Deserialize;
use serde_json::json;

/// The keys of the parser's table in the config.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Lines of these levels are dropped.
    #[serde(default)]
    skip: Vec<String>,
}

pub struct Levels(Settings);

impl Plugin for Levels {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        Ok(Levels(settings))
    }
}

impl Parser for Levels {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let (level, message) = str::from_utf8(line.bytes())?.split_once(' ').ok_or("it has no message")?;
        if !self.0.skip.iter().any(|skipped| skipped == level) {
            output.push_json(&json!({ "level": level, "message": message }))?;
        }
        Ok(())
    }
}

edgebus_sdk::export_parser!(Levels);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, parse};

    #[test]
    fn a_line_is_kept_dropped_or_set_aside() {
        let mut parser: super::Levels = configure(r#"{"skip":["DEBUG"]}"#).unwrap();
        assert_eq!(parse(&mut parser, "INFO up").unwrap(), [r#"{"level":"INFO","message":"up"}"#]);
        assert!(parse(&mut parser, "DEBUG tick").unwrap().is_empty());
        assert_eq!(parse(&mut parser, "INFO").unwrap_err(), "it has no message");
    }
}
