//! Kafka 0.10.1, the oldest that LogBus reads.

use edgebus_tests::kafka::{Kafka, PASSWORD};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::short_or_full;
use edgebus_tests::site::{self, Site};

use super::security::login;
use super::{CODECS, assert_same_lines, reading, sink_table, source_table, workload, writing};

#[test]
#[ignore = "needs Kafka"]
fn the_oldest_broker_is_read_and_written() {
    let kafka = Kafka::start_old();
    both_old_formats_are_read(&kafka);
    every_codec_is_written(&kafka);
    a_login_works_or_is_named_as_wrong(&kafka);
}

fn both_old_formats_are_read(kafka: &Kafka) {
    let (keeper, servers) = (kafka.address("CONTROLLER"), kafka.servers());
    let create = format!("--zookeeper {keeper} --create --topic first --partitions 1 --replication-factor 1");
    let create = format!("{create} --config message.format.version=0.9.0");
    kafka.tool("kafka.admin.TopicCommand", &create.split(' ').collect::<Vec<_>>(), b"");
    let text = workload(16_000);
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let cases = ["first", "second"].into_iter().flat_map(|topic| CODECS[..4].iter().map(move |codec| (topic, codec)));
    for ((topic, codec), lines) in cases.zip(lines.chunks(2000)) {
        let (by_java, by_kcat) = lines.split_at(if *codec == "lz4" { 1000 } else { short_or_full(0, 1000) });
        kafka.kcat(&format!("-P -t {topic} -z {codec}"), by_kcat.concat().as_bytes());
        if !by_java.is_empty() {
            let words = ["--broker-list", &servers, "--topic", topic, "--compression-codec", codec];
            kafka.tool("kafka.tools.ConsoleProducer", &words, by_java.concat().as_bytes());
        }
    }
    let site = reading(kafka, "first,second", "");
    site.run("run --once").says(0, &[]);
    site.run("run --once").says(0, &[]);
    assert_same_lines(site.receiver.records(), &text);
    site.run("reset").says(0, &["earliest offset"]);
    site.run("run --once").says(0, &[]);
    assert_eq!(site.receiver.count(), 32_000);

    reading(kafka, "mistyped", "").run("server").says(1, &["check that the topic exists"]);
    assert!(!kafka.kcat("-L", b"").contains("mistyped"));
}

fn every_codec_is_written(kafka: &Kafka) {
    let table = |codec: &&str| format!("{}compression = '{codec}'\n", sink_table(&kafka.servers(), codec));
    let (site, text) = (writing(&CODECS[..4].iter().map(table).collect::<String>()), workload(3000));
    site.write("a.log", &text);
    site.run("run --once").says(0, &["neither producer ids nor headers"]);
    for codec in &CODECS[..4] {
        assert_same_lines(kafka.kcat(&format!("-C -e -t {codec}"), b"").lines(), &text);
    }
    let site = writing(&table(&"zstd"));
    site.append("a.log", 0..1);
    site.start().await_log("`compression` cannot be zstd");
}

fn a_login_works_or_is_named_as_wrong(kafka: &Kafka) {
    let site = Site::with(Receiver::start());
    let run = |mechanism, password, command| {
        let source =
            source_table(&kafka.address("SASL_PLAINTEXT"), "gzip") + &login("sasl_plaintext", mechanism, password);
        site.write_config("edgebus.toml", &(source + &site::sink("te", &site.receiver)));
        site.run(command)
    };
    run("PLAIN", "hunter2", "server").says(1, &["refuses the `username` or `password`"]);
    run("SCRAM-SHA-256", PASSWORD, "server").says(1, &["`sasl_mechanism` can be PLAIN"]);
    run("PLAIN", PASSWORD, "run --once").says(0, &[]);
    assert_eq!(site.receiver.count(), 3000);
}
