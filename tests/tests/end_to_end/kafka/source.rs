use edgebus_tests::docs::example;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event, events};
use edgebus_tests::{eventually, pause_ms};
use serde_json::{Value, json};

use super::renewal::drop_topic;
use super::{CODECS, assert_has, assert_same_lines, read_with, reading, shared, workload};

const TIME_LABEL: &str = "[[app.game.enricher]]\nuse = 'labels'\nevent_time = 'at'\ntime_format = 'epochMillis'\n";

fn problems(status: &Value) -> String {
    status["apps"][0]["problems"].to_string()
}

#[test]
#[ignore = "needs Kafka"]
fn what_java_and_kcat_produce_in_every_codec_arrives_whole() {
    let (kafka, text) = (shared(), workload(30_000));
    kafka.ask("topic codecs 3");
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for (codec, lines) in CODECS.iter().zip(lines.chunks(6000)) {
        let command = format!("produce codecs FILE compression.type={codec} batch.size=500000 linger.ms=500");
        kafka.send(&command, lines[..2500].concat());
        kafka.send(&format!("{command} compression.zstd.level=22"), lines[2500..3000].concat());
        kafka.kcat(&format!("-P -t codecs -z {codec}"), lines[3000..].concat().as_bytes());
    }
    let site = reading(kafka, "codecs", "");
    site.run("run --once").says(0, &[]);
    assert_same_lines(site.receiver.records(), &text);
    assert_eq!(kafka.committed("codecs"), 30_000);
    site.run("run --once").says(0, &[]);
    assert_eq!(site.receiver.count(), 30_000);
}

#[test]
#[ignore = "needs Kafka"]
fn only_committed_transactions_are_read() {
    let kafka = shared();
    kafka.ask("topic deals 1");
    kafka.send("begin a deals FILE", events(100..110));
    kafka.send("begin b deals FILE", events(0..10));
    kafka.ask("abort a");
    kafka.produce("deals", events(10..20));
    kafka.send("begin a deals FILE", events(20..30));
    kafka.ask("end b");
    kafka.ask("end a");
    kafka.send("begin b deals FILE", events(200..210));
    kafka.produce("deals", events(30..40));
    let site = reading(kafka, "deals", "");
    let collector = site.start();
    site.await_count(30);
    pause_ms(500);
    assert_eq!(site.receiver.count(), 30);
    kafka.ask("abort b");
    site.expect(collector, 0..40);
    assert_eq!(kafka.committed("deals"), 64);
}

#[test]
#[ignore = "needs Kafka"]
fn the_example_reads_two_topics() {
    let (kafka, site) = (shared(), Site::with(Receiver::start()));
    for (topic, seqs) in [("logins", 0..10), ("orders", 10..20)] {
        kafka.ask(&format!("topic {topic} 2"));
        kafka.produce(topic, events(seqs));
    }
    let stand_ins = [
        ("kafka1:9092", "127.0.0.1:1"),
        ("kafka2:9092", &kafka.servers()),
        ("https://receiver.example.com/logbus", &site.receiver.url()),
    ];
    site.write_config("edgebus.toml", &example("kafka-in.md", "toml", 0, &stand_ins));
    site.run("server").says(0, &["partitions of topic orders: 2", "has no offsets yet"]);
    site.expect_unordered(site.start(), 0..20);
}

#[test]
#[ignore = "needs Kafka"]
fn arrays_in_gbk_become_records_with_context_and_times() {
    let (kafka, site) = (shared(), Site::with(Receiver::start()));
    kafka.ask("topic arrays 1");
    let text =
        "k\"1\t[{\"城\":\"深圳\",\"t\":5},{\"t\":\"never\"}]\ndeleted\t\n{\"kafka_offset\":\"own\"}\n深\t{\"t\":6}\n";
    kafka.produce("arrays", encoding_rs::GBK.encode(text).0);
    let rest = "encoding = 'gbk'\ncontext = true\n[app.game.parser]\nuse = 'json'\nsplit_arrays = true\n\
        time_field = 't'\ntime_format = 'epoch'\ntime_fallback = 'source'\n";
    read_with(&site, kafka, "arrays", &format!("{rest}{TIME_LABEL}"), "te_format = false\nadd_uuid = true");
    site.run("run --once").says(0, &["1 Kafka messages without a value"]);
    let mut found = site.receiver.values();
    let mut ids: Vec<_> =
        found.iter_mut().map(|record| record.as_object_mut().unwrap().remove("#uuid").unwrap()).collect();
    ids.dedup();
    assert_eq!(ids.len(), 4);
    let mut expected = [
        json!({"城": "深圳", "t": 5, "at": 5000, "kafka_offset": 0, "kafka_key": "k\"1"}),
        json!({"t": "never", "at": 1_700_000_000_000_u64, "kafka_offset": 0, "kafka_key": "k\"1"}),
        json!({"at": 1_700_000_000_002_u64, "kafka_offset": "own"}),
        json!({"t": 6, "at": 6000, "kafka_offset": 3, "kafka_key_base64": "ye4="}),
    ];
    expected
        .iter_mut()
        .for_each(|record| (record["kafka_topic"], record["kafka_partition"]) = (json!("arrays"), json!(0)));
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs Kafka"]
fn the_example_for_plain_lines_finds_their_time() {
    let (kafka, site) = (shared(), Site::with(Receiver::start()));
    kafka.ask("topic lines 1");
    kafka.produce("lines", "[1970-01-01 08:00:02] up\nno time\n");
    let parser = example("kafka-in.md", "toml", 1, &[("game1", "game")]);
    read_with(&site, kafka, "lines", &format!("{parser}{TIME_LABEL}"), "te_format = false");
    site.run("run --once").says(0, &[]);
    let second = json!({"message": "no time", "at": 1_700_000_000_001_u64});
    assert_eq!(site.receiver.values(), [json!({"message": "[1970-01-01 08:00:02] up", "at": 2000}), second]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_batch_past_the_limit_pauses_only_its_partition() {
    let kafka = shared();
    kafka.ask("topic large 3");
    let large = |seq| event(seq).replace("login", &format!("login\",\"#ip\":\"{}", "x".repeat(200_000)));
    kafka.kcat("-P -t large -p 0", events(0..5).as_bytes());
    kafka.kcat("-P -t large -p 0", large(10).as_bytes());
    kafka.kcat("-P -t large -p 1 -z gzip", large(11).as_bytes());
    kafka.kcat("-P -t large -p 2", events(5..10).as_bytes());
    let site = reading(kafka, "large", "max_batch_size = '100KB'");
    site.run("run --once --patience 12s").says(1, &["max_batch_size"]);
    let collector = site.start();
    let status = site.await_status(|status| problems(status).matches("`max_batch_size`, 100000 bytes").count() == 2);
    assert!(problems(&status).contains("large/0: paused at offset 5: a batch"), "{status}");
    assert!(problems(&status).contains("large/1: paused at offset 0: a message"), "{status}");
    assert_has(&site, 0..10);
    read_with(&site, kafka, "large", "", "");
    site.run("reload").says(0, &[]);
    site.expect_unordered(collector, 0..12);
}

#[test]
#[ignore = "needs Kafka"]
fn messages_lost_to_retention_are_reported_and_a_new_topic_is_read_again() {
    let kafka = shared();
    kafka.ask("topic brief 1");
    kafka.produce("brief", events(0..100));
    kafka.ask("commit brief brief 10");
    kafka.ask("expire brief 60");
    let site = reading(kafka, "brief", "start_at = 'latest'");
    let collector = site.start();
    site.await_status(|status| problems(status).contains("deleted offsets 10 to 59 before they were read"));
    site.expect(collector, 60..100);
    drop_topic(kafka, "brief");
    kafka.ask("topic brief 1");
    kafka.produce("brief", events(100..105));
    kafka.ask("commit brief brief 100");
    assert!(site.expect(site.start(), 60..105).contains("made anew or cut back"));
}

#[test]
#[ignore = "needs Kafka"]
fn latest_skips_only_what_was_there_when_the_group_began() {
    let kafka = shared();
    kafka.ask("topic late 1");
    kafka.produce("late", events(100..110));
    let site = reading(kafka, "late,later", "start_at = 'latest'");
    let collector = site.start();
    assert!(eventually(|| kafka.committed("late,later") == 10));
    site.await_status(|status| problems(status).contains("topic later"));
    assert!(kafka.ask("topics later").is_empty());
    kafka.ask("topic later 1");
    kafka.produce("later", events(0..10));
    site.finish(collector, 10);
    kafka.ask("grow late 2");
    kafka.produce("late", events(10..20));
    site.expect_unordered(site.start(), 0..20);
}

#[test]
#[ignore = "needs Kafka"]
fn preview_commits_nothing_and_reset_moves_only_an_empty_group() {
    let kafka = shared();
    kafka.ask("topic again 1");
    kafka.produce("again", events(0..10));
    let (site, other) = (reading(kafka, "again", ""), reading(kafka, "again", ""));
    site.run("preview").says(0, &["\"seq\":0"]);
    assert!(kafka.offsets("again").is_empty() && site.receiver.count() == 0);
    let collector = site.start();
    assert!(eventually(|| kafka.committed("again") == 10));
    other.run("reset").says(1, &["group again has members"]);
    site.expect(collector, 0..10);
    site.run("reset").says(0, &["earliest offset"]);
    assert_eq!(kafka.committed("again"), 0);
    // Another machine gives them the same ids.
    other.run("run --once").says(0, &[]);
    assert_eq!(other.receiver.records(), site.receiver.records());
}

#[test]
#[ignore = "needs Kafka"]
fn while_held_back_it_keeps_its_place_and_shows_the_lag() {
    let (kafka, text) = (shared(), workload(8000));
    kafka.ask("topic held 2");
    let site = reading(kafka, "held", "session_timeout = 6\n[app.game]\nquota = '256KiB'");
    let collector = site.start();
    collector.await_log("assigns it held/0 held/1");
    let members = kafka.ask("members held");
    site.run("pause").says(0, &[]);
    kafka.produce("held", &text);
    site.await_status(|status| status["apps"][0]["unread_records"]["bus"] == json!({"held/0": 4000, "held/1": 4000}));
    site.receiver.go_down();
    site.run("resume").says(0, &[]);
    collector.await_log("quota");
    pause_ms(8000);
    assert!(kafka.committed("held") < 8000);
    site.receiver.come_up();
    site.await_count(8000);
    assert_eq!(kafka.ask("members held"), members);
    site.finish(collector, 8000);
    assert_same_lines(site.receiver.records(), &text);
}
