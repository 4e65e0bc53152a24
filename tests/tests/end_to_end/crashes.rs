//! SIGKILL at random moments.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use edgebus_tests::receiver::{Receiver, Reply, seq};
use edgebus_tests::server::Answer;
use edgebus_tests::site::{Site, event};
use edgebus_tests::{eventually, pause_ms, short_or_full};

/// For each event that was sent, stored or not, its `#uuid`. Fails if one event has had two.
pub fn uuids(receiver: &Receiver) -> BTreeMap<u64, String> {
    let mut uuids = BTreeMap::new();
    for record in receiver.requests().iter().flat_map(|request| &request.records) {
        let uuid = record.split_once("\"#uuid\":\"").unwrap().1[..36].to_owned();
        assert_eq!(*uuids.entry(seq(record).unwrap()).or_insert_with(|| uuid.clone()), uuid, "{record}");
    }
    uuids
}

/// Fails if an event was in two requests that were not the same batch. A second entry into the WAL
/// would put it into another.
pub fn assert_repeats_are_whole_batches(receiver: &Receiver) {
    let mut batches = BTreeMap::new();
    for seqs in receiver.requests().iter().map(|request| request.seqs()) {
        let batch = (seqs[0], seqs[seqs.len() - 1], seqs.len());
        let mut distinct = seqs.clone();
        distinct.sort_unstable();
        distinct.dedup();
        assert_eq!(distinct.len(), seqs.len(), "a batch holds an event twice");
        seqs.iter().for_each(|seq| {
            assert_eq!(*batches.entry(*seq).or_insert(batch), batch, "event {seq} entered the WAL twice")
        });
    }
}

#[test]
fn kills_under_a_steady_writer_and_a_flaky_receiver_lose_nothing() {
    let (site, kills, done) = (Site::with(Receiver::start()), short_or_full(15, 100), AtomicBool::new(false));
    site.configure("paths = ['logs/*']", "batch = 500\n[app.game]\nquota = '8MiB'");
    site.receiver.reply(|_| {
        pause_ms(fastrand::u64(..30));
        match fastrand::u8(..10) {
            0 => Reply::Status(503),
            1 => Reply::Stored(Answer::SendAndClose(String::new())),
            _ => Reply::Code(0),
        }
    });
    site.start().stop();
    let mut log = site.open("a.log");
    let written = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let write = |seq| {
                let line = event(seq) + if seq % 500 == 1 { "bad\n" } else { "" };
                // In two pieces, so that the collector meets half lines.
                line.as_bytes().chunks(70).for_each(|piece| log.write_all(piece).unwrap());
                pause_ms(u64::from(seq % 4 == 0));
            };
            (0..10_000_000).take_while(|_| !done.load(Ordering::Relaxed)).map(write).count() as u64
        });
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..kills {
            let collector = if random.u8(..5) == 0 { site.launch(&mut site.command("run")) } else { site.start() };
            pause_ms(random.u64(..700));
            collector.kill();
        }
        done.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    let collector = site.start();
    assert!(eventually(|| site.receiver.seqs().last() == Some(&(written - 1))));
    collector.stop();

    let mut stored = site.receiver.seqs();
    println!("{kills} kills: {written} events written, {} stored", stored.len());
    stored.sort_unstable();
    stored.dedup();
    assert!(stored == (0..written).collect::<Vec<_>>());
    assert_eq!(uuids(&site.receiver).into_values().collect::<std::collections::BTreeSet<_>>().len() as u64, written);
    assert_repeats_are_whole_batches(&site.receiver);
    assert_eq!(site.dead_letters("intake").len() as u64, (written + 498) / 500);
}
