//! Passes lines on, but traps, spins, hoards or floods the log when a line says so.

use std::hint::black_box;

use edgebus_sdk::{NoSettings, Output, Parser, Plugin, Record, Reject, SettingsError, pipeline};

pub struct Unruly;

impl Plugin for Unruly {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self, SettingsError> {
        Ok(Unruly)
    }
}

impl Parser for Unruly {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        match line.bytes() {
            b"trap" => panic!("asked to"),
            b"spin" => while black_box(true) {},
            b"hoard" => loop {
                black_box(vec![1u8; 1 << 20].leak());
            },
            b"flood" => (0..10_000).for_each(|_| pipeline::warning("flood")),
            record => output.push(record),
        }
        Ok(())
    }
}

edgebus_sdk::export_parser!(Unruly);
