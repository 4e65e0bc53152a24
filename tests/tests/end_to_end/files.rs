//! Finding, following and ordering files.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use edgebus_tests::collector::under_wine;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event, events, gzip};
use edgebus_tests::{eventually, pause_ms, short_or_full};

/// A site whose collector has delivered events 0 to 9 from `app.log`.
fn delivered_ten(pattern: &str) -> (Site, edgebus_tests::collector::Process) {
    let site = Site::tailing(pattern);
    site.append("app.log", 0..10);
    let collector = site.start();
    site.await_count(10);
    (site, collector)
}

#[test]
fn wildcards_find_files_in_folders_that_appear_later() {
    let site = Site::with(Receiver::start());
    site.configure(
        "paths = ['logs/zone_*/log.*', 'logs/deep/**/*.json']\nexclude = ['*.skip', 'logs/deep/private/**']",
        "",
    );
    site.append("zone_1/log.1", 0..1);
    let collector = site.start();
    site.await_count(1);
    for ignored in ["zone_1/log.skip", "other/log.1", "zone_1/inner/log.1", "deep/private/x/a.json"] {
        site.append(ignored, 100..101);
    }
    site.append("zone_2/log.1", 1..2);
    site.append("deep/a.json", 2..3);
    site.append("deep/b/c/d.json", 3..4);
    site.append("zone_1/log.1", 4..5);
    site.expect_unordered(collector, 0..5);
}

#[test]
fn a_pattern_never_leads_into_the_data_folder() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['**/*json']", "");
    site.write("a.json", event(0) + "not json\n" + &event(1));
    let collector = site.start();
    pause_ms(1500);
    site.expect(collector, 0..2);
    assert_eq!((site.dead_letters("intake").len(), site.dead_letters("sink-te").len()), (1, 0));
}

#[test]
fn f1_late_lines_in_a_renamed_file_arrive() {
    let (site, collector) = delivered_ten("app.log");
    let mut old = site.open("app.log");
    site.rename("app.log", "archive.old");
    site.write("app.log", "");
    pause_ms(500);
    old.write_all(events(10..13).as_bytes()).unwrap();
    site.append("app.log", 13..20);
    site.expect(collector, 0..20);
}

#[test]
fn f2_a_file_renamed_while_stopped_resumes_at_its_offset() {
    let (site, collector) = delivered_ten("app.log*");
    collector.stop();
    site.append("app.log", 10..15);
    site.rename("app.log", "app.log.1");
    site.append("app.log", 15..20);
    site.expect(site.start(), 0..20);
}

#[test]
fn f3_copytruncate_repeats_nothing() {
    let (site, collector) = delivered_ten("app.log*");
    site.copy_and_truncate("app.log", "app.log.1");
    site.append("app.log", 10..12);
    site.expect(collector, 0..12);
}

#[test]
fn f4_a_file_compressed_by_rotation_is_not_sent_again() {
    let (site, collector) = delivered_ten("app.log*");
    site.rename("app.log", "app.log.1");
    site.compress("app.log.1", "app.log.1.gz");
    site.append("app.log", 10..12);
    site.await_count(12);
    collector.stop();
    site.rename("app.log.1.gz", "app.log.2.gz");
    site.expect(site.start(), 0..12);
    assert_eq!(site.dead_letters("intake").len(), 0);
}

#[test]
fn unix_f5_a_new_file_on_a_reused_inode_is_read_from_its_start() {
    let (site, collector) = delivered_ten("*.log");
    // Whether a file system reuses an inode is its own affair, so the inode is handed over by hand.
    let inode = site.log("app.log").metadata().unwrap().ino();
    site.rename("app.log", "free");
    fs::write(site.log("free"), events(10..40)).unwrap();
    site.rename("free", "other.log");
    assert_eq!(site.log("other.log").metadata().unwrap().ino(), inode);
    site.expect(collector, 0..40);
}

#[test]
fn f6_files_that_share_a_long_header_are_two_files() {
    let site = Site::tailing("*.log");
    let header = events(0..20);
    assert!(header.len() > 2048);
    site.write("a.log", &header);
    site.write("b.log", &header);
    let collector = site.start();
    site.await_count(20);
    site.append("a.log", 20..25);
    site.append("b.log", 25..30);
    site.finish(collector, 50);
    let mut seqs = site.receiver.seqs();
    seqs.sort_unstable();
    assert_eq!(seqs, (0..20).flat_map(|seq| [seq; 2]).chain(20..30).collect::<Vec<_>>());
    let uuids: std::collections::BTreeSet<_> =
        site.receiver.values().iter().map(|value| value["#uuid"].to_string()).collect();
    assert_eq!(uuids.len(), 50);
}

#[test]
fn f7_a_tiny_file_among_empty_ones_arrives_without_warnings() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", "te_format = false");
    (0..400).for_each(|number| site.write(&format!("{number}.log"), ""));
    site.write("tiny.log", "{\"seq\":0}\n");
    let log = site.expect(site.start(), 0..1);
    assert!(!log.contains("WARN"), "{log}");
}

/// A second folder stands in for the mount, so every id changes, not only the device's.
#[test]
fn f8_files_that_come_back_under_other_ids_keep_their_offsets() {
    let site = Site::tailing("share/*.log");
    site.append("share/a.log", 0..10);
    site.append("share/b.log", 10..20);
    site.finish(site.start(), 20);
    site.append("mount/a.log", 0..10);
    site.append("mount/b.log", 10..22);
    fs::remove_dir_all(site.log("share")).unwrap();
    site.rename("mount", "share");
    site.expect_unordered(site.start(), 0..22);
}

#[test]
fn unix_f9_new_lines_arrive_among_many_idle_files() {
    let (site, files) = (Site::tailing("*.log"), short_or_full(5000, 50_000));
    (0..files).for_each(|seq| site.write(&format!("{seq}.log"), event(seq)));
    let collector = site.start();
    site.await_count(files as usize);
    site.append("17.log", files..files + 1);
    site.append("new.log", files + 1..files + 2);
    site.expect_unordered(collector, 0..files + 2);
}

#[test]
fn unix_f10_more_files_than_descriptors_are_all_read() {
    let site = Site::tailing("*.log");
    (0..5000).for_each(|file| site.append(&format!("{file}.log"), 2 * file..2 * file + 2));
    let mut command = site.command("run");
    let limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: `setrlimit` is safe to call between fork and exec, and reads only `limit`.
    unsafe {
        command.pre_exec(move || {
            (libc::setrlimit(libc::RLIMIT_NOFILE, &limit) == 0).then_some(()).ok_or_else(std::io::Error::last_os_error)
        })
    };
    let collector = site.start_with(&mut command);
    site.await_count(10_000);
    assert!(collector.open_files().len() < 200);
    let log = site.expect_unordered(collector, 0..10_000);
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
fn f11_a_busy_file_does_not_starve_another() {
    let site = Site::with(Receiver::start());
    // The quota and the slow receiver keep the collector behind the writer.
    site.configure("paths = ['logs/*.log']", "[app.game]\nquota = '256KiB'");
    site.receiver.reply(|_| {
        pause_ms(100);
        edgebus_tests::receiver::Reply::Code(0)
    });
    let (collector, mut busy, done) = (site.start(), site.open("worker-1.log"), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for first in (1000..3_000_000).step_by(1000).take_while(|_| !done.load(Ordering::Relaxed)) {
                busy.write_all(events(first..first + 1000).as_bytes()).unwrap();
                pause_ms(20);
            }
        });
        site.await_count(2000);
        site.append("worker-2.log", 0..10);
        let arrived = eventually(|| site.receiver.requests().iter().any(|request| request.seqs().contains(&9)));
        done.store(true, Ordering::Relaxed);
        assert!(arrived);
    });
    let written = site.log("worker-1.log").metadata().unwrap().len() as usize / event(100_000).len();
    assert!(site.receiver.count() < written, "the collector was not behind, so this shows nothing");
    collector.stop();
}

#[test]
fn rotations_that_were_missed_whole_are_found_beside_the_pattern() {
    for rotate in [Site::rename, Site::copy_and_truncate] {
        let site = Site::tailing("app.log");
        site.append("app.log.9", 100..110);
        site.append("app.log", 0..10);
        site.finish(site.start(), 10);
        for (round, first) in [10, 20, 30].into_iter().enumerate() {
            site.append("app.log", first..first + 10);
            rotate(&site, "app.log", &format!("app.log.{}", 3 - round));
            pause_ms(30);
        }
        site.compress("app.log.3", "app.log.3.gz");
        let times = fs::FileTimes::new().set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(1));
        site.open("app.log.3.gz").set_times(times).unwrap();
        site.append("app.log", 40..50);
        site.expect(site.start(), 0..50);
    }
}

#[test]
fn a_file_truncated_and_grown_past_its_offset_is_read_from_its_start_with_a_warning() {
    let (site, collector) = delivered_ten("app.log");
    collector.stop();
    fs::write(site.log("app.log"), events(10..40)).unwrap();
    let log = site.expect(site.start(), 0..40);
    assert!(log.contains("app.log was truncated or overwritten and no copy was found"), "{log}");
}

#[test]
fn unix_a_writer_without_append_mode_leaves_a_hole_that_is_skipped() {
    let site = Site::tailing("app.log*");
    let mut log = File::create(site.log("app.log")).unwrap();
    log.write_all(events(0..20_000).as_bytes()).unwrap();
    let collector = site.start();
    site.await_count(20_000);
    site.copy_and_truncate("app.log", "app.log.1");
    log.write_all(events(20_000..20_010).as_bytes()).unwrap();
    site.expect(collector, 0..20_010);
    assert_eq!(site.dead_letters("intake").len(), 0);
}

#[test]
fn space_that_a_writer_reserves_is_read_once_it_is_filled() {
    let site = Site::tailing("app.log");
    let mut log = File::create(site.log("app.log")).unwrap();
    log.set_len(3 << 20).unwrap();
    let collector = site.start();
    for first in [0, 3, 6] {
        log.write_all(events(first..first + 3).as_bytes()).unwrap();
        site.await_count(first as usize + 3);
    }
    log.stream_position().and_then(|end| log.set_len(end)).unwrap();
    site.expect(collector, 0..9);
    assert_eq!(site.dead_letters("intake").len(), 0);
}

#[test]
fn a_file_replaced_by_a_longer_version_goes_on_where_it_was() {
    let (site, collector) = delivered_ten("app.log");
    site.append("next", 0..15);
    site.rename("next", "app.log");
    site.expect(collector, 0..15);
}

#[test]
fn a_longer_version_is_not_sent_under_its_temporary_name() {
    let (site, collector) = delivered_ten("*");
    site.append(".app.log.Xy12ab", 0..15);
    pause_ms(2500);
    site.rename(".app.log.Xy12ab", "app.log");
    site.expect(collector, 0..15);
}

#[test]
fn unix_a_folder_that_is_restored_from_a_copy_is_not_sent_again() {
    let site = Site::tailing("game/*.log");
    site.append("game/app.log", 0..20_000);
    let collector = site.start();
    site.await_count(20_000);
    site.rename("game", "away");
    pause_ms(1500);
    let rest = events(5000..20_010);
    site.append("game/app.log", 0..5000);
    pause_ms(300);
    site.write("game/app.log", rest);
    site.expect(collector, 0..20_010);
}

#[test]
fn a_file_rotated_into_a_folder_below_while_stopped_is_finished_there() {
    for rotate in [Site::rename, Site::copy_and_truncate] {
        let (site, collector) = delivered_ten("app.log");
        collector.stop();
        site.append("app.log", 10..15);
        fs::create_dir(site.log("old")).unwrap();
        rotate(&site, "app.log", "old/app.log.1");
        site.append("app.log", 15..20);
        site.expect(site.start(), 0..20);
    }
}

#[test]
fn unix_the_old_target_of_a_link_that_moved_while_stopped_is_finished() {
    let site = Site::tailing("links/current");
    site.append("data/1", 0..5);
    fs::create_dir(site.log("links")).unwrap();
    symlink("../data/1", site.log("links/current")).unwrap();
    site.finish(site.start(), 5);
    site.append("data/1", 5..8);
    site.append("data/2", 8..12);
    site.remove("links/current");
    symlink("../data/2", site.log("links/current")).unwrap();
    site.expect(site.start(), 0..12);
}

#[test]
fn unix_a_deleted_file_is_followed_for_as_long_as_its_writer_has_it_open() {
    let (site, collector) = delivered_ten("app.log");
    let mut log = site.open("app.log");
    site.remove("app.log");
    pause_ms(6500);
    log.write_all(events(10..12).as_bytes()).unwrap();
    drop(log);
    assert!(eventually(|| !collector.open_files().iter().any(|path| path.contains("app.log"))));
    site.expect(collector, 0..12);
}

#[test]
fn another_programs_log_with_a_similar_name_is_left_alone() {
    let (site, collector) = delivered_ten("app.log");
    collector.stop();
    pause_ms(30);
    ["app.2.log", "app-2.log", "app.log.tmp"].iter().for_each(|name| site.append(name, 100..110));
    site.rename("app.log", "app.log.1");
    site.append("app.log", 10..20);
    site.expect(site.start(), 0..20);
}

#[test]
fn the_same_lines_written_again_after_a_truncation_are_new_events() {
    let (site, collector) = delivered_ten("app.log");
    File::create(site.log("app.log")).unwrap();
    collector.await_log("truncated");
    site.append("app.log", 0..10);
    site.expect(collector, (0..10).chain(0..10));
}

#[test]
fn unix_links_to_one_file_count_once_and_a_moved_link_is_followed() {
    let site = Site::tailing("*.log");
    site.append("data/1", 0..5);
    symlink("data/1", site.log("current.log")).unwrap();
    fs::hard_link(site.log("data/1"), site.log("hard.log")).unwrap();
    symlink("loop.log", site.log("loop.log")).unwrap();
    let collector = site.start();
    site.await_count(5);
    site.append("data/1", 5..8);
    site.append("data/2", 8..12);
    symlink("data/2", site.log("next")).unwrap();
    site.rename("next", "current.log");
    site.expect_unordered(collector, 0..12);
}

#[test]
fn a_file_deleted_while_reading_is_paused_is_read_through_its_handle() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/app.log']", "[app.game]\nquota = '64KiB'");
    site.receiver.go_down();
    site.append("app.log", 0..8000);
    let collector = site.start();
    collector.await_log("reading is paused");
    site.remove("app.log");
    site.append("app.log", 8000..8010);
    site.receiver.come_up();
    site.expect(collector, 0..8010);
}

#[test]
fn a_series_is_read_oldest_first_whatever_the_order_of_its_making() {
    let site = Site::tailing("log.*");
    for (name, first) in [("log.2026-03-15_0", 3000), ("log.2026-03-14_10", 2000), ("log.2026-03-14_2", 1000)] {
        site.append(name, first..first + 1000);
    }
    site.write("log.2026-03-13_0.gz", [gzip(&events(0..500)), gzip(&events(500..1000))].concat());
    site.expect(site.start(), 0..4000);
}

#[test]
fn a_last_line_without_a_line_end_waits_for_the_rotation() {
    let site = Site::tailing("*log*");
    for (name, first) in [("app.log", 0), ("log.2026-03-14", 2)] {
        site.write(name, events(first..first + 2).trim_end());
    }
    let collector = site.start();
    site.await_count(2);
    pause_ms(if under_wine() { 2000 } else { 6000 });
    assert_eq!(site.receiver.count(), 2);
    site.rename("app.log", "app.log.1");
    site.append("app.log", 4..5);
    site.append("log.2026-03-15", 5..6);
    site.expect_unordered(collector, 0..6);
}

#[test]
fn starting_at_the_end_skips_only_what_was_there_the_first_time() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']\nstart_at = 'end'", "");
    let first = event(0);
    site.write("a.log", events(100..110) + &first[..20]);
    site.write("old.gz", gzip(&events(110..120)));
    let collector = site.start();
    assert!(eventually(|| site.wal_bytes() > 0));
    site.write("a.log", &first[20..]);
    site.finish(collector, 1);
    site.append("a.log", 1..2);
    site.append("b.log", 2..4);
    site.expect_unordered(site.start(), 0..4);
}

#[test]
fn archives_that_cannot_be_read_are_named_and_never_pass_as_text() {
    let site = Site::tailing("*");
    site.write("a.zip", b"PK\x03\x04\n{}\n");
    site.write("c.tar.gz", gzip(&format!("{:\0<257}ustar{:\0<250}{}", "app.log", "", events(10..20))));
    let mut corrupt = gzip(&events(0..3));
    let crc = corrupt.len() - 8;
    corrupt[crc] ^= 1;
    site.write("b.gz", corrupt);
    let log = site.expect(site.start(), 0..3);
    assert!(
        ["a.zip is an archive (zip)", "b.gz is corrupt", "c.tar.gz is an archive (tar)"]
            .iter()
            .all(|text| log.contains(text)),
        "{log}"
    );
    assert_eq!(site.dead_letters("intake").len(), 0);
}

#[test]
fn a_pattern_that_matches_nothing_says_why() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs', 'missing/*.log']", "");
    let collector = site.start();
    collector.await_log("is a folder; to read the files in it, write");
    collector.await_log("no file to read at");
}

#[test]
fn the_state_of_files_that_are_gone_does_not_pile_up() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", "[app.game]\nquota = '1MiB'");
    let (collector, per_round) = (site.start(), if under_wine() { 400 } else { 1500 });
    for round in 0..4500 / per_round {
        let seqs = round * per_round..(round + 1) * per_round;
        seqs.clone().for_each(|seq| site.append(&format!("{seq}.log"), seq..seq + 1));
        site.await_count(seqs.end as usize);
        seqs.for_each(|seq| site.remove(&format!("{seq}.log")));
    }
    let names_in_checkpoint =
        || String::from_utf8_lossy(&fs::read(site.stored("positions")).unwrap_or_default()).matches(".log").count();
    let mut seq = 5000;
    assert!(eventually(|| {
        site.append("live", seq..seq + 100);
        seq += 100;
        names_in_checkpoint() <= 1024
    }));
    collector.stop();
}
