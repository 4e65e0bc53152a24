//! Passes lines on, but misbehaves when a line says so.

mod antics;

use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default)]
    always_trap: bool,
}

pub struct Unruly {
    settings: Settings,
    counted: u64,
}

impl Plugin for Unruly {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        Ok(Unruly { settings, counted: 0 })
    }
}

impl Parser for Unruly {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        assert!(!self.settings.always_trap, "set to");
        match line.bytes() {
            order if antics::obey(order) => {}
            b"swell" => output.push(format!("{{\"x\":\"{}\"}}", "x".repeat(1 << 20)).as_bytes()),
            b"leak" => {
                std::hint::black_box(vec![1u8; 4 << 20].leak());
                output.push(b"{}");
            }
            b"count" => {
                self.counted += 1;
                output.push(format!("{{\"seq\":{}}}", self.counted).as_bytes());
            }
            record => output.push(record),
        }
        Ok(())
    }
}

edgebus_sdk::export_parser!(Unruly);
