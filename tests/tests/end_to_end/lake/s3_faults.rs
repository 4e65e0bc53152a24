//! What a store can do wrong, played by a stand-in.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use edgebus_tests::eventually;
use edgebus_tests::lake::{Fault, S3StandIn, refusal};
use edgebus_tests::server::{Head, response};
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};

use super::*;

pub fn start(rest: &str) -> (S3StandIn, Site) {
    let store = S3StandIn::start();
    let site = site_with(&s3_config(&store.endpoint(), rest));
    (store, site)
}

/// Runs a collector until `count` records are stored, and gives its log.
#[track_caller]
fn deliver(store: &S3StandIn, site: &Site, count: u64) -> String {
    let collector = site.start_with(&mut with_keys(site, "run"));
    assert!(eventually(|| seqs_in(store.texts().values()).len() as u64 >= count));
    let log = collector.stop();
    assert_once_each(store.texts().values(), count, &log);
    log
}

fn puts(store: &S3StandIn) -> Vec<Head> {
    store.state().requests.iter().filter(|head| head.method == "PUT").cloned().collect()
}

#[test]
fn f28_two_hosts_with_the_same_lines_overwrite_nothing() {
    let (store, one) = start("");
    let sites = [one, site_with(&s3_config(&store.endpoint(), ""))];
    sites.iter().for_each(|site| site.write("a.log", lines(0..10)));
    for mut collector in sites.each_ref().map(|site| site.launch(&mut with_keys(site, "run --once"))) {
        assert!(collector.await_end().success());
    }
    let texts = store.texts();
    assert!(texts.keys().all(|key| is_named(key, "logs/", ".log.gz")), "{texts:?}");
    assert_ne!(texts.keys().next().map(|key| &key[15..]), texts.keys().last().map(|key| &key[15..]));
    assert_eq!(Vec::from_iter(texts.into_values()), [lines(0..10), lines(0..10)]);
}

#[test]
fn f29_a_skewed_clock_is_named_and_allowed_for_until_it_is_corrected() {
    let ((store, site), minutes) = (start("interval = '50ms'"), Arc::new(AtomicI64::new(20)));
    let ahead = minutes.clone();
    store.inject(move |head| {
        let now = Timestamp::now() + SignedDuration::from_mins(ahead.load(SeqCst));
        let signed: Timestamp = head.header("x-amz-date").parse().unwrap();
        let date = format!("date: {}\r\n", DateTimePrinter::new().timestamp_to_rfc9110_string(&now).unwrap());
        (now.duration_since(signed).as_mins().abs() > 15)
            .then(|| Fault::Answer(refusal(403, "RequestTimeTooSkewed", &date)))
    });
    let collector = site.start_with(&mut with_keys(&site, "run"));
    for round in 0..2 {
        site.write("a.log", line(round));
        assert!(eventually(|| store.texts().len() as u64 > round));
        minutes.store(0, SeqCst);
    }
    let log = collector.stop();
    assert!(log.contains("clock skew: this machine is 20 minutes behind the store"), "{log}");
    assert_once_each(store.texts().values(), 2, &log);
}

#[test]
fn a_retry_repeats_only_the_object_in_flight() {
    let (store, site) = start("interval = '50ms'\npartition = 'dt=%F'");
    let slow_down = Fault::Answer(refusal(503, "SlowDown", ""));
    let mut faults = [None, Some(slow_down), Some(Fault::LoseAnswer)].into_iter();
    store.inject(move |_| faults.next().flatten());
    site.write("a.log", lines(0..30));
    assert!(deliver(&store, &site, 30).contains("503 SlowDown"));
    let sent =
        Vec::from_iter(puts(&store).iter().map(|head| head.target.clone() + head.header("x-amz-content-sha256")));
    assert!(sent.len() == 5 && sent[1] == sent[2] && sent[2] == sent[3], "{sent:?}");
}

#[test]
fn a_batch_keeps_its_names_through_new_settings_unless_its_folder_is_denied() {
    for is_denied in [false, true] {
        let (store, site) = start("interval = '50ms'\nprefix = 'old-'");
        store.inject(move |_| {
            Some(if is_denied { Fault::Answer(refusal(403, "AccessDenied", "")) } else { Fault::LoseAnswer })
        });
        site.write("a.log", lines(0..10));
        let collector = site.start_with(&mut with_keys(&site, "run"));
        assert!(eventually(|| !puts(&store).is_empty()));
        collector.kill();

        let settings = s3_config(&store.endpoint(), "interval = '50ms'\nwrap = 'log'\ncompression = 'none'");
        site.write_config("edgebus.toml", &settings.replace("/logs/'", "/new/'"));
        store.inject(move |head| {
            (is_denied && head.target.contains("/logs/")).then(|| Fault::Answer(refusal(403, "AccessDenied", "")))
        });
        site.write("a.log", line(10));
        deliver(&store, &site, 11);
        let texts = store.texts();
        let text = |start, end| texts.iter().find(|(key, _)| is_named(key, start, end)).map(|(_, text)| text.clone());
        assert_eq!(text(if is_denied { "new/old-" } else { "logs/old-" }, ".log.gz"), Some(lines(0..10)));
        assert_eq!(text("new/", ".log"), Some(format!("{{\"log\":{}}}\n", line(10).trim())));
    }
}

#[test]
fn a_completion_that_fails_under_200_is_retried_and_no_upload_is_abandoned() {
    let (store, site) = start("interval = '2s'\ncompression = 'none'\npart_size = '5MiB'");
    let (failed, cut_off) = (Fault::Answer(refusal(200, "InternalError", "")), Fault::Answer(response(200, " ")));
    let mut faults = [Some(Fault::LoseAnswer), None, Some(failed), None, Some(cut_off)].into_iter();
    store.inject(move |head| (head.method == "POST").then(|| faults.next()).flatten().flatten());
    site.write("a.log", long_lines(0..600));
    deliver(&store, &site, 600);
    assert_eq!(puts(&store).len(), 6);
    assert!(store.state().uploads.is_empty());
}

#[test]
fn the_region_is_learnt_from_the_store() {
    let (store, site) = start("");
    let redirect = || Fault::Answer(refusal(301, "PermanentRedirect", "x-amz-bucket-region: eu-west-1\r\n"));
    store.inject(move |head| (!head.header("authorization").contains("/eu-west-1/s3/")).then(redirect));
    site.write("a.log", line(0));
    let log = run_once(&site);
    assert_once_each(store.texts().values(), 1, &log);
}

#[test]
fn a_web_pages_200_is_not_taken_for_a_stored_object() {
    let (store, site) = start("interval = '50ms'");
    store.inject(|_| Some(Fault::Answer(response(200, "<html>Welcome</html>"))));
    site.write("a.log", line(0));
    assert!(run(&site, "server").problems()[0].contains("no S3 store"));
    let collector = site.start_with(&mut with_keys(&site, "run"));
    collector.await_log("no S3 store");
    collector.stop();
    store.inject(|_| None);
    deliver(&store, &site, 1);
}

#[test]
fn a_retry_in_another_time_zone_makes_the_same_objects() {
    let (store, site) = start("interval = '50ms'\npartition = 'dt=%F'");
    store.inject(|_| Some(Fault::LoseAnswer));
    // In St. John's, each is on another day by the other season's offset.
    let times = ["2024-07-01T03:00:00Z", "2024-01-01T03:00:00Z"];
    let seasons = (28..).zip(times).map(|(seq, time)| format!("{{\"seq\":{seq},\"timestamp\":\"{time}\"}}\n"));
    site.write("a.log", lines(0..28) + &seasons.collect::<String>());
    let collector = site.start_with(with_keys(&site, "run").env("TZ", "America/St_Johns"));
    assert!(eventually(|| !store.texts().is_empty()));
    collector.kill();
    store.inject(|_| None);
    let log = site.run_with(with_keys(&site, "run --once").env("TZ", "Asia/Shanghai")).says(0, &[]).text;
    assert_once_each(store.texts().values(), 30, &log);
}

#[test]
fn a_sink_that_gets_another_plugin_delivers_the_batch_that_was_open() {
    let (store, site) = start("");
    site.receiver.reply(|_| edgebus_tests::receiver::Reply::Status(503));
    let receiver = format!("use = 'receiver'\nurl = '{}'\nte_format = false", site.receiver.url());
    site.write_config("edgebus.toml", &config(&receiver));
    site.write("a.log", lines(0..10));
    run(&site, "run --once --patience 1s").says(1, &["gave up"]);
    site.write_config("edgebus.toml", &s3_config(&store.endpoint(), ""));
    deliver(&store, &site, 10);
}

#[test]
fn a_clean_stop_during_a_slow_upload_still_closes_the_open_batch() {
    let (store, site) = start("max_records = 10");
    let (began, has_begun) = std::sync::mpsc::channel();
    store.inject(move |_| {
        let _ = began.send(());
        edgebus_tests::pause_ms(3000);
        None
    });
    site.write("a.log", lines(0..15));
    let collector = site.start_with(&mut with_keys(&site, "run"));
    has_begun.recv().unwrap();
    let log = collector.stop();
    assert_once_each(store.texts().values(), 15, &log);
}
