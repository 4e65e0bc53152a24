use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn records(rules: &TextRules, input: &[u8], more: More) -> Vec<String> {
    let lines = Cutter::new(rules, input).cut(input, more);
    lines.records.iter().map(|record| String::from_utf8_lossy(record).into_owned()).collect()
}

/// Each of `expected` is a record. Joined, they must come apart again.
#[track_caller]
fn check_joining(multiline: Multiline, expected: &[&str]) {
    let rules = TextRules { multiline: Some(multiline), ..TextRules::default() };
    let input = expected.join("\n") + "\n";
    assert_eq!(records(&rules, input.as_bytes(), More::NoMoreLines), expected);
    assert_eq!(records(&rules, input.as_bytes(), More::Anything), expected[..expected.len() - 1]);
}

#[test]
fn a_last_line_waits_for_its_line_end() {
    let rules = TextRules::default();
    assert_eq!(records(&rules, b"\xef\xbb\xbfa\r\n\r\n\nb\nc", More::NoMoreLines), ["a", "b"]);
    assert_eq!(records(&rules, b"b\nc", More::Nothing), ["b", "c"]);
}

#[test]
fn java_traces_join_their_log_line() {
    let trace = "12:00 ERROR failed\njava.lang.IllegalStateException: no\n\tat a.B.c(B.java:1)\n\
                 Caused by: java.io.IOException\n\t... 3 more";
    check_joining(Multiline::Java, &["12:00 INFO up", trace, "Exception in thread \"main\" a.B\n\tat x", "INFO: done"]);
}

#[test]
fn python_tracebacks_join_their_log_line() {
    let trace = "ERROR:root:failed\nTraceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nKeyError: 'k'\n\n\
                 During handling of the above exception, another exception occurred:\n\n\
                 Traceback (most recent call last):\n  File \"a.py\", line 3\napp.Stop";
    check_joining(Multiline::Python, &["INFO:root:up\n  indented", "INFO:root:again", trace, "INFO:root:done"]);
}

#[test]
fn a_start_pattern_opens_each_record() {
    check_joining(Multiline::start(r"^\d{4}-").unwrap(), &["stray", "2026-01 a\nb\n\nc", "2026-02 d"]);
    check_joining(Multiline::start("^[错警]").unwrap(), &["错 a\n是", "警 b"]);
}

#[test]
fn joining_stops_at_the_size_limit_and_loses_nothing() {
    let rules = TextRules { multiline: Some(Multiline::Java), record_bytes_max: 5, ..TextRules::default() };
    assert_eq!(records(&rules, b"a\n b\n c\n d\n", More::Nothing), ["a\n b", " c\n d"]);
}

fn csv() -> TextRules {
    TextRules { quoted_separator: Some(",".to_owned()), ..TextRules::default() }
}

#[test]
fn a_quoted_field_holds_line_ends() {
    let rows = ["1,\"a\n\nb\"\"\n\",x", "2,5\" disk", "\"c\nd\", \"e\nf\"", "3,\"\""];
    assert_eq!(records(&csv(), (rows.join("\n") + "\n").replace('\n', "\r\n").as_bytes(), More::Anything), rows);
    assert_eq!(records(&csv(), b"1\n\"a\nb\"", More::NoMoreLines), ["1"]);
    assert_eq!(records(&csv(), b"1\n\"a\nb\"", More::Nothing), ["1", "\"a\nb\""]);
}

#[test]
fn a_stray_quote_costs_only_its_own_line() {
    assert_eq!(records(&csv(), b"1,\"a\n2,b\n3,\"c\"\n", More::Anything), ["1,\"a", "2,b", "3,\"c\""]);
    assert_eq!(records(&csv(), b"1,\"a\n2,b\n", More::Anything), [""; 0]);
    assert_eq!(records(&csv(), b"1,\"a\n2,b\n", More::NoMoreLines), ["1,\"a", "2,b"]);
    let short = TextRules { record_bytes_max: 9, ..csv() };
    assert_eq!(records(&short, b"1,\"a\n2,b\n3,c\n", More::Anything), ["1,\"a", "2,b", "3,c"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// U+010A and U+0A0D hold the bytes of line ends in UTF-16.
    #[test]
    fn records_do_not_depend_on_how_the_file_grows(text in "[a \",深\u{10a}\u{a0d}\n]{0,60}", step in 1..9usize, form in 0..4, join: bool) {
        let crlf = text.replace('\n', "\r\n");
        let marked = format!("\u{feff}{crlf}");
        let input: Vec<u8> = match form {
            0 => text.clone().into_bytes(),
            1 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            2 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => encoding_rs::GB18030.encode(&crlf).0.into_owned(),
        };
        let plain = TextRules { multiline: join.then_some(Multiline::Java), ..csv() };
        let rules = TextRules { encoding: if form == 3 { encoding_rs::GB18030 } else { UTF_8 }, ..plain.clone() };
        let (mut found, mut offset) = (Vec::new(), 0);
        for size in (0..input.len()).step_by(step).chain([input.len()]) {
            let more = if size == input.len() { More::Nothing } else { More::Anything };
            let lines = Cutter::new(&rules, &input).cut(&input[offset..size], more);
            found.extend(lines.records.iter().map(|record| String::from_utf8(record.to_vec()).unwrap()));
            offset += lines.consumed;
        }
        prop_assert_eq!(offset, input.len());
        prop_assert_eq!(found, records(&plain, text.as_bytes(), More::Nothing));
    }
}
