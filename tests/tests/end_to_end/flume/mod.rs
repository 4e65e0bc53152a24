//! The `flume` source. Faults come from a client of the tests' own, and `interop` has Flume's.

mod interop;

use std::io::{Read, Write};

use edgebus_tests::flume::{Client, Status};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::server::free_port;
use edgebus_tests::site::{self, Site, events};
use serde_json::json;

/// `rest` follows the source's keys. Also gives the port.
fn listening(rest: &str) -> (Site, u16) {
    let (site, port) = (Site::with(Receiver::start()), free_port());
    let sink = site::sink("te", &site.receiver) + "te_format = false\nadd_uuid = true\n";
    site.write_config("edgebus.toml", &format!("{sink}[app.game.source.java]\nuse = 'flume'\nlisten = {port}\n{rest}"));
    (site, port)
}

fn is_closed(client: &mut Client) -> bool {
    client
        .stream
        .read(&mut [0])
        .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |count| count == 0)
}

#[test]
fn an_event_keeps_its_body_its_headers_and_its_time() {
    let (site, port) = listening(
        "[app.game.parser]\nuse = 'raw'\n[[app.game.enricher]]\nuse = 'labels'\nevent_time = 'at'\ntime_format = 'epochMillis'",
    );
    let collector = site.start();
    for _ in 0..2 {
        assert_eq!(
            Client::connect(port).append(&[("timestamp", "1234"), ("a\"b", "深")], "same\nsame").unwrap(),
            Status::Ok
        );
    }
    site.finish(collector, 4);
    let mut ids = std::collections::BTreeSet::new();
    for mut record in site.receiver.values() {
        assert!(ids.insert(record.as_object_mut().unwrap().remove("#uuid").unwrap().to_string()));
        assert_eq!(record, json!({"message": "same", "headers": {"timestamp": "1234", "a\"b": "深"}, "at": 1234}));
    }
}

#[test]
fn an_event_that_was_too_long_keeps_its_headers_in_a_replay() {
    let (site, port) = listening("max_record_size = 1000");
    let (collector, body) = (site.start(), format!("{{\"a\":\"{}\"}}\n", "x".repeat(2000)));
    assert_eq!(Client::connect(port).append(&[("timestamp", "1500")], &body).unwrap(), Status::Ok);
    collector.stop();
    assert_eq!(site.dead_letters("intake")[0]["event_time_us"], 1_500_000);
    let config = std::fs::read_to_string(site.path("edgebus.toml")).unwrap();
    site.write_config("edgebus.toml", &config.replace("max_record_size = 1000", ""));
    site.run("dead-letters replay").says(0, &["1 record replayed"]);
    site.finish(site.start(), 1);
    assert!(site.receiver.records()[0].contains(r#""headers":{"timestamp":"1500"}"#));
}

#[test]
fn what_is_answered_with_ok_survives_a_kill() {
    let (site, port) = listening("");
    site.receiver.go_down();
    for seqs in [0..1, 1..20_000, 20_000..20_001] {
        let collector = site.start();
        assert_eq!(Client::connect(port).append(&[], &events(seqs)).unwrap(), Status::Ok);
        collector.kill();
    }
    site.receiver.come_up();
    site.run("run --once").says(0, &[]);
    // A request of a killed collector may have reached the receiver only now, and is then repeated.
    let distinct = std::collections::BTreeSet::from_iter(site.receiver.records());
    let mut seqs = Vec::from_iter(distinct.iter().filter_map(|record| edgebus_tests::receiver::seq(record)));
    seqs.sort_unstable();
    site::assert_same(&seqs, &Vec::from_iter(0..20_001), "");
}

#[test]
fn calls_that_do_not_wait_for_each_other_are_all_answered() {
    let (site, port) = listening("");
    let (collector, mut client) = (site.start(), Client::connect(port));
    let frames: Vec<_> = (0..300).flat_map(|seq| client.frame(&[], &site::event(seq))).collect();
    client.stream.write_all(&frames).and_then(|()| client.stream.shutdown(std::net::Shutdown::Write)).unwrap();
    assert!((0..300).all(|_| client.status().unwrap() == Status::Ok) && is_closed(&mut client));
    site.expect(collector, 0..300);
}

#[test]
fn a_client_is_told_when_there_is_no_room_and_can_go_on_later() {
    let (site, port) = listening("[app.game]\nquota = '64KiB'");
    site.receiver.go_down();
    let (collector, mut client) = (site.start(), Client::connect(port));
    let mut append = |first: u64| client.append(&[], &events(first..first + 100)).unwrap();
    let refused = (0..100_000).step_by(100).find(|&first| append(first) == Status::Failed).unwrap();
    site.receiver.come_up();
    assert!(edgebus_tests::eventually(|| append(refused) == Status::Ok));
    site.run("pause").says(0, &[]);
    assert!(edgebus_tests::eventually(|| site.run("status").text.contains("paused")));
    assert_eq!(append(500_000), Status::Failed);
    site.run("resume").says(0, &[]);
    assert!(site.expect(collector, 0..refused + 100).contains("answered with FAILED"));
}

#[test]
fn f36_a_client_without_the_framing_is_closed_and_others_carry_on() {
    let (site, port) = listening("");
    let (collector, mut good) = (site.start(), Client::connect(port));
    assert_eq!(good.append(&[], &events(0..1)).unwrap(), Status::Ok);
    site.await_count(1);
    let before = collector.peak_rss_kib();
    let numbers = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>();
    let mut cut = Client::over(std::io::empty()).frame(&[], &events(100..102));
    // The second event claims more bytes than there are.
    let last_length = cut.len() - site::event(101).len() - 1;
    cut[last_length] = 0x7f;
    for bytes in [
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        numbers(&[1, u32::MAX]),
        numbers(&[1, 1, 1 << 30]),
        numbers(&[1, 1, 4, 7]),
        cut,
        Client::over(std::io::empty()).frame(&[("h", &"\u{1}".repeat(300_000))], &events(102..103)),
    ] {
        let mut bad = Client::connect(port);
        bad.stream.write_all(&bytes).unwrap();
        assert!(is_closed(&mut bad));
    }
    // Announced, but never sent.
    let mut silent: Vec<_> = (0..20).map(|_| Client::connect(port)).collect();
    silent.iter_mut().for_each(|client| client.stream.write_all(&numbers(&[1, 1, 15 << 20])).unwrap());
    assert_eq!(good.append(&[], &events(1..2)).unwrap(), Status::Ok);
    assert!(collector.peak_rss_kib() < before + 4096);
    assert!(site.expect(collector, 0..2).contains("not Flume's Avro RPC"));
}

#[test]
fn many_large_calls_at_once_fit_in_the_plugins_memory() {
    let (site, port) = listening("max_request_size = '2MiB'\nmemory_limit = '16MiB'");
    let collector = site.start();
    std::thread::scope(|scope| {
        for first in (0..16).map(|client| client * 12_000) {
            scope.spawn(move || {
                assert_eq!(Client::connect(port).append(&[], &events(first..first + 12_000)).unwrap(), Status::Ok)
            });
        }
    });
    site.expect_unordered(collector, 0..16 * 12_000);
}

#[test]
fn a_large_call_that_is_half_sent_holds_up_no_other() {
    let (site, port) = listening("max_request_size = '2MiB'");
    let (collector, mut slow) = (site.start(), Client::connect(port));
    let frame = slow.frame(&[], &events(0..12_000));
    let (most, last) = frame.split_at(frame.len() - 1);
    slow.stream.write_all(most).unwrap();
    edgebus_tests::pause_ms(300);
    assert_eq!(Client::connect(port).append(&[], &events(12_000..15_000)).unwrap(), Status::Ok);
    slow.stream.write_all(last).unwrap();
    assert_eq!(slow.status().unwrap(), Status::Ok);
    site.expect_unordered(collector, 0..15_000);
}

#[test]
fn silent_connections_make_way_under_any_max_connections() {
    let (site, port) = listening("max_connections = 3");
    let (collector, mut silent) = (site.start(), [(); 3].map(|()| Client::connect(port)));
    assert!(is_closed(&mut silent[0]));
    assert_eq!(Client::connect(port).append(&[], &events(0..1)).unwrap(), Status::Ok);
    site.expect(collector, 0..1);
}
