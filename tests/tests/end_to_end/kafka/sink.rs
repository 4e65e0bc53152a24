use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use edgebus_tests::docs::example;
use edgebus_tests::kafka::{ADVERTISED, Consumed, Kafka};
use edgebus_tests::pause_ms;
use edgebus_tests::receiver::{Receiver, seq};
use edgebus_tests::server::Server;
use edgebus_tests::site::{Site, assert_same, event, events};

use super::{CODECS, assert_same_lines, reading, shared, sink_table, workload, writing};

fn seqs(messages: &[Consumed]) -> Vec<u64> {
    messages.iter().map(|message| seq(&message.value).unwrap()).collect()
}

#[test]
#[ignore = "needs Kafka"]
fn java_and_kcat_read_what_it_produces_in_every_codec() {
    let (kafka, text) = (shared(), workload(5000));
    let table = |codec| {
        kafka.ask(&format!("topic out-{codec} 3"));
        format!("{}compression = '{codec}'\n", sink_table(&kafka.servers(), &format!("out-{codec}")))
    };
    let site = writing(&CODECS.map(table).concat());
    site.write("a.log", &text);
    site.run("run --once").says(0, &[]);
    for codec in CODECS {
        let messages = kafka.consume(&format!("out-{codec}"));
        assert_eq!(messages.iter().map(|message| message.partition).collect::<BTreeSet<_>>().len(), 3);
        assert_eq!(messages.iter().map(|message| &message.id).collect::<BTreeSet<_>>().len(), 5000);
        assert_same_lines(messages.into_iter().map(|message| message.value), &text);
        assert_same_lines(kafka.kcat(&format!("-C -e -X check.crcs=true -t out-{codec}"), b"").lines(), &text);
        let log = kafka.path(&format!("broker-data/out-{codec}-0/00000000000000000000.log"));
        assert_eq!(CODECS[usize::from(std::fs::read(log).unwrap()[22] & 7)], codec);
    }
}

#[test]
#[ignore = "needs Kafka"]
fn the_example_puts_a_key_where_java_does_and_in_order() {
    let (kafka, site) = (shared(), Site::with(Receiver::start()));
    kafka.ask("topic game-events 7");
    kafka.ask("topic by-java 7");
    let stand_ins =
        [("/var/log/game/log.*", "logs/*"), ("kafka1:9092", "127.0.0.1:1"), ("kafka2:9092", &kafka.servers())];
    site.write_config("edgebus.toml", &example("kafka-out.md", "toml", 0, &stand_ins));
    let key = |seq: u64| format!("深{}", "x".repeat(seq as usize % 40));
    site.write("a.log", (0..400).map(|seq| event(seq).replace(&format!("a{seq}"), &key(seq))).collect::<String>());
    site.run("preview").says(0, &["Kafka topic game-events", "key \"深x\": {"]);
    site.run("server").says(0, &["partitions of topic game-events: 7"]);
    assert!(kafka.consume("game-events").is_empty());
    site.run("run --once").says(0, &[]);
    kafka.produce("by-java", (0..400).map(|seq| format!("{}\t{}", key(seq), event(seq))).collect::<String>());
    let places = |topic| {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        kafka
            .consume(topic)
            .into_iter()
            .for_each(|one| places.entry(one.partition).or_default().push((one.key, seq(&one.value))));
        places
    };
    assert_eq!(places("game-events"), places("by-java"));
}

#[test]
#[ignore = "needs Kafka"]
fn f35_a_record_past_the_brokers_limit_is_set_aside_and_nothing_is_repeated() {
    let kafka = shared();
    kafka.ask("topic narrow 1 max.message.bytes=20000");
    let site = writing(&sink_table(&kafka.servers(), "narrow"));
    let of_size = |size| format!("{{\"text\":\"{}\"}}\n", "x".repeat(size));
    site.write(
        "a.log",
        [events(0..700), of_size(30_000), events(700..900), of_size((1 << 20) - 20), events(900..1000)].concat(),
    );
    site.run("run --once");
    assert_same(&seqs(&kafka.consume("narrow")), &(0..1000).collect::<Vec<_>>(), "");
    let reasons =
        site.dead_letters("sink-narrow").iter().map(|letter| letter["reason"].to_string()).collect::<Vec<_>>();
    assert!(reasons.len() == 2 && reasons.concat().contains("MESSAGE_TOO_LARGE"), "{reasons:?}");
    assert!(reasons.concat().contains("`max_message_size`"), "{reasons:?}");
}

#[test]
#[ignore = "needs Kafka"]
fn a_record_without_a_key_on_a_compacted_topic_is_set_aside() {
    let kafka = shared();
    kafka.ask("topic compacted 2 cleanup.policy=compact");
    let site = writing(&format!("{}key_field = '#account_id'", sink_table(&kafka.servers(), "compacted")));
    site.write("a.log", [events(0..50), "{}\n".to_owned(), events(50..100)].concat());
    site.run("run --once");
    assert_same_lines(kafka.consume("compacted").into_iter().map(|message| message.value), &events(0..100));
    let letters = site.dead_letters("sink-compacted");
    assert!(letters.len() == 1 && letters[0]["reason"].to_string().contains("INVALID_RECORD"), "{letters:?}");
}

/// Passes requests on to `broker`, but closes the connection in place of the answer to some Produce requests.
fn losing_answers(broker: String, produced: Arc<AtomicU32>) -> Server {
    fn packet(from: &mut TcpStream) -> io::Result<Vec<u8>> {
        let mut packet = vec![0; 4];
        from.read_exact(&mut packet)?;
        packet.resize(4 + u32::from_be_bytes(packet[..].try_into().unwrap()) as usize, 0);
        from.read_exact(&mut packet[4..]).map(|()| packet)
    }
    Server::listen(move |mut client, _| {
        let mut broker = TcpStream::connect(&broker)?;
        loop {
            let request = packet(&mut client)?;
            broker.write_all(&request)?;
            let answer = packet(&mut broker)?;
            // The run of six outlasts the sink's own retries.
            if request[4..6] == [0, 0] && matches!(produced.fetch_add(1, SeqCst), 0 | 3..9 | 11) {
                return client.shutdown(Shutdown::Both);
            }
            client.write_all(&answer)?;
        }
    })
}

#[test]
#[ignore = "needs Kafka"]
fn a_lost_answer_stores_nothing_twice() {
    let (kafka, produced) = (shared(), Arc::<AtomicU32>::default());
    kafka.ask("topic lossy 3");
    let relay = losing_answers(kafka.address("NAMED"), produced.clone());
    let site = writing(&format!(
        "{}batch = 1000\nhosts.'{ADVERTISED}' = '{}'",
        sink_table(ADVERTISED, "lossy"),
        relay.address
    ));
    site.append("a.log", 0..6000);
    site.run("run --once").says(0, &["closed the connection"]);
    assert!(produced.load(SeqCst) > 12);
    assert_same_lines(kafka.consume("lossy").into_iter().map(|message| message.value), &events(0..6000));
}

#[test]
#[ignore = "needs Kafka"]
fn sink_and_source_follow_partitions_from_broker_to_broker() {
    let kafka = Kafka::start();
    kafka.ask("topic moving 2");
    kafka.add_broker();
    let (edge, drain) = (writing(&sink_table(&kafka.servers(), "moving")), reading(&kafka, "moving", ""));
    let (_writer, reader) = (edge.start(), drain.start());
    reader.await_log("assigns it");
    let (mut written, moves) = (0, [(0, 2), (1, 2), (0, 1), (1, 1), (0, 2)]);
    std::thread::scope(|scope| {
        let mover =
            scope.spawn(|| moves.map(|(partition, broker)| kafka.ask(&format!("move moving {partition} {broker}"))));
        while !mover.is_finished() {
            edge.append("a.log", written..written + 200);
            written += 200;
            pause_ms(20);
        }
    });
    edge.append("a.log", written..written + 2000);
    drain.expect_unordered(reader, 0..written + 2000);
}
