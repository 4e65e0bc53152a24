//! Removing delivered files.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use edgebus_tests::installation::Installation;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event, events, gzip, sink};
use edgebus_tests::{eventually, pause_ms};

const REMOVING: &str = "paths = ['logs/*']\nremove_after = '1h'\nremove_interval = '1s'";

fn write_old(site: &Site, name: &str, bytes: impl AsRef<[u8]>) {
    site.write(name, bytes);
    site.open(name).set_modified(SystemTime::now() - Duration::from_hours(3)).unwrap();
}

fn names(site: &Site) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(site.path("logs"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().display().to_string())
        .collect();
    names.sort();
    names
}

#[test]
fn only_old_delivered_files_go_and_never_the_newest_of_a_series() {
    let logbus = Installation::unpack();
    let site = &logbus.site;
    logbus.configure("UNIT_REMOVE=hour\nOFFSET_REMOVE=2\nFREQUENCY_REMOVE=1");
    let cut = gzip(&events(1000..3000));
    write_old(site, "log.2026-03-09.gz", &cut[..cut.len() - 100]);
    write_old(site, "log.2026-03-10.gz", gzip(&event(0)));
    write_old(site, "log.2026-03-11", event(1).trim_end());
    write_old(site, "log.2026-03-12", event(2) + "bad\n");
    write_old(site, "log.2026-03-13", event(3) + "{\"no\":\"event\"}\n");
    site.write("log.2026-03-14", event(4));
    write_old(site, "log.2026-03-15", event(5));
    write_old(site, "lone.log", event(6));
    logbus.logbus("run --once").says(1, &["2 records set aside"]);
    let kept =
        ["log.2026-03-09.gz", "log.2026-03-12", "log.2026-03-13", "log.2026-03-14", "log.2026-03-15", "lone.log"];
    assert_eq!(names(site), kept);
    logbus.logbus("dead-letters purge --yes --stage parser").says(0, &["1 dead letter deleted"]);
    let text = logbus.logbus("run --once").says(0, &[]).text;
    assert!(!text.contains("moved away"), "{text}");
    assert_eq!(names(site), [&kept[..1], &kept[2..]].concat());
}

#[test]
fn a_file_stays_until_every_sink_of_every_appid_has_it() {
    let (site, slow) = (Site::with(Receiver::start()), Receiver::start());
    let other = sink("te", &slow).replace("game", "other") + "[app.other.source.logs]\npaths = ['logs/*']\n";
    site.configure(REMOVING, &other);
    write_old(&site, "log.2026-03-13", event(0));
    write_old(&site, "log.2026-03-14", event(1));
    site.run("pause other").says(0, &[]);
    slow.go_down();
    let collector = site.start();
    site.await_count(2);
    pause_ms(1500);
    site.run("resume other").says(0, &[]);
    assert!(eventually(|| !slow.requests().is_empty()));
    pause_ms(1500);
    assert_eq!(names(&site).len(), 2);
    slow.come_up();
    assert!(eventually(|| names(&site) == ["log.2026-03-14"]));
    assert_eq!(slow.seqs(), [0, 1]);
    site.expect(collector, 0..2);
}

#[test]
fn unix_links_skipped_files_and_files_with_a_writer_stay() {
    let site = Site::with(Receiver::start());
    site.configure(REMOVING, "");
    write_old(&site, "log.2026-03-10", event(0));
    site.run("run --once --from end").says(0, &[]);
    write_old(&site, "../target", event(1));
    std::os::unix::fs::symlink("../target", site.log("log.2026-03-11")).unwrap();
    for day in 12..15 {
        write_old(&site, &format!("log.2026-03-{day}"), event(day));
    }
    let _writer = File::options().append(true).open(site.log("log.2026-03-12")).unwrap();
    site.run("run --once").says(0, &["delivered 4 records"]);
    assert_eq!(names(&site), ["log.2026-03-10", "log.2026-03-11", "log.2026-03-12", "log.2026-03-14"]);
    assert!(site.path("target").exists());
}
