//! Replaying and purging dead letters, and backlogs that have lost their APPID or sink.

use std::collections::BTreeSet;

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event, events, sink};
use edgebus_tests::{pause_ms, short_or_full};

const LOGS: &str = "paths = ['logs/*']";

#[test]
fn a_letter_returns_only_to_the_sink_that_refused_it_under_its_first_id() {
    let (site, lake) = (Site::with(Receiver::start()), Receiver::start());
    let lake_sink = sink("lake", &lake) + "te_format = false\n";
    site.configure(LOGS, &lake_sink);
    site.write("a.log", event(0) + "{\"seq\":1}\n" + &event(2));
    let collector = site.start();
    site.await_count(2);
    let id = site.dead_letters("sink-te")[0]["id"].as_str().unwrap().to_owned();
    site.run("dead-letters list --stage sink")
        .says(0, &[&id, "sink te: breaks TE's rules", "{\"seq\":1}", "1 dead letter"]);

    // Unmended, it comes back as a letter.
    site.run("dead-letters replay").says(0, &["1 record replayed"]);
    site.await_status(|status| {
        status["apps"][0]["set_aside_records"] == 1 && status["apps"][0]["dead_letters"]["count"] == 1
    });
    site.configure(LOGS, &format!("te_format = false\nadd_uuid = true\n{lake_sink}"));
    site.run("reload").says(0, &["restarted"]);
    site.run("dead-letters replay game").says(0, &["1 record replayed"]);
    site.append("a.log", 3..4);
    site.expect(collector, [0, 2, 1, 3]);
    assert_eq!(site.receiver.values()[2]["#uuid"].as_str().unwrap().replace('-', ""), id);
    assert_eq!(lake.seqs(), [0, 1, 2, 3]);
    site.run("dead-letters list").says(0, &["0 dead letters"]);
}

#[test]
fn a_mended_encoding_or_size_limit_lets_letters_through() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']\nmax_record_size = 1000", "");
    let long = event(2).replace("}}", &format!(",\"pad\":\"{}\"}}}}", "x".repeat(300_000)));
    let gbk = encoding_rs::GBK.encode(&event(1).replace("a1", "深圳")).0.into_owned();
    site.write("a.log", [event(0).as_bytes(), &gbk, long.as_bytes(), b"hopeless\n"].concat());
    site.run("run --once").says(1, &["set aside"]);
    site.run("dead-letters replay").says(1, &["2 set aside again", "1 left"]);
    site.run("dead-letters list").says(0, &["3 dead letters"]);

    site.configure("paths = ['logs/*']\nencoding = 'gbk'", "");
    site.run("dead-letters replay").says(1, &["2 records replayed", "1 set aside again"]);
    site.run("run --once").says(0, &["delivered 2 records"]);
    let records = site.receiver.records();
    assert!(
        records.iter().any(|record| record.contains("深圳")) && records.iter().any(|record| record.len() > 300_000)
    );

    site.run("dead-letters purge").says(1, &["delete 1 dead letter for good"]);
    site.run("dead-letters purge --yes --stage parsers").says(2, &["a stage starts with one of"]);
    site.run("dead-letters purge --yes --stage route").says(0, &["0 dead letters deleted"]);
    site.run("dead-letters list --json").says(0, &[r#""record":"hopeless""#, r#""appid":"game""#]);
    site.run("dead-letters purge --yes --reason object").says(0, &["1 dead letter deleted"]);
    site.run("dead-letters list").says(0, &["0 dead letters"]);
}

#[test]
fn unix_a_long_line_is_replayed_whole_though_its_file_was_renamed_between_its_parts() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/a*']\nmax_record_size = '2KiB'", "");
    let (collector, line) = (site.start(), event(0).replace("}}", &format!(",\"text\":\"{}\"}}}}", "x".repeat(5000))));
    site.write("a.log", &line[..4000]);
    collector.await_log("longer than");
    site.rename("a.log", "a.log.1");
    pause_ms(1500);
    site.write("a.log.1", line[4000..].to_owned() + &event(1));
    site.expect(collector, [1]);
    let letters = site.dead_letters("intake");
    assert_ne!(letters[0]["file"], letters[letters.len() - 1]["file"]);

    site.configure("paths = ['logs/a*']", "");
    site.run("dead-letters replay").says(0, &["1 record replayed"]);
    site.expect(site.start(), [1, 0]);
}

#[test]
fn unix_kills_during_a_replay_lose_no_letter_and_change_no_id() {
    const COUNT: u64 = 60_000;
    let site = Site::with(Receiver::start());
    site.configure(LOGS, "");
    site.write("a.log", event(0) + &String::from_iter((1..COUNT).map(|seq| format!("seq {seq}\n"))));
    site.run("run --once").says(1, &["59,999 records set aside"]);
    site.configure(LOGS, "te_format = false\nadd_uuid = true\n[app.game.parser]\nuse = 'raw'");
    site.start().stop();
    for round in 0..short_or_full(8, 40) {
        let replay = site.launch(site.command("dead-letters").arg("replay"));
        pause_ms(15 + round * 3);
        replay.kill();
    }
    site.run("dead-letters replay").says(0, &[]);
    site.run("run --once").says(0, &[]);
    let sent: BTreeSet<_> = site.receiver.records().into_iter().collect();
    assert_eq!(sent.len() as u64, COUNT);
    assert_eq!(BTreeSet::from_iter(sent.iter().filter_map(|record| record.split('"').nth(3))).len() as u64, COUNT);
}

#[test]
fn a_renamed_sink_or_appid_keeps_its_backlog_until_it_is_moved_or_purged() {
    let site = Site::with(Receiver::start());
    let configure = |appid: &str, name: &str| {
        let config = format!("[app.game.source.logs]\n{LOGS}\n{}", sink(name, &site.receiver));
        site.write_config("edgebus.toml", &config.replace("app.game", &format!("app.{appid}")));
    };
    let buffer = |seqs| {
        site.receiver.go_down();
        site.write("a.log", events(seqs));
        site.run("run --once --patience 500ms").says(1, &["gave up", "503"]);
        site.receiver.come_up();
    };
    configure("game", "old");
    buffer(0..3);
    configure("game", "new");
    site.append("a.log", 3..5);
    site.run("run --once").says(0, &[]);
    site.run("status").says(3, &["3 records waiting, and it is not in the config"]);
    site.run("backlog move old new --appid game").says(0, &["3 undelivered records moved"]);
    site.run("run --once").says(0, &[]);
    assert_eq!(site.receiver.seqs(), [3, 4, 0, 1, 2]);

    buffer(5..7);
    configure("renamed", "new");
    site.run("status").says(3, &["APPID game is not in the config", "2 records waiting"]);
    site.run("backlog move game renamed").says(0, &["2 undelivered records moved"]);
    site.run("run --once").says(0, &["APPID renamed", "delivered 2 records"]);

    buffer(7..8);
    site.run("backlog purge renamed --yes").says(1, &["is in the config"]);
    configure("game", "new");
    site.run("backlog purge renamed").says(1, &["1 undelivered record", "--yes"]);
    site.run("backlog purge renamed --yes").says(0, &["deleted"]);
    assert!(!site.run("status").text.contains("renamed"));
}

#[test]
fn a_replayed_row_keeps_its_header_and_its_stages_when_the_source_is_renamed() {
    let site = Site::with(Receiver::start());
    let configure = |source: &str, schema: &str| {
        let parser = format!("[app.game.parser]\nuse = 'csv'\nschema = '{schema} string,to string,password string'\n");
        let enricher = "[[app.game.enricher]]\nuse = 'fields'\nremove = ['password']\n";
        let sink = sink("te", &site.receiver) + "te_format = false\n";
        site.write_config("edgebus.toml", &format!("{sink}{parser}{enricher}[app.game.source.{source}"));
    };
    configure("old]\npaths = ['logs/*']\nmax_record_size = 1000", "from");
    site.write("a.csv", format!("to,from,password\nb,a,{}\n", "x".repeat(2000)));
    site.run("run --once").says(1, &["1 record set aside"]);
    configure("new]\npaths = ['other/*']", "from");
    site.run("dead-letters replay").says(1, &["1 left, whose source"]);
    configure("new]\npaths = ['logs/*']", "from");
    site.run("dead-letters replay").says(0, &["1 record replayed"]);
    site.run("run --once").says(0, &[]);
    assert_eq!(site.receiver.records(), [r#"{"from":"a","to":"b"}"#]);
}

#[test]
fn a_replayed_row_keeps_its_header_when_the_parser_or_the_separator_is_mended() {
    let padding = "x".repeat(1500);
    let csv = format!("use = 'csv'\nschema = '{padding} string,gold int,gems int'\n");
    for mistake in ["use = 'json'", &csv] {
        let site = Site::with(Receiver::start());
        let configure = |parser: &str| {
            site.configure("paths = ['logs/*']", &format!("te_format = false\n[app.game.parser]\n{parser}"));
        };
        configure(mistake);
        site.write("a.csv", format!("{padding};gems;gold\n;1;100\n"));
        site.run("run --once").says(1, &["2 records set aside"]);
        configure(&format!("{csv}separator = ';'"));
        site.run("dead-letters replay").says(0, &[]);
        site.run("run --once").says(0, &[]);
        assert_eq!(site.receiver.records(), [r#"{"gold":100,"gems":1}"#]);
    }
}

#[test]
fn a_replayed_record_is_masked_though_the_enrichers_before_the_mask_are_gone() {
    let site = Site::with(Receiver::start());
    let labels = "[[app.game.enricher]]\nuse = 'labels'\nlabels.a = 1\n";
    let mask = "[[app.game.enricher]]\nuse = 'fields'\nmask = ['password']\n";
    site.configure("paths = ['logs/*']", &format!("te_format = false\n{labels}{labels}output_limit = '64KiB'\n{mask}"));
    site.write("a.log", format!("{{\"password\":\"{}\"}}\n", "x".repeat(100_000)));
    site.run("run --once").says(1, &["1 record set aside"]);
    site.configure("paths = ['logs/*']", &format!("te_format = false\n{mask}"));
    site.run("dead-letters replay").says(0, &["1 record replayed"]);
    site.run("run --once").says(0, &[]);
    assert_eq!(site.receiver.records(), [r#"{"password":"***","a":1}"#]);
}
