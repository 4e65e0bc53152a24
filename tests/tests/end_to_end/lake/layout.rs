//! Partitions, rolling and the commands that describe them.

use edgebus_tests::eventually;

use super::s3_faults::start;
use super::*;

#[test]
fn f31_objects_come_close_to_the_size_that_is_set() {
    let (store, site) = start("max_size = '8MB'\nwrap = 'log'\nmetadata = ['__TIMESTAMP__']");
    site.write("a.log", long_lines(0..3000));
    let (log, texts) = (run_once(&site), store.texts());
    assert_once_each(texts.values(), 3000, &log);
    let mut sizes = Vec::from_iter(texts.values().map(String::len));
    sizes.sort_unstable();
    assert!(sizes.len() == 4 && sizes[1..].iter().all(|size| (7_600_000..=8_000_000).contains(size)), "{sizes:?}");
}

#[test]
fn interleaved_partitions_still_fill_their_objects() {
    let (store, site) = start("max_records = 500\npartition = 'shop=%{shop}'");
    site.write("a.log", lines(0..50_500));
    let (log, texts) = (run_once(&site), store.texts());
    assert_once_each(texts.values(), 50_500, &log);
    // The first batches show how many partitions there are.
    assert!(texts.len() <= 200 && texts.values().all(|text| text.lines().count() <= 500), "{} objects", texts.len());
}

#[test]
fn two_uneven_partitions_fill_their_objects_too() {
    let (store, site) = start("max_records = 500\npartition = 'k=%{k}'");
    let line = |seq: u64| line(seq).replace('}', &format!(",\"k\":{}}}", seq % 21 % 2));
    site.write("a.log", String::from_iter((0..20_000).map(line)));
    let (log, texts) = (run_once(&site), store.texts());
    assert_once_each(texts.values(), 20_000, &log);
    assert!(texts.len() <= 52, "{} objects", texts.len());
}

#[test]
fn a_clean_stop_stores_mixed_dates_in_one_object_for_each_day() {
    let (store, site) = start("partition = 'dt=%Y%m%d/k=%{k}'\ntime_zone = 'Asia/Shanghai'");
    site.write("a.log", lines(0..300) + &line(300).replace('}', &format!(",\"k\":\"{}\"}}", "x".repeat(300))));
    let collector = site.start_with(&mut with_keys(&site, "run"));
    assert!(eventually(|| site.wal_bytes() > 1000));
    let (log, texts) = (collector.stop(), store.texts());
    assert_once_each(texts.values(), 300, &log);
    for (day, (key, text)) in texts.iter().enumerate() {
        assert!(
            is_named(key, &format!("logs/dt=202412{:02}/k=__HIVE_DEFAULT_PARTITION__/", 8 + day), ".log.gz"),
            "{key}"
        );
        assert_eq!(*text, (day as u64..300).step_by(3).map(line).collect::<String>());
    }
    assert!(site.dead_letters("sink-lake")[0]["reason"].as_str().unwrap().contains("too long"));
}

#[test]
fn env_preview_and_ddl_describe_the_layout_and_send_nothing() {
    let (store, site) = start("partition = 'dt=%F/h=%H'\ntime_zone = 'UTC'");
    site.write("a.log", lines(0..100));
    assert!(run(&site, "env").text.contains("heads past 10,000 partitions"));
    run(&site, "preview").says(0, &["s3://mybucket/logs/dt=2024-12-07/h=20/", line(0).trim()]);
    run(&site, "ddl --dialect hive")
        .says(0, &["`seq` bigint", "LOCATION 's3a://mybucket/logs/';", "MSCK REPAIR TABLE `logs`;"]);
    assert!(store.state().requests.is_empty());
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    for (setting, expected) in [
        ("partiton = 'dt=%F'", "`partition`"),
        ("partition = '_dt=%F'", "engines skip"),
        ("max_size = 'large'", "a size like"),
        ("storage_class = \"a\\r\\nb: c\"", "printable ASCII"),
        ("access_key = 'a'", "`secret_key` is missing"),
    ] {
        let refusal = start(setting).1.refusal();
        assert!(refusal.contains(expected) && refusal.contains("edgebus.toml:10"), "{refusal}");
    }
}
