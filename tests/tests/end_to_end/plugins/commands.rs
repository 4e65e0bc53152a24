//! `edgebus plugin`, as far as it needs no compiler.

use std::fs;

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event};
use tempfile::TempDir;

use super::languages::check_logfmt;
use super::{plugin_command, test_plugin, unruly_parser};

#[test]
fn the_example_in_rust_gives_the_expected_output() {
    check_logfmt("logfmt");
}

#[test]
fn test_prints_then_records_then_compares() {
    let folder = TempDir::new().unwrap();
    let test = |more: &[&str]| plugin_command(folder.path(), &[&["test", "csv"], more].concat());
    test(&["--set", "schema=n int"]).says(1, &["sample.txt", "--sample FILE"]);
    fs::write(folder.path().join("sample.txt"), "1\nx\n3").unwrap();
    test(&["--set", "schema=n int"]).says(0, &["{\"n\":1}\nset aside: ", "\n{\"n\":3}\n"]);
    test(&["--set", "schema=n int", "--update"]).says(0, &["wrote 3 lines"]);
    test(&["--set", "schema=n int"]).says(0, &["passed"]);
    test(&["--set", "schema=n string"]).says(1, &["expected.txt:1", "{\"n\":\"1\"}", "3 of 3 lines differ"]);
    test(&["--set", "shema=n int"]).says(1, &["did you mean `schema`?"]);
}

#[test]
fn a_sink_is_tested_and_measured_without_a_request() {
    let (folder, receiver) = (TempDir::new().unwrap(), Receiver::start());
    fs::write(folder.path().join("sample.txt"), event(7)).unwrap();
    let url = format!("--set=url={}", receiver.url());
    plugin_command(folder.path(), &["test", "receiver", &url]).says(0, &["[{\"#type\"", "\"seq\":7"]);
    plugin_command(folder.path(), &["bench", "receiver", &url]).says(0, &["0 set aside", "MB/s", "in each instance"]);
    assert!(receiver.requests().is_empty());
}

#[test]
fn inspect_shows_kind_version_settings_and_access() {
    let folder = TempDir::new().unwrap();
    let inspect = |name| plugin_command(folder.path(), &["inspect", test_plugin(name).to_str().unwrap()]);
    let parser = inspect("unruly").says(0, &["parser", "edgebus:plugin@0.1.1", "settings        always_trap"]);
    assert!(!parser.text.contains("HTTP") && !parser.text.contains("TCP"), "{}", parser.text);
    inspect("old_sink").says(0, &["sink", "edgebus:plugin@0.1.0", "HTTP, to", "does not list them"]);
    inspect("prober").says(0, &["files, sockets, environment", "settings        none"]);
    inspect("absent").says(1, &["cannot read"]);
}

#[test]
fn list_shows_the_built_ins_and_the_configs_files() {
    let site = Site::with(Receiver::start());
    plugin_command(&site.path(""), &["list"]).says(0, &["parser    0.1.1   json", "sink      0.1.1   receiver"]);
    site.configure("paths = ['logs/*']", &unruly_parser(""));
    plugin_command(&site.path(""), &["list"]).says(0, &["unruly.wasm, in APPID game"]);
}

#[test]
fn new_overwrites_nothing_and_build_says_what_is_missing() {
    let folder = TempDir::new().unwrap();
    plugin_command(folder.path(), &["build"]).says(1, &["has no Cargo.toml"]);
    plugin_command(folder.path(), &["new", "My \"Parser\""]).says(1, &["cannot name a plugin"]);
    plugin_command(folder.path(), &["new", "own"]).says(0, &["made the parser own"]);
    plugin_command(folder.path(), &["new", "own"]).says(1, &["exists already"]);

    let mut without_rust = edgebus_tests::collector::command(&edgebus_tests::collector::binary());
    without_rust.args(["plugin", "build", "own"]).env_clear().env("PATH", "").env("XDG_CACHE_HOME", folder.path());
    super::run_in(folder.path(), &mut without_rust).says(1, &["rustup target add wasm32-unknown-unknown"]);
}
