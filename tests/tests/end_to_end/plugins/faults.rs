//! A plugin's faults stay where they start.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, assert_same, event, events};
use edgebus_tests::{eventually, pause_ms};

use super::{beside_another_appid, parser, test_plugin, unruly_parser};

/// `game` gets each faulty line between two good ones, while `other` is written to all the time. Each must be set
/// aside for its reason, unless that is empty, and all else must arrive. Gives the log.
#[track_caller]
fn check(parser: &str, faults: &[(&str, &str)]) -> String {
    let ((site, other), is_over) = (beside_another_appid(parser), AtomicBool::new(false));
    let (collector, good) = (site.start(), faults.len() as u64 + 1);
    let written = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut written = 0;
            while written == 0 || !is_over.load(Ordering::Relaxed) {
                site.append("other.log", written..written + 10);
                written += 10;
                pause_ms(10);
            }
            written
        });
        let lines: String = faults.iter().zip(1..).map(|((line, _), seq)| format!("{line}\n{}", event(seq))).collect();
        site.write("game.log", event(0) + &lines);
        eventually(|| site.receiver.count() as u64 >= good);
        is_over.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    eventually(|| other.count() as u64 >= written);
    let log = site.expect(collector, 0..good);
    assert_same(&other.seqs(), &Vec::from_iter(0..written), &log);

    let (letters, expected) = (site.dead_letters("intake"), faults.iter().filter(|(_, reason)| !reason.is_empty()));
    assert_eq!(letters.len(), expected.clone().count(), "{letters:?}");
    for (letter, (line, reason)) in letters.iter().zip(expected) {
        assert!(letter["record"] == *line && letter["reason"].as_str().unwrap().contains(reason), "{letter}");
    }
    log
}

#[test]
fn a_panic_is_set_aside_with_its_message_and_backtrace() {
    check(&unruly_parser(""), &[("trap", "asked to\" (in edgebus_unruly::antics::trap < ")]);
}

#[test]
fn a_plugin_that_spins_fails_alone() {
    check(&unruly_parser("time_limit = '250ms'"), &[("spin", "`time_limit` of 250ms")]);
}

#[test]
fn a_plugin_that_hoards_memory_fails_alone() {
    check(&unruly_parser(""), &[("hoard", "`memory_limit` of 67108864 bytes")]);
    check(&unruly_parser("memory_limit = '8MiB'"), &[("hoard", "`memory_limit` of 8388608 bytes")]);
}

#[test]
fn a_leak_is_not_blamed_on_the_record_that_meets_the_limit() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", &format!("te_format = false\n{}", unruly_parser("memory_limit = '8MiB'")));
    site.write("a.log", "leak\n".repeat(4));
    site.finish(site.start(), 4);
}

#[test]
fn a_plugin_that_overflows_its_stack_fails_alone() {
    check(
        &unruly_parser(""),
        &[
            ("recurse", "call stack exhausted (in edgebus_unruly::antics::recurse"),
            ("recurse with buffers", "out of bounds"),
        ],
    );
}

#[test]
fn a_plugin_that_floods_the_log_is_cut_to_its_rate() {
    for (keys, shown) in [("", 5), ("log_limit = 40", 40)] {
        let log = check(&unruly_parser(keys), &[("flood", "")]);
        assert_eq!(log.matches("parser: flood").count(), shown, "{log}");
        assert!(log.contains(&format!("{} more messages from the parser", 10_000 - shown)), "{log}");
    }
}

#[test]
fn output_past_the_cap_is_refused() {
    check(&unruly_parser("output_limit = '512KiB'"), &[("swell", "`output_limit` of 524288 bytes")]);
}

#[test]
fn a_record_that_is_no_json_object_never_reaches_the_buffer() {
    let records = ["not json", "[1]", r#"{"a":1},{"b":2}"#, r#"{"a":"#];
    check(&unruly_parser(""), &records.map(|record| (record, "breaks the contract")));
}

#[test]
fn a_plugin_that_returns_inconsistent_columns_fails_alone() {
    let lies = [
        "end beyond the data",
        "data beyond the ends",
        "too few inputs",
        "unknown input",
        "too many times",
        "unknown reject",
        "kept and rejected",
    ];
    let lines = lies.map(|lie| format!("{{\"lie\":\"{lie}\"}}"));
    check(&parser("liar", ""), &lines.each_ref().map(|line| (line.as_str(), "columns that do not fit together")));
}

#[test]
fn a_plugin_that_exits_or_sleeps_through_wasi_is_stopped() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", &format!("te_format = false\n{}", parser("prober", "time_limit = '250ms'")));
    site.write("a.log", "exit\nsleep\nprobe\n");
    site.finish(site.start(), 1);
    let reasons: Vec<_> = site.dead_letters("intake").iter().map(|letter| letter["reason"].to_string()).collect();
    assert!(reasons[0].contains("it ended itself") && reasons[0].contains("the cause | its place"), "{reasons:?}");
    assert!(reasons[1].contains("`time_limit`"), "{reasons:?}");
}

#[test]
fn a_record_on_which_a_sink_fails_is_set_aside_for_that_sink_alone() {
    let own = format!("use = '{}'\nconnect = [0, 0]\ntime_limit = '250ms'", test_plugin("dialler").display());
    let (site, other) = beside_another_appid(&format!("te_format = false\n[app.game.sink.own]\n{own}"));
    let faults = [("trap", "asked to"), ("spin", "`time_limit`"), ("hoard", "`memory_limit`"), ("recurse", "stack")];
    let lines = faults.iter().zip(1..).map(|((order, _), seq)| format!("{{\"do\":\"{order}\"}}\n{}", event(seq)));
    site.write("game.log", event(0) + &String::from_iter(lines));
    site.append("other.log", 0..100);
    let collector = site.start();
    assert!(eventually(|| site.dead_letters("sink-own").len() == faults.len() && other.count() == 100));
    site.finish(collector, 2 * faults.len() + 1);
    let letters = site.dead_letters("sink-own");
    for (order, reason) in faults {
        let says = |letter: &serde_json::Value, key: &str, text| letter[key].as_str().unwrap().contains(text);
        assert!(
            letters.iter().any(|letter| says(letter, "record", order) && says(letter, "reason", reason)),
            "{letters:?}"
        );
    }
}

#[test]
fn a_spinning_plugin_stalls_no_other_appid() {
    let (site, other) = beside_another_appid(&unruly_parser("time_limit = '1h'"));
    site.write("game.log", "spin\n");
    let _collector = site.start();
    for round in 1..4 {
        site.append("other.log", 0..10);
        assert!(eventually(|| other.count() == 10 * round));
    }
    assert_eq!(site.receiver.count(), 0);
}

#[test]
fn a_plugin_that_fails_on_everything_pauses_until_reload_swaps_it() {
    let (site, other) = beside_another_appid("[app.game.parser]\nuse = 'own.wasm'\nalways_trap = true");
    fs::copy(test_plugin("unruly"), site.path("own.wasm")).unwrap();
    site.write("game.log", events(0..3000));
    let collector = site.start();
    site.await_status(|status| status["apps"][0]["problems"].to_string().contains("the parser fails on every record"));
    site.append("other.log", 0..10);
    assert!(eventually(|| other.count() == 10));

    // Only the file changes. This parser ignores its settings.
    fs::copy(test_plugin("liar"), site.path("own.wasm")).unwrap();
    site.run("reload").says(0, &["game"]);
    site.await_count(1);
    site.await_status(|status| status["apps"][0]["problems"] == serde_json::json!([]));
    site.run("dead-letters replay");
    site.expect_unordered(collector, 0..3000);
}
