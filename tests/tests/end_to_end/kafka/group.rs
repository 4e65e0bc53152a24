//! Several members in one consumer group.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use edgebus_tests::collector::Process;
use edgebus_tests::docs::example;
use edgebus_tests::kafka::Kafka;
use edgebus_tests::receiver::{Receiver, seq};
use edgebus_tests::site::{Site, events};
use edgebus_tests::{eventually, pause_ms, short_or_full};

use super::{assert_same_lines, reading, shared};

/// Waits until the group's members have these numbers of partitions.
#[track_caller]
fn await_shares(kafka: &Kafka, group: &str, expected: &[&str]) {
    let has_them = || {
        kafka
            .ask(&format!("members {group}"))
            .iter()
            .filter_map(|line| line.rsplit(' ').next())
            .eq(expected.iter().copied())
    };
    assert!(eventually(has_them), "{:?}", kafka.ask(&format!("members {group}")));
}

fn of_appid(receiver: &Receiver, appid: &str) -> Vec<String> {
    let requests = receiver.requests();
    requests
        .iter()
        .filter(|request| request.head.header("appid") == appid)
        .flat_map(|request| request.records.clone())
        .collect()
}

#[test]
#[ignore = "needs Kafka"]
fn a_logbus_conf_with_two_appids_goes_on_from_its_groups_offsets() {
    let (kafka, site) = (shared(), Site::with(Receiver::start()));
    for (topic, seqs) in [("one", 0..100), ("two", 100..200), ("three", 200..300), ("both", 300..400)] {
        kafka.ask(&format!("topic {topic} 1"));
        kafka.produce(topic, events(seqs));
    }
    kafka.ask("commit logbus one 40");
    kafka.ask("commit logbus both 90");
    let run = |topics: &str, count| {
        let (servers, url) = (kafka.servers(), site.receiver.url());
        let keys =
            format!("KAFKA_GROUPID=logbus\nKAFKA_TOPICS={topics}\nKAFKA_OFFSET_RESET=earliest\nIS_ADD_UUID=false");
        site.write_config("logBus.conf", &format!("APPID=red,blue\nKAFKA_SERVERS={servers}\n{keys}\nPUSH_URL={url}\n"));
        site.finish(site.start(), count)
    };
    run("one two,three", 260);
    assert_same_lines(of_appid(&site.receiver, "red"), &events(40..200));
    assert_same_lines(of_appid(&site.receiver, "blue"), &events(200..300));
    assert_eq!(kafka.committed("logbus"), 390);

    site.receiver.requests().clear();
    run("one both,both three", 20);
    ["red", "blue"].iter().for_each(|appid| assert_same_lines(of_appid(&site.receiver, appid), &events(390..400)));

    // Once it shares no topic, red goes on from where its own group was.
    site.receiver.requests().clear();
    kafka.produce("both", events(400..405));
    run("one both,three", 5);
    assert_same_lines(of_appid(&site.receiver, "red"), &events(400..405));
}

#[test]
#[ignore = "needs Kafka"]
fn f34_members_join_and_leave_with_records_in_flight_and_nothing_is_repeated() {
    let kafka = shared();
    kafka.ask("topic flight 4");
    let sites = [(); 2].map(|()| reading(kafka, "flight", ""));
    let (first, is_over) = (sites[0].start(), AtomicBool::new(false));
    first.await_log("assigns it");
    let (written, second) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut written, mut before) = (0, BTreeMap::new());
            while !is_over.load(SeqCst) {
                kafka.produce("flight", events(written..written + 2000));
                let offsets = kafka.offsets("flight");
                assert!(before.iter().all(|(name, offset)| offsets[name] >= *offset), "{before:?} {offsets:?}");
                (written, before) = (written + 2000, offsets);
            }
            written
        });
        let second = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            sites[0].await_count(1);
            let second = sites[1].start();
            sites[1].await_count(1);
            first.stop();
            await_shares(kafka, "flight", &["4"]);
            second
        }));
        is_over.store(true, SeqCst);
        (writer.join().unwrap(), second.unwrap())
    });
    assert!(eventually(|| kafka.committed("flight") == written));
    second.stop();
    sites.iter().for_each(|site| _ = site.run("run --once").says(0, &[]));
    let mut seqs = [sites[0].receiver.seqs(), sites[1].receiver.seqs()].concat();
    seqs.sort_unstable();
    edgebus_tests::site::assert_same(&seqs, &(0..written).collect::<Vec<_>>(), "");
}

#[test]
#[ignore = "needs Kafka"]
fn it_shares_a_group_with_another_client_whichever_leads() {
    let kafka = shared();
    kafka.ask("topic mixed 4");
    let site = reading(kafka, "mixed", "");
    let kcat = || {
        let words = ["-b", &kafka.servers(), "-X", "heartbeat.interval.ms=300", "-G", "mixed", "mixed"];
        Process::start(Command::new("kcat").args(words), &site.path("kcat.log"))
    };
    let leader = kcat();
    leader.await_log("assigned");
    let collector = site.start();
    await_shares(kafka, "mixed", &["2", "2"]);
    leader.stop();
    await_shares(kafka, "mixed", &["4"]);
    let follower = kcat();
    follower.await_log("assigned: mixed [");
    await_shares(kafka, "mixed", &["2", "2"]);
    kafka.produce("mixed", events(0..100));
    site.finish(collector, 50);
}

#[test]
#[ignore = "needs Kafka"]
fn twelve_partitions_are_drained_through_kills_a_join_and_a_broker_restart() {
    let (kafka, edge) = (Kafka::start(), Site::with(Receiver::start()));
    kafka.ask("topic game-events 12");
    let (servers, url) = (kafka.servers(), edge.receiver.url());
    let brokers = ("kafka1:9092,kafka2:9092", servers.as_str());
    edge.write_config(
        "edgebus.toml",
        &example("scale-out.md", "toml", 0, &[brokers, ("/var/log/game/log.*", "logs/*")]),
    );
    let stand_ins = [brokers, ("https://receiver.example.com/logbus", &url), ("\"30s\"", "\"4s\"")];
    let nodes = [(); 4].map(|()| Site::with(Receiver::start()));
    nodes.iter().for_each(|node| node.write_config("edgebus.toml", &example("scale-out.md", "toml", 1, &stand_ins)));

    let (mut writer, mut running) = (edge.start(), nodes[..3].iter().map(Site::start).collect::<Vec<_>>());
    running.iter().for_each(|node| node.await_log("assigns it"));
    await_shares(&kafka, "drain", &["4"; 3]);
    let mut written = 0;
    let mut write_during = |step: &mut (dyn FnMut() + Send)| {
        std::thread::scope(|scope| {
            let step = scope.spawn(step);
            while !step.is_finished() {
                edge.append("a.log", written..written + 50);
                written += 50;
                pause_ms(20);
            }
        });
    };
    let await_flow = || edge.await_count(edge.receiver.count() + 3000);
    for round in 0..short_or_full(1, 8) {
        write_during(&mut || {
            await_flow();
            running.remove(round % 3).kill();
            running.insert(round % 3, nodes[round % 3].start());
            running[round % 3].await_log("assigns it");
            writer.signal(libc::SIGKILL);
            writer.await_end();
            writer = edge.start();
        });
    }
    write_during(&mut || {
        running.push(nodes[3].start());
        await_shares(&kafka, "drain", &["3"; 4]);
        await_flow();
        kafka.restart();
        await_flow();
    });

    let arrived = || edge.receiver.seqs().into_iter().collect::<BTreeSet<_>>().len() as u64;
    assert!(
        eventually(|| {
            pause_ms(200);
            arrived() == written
        }),
        "{} of {written} arrive",
        arrived()
    );
    await_shares(&kafka, "drain", &["3"; 4]);
    running.into_iter().for_each(|node| _ = node.stop());
    let (mut first, records) = (BTreeMap::new(), edge.receiver.records());
    for record in &records {
        assert_eq!(*first.entry(seq(record)).or_insert(record), record);
    }
    let uuids: BTreeSet<_> =
        edge.receiver.values().iter().map(|record| record["#uuid"].as_str().unwrap().to_owned()).collect();
    assert_eq!(uuids, kafka.consume("game-events").into_iter().map(|message| message.id).collect());
    assert_eq!(uuids.len() as u64, written);
    println!("{written} records, and {} repeats", records.len() as u64 - written);
}
