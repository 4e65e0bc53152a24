//! A plugin's faults stay where they start.

use std::fs;
use std::path::Path;

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event, events, sink};

pub fn unruly_parser(limits: &str) -> String {
    let folder = std::env::var_os("EDGEBUS_TEST_PLUGINS").expect("run this through `cargo xtask test`");
    format!("[app.game.parser]\nuse = '{}'\n{limits}\n", Path::new(&folder).join("unruly.wasm").display())
}

#[test]
fn a_record_that_traps_spins_or_hoards_is_set_aside_and_the_others_flow() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", &unruly_parser("time_limit = '250ms'\nmemory_limit = '8MiB'"));
    site.write("a.log", format!("{}trap\n{}spin\nhoard\nflood\n{}", event(0), event(1), event(2)));
    let log = site.expect(site.start(), 0..3);
    let letters = site.dead_letters("intake");
    assert_eq!(letters.len(), 3);
    for (letter, (record, reason)) in
        letters.iter().zip([("trap", "unreachable"), ("spin", "`time_limit`"), ("hoard", "`memory_limit`")])
    {
        assert!(letter["record"] == record && letter["reason"].as_str().unwrap().contains(reason), "{letter}");
    }
    assert!(log.lines().count() < 20, "{log}");
}

#[test]
fn a_spinning_plugin_stalls_no_other_appid() {
    let site = Site::with(Receiver::start());
    let other =
        sink("te", &site.receiver).replace("game", "other") + "[app.other.source.logs]\npaths = ['logs/other.log']";
    site.configure("paths = ['logs/game.log']", &(unruly_parser("time_limit = '1h'") + &other));
    site.write("game.log", "spin\n");
    let _collector = site.start();
    for round in 1..4 {
        site.write("other.log", events(0..10));
        site.await_count(10 * round);
    }
    assert!(site.receiver.requests().iter().all(|request| request.head.header("appid") == "other"));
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
