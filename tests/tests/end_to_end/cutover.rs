//! The first start inside a LogBus installation.

use std::fs;
use std::time::{Duration, SystemTime};

use edgebus_tests::installation::Installation;
use edgebus_tests::pause_ms;
use edgebus_tests::receiver::Reply;
use edgebus_tests::site::event;

fn over_logbus() -> Installation {
    let logbus = Installation::unpack();
    fs::create_dir(logbus.site.path("lib"))
        .and_then(|()| fs::write(logbus.site.path("lib/flume-ng-core.jar"), ""))
        .unwrap();
    logbus.configure("");
    logbus
}

#[test]
fn it_asks_where_to_begin_and_only_the_first_answer_counts() {
    let logbus = over_logbus();
    let (site, half) = (&logbus.site, event(5).len() / 2);
    site.append("a.log", 0..5);
    site.write("a.log", &event(5)[..half]);
    logbus.logbus("start").says(1, &["--from end", "flume-ng-core.jar"]);
    logbus.logbus("run --once").says(1, &["--from end"]);
    logbus.logbus("start -from end").says(0, &["skipping"]);
    site.write("a.log", &event(5)[half..]);
    site.await_count(1);
    logbus.logbus("stop").says(0, &[]);
    site.append("a.log", 6..8);
    site.append("b.log", 8..9);
    logbus.logbus("run --once --from end").says(0, &["does not apply"]);
    let mut seqs = site.receiver.seqs();
    seqs.sort_unstable();
    assert_eq!(seqs, [5, 6, 7, 8]);

    // A mended APPID has no positions either.
    logbus.configure("APPID=mended");
    logbus.logbus("start").says(1, &["APPID mended has not run here"]);
    logbus.logbus("run --once --from beginning").says(0, &["delivered 9 records"]);
}

#[test]
fn unix_a_time_skips_what_was_written_before_it() {
    let logbus = over_logbus();
    let site = &logbus.site;
    let dated = |seq, year: &str| event(seq).replace("2026", year);
    site.write("log.1", dated(0, "2999"));
    site.write("log.2", dated(1, "2001") + &dated(2, "2001"));
    pause_ms(1100);
    let time = SystemTime::now() - Duration::from_millis(50);
    site.write("log.2", dated(3, "2999") + &dated(4, "2001"));
    pause_ms(20);
    site.write("log.3", dated(5, "2001"));
    let time = humantime::format_rfc3339_millis(time);
    logbus.logbus("start --from 2999-01-01").says(2, &["still to come"]);
    logbus.configure("PARSE_TYPE=raw");
    logbus.logbus(&format!("run --once --from {time}")).says(1, &["log.2", "no event time"]);
    logbus.configure("");
    logbus.logbus(&format!("run --once --from {time}")).says(0, &[]);
    assert_eq!(site.receiver.seqs(), [3, 4, 5]);
}

#[test]
fn unix_a_record_without_a_time_neither_repeats_older_ones_nor_is_skipped_after_them() {
    let logbus = over_logbus();
    let site = &logbus.site;
    let (old, new) = (|seq| event(seq).replace("2026", "2001"), |seq| event(seq).replace("2026", "2999"));
    site.write("log.1", old(0) + "{\"#time\":\"\"}\n" + &old(1));
    site.write("log.2", old(2));
    pause_ms(1100);
    let time = humantime::format_rfc3339_millis(SystemTime::now() - Duration::from_millis(50));
    site.write("log.1", new(3));
    site.write("log.2", "torn\n");
    logbus.logbus(&format!("run --once --from {time}")).says(1, &["1 record set aside"]);
    logbus.logbus("dead-letters list").says(0, &["torn"]);
    assert_eq!(site.receiver.seqs(), [3]);
}

#[test]
fn a_mistyped_path_or_appid_does_not_use_up_the_first_start() {
    let logbus = over_logbus();
    let site = &logbus.site;
    site.append("a.log", 0..2);
    logbus.configure("TAIL_FILE=lgos/*");
    logbus.logbus("start --from end").says(1, &["there is no folder", "Mend the pattern"]);
    logbus.configure("APPID=unknown-game");
    site.receiver.reply(|request| Reply::Code(if request.head.header("appid") == "game" { 0 } else { -2 }));
    logbus.logbus("run --once --from end").says(0, &["skipping"]);
    site.append("a.log", 2..4);
    logbus.logbus("run --once --patience 1s").says(1, &["gave up"]);
    logbus.configure("");
    logbus.logbus("start --from end").says(1, &["backlog move unknown-game game"]);
    logbus.logbus("backlog move unknown-game game").says(0, &[]);
    logbus.logbus("run --once --from end").says(0, &[]);
    assert_eq!(site.receiver.seqs(), [2, 3]);
}
