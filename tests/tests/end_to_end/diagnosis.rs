//! A new user's mistakes, and the command that names each.

use edgebus_tests::installation::Installation;
use edgebus_tests::site::{Ran, event, events};

#[track_caller]
fn names(ran: Ran, cause: &str) {
    assert!(ran.problems().iter().any(|line| line.contains(cause)), "no problem names {cause:?} in\n{}", ran.text);
}

#[test]
fn a_wrong_path_is_named() {
    let logbus = Installation::unpack();
    logbus.site.append("game/a.log", 0..1);
    for (pattern, cause) in [
        ("../logs/gmae/x/*.log", "gmae *"),
        ("../logs/game/*.json", "names like a.log"),
        ("../logs/game", "it is a folder"),
    ] {
        logbus.configure(&format!("TAIL_FILE={pattern}"));
        for command in ["env", "preview", "status"] {
            names(logbus.logbus(command), cause);
        }
    }
    logbus.logbus("-path none.log").says(1, &["cannot read none.log"]);
}

#[test]
fn a_wrong_appid_or_url_is_named() {
    let logbus = Installation::unpack();
    let (site, url) = (&logbus.site, logbus.site.receiver.url());
    site.append("a.log", 0..1);
    let mistakes = [
        ("APPID=unknown-game".to_owned(), "does not know this APPID"),
        (format!("PUSH_URL={}", url.replace("logbus", "lgobus")), "404; check the URL"),
        (format!("PUSH_URL={}", url.replace("http", "https")), "does this port speak TLS?"),
        ("PUSH_URL=http://127.0.0.1:1/logbus".to_owned(), "cannot connect"),
    ];
    for (line, cause) in mistakes {
        logbus.configure(&line);
        names(logbus.logbus("server").says(1, &[]), cause);
        logbus.logbus("restart").says(0, &[]);
        site.await_status(|status| {
            status["apps"][0]["problems"][0].as_str().is_some_and(|problem| problem.contains(cause))
        });
        names(logbus.logbus("status").says(0, &["1 record waiting"]), cause);
    }
    logbus.logbus(&format!("server -url {url}")).says(0, &["takes uploads"]);
    logbus.logbus("server -url receiver/logbus").says(1, &["not a usable URL"]);
    assert_eq!(site.receiver.count(), 0);
}

#[test]
fn a_wrong_pattern_or_schema_is_named() {
    let logbus = Installation::unpack();
    logbus.site.write("a.log", "a1,2026-03-14 09:00:00,seven\n".repeat(1500));
    let columns = "SCHEMA=#account_id string,#time date,level";
    let mistakes = [
        (format!("PARSE_TYPE=csv\n{columns} string"), "#type is missing"),
        (format!("PARSE_TYPE=csv\n{columns} integre"), "integre"),
        (format!("PARSE_TYPE=regex\n{columns} string\nFORMAT_REGEX=(.*),(.*"), "group"),
        (format!("PARSE_TYPE=regex\n{columns} string\nFORMAT_REGEX=^(.*);(.*);(.*)$"), "does not match"),
        (format!("PARSE_TYPE=csv\n{columns} int"), "level"),
    ];
    for (lines, cause) in mistakes {
        logbus.configure(&lines);
        names(logbus.logbus("env").says(1, &[]), cause);
        logbus.logbus("preview").says(1, &[cause]);
    }
    logbus.logbus("start").says(0, &[]);
    logbus.site.await_status(|status| status["apps"][0]["problems"][0].is_string());
    names(logbus.logbus("status"), "level");
}

#[test]
fn a_named_file_is_tried_as_the_appid_that_reads_it() {
    let logbus = Installation::unpack();
    logbus.configure("APPID=one,two\nTAIL_FILE=../logs/a*,../logs/b*");
    logbus.site.append("b.log", 0..1);
    assert!(!logbus.logbus("-path b.log").says(0, &["APPID two"]).text.contains("APPID one"));
}

#[test]
fn a_preview_shows_what_is_then_sent_and_moves_nothing() {
    let logbus = Installation::unpack();
    let site = &logbus.site;
    logbus.configure("LABELS=site e7\nIS_ADD_UUID=false\nCOMPRESS_FORMAT=gzip");
    site.write("a.log", events(0..5000) + "{cut\n" + event(5000).trim_end());
    let preview =
        logbus.logbus("-path a.log").says(1, &["5,002 records: 1 would be set aside", "{cut", "compress: gzip"]);
    logbus.logbus("run --once").says(1, &["delivered 5,001 records", "1 record set aside"]);
    assert_eq!(site.receiver.seqs(), Vec::from_iter(0..5001));
    assert!(preview.text.contains(&format!("[{}]", site.receiver.records()[2])), "{}", preview.text);
}
