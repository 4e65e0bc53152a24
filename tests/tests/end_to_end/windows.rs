//! Windows's file semantics. The writer is a Windows program too, since only among those do share
//! modes, locks and pending deletion apply.

use std::io::{BufRead, BufReader, Lines, Write};
use std::ops::Range;
use std::process::{Child, ChildStdout, Stdio};

use edgebus_tests::collector::{binary, command, native};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, event};
use edgebus_tests::{eventually, pause_ms};

struct Writer<'a> {
    site: &'a Site,
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl<'a> Writer<'a> {
    fn start(site: &'a Site) -> Writer<'a> {
        let mut child = command(&binary().with_file_name("writer.exe"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Writer { site, answers: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn ask(&mut self, words: &[String]) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{}", words.join("\t")).unwrap();
        self.answers.next().unwrap().unwrap().trim().to_owned()
    }

    /// `names` are in the site's logs.
    fn try_to(&mut self, verb: &str, names: &[&str]) -> String {
        self.ask(
            &[verb.to_owned()]
                .into_iter()
                .chain(names.iter().map(|name| native(&self.site.log(name))))
                .collect::<Vec<_>>(),
        )
    }

    #[track_caller]
    fn must(&mut self, verb: &str, names: &[&str]) {
        assert_eq!(self.try_to(verb, names), "ok");
    }

    fn write(&mut self, seqs: Range<u64>) {
        seqs.for_each(|seq| assert_eq!(self.ask(&["write".to_owned(), event(seq).trim_end().to_owned()]), "ok"));
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }
}

#[test]
#[ignore = "needs Wine"]
fn f18_the_writer_can_rename_and_delete_a_log_that_is_being_read() {
    let site = Site::tailing("app.log");
    let (mut writer, collector) = (Writer::start(&site), site.start());
    writer.must("open", &["app.log"]);
    writer.write(0..5);
    site.await_count(5);
    writer.must("rename", &["app.log", "app.old"]);
    writer.write(5..8);
    writer.must("open", &["app.log"]);
    writer.write(8..10);
    site.await_count(10);
    writer.write(10..12);
    writer.must("close", &[]);
    writer.must("delete", &["app.old"]);
    writer.must("delete", &["app.log"]);
    site.expect(collector, 0..12);
}

#[test]
#[ignore = "needs Wine"]
fn f19_a_deleted_log_gives_its_name_back() {
    let site = Site::tailing("app.log");
    let (mut writer, collector) = (Writer::start(&site), site.start());
    for first in [0, 5, 10] {
        assert!(eventually(|| !site.log("app.log").exists()), "the name stays taken");
        writer.must("open", &["app.log"]);
        writer.write(first..first + 5);
        writer.must("close", &[]);
        site.await_count(first as usize + 5);
        writer.must("delete", &["app.log"]);
    }
    site.expect(collector, 0..15);
}

#[test]
#[ignore = "needs Wine"]
fn f20_lines_arrive_while_the_writer_keeps_its_handle() {
    let site = Site::tailing("*.log");
    let mut writer = Writer::start(&site);
    writer.must("open", &["app.log"]);
    let collector = site.start();
    for seq in 0..5 {
        writer.write(seq..seq + 1);
        site.await_count(seq as usize + 1);
    }
    site.expect(collector, 0..5);
}

#[test]
#[ignore = "needs Wine"]
fn f21_chinese_long_and_mixed_case_paths_are_found_and_reported_as_they_are() {
    let (site, long) = (Site::with(Receiver::start()), ["深".repeat(60), "x".repeat(150), "y".repeat(100)].join("/"));
    let folder = native(&site.path("logs"));
    let patterns =
        [folder.replace('\\', "/") + "/日志/*.log", folder.replace('\\', r"\\\\") + r"\\\\LONG\\\\**\\\\app.log"];
    site.write_config(
        "logBus.conf",
        &format!("APPID=game\r\nTAIL_FILE={}\r\nPUSH_URL={}\r\n", patterns.join(" "), site.receiver.url()),
    );
    site.write("日志/游戏.LOG", event(0) + "bad\n");
    site.append(&format!("long/{long}/App.Log"), 1..2);
    site.expect_unordered(site.start(), 0..2);
    assert_eq!(site.dead_letters("intake")[0]["file"], native(&site.log("日志/游戏.LOG")));
}

#[test]
#[ignore = "needs Wine"]
fn a_log_that_its_writer_locks_is_read_whole_and_in_order() {
    let site = Site::tailing("*.log");
    let (mut writer, collector) = (Writer::start(&site), site.start());
    writer.must("open", &["app.log"]);
    for first in [0, 5, 10] {
        writer.must("lock", &[]);
        writer.write(first..first + 5);
        pause_ms(300);
        // Closing is what unlocks, since Wine fails the call that the standard library uses.
        writer.must("open", &["app.log"]);
    }
    site.expect(collector, 0..15);
}
