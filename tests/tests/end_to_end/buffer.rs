//! Damage, full disks, quotas, and sinks that come and go.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use edgebus_tests::collector::Process;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, assert_same, sink};
use edgebus_tests::workload::Workload;
use edgebus_tests::{eventually, pause_ms};

use crate::crashes::uuids;

/// A stopped site with 3,000 events in three entries of its WAL, none of them delivered.
fn undelivered(more: &str) -> Site {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", more);
    site.receiver.go_down();
    site.append("a.log", 0..3000);
    let collector = site.start();
    collector.await_log("503");
    collector.stop();
    site.receiver.come_up();
    site
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn garble_middle(bytes: &mut [u8]) {
    let middle = bytes.len() / 2;
    bytes[middle..middle + 40].fill(0x55);
}

fn cut_in_half(bytes: &mut Vec<u8>) {
    bytes.truncate(bytes.len() / 2);
}

#[test]
fn f22_a_torn_or_garbled_end_is_reported_and_its_lines_are_read_again() {
    let garble_end = |bytes: &mut Vec<u8>| bytes.iter_mut().rev().take(3000).for_each(|byte| *byte ^= 0xff);
    for damage in [cut_in_half, garble_end, |bytes: &mut Vec<u8>| bytes.extend([0; 5000])] {
        let site = undelivered("");
        edit(&site.segments()[0], damage);
        site.append("a.log", 3000..3010);
        let log = site.expect(site.start(), 0..3010);
        assert!(log.contains("cut short or damaged"), "{log}");
        assert_eq!(uuids(&site.receiver).len(), 3010);
        assert!(fs::read_dir(site.stored("damaged")).unwrap().any(|copy| copy.unwrap().metadata().unwrap().len() > 0));
    }
}

#[test]
fn damage_in_the_middle_of_the_wal_is_repaired_from_the_files() {
    let site = undelivered("");
    edit(&site.segments()[0], |bytes| garble_middle(bytes));
    let log = site.expect_unordered(site.start(), 0..3000);
    assert!(log.contains("are damaged or missing"), "{log}");
}

#[test]
fn a_closed_segment_that_is_damaged_or_missing_is_repaired_from_the_files() {
    for damage in [
        |path: &Path| edit(path, |bytes| garble_middle(bytes)),
        |path: &Path| edit(path, cut_in_half),
        |path: &Path| fs::remove_file(path).unwrap(),
    ] {
        let site = undelivered("[app.game]\nquota = '128KiB'");
        assert!(site.segments().len() > 2);
        damage(&site.segments()[1]);
        site.expect_unordered(site.start(), 0..3000);
    }
}

#[test]
fn damage_whose_file_is_gone_costs_only_its_own_entry_and_says_so() {
    let site = undelivered("");
    edit(&site.segments()[0], |bytes| garble_middle(bytes));
    site.remove("a.log");
    let collector = site.start();
    collector.await_log("are lost: the WAL is damaged there, and the file is gone");
    assert!(eventually(|| site.receiver.seqs().last() == Some(&2999)));
    assert!((1800..2000).contains(&site.receiver.count()), "{}", site.receiver.count());
}

#[test]
fn f23_a_damaged_checkpoint_warns_and_resends_rather_than_skips() {
    for names in [&["positions"][..], &["positions", "positions.old"]] {
        let site = Site::with(Receiver::start());
        site.configure("paths = ['logs/*']\nstart_at = 'end'", "[app.game]\nquota = '256KiB'");
        let collector = site.start();
        assert!(eventually(|| site.wal_bytes() > 0));
        site.append("quiet.log", 0..10);
        site.await_count(10);
        site.append("busy.log", 10..6000);
        site.finish(collector, 6000);
        names.iter().for_each(|name| edit(&site.stored(name), cut_in_half));
        site.append("quiet.log", 6000..6001);
        site.append("busy.log", 6001..6002);
        let collector = site.start();
        collector.await_log("positions is damaged or missing");
        assert!(eventually(|| [6000, 6001].iter().all(|seq| site.receiver.seqs().contains(seq))));
        assert!(names.len() > 1 || site.receiver.count() == 6002);
    }
}

#[test]
fn a_lost_journal_warns_and_resends_what_the_buffer_holds() {
    let site = undelivered("");
    fs::remove_dir_all(site.stored("journals")).unwrap();
    let log = site.expect(site.start(), 0..3000);
    assert!(log.contains("the journal of sink te is damaged or missing"), "{log}");
}

/// The collector runs in a mount namespace of its own, with a tmpfs for its data folder.
fn start_on_small_disk(site: &Site) -> Process {
    let (edgebus, data) = (site.command("run"), site.path("edgebus-data"));
    fs::create_dir(&data).unwrap();
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--mount", "sh", "-c", r#"mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@""#])
        .arg(data);
    site.start_with(command.arg(edgebus.get_program()).args(edgebus.get_args()).env("no_proxy", "*"))
}

#[test]
#[ignore = "needs the right to make a mount namespace"]
fn unix_f24_a_disk_that_fills_pauses_reading_until_there_is_room() {
    let site = Site::tailing("*");
    site.receiver.go_down();
    site.append("a.log", 0..8000);
    let collector = start_on_small_disk(&site);
    collector.await_log("503");
    let filler = format!("/proc/{}/root{}/filler", collector.pid(), site.path("edgebus-data").display());
    assert!(fs::write(&filler, vec![1; 8 << 20]).is_err());
    site.append("a.log", 8000..9000);
    (0..100).for_each(|file| site.write(&format!("empty-{file}"), ""));
    collector.await_log("reading is paused");

    // What is buffered is delivered even now.
    site.receiver.come_up();
    site.await_count(8000);
    fs::remove_file(filler).unwrap();
    let log = site.expect(collector, 0..9000);
    assert!(log.contains("reading has resumed"), "{log}");
}

#[test]
#[ignore = "needs the right to make a mount namespace"]
fn unix_a_disk_that_is_read_only_at_the_start_is_waited_for() {
    let site = undelivered("");
    let (edgebus, data) = (site.command("run"), site.path("edgebus-data"));
    let mut command = Command::new("unshare");
    command
        .args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            r#"mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@""#,
        ])
        .arg(&data);
    let collector = site.start_with(command.arg(edgebus.get_program()).args(edgebus.get_args()).env("no_proxy", "*"));
    collector.await_log("Read-only file system");
    let mut remount = Command::new("nsenter");
    remount.args([
        "--target",
        &collector.pid().to_string(),
        "--user",
        "--mount",
        "--preserve-credentials",
        "mount",
        "-o",
        "remount,bind,rw",
    ]);
    assert!(remount.arg(data).status().unwrap().success());
    site.expect(collector, 0..3000);
}

#[test]
fn unix_f25_memory_does_not_depend_on_the_backlog() {
    let peak_kib = |records: u64| {
        let site = Site::tailing("*");
        site.receiver.go_down();
        Workload::new(true).write(&mut std::io::BufWriter::new(site.open("a.log")), records).unwrap();
        let (collector, mut wal_bytes) = (site.start(), 0);
        while wal_bytes == 0 || wal_bytes < site.wal_bytes() {
            wal_bytes = site.wal_bytes();
            pause_ms(1000);
        }
        collector.kill();
        site.receiver.come_up();
        let collector = site.start();
        site.await_count(records as usize);
        assert!(eventually(|| site.segments().len() == 1));
        collector.peak_rss_kib()
    };
    let (small, large) = (peak_kib(20_000), peak_kib(400_000));
    assert!(large < small + 1024 && large < 16 << 10, "{small} KiB, then {large} KiB");
}

#[test]
fn f26_a_dead_sink_holds_up_no_other_until_the_quota() {
    let (site, dead) = (Site::with(Receiver::start()), Receiver::start());
    dead.go_down();
    site.configure("paths = ['logs/*']", &(sink("dead", &dead) + "[app.game]\nquota = '256KiB'"));
    let collector = site.start();
    for seq in 0..10 {
        site.append("a.log", seq..seq + 1);
        site.await_count(seq as usize + 1);
    }
    site.append("a.log", 10..20_000);
    collector.await_log("has reached its quota of 262144 bytes");
    assert!(site.wal_bytes() < 320 << 10 && site.receiver.count() < 20_000);
    dead.come_up();
    assert!(eventually(|| dead.count() == 20_000));
    site.expect(collector, 0..20_000);
    assert_same(&dead.seqs(), &site.receiver.seqs(), "");
}

#[test]
fn a_removed_sink_keeps_its_backlog_and_a_new_one_starts_from_now() {
    let (site, new) = (undelivered("[app.game]\nquota = '512KiB'"), Receiver::start());
    let source = "[app.game]\nquota = '512KiB'\n[app.game.source.logs]\npaths = ['logs/*']\n";
    site.write_config("edgebus.toml", &(source.to_owned() + &sink("new", &new)));
    // Far more than the quota, which the absent sink must not use up.
    site.append("a.log", 3000..40_000);
    let collector = site.start();
    collector.await_log("sink te is not in the config; keeping its 3000 undelivered records");
    assert!(eventually(|| new.count() == 37_000));
    collector.stop();

    site.write_config("edgebus.toml", &(source.to_owned() + &sink("new", &new) + &sink("te", &site.receiver)));
    site.append("a.log", 40_000..40_010);
    let log = site.expect(site.start(), (0..3000).chain(40_000..40_010));
    assert_same(&new.seqs(), &(3000..40_010).collect::<Vec<_>>(), &log);
    assert!(!log.contains("damaged"), "{log}");
}

#[test]
fn a_removed_appid_keeps_its_backlog() {
    let site = undelivered("");
    let config = fs::read_to_string(site.path("edgebus.toml")).unwrap();
    site.write_config("edgebus.toml", &config.replace("game", "other").replace("logs/*", "none"));
    assert!(site.start().stop().contains("APPID game is not in the config"));
    site.write_config("edgebus.toml", &config);
    site.expect(site.start(), 0..3000);
}

#[test]
fn moving_from_logbus_conf_to_toml_sends_nothing_again() {
    let site = Site::with(Receiver::start());
    site.write_config("logBus.conf", &format!("APPID=game\nTAIL_FILE=logs/*\nPUSH_URL={}\n", site.receiver.url()));
    site.append("a.log", 0..10);
    site.finish(site.start(), 10);
    site.append("a.log", 10..20);
    site.configure("paths = ['logs/*']\nstart_at = 'end'", "");
    site.expect(site.start(), 0..20);
}

/// `tests/fixtures/README.md` says what the folder holds.
#[test]
fn a_data_folder_of_format_1_opens_whole() {
    let (site, fixture) = (Site::tailing("*"), Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1"));
    assert!(Command::new("cp").arg("-R").arg(fixture.join(".")).arg(site.path("")).status().unwrap().success());
    site.append("app.log", 900..910);
    let log = site.expect(site.start(), 300..910);
    let first_retry = site.receiver.requests()[0].clone();
    assert_eq!(
        (first_retry.head.header("compress"), first_retry.records.join("\n") + "\n"),
        ("gzip", fs::read_to_string(site.path("in-flight.ndjson")).unwrap())
    );
    assert_eq!((site.dead_letters("intake").len(), site.dead_letters("sink-te").len()), (1, 1));
    assert!(!log.contains("damaged"), "{log}");
}

#[test]
fn a_kill_while_a_spent_segment_is_written_over_is_no_damage() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", "batch = 100\n[app.game]\nquota = '4MiB'");
    let has_stale_end = || {
        let last = site.segments().pop().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        last.windows(4).any(|bytes| bytes == b"\xebend")
    };
    let (collector, mut count) = (site.start(), 0);
    assert!(eventually(|| {
        site.append("a.log", count..count + 100);
        count += 100;
        has_stale_end()
    }));
    collector.kill();
    let log = site.run("run --once").says(0, &[]).text;
    assert_eq!(BTreeSet::from_iter(site.receiver.seqs()), BTreeSet::from_iter(0..count));
    // The kill may have cut a write short, and only that is kept.
    let kept = fs::read_dir(site.stored("damaged")).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert!(kept.sum::<u64>() < 100_000 && !has_stale_end(), "{log}");
}
