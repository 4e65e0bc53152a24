//! Other people's plugins: how they are made, loaded and kept in bounds.

mod authoring;
mod commands;
mod faults;
mod languages;
mod loading;
mod reach;

use std::path::{Path, PathBuf};

use edgebus_tests::collector::{binary, command};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Ran, Site, sink};

/// One that xtask has built.
fn test_plugin(name: &str) -> PathBuf {
    let folder = std::env::var_os("EDGEBUS_TEST_PLUGINS").expect("run this through `cargo xtask test`");
    Path::new(&folder).join(name).with_extension("wasm")
}

fn parser(name: &str, keys: &str) -> String {
    format!("[app.game.parser]\nuse = '{}'\n{keys}\n", test_plugin(name).display())
}

pub fn unruly_parser(limits: &str) -> String {
    parser("unruly", limits)
}

/// APPID `game` reads `logs/game.log` with `tables` added. APPID `other` reads `logs/other.log` and sends to the
/// receiver that this gives.
fn beside_another_appid(tables: &str) -> (Site, Receiver) {
    let (site, other) = (Site::with(Receiver::start()), Receiver::start());
    let its_own = sink("te", &other).replace("game", "other") + "[app.other.source.logs]\npaths = ['logs/other.log']";
    site.configure("paths = ['logs/game.log']", &format!("{tables}\n{its_own}"));
    (site, other)
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// `edgebus plugin WORDS` in `folder`, with no config and no limit on its time.
fn plugin_command(folder: &Path, words: &[&str]) -> Ran {
    run_in(folder, command(&binary()).arg("plugin").args(words))
}

/// All projects share one folder for Cargo, so that the SDK's dependencies are built once.
fn run_in(folder: &Path, command: &mut std::process::Command) -> Ran {
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("authoring");
    let output = command.current_dir(folder).env("CARGO_TARGET_DIR", shared).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ran { code: output.status.code().unwrap_or(-1), text }
}
