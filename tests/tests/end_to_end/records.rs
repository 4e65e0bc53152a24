//! What happens to single records: good, bad and giant.

use std::collections::BTreeSet;

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event, events, sink};
use edgebus_tests::workload::Workload;
use edgebus_tests::{eventually, pause_ms};
use serde_json::{Value, json};

#[test]
fn values_arrive_as_written_with_the_label_spliced_in() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", "[[app.game.enricher]]\nuse = 'labels'\nlabels = { site = 'edge7' }");
    let mut text = Vec::new();
    Workload::new(true).write(&mut text, 3000).unwrap();
    let text = String::from_utf8(text).unwrap().replacen(
        "\"level\"",
        r#""big":123456789012345678901234567890,"f":1.10,"s":"\u00e9\/","level""#,
        1,
    );
    site.write("a.log", &text);
    site.finish(site.start(), 3000);
    let expected: Vec<_> = text.lines().map(|line| line.replace("{\"seq\"", "{\"site\":\"edge7\",\"seq\"")).collect();
    assert!(site.receiver.records() == expected);
}

/// The plugins' vector code runs only in WebAssembly, so this is where it meets `serde_json`.
#[test]
fn the_json_parser_agrees_with_serde_json_on_damaged_records() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", "te_format = false");
    let (mut text, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    Workload::new(false).write(&mut text, 20_000).unwrap();
    let damage = |line: &[u8]| {
        let (mut line, at) = (line.to_vec(), random.usize(1..line.len() - 1));
        match random.u8(..4) {
            0 => line[at] = random.u8(14..),
            1 => line.insert(at, random.choice(*br#"{}[]",:\-.e0u "#).unwrap()),
            2 => _ = line.remove(at),
            _ => _ = line.drain(at..random.usize(at..line.len())),
        }
        line
    };
    let lines: Vec<_> = text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(damage).collect();
    site.write("a.log", [b"{}\n", &lines.join(&b'\n')[..], b"\n"].concat());
    let valid = lines.iter().filter(|line| serde_json::from_slice::<&serde_json::value::RawValue>(line).is_ok());
    let expected: Vec<_> = ["{}"].into_iter().chain(valid.map(|line| str::from_utf8(line).unwrap())).collect();
    assert!((5000..15_000).contains(&expected.len()));
    site.finish(site.start(), expected.len());
    assert!(site.receiver.records() == expected);
    assert_eq!(site.dead_letters("intake").len(), 1 + lines.len() - expected.len());
}

#[test]
fn bad_lines_go_to_dead_letters_with_file_offset_and_reason() {
    let site = Site::tailing("*");
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(128), "]".repeat(128));
    let unnamed = event(9).trim_end().replace("login", "log in");
    let cases =
        [("intake", "{\"a\":NaN}", "NaN"), ("intake", &deep, "deeper than 128"), ("sink-te", &unnamed, "#event_name")];
    let mut offsets = Vec::new();
    for ((_, line, _), seq) in cases.iter().zip(0..) {
        site.write("a.log", event(seq));
        offsets.push(site.log("a.log").metadata().unwrap().len());
        site.write("a.log", format!("{line}\n"));
    }
    site.expect(site.start(), 0..3);
    let letters = [site.dead_letters("intake"), site.dead_letters("sink-te")].concat();
    assert_eq!(letters.len(), cases.len());
    for ((letter, (_, line, reason)), offset) in letters.iter().zip(cases).zip(offsets) {
        assert_eq!(
            [&letter["record"], &letter["offset"], &letter["file"]],
            [&json!(line), &json!(offset), &json!(site.log("a.log"))]
        );
        assert!(letter["reason"].as_str().unwrap().contains(reason), "{letter}");
    }
}

#[test]
fn many_bad_lines_make_few_log_lines() {
    let site = Site::tailing("*");
    site.write("a.log", events(0..3000).replace('\n', "\nbad\n"));
    let log = site.expect(site.start(), 0..3000);
    assert_eq!(site.dead_letters("intake").len(), 3000);
    assert!(log.lines().count() < 12 && log.contains("2995 more records were set aside"), "{log}");
}

#[test]
fn a_line_past_the_limit_is_set_aside_whole_in_constant_memory() {
    let site = Site::tailing("*");
    let padded = |seq, bytes: usize| {
        event(seq).replace("}}", &format!(",\"pad\":\"{}\"}}}}", "x".repeat(bytes - event(seq).len() - 8)))
    };
    let (fits, over, giant) = (padded(0, 1 << 20), padded(7, (1 << 20) + 1), "深".repeat(14_000_000));
    assert_eq!(fits.trim_end().len(), 1 << 20);
    site.write("a.log", format!("{fits}{over}{giant}\n{}", event(1)));
    let collector = site.start();
    site.await_count(2);
    assert!(collector.peak_rss_kib() < 32 << 10, "{} KiB", collector.peak_rss_kib());
    site.expect(collector, 0..2);
    let letters = site.dead_letters("intake");
    let part = |letter: &Value| {
        letter["record"].as_str().unwrap().to_owned() + if letter["continues"] == true { "" } else { "\n" }
    };
    assert!(letters.iter().map(part).collect::<String>() == format!("{over}{giant}\n"));
    assert!(letters[0]["reason"].as_str().unwrap().contains("longer than 1048576 bytes"));
}

#[test]
fn memory_taken_for_a_giant_record_is_given_back() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']\nmax_record_size = '16MiB'", "");
    site.append("a.log", 0..1);
    let collector = site.start();
    site.await_count(1);
    let before = collector.rss_kib();
    site.write("a.log", event(1).replace("}}", &format!(",\"pad\":\"{}\"}}}}", "x".repeat(12 << 20))));
    site.await_count(2);
    assert!(eventually(|| collector.rss_kib() < before + 3000), "from {before} to {} KiB", collector.rss_kib());
}

#[test]
fn a_record_that_breaks_tes_rules_still_reaches_the_other_sinks() {
    let (site, other) = (Site::with(Receiver::start()), Receiver::start());
    site.configure("paths = ['logs/*']", &(sink("plain", &other) + "te_format = false"));
    site.write("a.log", format!("{{\"seq\":1}}\n{}", event(0)));
    site.expect(site.start(), 0..1);
    assert_eq!(other.records(), ["{\"seq\":1}", event(0).trim_end()]);
    assert_eq!((site.dead_letters("sink-te").len(), site.dead_letters("sink-plain").len()), (1, 0));
}

#[test]
fn equal_lines_get_different_uuids() {
    let site = Site::tailing("*");
    site.write("a.log", event(0).repeat(500));
    site.finish(site.start(), 500);
    let uuids: BTreeSet<_> =
        site.receiver.values().iter().map(|value| value["#uuid"].as_str().unwrap().to_owned()).collect();
    assert_eq!(uuids.len(), 500);
    assert!(uuids.iter().all(|uuid| uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && uuid.as_bytes()[14] == b'4'));
}

#[test]
fn a_source_whose_first_records_all_fail_pauses_until_its_config_changes() {
    let site = Site::tailing("*");
    (0..3).for_each(|file| site.write(&format!("{file}.log"), format!("{file} {}\n", "text ".repeat(90)).repeat(400)));
    let collector = site.start();
    collector.await_log("source logs is paused: its first 1000 records all fail");
    collector.stop();
    assert_eq!(site.dead_letters("intake").len(), 0);
    site.configure("paths = ['logs/*']", "te_format = false\n[app.game.parser]\nuse = 'raw'");
    site.finish(site.start(), 1200);
}

#[test]
fn resume_overrides_that_pause() {
    let site = Site::tailing("*");
    site.write("a.log", "text\n".repeat(1000) + &event(0));
    let collector = site.start();
    collector.await_log("is paused");
    pause_ms(300);
    assert_eq!(site.receiver.count(), 0);
    assert!(site.command("resume").output().unwrap().status.success());
    site.expect(collector, 0..1);
    assert_eq!(site.dead_letters("intake").len(), 1000);
}

#[test]
fn one_record_fewer_is_no_reason_to_pause() {
    let site = Site::tailing("*");
    site.write("a.log", format!("{}\n", "text ".repeat(90)).repeat(999) + &event(0));
    site.expect(site.start(), 0..1);
    assert_eq!(site.dead_letters("intake").len(), 999);
}
