//! Kills and outages, with MinIO, HDFS and Databend.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

use edgebus_tests::hdfs::Hdfs;
use edgebus_tests::lake::{Engine, Minio};
use edgebus_tests::server::Server;
use edgebus_tests::{eventually, pause_ms, short_or_full};
use serde_json::json;

use super::hdfs::texts;
use super::*;

const ROUND_RECORDS: u64 = 600;

/// Passes connections on to a real server, and can keep back its answers.
struct Tap {
    server: Server,
    /// How many more answers get through. Below zero, one has been kept back.
    allowance: Arc<AtomicI64>,
}

impl Tap {
    fn before(target: SocketAddr) -> Tap {
        let allowance = Arc::new(AtomicI64::new(i64::MAX));
        let shared = allowance.clone();
        let server = Server::listen(move |mut client, _| {
            let mut server = TcpStream::connect(target)?;
            let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
            to.set_nodelay(true)?;
            thread::spawn(move || (std::io::copy(&mut from, &mut to).is_ok(), to.shutdown(Shutdown::Both).is_ok()));
            let mut block = [0; 1 << 14];
            while let Ok(count @ 1..) = server.read(&mut block) {
                let answers = i64::from(block.starts_with(b"HTTP/"));
                if shared.fetch_sub(answers, SeqCst) >= answers {
                    client.write_all(&block[..count])?;
                }
            }
            client.shutdown(Shutdown::Both)
        });
        Tap { server, allowance }
    }

    fn allow(&self, answers: i64) {
        self.allowance.store(answers, SeqCst);
    }

    fn has_kept_one(&self) -> bool {
        self.allowance.load(SeqCst) < 0
    }
}

/// Each round ends in a kill, at a random request that the server has carried out but not confirmed.
/// The next start has other settings. Gives the number of records.
fn kill_during_uploads(site: &Site, tap: &Tap, sink: &str, mut restart_server: impl FnMut()) -> u64 {
    let (rounds, mut random) = (short_or_full(6, 12), fastrand::Rng::with_seed(1));
    let layouts = ["prefix = 'a-'\ncompression = 'gzip'", "prefix = 'b-'\ncompression = 'none'\nmax_records = 30"];
    for round in 0..rounds {
        let layout = layouts[round as usize % 2];
        site.write_config(
            "edgebus.toml",
            &config(&format!("{sink}\npartition = 'shop=%{{shop}}'\ninterval = '200ms'\n{layout}")),
        );
        site.write("a.log", lines(round * ROUND_RECORDS..(round + 1) * ROUND_RECORDS));
        tap.allow(random.i64(20..45));
        let collector = site.start_with(&mut with_keys(site, "run"));
        if round % 3 == 1 {
            assert!(eventually(|| tap.allowance.load(SeqCst) < 15));
            restart_server();
        }
        assert!(eventually(|| tap.has_kept_one()));
        // Time for a loader to take what was not confirmed.
        pause_ms(300);
        collector.kill();
    }
    tap.allow(i64::MAX);
    // Hundreds of files are left, which takes a busy machine minutes.
    let mut collector = site.launch(&mut with_keys(site, "run --once"));
    assert!((0..5).any(|_| eventually(|| collector.has_ended())) && collector.await_end().success());
    rounds * ROUND_RECORDS
}

fn s3_through(tap: &Tap) -> String {
    format!("use = 's3'\nurl = 's3://mybucket/logs/'\nendpoint = 'http://{}'", tap.server.address)
}

#[test]
#[ignore = "needs MinIO"]
fn kills_restarts_and_new_settings_leave_each_record_in_one_object() {
    let (mut minio, site) = (Minio::with_bucket("mybucket"), site_with(""));
    let tap = Tap::before(minio.address);
    let count = kill_during_uploads(&site, &tap, &s3_through(&tap), || {
        minio.kill();
        minio.start();
    });
    let texts = minio.texts();
    assert_once_each(texts.values(), count, "");
    for (key, text) in &texts {
        assert!(seqs_in([text]).iter().all(|seq| key.starts_with(&format!("logs/shop={}/", seq % 50))), "{key}");
    }

    // The kills come at the start of a multipart upload, at a part, and at its completion.
    let parts = "compression = 'none'\npart_size = '5MiB'";
    site.write_config("edgebus.toml", &config(&format!("{}\n{parts}", s3_through(&tap))));
    site.write("a.log", long_lines(count..count + 600));
    for (answers, unfinished) in [(0, 1), (3, 1), (4, 0)] {
        tap.allow(answers);
        let collector = site.launch(&mut with_keys(&site, "run --once"));
        assert!(eventually(|| tap.has_kept_one()));
        collector.kill();
        assert_eq!(minio.unfinished_uploads(), unfinished);
    }
    tap.allow(i64::MAX);
    let log = run_once(&site);
    assert_once_each(minio.texts().values(), count + 600, &log);
    assert_eq!(minio.unfinished_uploads(), 0);
}

#[test]
#[ignore = "needs MinIO and Databend"]
fn databend_loads_each_record_once_while_it_purges() {
    let (mut minio, has_loaded) = (Minio::with_bucket("mybucket"), AtomicBool::new(false));
    let site = site_with(&s3_config(&minio.endpoint(), "region = 'us-east-1'\npartition = 'shop=%{shop}'"));
    let (tap, databend) = (Tap::before(minio.address), Engine::start("databend", &minio.endpoint()));
    site.write("a.log", line(0));
    let script = ddl(&site, "databend", "logs");
    site.remove("a.log");
    script[..3].iter().for_each(|statement| drop(databend.run(statement.as_str())));
    let copy = script[3].as_str();
    let count = thread::scope(|scope| {
        let killer = scope.spawn(|| {
            kill_during_uploads(&site, &tap, &s3_through(&tap), || {
                minio.kill();
                minio.start();
            })
        });
        while !killer.is_finished() {
            // It fails while MinIO is down.
            has_loaded.fetch_or(databend.try_run(copy).is_ok_and(|files| files != json!([])), SeqCst);
        }
        killer.join().unwrap()
    });
    assert!(has_loaded.into_inner(), "nothing was loaded during the kills");
    databend.run(copy);
    let totals = databend.run("SELECT count(1), count(DISTINCT seq), count_if(shop = to_string(seq % 50)) FROM logs");
    assert_eq!((totals, minio.mirror().1), (json!([[count, count, count]]), vec![]));
}

#[test]
#[ignore = "needs HDFS"]
fn kills_restarts_and_new_settings_leave_each_record_in_one_file() {
    let (hdfs, site) = (Hdfs::start(), site_with(""));
    let tap = Tap::before(([127, 0, 0, 1], hdfs.namenodes[0].http).into());
    let sink = format!("use = 'hdfs'\nurl = 'webhdfs://{}/logs'\nformat = 'ndjson'", tap.server.address);
    let count = kill_during_uploads(&site, &tap, &sink, || drop(hdfs.ask("restart")));
    assert_once_each(texts(&hdfs, "/logs"), count, "");
    assert_eq!(hdfs.files("/").iter().find(|path| path.contains("/.")), None);
}

#[test]
#[ignore = "needs MinIO and HDFS"]
fn a_stopped_server_holds_up_neither_of_the_other_sinks() {
    let (mut minio, hdfs, site) = (Minio::with_bucket("mybucket"), Hdfs::start(), site_with(""));
    let others = format!(
        "interval = '100ms'\n[app.game.sink.hdfs]\nuse = 'hdfs'\nurl = '{}'\nformat = 'ndjson'\ninterval = '100ms'\n{}te_format = false",
        hdfs.url("/logs"),
        edgebus_tests::site::sink("te", &site.receiver)
    );
    site.write_config("edgebus.toml", &s3_config(&minio.endpoint(), &others));
    let collector = site.start_with(&mut with_keys(&site, "run"));
    let in_s3 = |minio: &Minio| seqs_in(minio.texts().values()).len();
    let in_hdfs = || seqs_in(texts(&hdfs, "/logs")).len();

    minio.kill();
    site.write("a.log", lines(0..100));
    assert!(eventually(|| site.receiver.count() == 100 && in_hdfs() == 100));
    minio.start();
    hdfs.ask("stop");
    site.write("a.log", lines(100..200));
    assert!(eventually(|| site.receiver.count() == 200 && in_s3(&minio) == 200));
    hdfs.ask("restart");
    site.receiver.go_down();
    site.write("a.log", lines(200..300));
    assert!(eventually(|| in_s3(&minio) == 300 && in_hdfs() == 300));
    site.receiver.come_up();

    let log = site.expect(collector, 0..300);
    assert_once_each(minio.texts().values(), 300, &log);
    assert_once_each(texts(&hdfs, "/logs"), 300, &log);
}
