//! Against a real HDFS.

use edgebus_tests::docs::example;
use edgebus_tests::eventually;
use edgebus_tests::hdfs::Hdfs;
use edgebus_tests::lake::text_of;

use super::*;

/// Of the finished files.
pub fn texts(hdfs: &Hdfs, folder: &str) -> Vec<String> {
    let finished = hdfs.files(folder).into_iter().filter(|path| !path.contains("/."));
    finished.map(|path| text_of(&path, &hdfs.bytes(&path))).collect()
}

#[test]
#[ignore = "needs HDFS"]
fn hadoop_reads_the_sequence_files_and_the_text() {
    let hdfs = Hdfs::start();
    let documented = example("hdfs.md", "toml", 0, &[("9870", &hdfs.namenodes[0].http.to_string())]);
    let (site, events) =
        (site_with(&documented), Vec::from_iter((0..25_000).map(|seq| format!("{seq:05} \"深\" {seq:30}"))));
    run(&site, "server").says(0, &["active namenode", "can be written"]);
    site.write("a.log", events.join("\n") + "\n");
    let began_ms = jiff::Timestamp::now().as_millisecond();
    run_once(&site);
    let (files, (keys, mut values)): (_, (Vec<_>, Vec<_>)) = (hdfs.files("/"), hdfs.records("/").into_iter().unzip());
    assert!(
        files.len() == 3 && files.iter().all(|path| is_named(path, "/flume/events/FlumeData.", ".seq")),
        "{files:?}"
    );
    values.sort();
    assert!(values.iter().eq(events.iter().map(String::as_bytes)), "{} records", values.len());
    assert!(keys.iter().all(|key| (began_ms..=jiff::Timestamp::now().as_millisecond()).contains(key)));

    hdfs.ask("protect /flume/events");
    site.write_config("edgebus.toml", &documented.replace("\"flume\"", "'guest'"));
    assert!(run(&site, "server").problems()[0].contains("AccessControlException"));

    let rest = "format = 'ndjson'\ncompression = 'gzip'\npartition = 'k=%{k}'";
    let site = site_with(&config(&format!("use = 'hdfs'\nurl = '{}'\n{rest}", hdfs.url("/odd"))));
    site.write("a.log", lines(0..2).replace('}', r#","k":"../a b+c&d;é%:"}"#));
    let log = run_once(&site);
    assert_once_each(texts(&hdfs, "/odd"), 2, &log);
    let files = hdfs.files("/odd");
    assert!(is_named(&files[0], "/odd/k=..%2Fa b+c&d;é%25%3A/", ".log.gz"), "{files:?}");
}

#[test]
#[ignore = "needs HDFS"]
fn files_follow_a_failover_and_wait_out_safe_mode() {
    let hdfs = Hdfs::with_namenodes(2);
    let namenodes = Vec::from_iter(hdfs.namenodes.iter().map(|ports| format!("127.0.0.1:{}", ports.http)));
    let site = site_with(&config(&format!(
        "use = 'hdfs'\nurl = 'hdfs://prod/ha'\nnamenodes = {namenodes:?}\nformat = 'ndjson'\ninterval = '100ms'"
    )));
    let collector = site.start();
    for (round, command) in [(1, "ports"), (2, "fail-over"), (3, "fail-over"), (4, "safe-mode ENTER")] {
        hdfs.ask(command);
        site.write("a.log", lines(round * 100 - 100..round * 100));
        if round == 4 {
            collector.await_log("safe mode");
            hdfs.ask("safe-mode LEAVE");
        }
        assert!(eventually(|| seqs_in(texts(&hdfs, "/ha")).len() as u64 >= round * 100));
    }
    assert_once_each(texts(&hdfs, "/ha"), 400, &collector.stop());
}
