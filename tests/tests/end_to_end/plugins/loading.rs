//! Which files load, and what their instances share.

use std::fs;

use edgebus_tests::eventually;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::Site;

use super::{beside_another_appid, plugin_command, test_plugin, unruly_parser};

/// What a start says about a parser with these bytes and keys.
fn refusal(wasm: &[u8], keys: &str) -> String {
    let site = Site::with(Receiver::start());
    fs::write(site.path("own.wasm"), wasm).unwrap();
    site.configure("paths = ['logs/*']", &format!("[app.game.parser]\nuse = 'own.wasm'\n{keys}"));
    site.refusal()
}

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(test_plugin(name)).unwrap()
}

/// The 0.1.0 parser, with its interfaces renamed to another version.
fn with_version(version: &[u8; 6]) -> Vec<u8> {
    let mut wasm = bytes_of("liar");
    for at in memchr::memmem::find_iter(&wasm.clone(), b"@0.1.0") {
        wasm[at..at + version.len()].copy_from_slice(version);
    }
    wasm
}

#[test]
fn a_file_that_is_no_parser_gets_a_message_that_says_why() {
    let cases: [(&[u8], &str); 7] = [
        (b"#!/bin/sh", "it is no WebAssembly at all"),
        (b"\0asm\x01\0\0\0", "it is a core module"),
        (b"\0asm\x0d\0\x01\0", "nor any edgebus plugin"),
        (&bytes_of("liar")[..1000], "not a usable WebAssembly component"),
        (&bytes_of("old_sink"), "not a parser: its kind is sink"),
        (&with_version(b"@0.2.0"), "built for version 0.2.0 of the contract"),
        (&with_version(b"@0.1.9"), "built for version 0.1.9 of the contract"),
    ];
    for (wasm, message) in cases {
        let said = refusal(wasm, "");
        assert!(said.contains(message) && said.contains("use = 'own.wasm'"), "{said}");
    }
}

#[test]
fn a_mistake_in_the_settings_is_shown_at_its_line() {
    let said = refusal(&bytes_of("unruly"), "always_trp = true");
    assert!(said.contains("edgebus.toml:10") && said.contains("did you mean `always_trap`?"), "{said}");
}

#[test]
fn a_pinned_plugin_loads_only_while_it_is_the_same_file() {
    let site = Site::with(Receiver::start());
    fs::copy(test_plugin("unruly"), site.path("own.wasm")).unwrap();
    let inspected = plugin_command(&site.path(""), &["inspect", "own.wasm"]).text;
    let pin = inspected.lines().find_map(|line| line.strip_prefix("sha256")).unwrap().trim();
    site.configure("paths = ['logs/*']", &format!("[app.game.parser]\nuse = 'own.wasm'\nsha256 = '{pin}'"));
    let collector = site.start();

    fs::copy(test_plugin("liar"), site.path("own.wasm")).unwrap();
    site.run("reload").says(1, &["is not the file that `sha256` pins", "the config in force stays"]);
    site.append("a.log", 0..10);
    site.expect(collector, 0..10);
    assert!(site.refusal().contains("is not the file that `sha256` pins"));
}

#[test]
fn a_sink_built_for_the_first_contract_delivers() {
    let (site, old) = (Site::with(Receiver::start()), Receiver::start());
    let table = format!("[app.game.sink.old]\nuse = '{}'\nurl = '{}'", test_plugin("old_sink").display(), old.url());
    site.configure("paths = ['logs/*']", &table);
    site.append("a.log", 0..250);
    site.run("preview").says(0, &["sink old"]);
    site.run("run --once").says(0, &[]);
    assert_eq!(old.seqs(), Vec::from_iter(0..250));
}

#[test]
fn appids_share_a_plugins_code_and_not_its_state() {
    let others = unruly_parser("").replace("app.game", "app.other");
    let (site, other) = beside_another_appid(&format!("te_format = false\n{}{others}", unruly_parser("")));
    let config = fs::read_to_string(site.path("edgebus.toml")).unwrap();
    site.write_config("edgebus.toml", &config.replace("[app.other.source", "te_format = false\n[app.other.source"));
    site.write("game.log", "count\ncount\ncount\n");
    let _collector = site.start();
    site.await_count(3);
    site.write("other.log", "count\ncount\n");
    assert!(eventually(|| other.count() == 2));
    assert_eq!((site.receiver.seqs(), other.seqs()), (vec![1, 2, 3], vec![1, 2]));
    // The parser and the receiver sink, once each.
    assert_eq!(fs::read_dir(site.path("edgebus-data/cache")).unwrap().count(), 2);
}

#[test]
fn damaged_compiled_code_is_compiled_again_and_never_run() {
    let site = Site::tailing("*");
    site.start().stop();
    for entry in fs::read_dir(site.path("edgebus-data/cache")).unwrap() {
        let (path, mut code) = entry.map(|entry| (entry.path(), fs::read(entry.path()).unwrap())).unwrap();
        code[5000..50_000].fill(0xcc);
        fs::write(path, code).unwrap();
    }
    site.append("a.log", 0..10);
    site.expect(site.start(), 0..10);
}
