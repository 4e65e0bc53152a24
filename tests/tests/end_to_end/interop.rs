//! Other people's programs as the writers: ThinkingData's Python SDK, and logrotate.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use edgebus_tests::certificates::Identity;
use edgebus_tests::receiver::{Receiver, seq};
use edgebus_tests::site::{Site, assert_same, event};
use edgebus_tests::{eventually, pause_ms, short_or_full};

use crate::crashes::{assert_repeats_are_whole_batches, uuids};

#[test]
#[ignore = "needs ThinkingData's SDK"]
fn the_sdks_files_arrive_for_two_appids_over_http_and_https() {
    const ROUNDS: u64 = 4000;
    let identity = Identity::signed("127.0.0.1");
    for tls in [None, Some(&identity)] {
        let (site, appids) = (Site::with(Receiver::with(tls)), ["game", "other"]);
        fs::write(site.path("ca.pem"), &identity.trust).unwrap();
        let config = format!(
            "APPID=game,other\nTAIL_FILE=logs/game/log.*,logs/other/log.*\nPUSH_URL={}\nLABELS=site edge7\n",
            site.receiver.url()
        );
        site.write_config("logBus.conf", &config);
        let collector = site.start_with(site.command("run").env("SSL_CERT_FILE", site.path("ca.pem")));
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end/te_sdk_writer.py");
        let write = |(appid, rounds): (&str, u64)| {
            Command::new("python3").arg(&script).arg(site.log(appid)).arg(rounds.to_string()).spawn().unwrap()
        };
        let rounds = [("game", ROUNDS), ("other", ROUNDS / 2)];
        assert!(rounds.map(write).into_iter().all(|mut writer| writer.wait().unwrap().success()));
        assert!(fs::read_dir(site.log(appids[0])).unwrap().count() > 1, "the SDK did not rotate");

        let log = site.finish(collector, 6 * ROUNDS as usize);
        for (appid, rounds) in rounds {
            let requests = site.receiver.requests();
            let seqs: Vec<_> = requests
                .iter()
                .filter(|request| request.head.header("appid") == appid)
                .flat_map(|request| request.seqs())
                .collect();
            assert_same(&seqs, &(0..4 * rounds).collect::<Vec<_>>(), &log);
        }
        let is_labelled = |value: &serde_json::Value| value["properties"]["site"] == "edge7";
        assert!(
            site.receiver
                .values()
                .iter()
                .all(|value| value["#uuid"].is_string() && is_labelled(value) == (value["#type"] != "user_add"))
        );
        assert_eq!((site.dead_letters("intake").len(), site.dead_letters("sink-te").len()), (1, 1));
    }
}

#[test]
#[ignore = "needs logrotate"]
fn logrotate_create_loses_and_doubles_nothing() {
    rotate_every_second("app.log", "create");
}

#[test]
#[ignore = "needs logrotate"]
fn logrotate_copytruncate_loses_and_doubles_nothing() {
    rotate_every_second("app.log*", "copytruncate");
}

#[test]
#[ignore = "needs logrotate"]
fn logrotate_compress_loses_and_doubles_nothing() {
    rotate_every_second("app.log*", "create\ncompress");
    rotate_every_second("app.log", "copytruncate\ncompress");
}

/// Under 20,000 lines a second, with a kill now and then.
fn rotate_every_second(pattern: &str, mode: &str) {
    let (site, seconds, done) = (Site::tailing(pattern), short_or_full(8, 40), AtomicBool::new(false));
    let (path, config, state) = (site.log("app.log"), site.path("logrotate.conf"), site.path("logrotate.state"));
    fs::write(&config, format!("{} {{\nrotate 1000\n{mode}\n}}\n", path.display())).unwrap();
    site.write("app.log", "");
    let mut collector = site.start();
    assert!(eventually(|| site.wal_bytes() > 0));
    let (written, kills) = thread::scope(|scope| {
        let writer = scope.spawn(|| write_steadily(&path, &done));
        scope.spawn(|| {
            for _ in 0..seconds {
                pause_ms(1000);
                let rotated = Command::new("logrotate").arg("--force").arg("--state").arg(&state).arg(&config).status();
                done.fetch_or(!rotated.is_ok_and(|status| status.success()), Ordering::Relaxed);
            }
            done.store(true, Ordering::Relaxed);
        });
        let (mut random, mut kills) = (fastrand::Rng::with_seed(1), 0);
        while !done.load(Ordering::Relaxed) {
            pause_ms(random.u64(300..3000));
            collector.signal(libc::SIGKILL);
            collector.await_end();
            // Sometimes for more than a whole rotation.
            pause_ms(random.u64(..2200));
            (collector, kills) = (site.start(), kills + 1);
        }
        (writer.join().unwrap(), kills)
    });

    let mut kept = BTreeSet::new();
    let files: Vec<_> = fs::read_dir(site.path("logs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), seconds + 1, "logrotate failed");
    for path in files {
        let (mut file, mut text) = (fs::File::open(&path).unwrap(), String::new());
        let is_gzip = path.extension().is_some_and(|extension| extension == "gz");
        if is_gzip {
            flate2::read::GzDecoder::new(file).read_to_string(&mut text)
        } else {
            file.read_to_string(&mut text)
        }
        .unwrap();
        kept.extend(text.lines().filter(|line| line.ends_with("}}")).filter_map(seq));
    }
    assert!(eventually(|| site
        .receiver
        .requests()
        .iter()
        .rev()
        .take(3)
        .any(|request| request.seqs().contains(kept.last().unwrap()))));
    pause_ms(2000);
    let log = collector.stop();
    let arrived = uuids(&site.receiver);
    println!(
        "{mode:?} on {pattern}: {kills} kills, {written} lines written, {} kept by logrotate, {} delivered",
        kept.len(),
        arrived.len()
    );
    assert_eq!(kept.iter().find(|seq| !arrived.contains_key(seq)), None, "{log}");
    assert_repeats_are_whole_batches(&site.receiver);
}

/// Reopens the log every 10 ms, as a signal after each rotation would have it do.
fn write_steadily(path: &Path, done: &AtomicBool) -> u64 {
    let (began, mut written) = (Instant::now(), 0);
    let mut log = fs::OpenOptions::new().append(true).open(path).unwrap();
    while !done.load(Ordering::Relaxed) {
        log.write_all(event(written).as_bytes()).unwrap();
        written += 1;
        thread::sleep(Duration::from_millis(written / 20).saturating_sub(began.elapsed()));
        if written % 200 == 0 {
            log = fs::OpenOptions::new().append(true).open(path).unwrap_or(log);
        }
    }
    written
}
