//! Passes lines on, but misbehaves when a line says so.

use std::hint::black_box;

use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError, pipeline};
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

#[inline(never)]
fn trap() {
    panic!("asked to")
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) ^ depth } else { depth }
}

/// Its frames are in the guest's memory, which has a smaller stack than the engine's.
#[inline(never)]
fn recurse_with_buffers(outer: &[u8; 4096]) {
    if black_box(true) {
        recurse_with_buffers(black_box(&{ *outer }));
    }
    black_box(outer);
}

impl Parser for Unruly {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        assert!(!self.settings.always_trap, "set to");
        match line.bytes() {
            b"trap" => trap(),
            b"spin" => while black_box(true) {},
            b"hoard" => loop {
                black_box(vec![1u8; 1 << 20].leak());
            },
            b"recurse" => _ = black_box(recurse(0)),
            b"recurse with buffers" => recurse_with_buffers(&[0; 4096]),
            b"flood" => (0..10_000).for_each(|_| pipeline::warning("flood")),
            b"swell" => output.push(format!("{{\"x\":\"{}\"}}", "x".repeat(1 << 20)).as_bytes()),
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
