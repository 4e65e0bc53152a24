//! The pipeline that the plugin runs in: its APPID, its log and its counters. The host limits the
//! rate of messages.

use crate::bindings::pipeline::{self, Level};

const IN_HOST: bool = cfg!(target_arch = "wasm32");

pub fn appid() -> String {
    if IN_HOST { pipeline::appid() } else { "test".to_owned() }
}

/// The name of the machine.
pub fn hostname() -> String {
    if IN_HOST { pipeline::hostname() } else { "test-host".to_owned() }
}

pub fn info(message: &str) {
    log(Level::Info, message);
}

pub fn warning(message: &str) {
    log(Level::Warning, message);
}

/// Adds to a counter whose name reads after a number, such as "invalid bytes replaced".
pub fn count(name: &str, amount: u64) {
    if IN_HOST { pipeline::count(name, amount) } else { eprintln!("{amount} {name}") }
}

fn log(level: Level, message: &str) {
    if IN_HOST { pipeline::log(level, message) } else { eprintln!("{message}") }
}
