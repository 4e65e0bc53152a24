//! Line ends, encodings and records of several lines.

use base64::prelude::{BASE64_STANDARD, Engine};
use edgebus_tests::pause_ms;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event};

fn plain_text(source: &str) -> Site {
    let site = Site::with(Receiver::start());
    site.configure(&format!("paths = ['logs/*']\n{source}"), "te_format = false\n[app.game.parser]\nuse = 'raw'");
    site
}

fn messages(site: &Site) -> Vec<String> {
    site.receiver.values().iter().map(|value| value["message"].as_str().unwrap().to_owned()).collect()
}

fn trace(name: &str) -> String {
    format!(
        "12:00 ERROR {name} failed\njava.lang.IllegalStateException: {name}\n\tat a.{name}.run(A.java:1)\nCaused by: java.io.IOException\n\t... 3 more"
    )
}

#[test]
fn f12_a_byte_order_mark_crlf_and_empty_lines_change_nothing() {
    let site = Site::tailing("*");
    site.write("a.log", format!("\u{feff}{}\n \n{}", event(0), event(1)).replace('\n', "\r\n"));
    site.expect(site.start(), 0..2);
    assert!(site.receiver.records()[0].starts_with(event(0).trim_end().strip_suffix('}').unwrap()));
    assert_eq!(site.dead_letters("intake").len(), 0);
}

#[test]
fn f13_utf16_that_grows_in_odd_pieces_decodes_across_a_restart() {
    let (site, lines) = (plain_text(""), ["深圳 \u{10a}\u{a0d}", "😀 two", "three"]);
    let bytes: Vec<u8> =
        format!("\u{feff}{}\r\n", lines.join("\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut collector = site.start();
    for (index, piece) in [&bytes[..1], &bytes[1..15], &bytes[15..19], &bytes[19..]].into_iter().enumerate() {
        site.write("a.log", piece);
        pause_ms(300);
        if index == 2 {
            collector.stop();
            collector = site.start();
        }
    }
    site.finish(collector, 3);
    assert_eq!(messages(&site), lines);
}

#[test]
fn f14_a_declared_encoding_arrives_as_utf8() {
    let site = plain_text("encoding = 'GBK'");
    // The second byte of the last character is a backslash.
    site.write("a.log", encoding_rs::GBK.encode("用户 login 成功 玕\n").0);
    site.finish(site.start(), 1);
    assert_eq!(messages(&site), ["用户 login 成功 玕"]);
}

#[test]
fn f15_raw_replaces_and_counts_a_stray_byte() {
    let site = plain_text("");
    site.write("a.log", b"caf\xe9 \xc3\xa9\n");
    let log = site.finish(site.start(), 1);
    assert_eq!(messages(&site), ["caf\u{fffd} é"]);
    assert!(log.contains("in all, 1 invalid bytes replaced"), "{log}");
}

#[test]
fn f15_a_structured_parser_sets_such_a_line_aside_with_its_bytes() {
    for (source, bad) in [("", &b"{\"city\":\"Z\xfcrich\"}"[..]), ("encoding = 'gbk'", b"{\"a\":\"\xd3\xc3\x81 \"}")] {
        let site = Site::with(Receiver::start());
        site.configure(&format!("paths = ['logs/*']\n{source}"), "");
        site.write("a.log", [bad, b"\n", event(0).as_bytes()].concat());
        site.expect(site.start(), 0..1);
        let letter = &site.dead_letters("intake")[0];
        assert_eq!(BASE64_STANDARD.decode(letter["record_base64"].as_str().unwrap()).unwrap(), bad);
        assert!(letter["reason"].as_str().unwrap().contains("`encoding`"), "{letter}");
    }
}

#[test]
fn f16_a_last_stack_trace_arrives_whole_after_the_timeout() {
    let site = plain_text("multiline = 'java'\nmultiline_timeout = '500ms'");
    let collector = site.start();
    site.write("a.log", format!("11:59 INFO up\n{}\n", trace("A")));
    site.finish(collector, 2);
    assert_eq!(messages(&site), ["11:59 INFO up", &trace("A")]);
}

#[test]
fn f16_a_last_stack_trace_arrives_whole_on_a_clean_exit() {
    let site = plain_text("multiline_start = '^\\d\\d:'\nmultiline_timeout = '1h'");
    site.write("a.log", format!("11:59 INFO up\n{}\n", trace("A")));
    let collector = site.start();
    site.await_count(1);
    pause_ms(300);
    assert_eq!(site.receiver.count(), 1);
    collector.stop();
    assert_eq!(messages(&site), ["11:59 INFO up", &trace("A")]);
}

#[test]
fn f17_traces_written_to_four_files_at_once_do_not_mix() {
    let (site, names) = (plain_text("multiline = 'java'\nmultiline_timeout = '1h'"), ["A", "B", "C", "D"]);
    let collector = site.start();
    for line in 0..trace("A").lines().count() {
        names.iter().for_each(|name| {
            site.write(
                &format!("worker-{}.log", name.as_bytes()[0]),
                trace(name).lines().nth(line).unwrap().to_owned() + "\n",
            )
        });
        pause_ms(150);
    }
    collector.stop();
    let mut arrived = messages(&site);
    arrived.sort();
    assert_eq!(arrived, names.map(trace));
}
