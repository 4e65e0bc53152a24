//! Living with a running collector.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::Instant;

use edgebus_tests::collector::command;
use edgebus_tests::installation::Installation;
use edgebus_tests::receiver::{Receiver, Reply};
use edgebus_tests::server::{Answer, free_port};
use edgebus_tests::site::{Site, event, events, gzip, sink};
use edgebus_tests::{eventually, pause_ms};

const LOGS: &str = "paths = ['logs/a*']";

fn other_app(site: &Site) -> String {
    sink("te", &site.receiver).replace("game", "other") + "[app.other.source.logs]\npaths = ['logs/other*']\n"
}

#[test]
fn a_reload_touches_only_what_changed_and_a_bad_config_nothing() {
    let site = Site::with(Receiver::start());
    let labelled =
        |value: &str| format!("[[app.game.enricher]]\nuse = 'labels'\nlabels = {value}\n{}", other_app(&site));
    site.configure(LOGS, &labelled("{ site = 'one' }"));
    site.append("other.log", 0..1);
    let collector = site.start();
    site.await_count(1);

    site.configure(LOGS, &labelled("7"));
    site.run("reload").says(1, &["config in force stays", "edgebus.toml:10:10"]);
    site.append("a.log", 1..2);
    site.await_count(2);
    site.run("status").says(0, &["the last reload was refused"]);

    site.configure(LOGS, &labelled("{ site = 'two' }"));
    collector.signal(libc::SIGHUP);
    collector.await_log("APPID other: unchanged");
    site.append("a.log", 2..3);
    site.await_count(3);
    // Its totals would have started again with its pipeline.
    site.await_status(|status| status["apps"][1]["read_records"] == 1 && status["process"]["reload_error"].is_null());

    site.configure(LOGS, "");
    site.run("reload").says(0, &["APPID other: stopped"]);
    site.append("other.log", 3..4);
    site.expect(collector, 0..3);
    let sites: Vec<_> = site.receiver.values().iter().map(|record| record["properties"]["site"].to_string()).collect();
    assert_eq!(sites, ["null", "\"one\"", "\"two\""]);
}

#[test]
fn reloads_under_load_neither_lose_nor_repeat() {
    let site = Site::tailing("a*");
    let collector = site.start();
    for round in 0..20 {
        site.append("a.log", round * 2000..(round + 1) * 2000);
        site.configure(LOGS, &format!("batch = {}", 500 + round));
        site.run("reload").says(0, &["restarted"]);
    }
    site.expect(collector, 0..40_000);
}

#[test]
fn a_pause_holds_one_appid_through_a_restart_and_a_rotation() {
    let site = Site::with(Receiver::start());
    site.configure(LOGS, &other_app(&site));
    let collector = site.start();
    site.run("pause game").says(0, &["game is paused"]);
    site.run("pause gmae").says(1, &["no APPID gmae"]);
    site.append("a.log", 1..3);
    site.append("other.log", 0..1);
    site.finish(collector, 1);
    let collector = site.start();
    assert!(eventually(|| site.run("status").text.contains("behind")));
    site.run("status").says(0, &["APPID game is paused"]);
    site.remove("a.log");
    pause_ms(500);
    assert_eq!(site.receiver.count(), 1);
    site.run("resume game").says(0, &["goes on"]);
    site.expect(collector, 0..3);
}

#[test]
fn an_upload_limit_is_shared_delays_and_drops_nothing() {
    const BYTES_PER_SECOND: usize = 100_000;
    let site = Site::with(Receiver::start());
    site.configure(LOGS, &other_app(&site));
    let config = fs::read_to_string(site.path("edgebus.toml")).unwrap();
    site.write_config("edgebus.toml", &format!("upload_limit = '100KB/s'\n{config}"));
    let (collector, began) = (site.start(), Instant::now());
    site.append("a.log", 0..3500);
    site.append("other.log", 3500..4000);
    site.await_status(|status| status["apps"][0]["sinks"][0]["seconds_left"].as_u64() > Some(0));
    site.await_count(4000);
    let (seconds, sizes) = (
        began.elapsed().as_secs_f64(),
        Vec::from_iter(site.receiver.requests().iter().map(|request| request.head.body_bytes() as usize)),
    );
    // A slow machine can only make this truer.
    assert!(
        sizes.iter().sum::<usize>() as f64 <= (seconds + 0.1) * BYTES_PER_SECOND as f64,
        "{sizes:?} in {seconds} s"
    );
    assert!(sizes.iter().all(|&size| size <= 2 * BYTES_PER_SECOND), "{sizes:?}");
    site.expect_unordered(collector, 0..4000);
}

#[test]
fn secrets_reach_the_receiver_and_no_output() {
    let logbus = Installation::unpack();
    let site = &logbus.site;
    fs::write(site.path("conf/url"), site.receiver.url().replace("//", "//me:hunter1@") + "/hunter2?key=hunter3\r\n")
        .unwrap();
    logbus.configure("APPID=${TOKEN}\nPUSH_URL=${file:url}\nLABELS=key ${KEY}");
    site.write("a.log", event(0) + "{\"no\":\"event\"}\n");
    site.receiver.reply(|_| {
        Reply::Unstored(Answer::Send(edgebus_tests::server::response(200, r#"{"code":-2,"msg":"hunter4?"}"#)))
    });
    let run = |words: &str| {
        let mut words = words.split(' ');
        site.run_with(site.command(words.next().unwrap()).args(words).env("TOKEN", "hunter4").env("KEY", "hunter5\""))
            .text
    };
    let mut output = ["env", "show_conf", "preview", "server", "start"].map(run).concat();
    site.await_status(|status| status["apps"][0]["problems"][0].is_string());
    output += &[
        "status",
        "status --json",
        "show_conf",
        "dead-letters list",
        "dead-letters list --json",
        "reload",
        "pause",
        "stop",
        "status",
    ]
    .map(run)
    .concat();
    output += &fs::read_to_string(site.path("conf/edgebus-data/log/edgebus.log")).unwrap();
    assert!(!output.contains("hunter") && output.contains("APPID ${TOKEN}") && output.contains("${KEY}"), "{output}");
    let request = site.receiver.requests()[0].clone();
    assert!(
        request.mentions("hunter5")
            && request.head.header("appid") == "hunter4"
            && request.head.target.ends_with("hunter3")
    );
}

#[test]
fn f27_a_stall_shows_in_the_metrics_and_the_health_check() {
    let (site, port) = (Site::with(Receiver::start()), free_port());
    let get = |path: &str| {
        let (mut stream, mut text) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nhost: x\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut text))
            .map(|_| text)
            .unwrap()
    };
    let filter = "[[app.game.enricher]]\nuse = 'filter'\ndrop = { field = 'seq', equals = 1 }";
    site.configure(LOGS, &format!("timeout = '3s'\n{filter}"));
    let collector = site.start();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    site.write_config(
        "edgebus.toml",
        &format!("metrics = {port}\n{}", fs::read_to_string(site.path("edgebus.toml")).unwrap()),
    );
    site.run("reload").says(0, &["unchanged"]);
    let _silent_client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert!(get("/healthz").starts_with("HTTP/1.1 200") && TcpStream::connect(("127.0.0.2", port)).is_err());

    site.receiver.reply(|_| Reply::Unstored(Answer::Silence));
    site.write("a.log", events(0..3) + "bad\n");
    assert!(eventually(|| get("/healthz").starts_with("HTTP/1.1 503")));
    let metrics = get("/metrics");
    for sample in [
        r#"edgebus_sink_failing{appid="game",sink="te"} 1"#,
        r#"edgebus_sink_backlog_records{appid="game",sink="te"} 2"#,
        r#"edgebus_dropped_records_total{appid="game",stage="enricher 1"} 1"#,
        r#"edgebus_dead_letters{appid="game"} 1"#,
    ] {
        assert!(metrics.lines().any(|line| line == sample), "{metrics}");
    }
    site.receiver.come_up();
    assert!(eventually(|| get("/healthz").starts_with("HTTP/1.1 200")));
    site.expect(collector, [0, 2]);
}

#[test]
fn status_follows_each_file_and_answers_while_a_plugin_spins() {
    let site = Site::with(Receiver::start());
    site.configure(LOGS, &crate::plugins::unruly_parser("time_limit = '1h'"));
    site.write("a.log", events(0..2) + "{\"half");
    let mut watch = site.launch(site.command("status").args(["--json", "--watch"]));
    let _collector = site.start();
    watch.await_log(r#""unread_bytes":6,"waits_for_line_end":true"#);
    site.write("a2.log", "spin\n");
    site.await_status(|status| {
        status["apps"][0]["files"].is_null() && status["apps"][0]["sinks"][0]["delivered_records"] == 2
    });
    site.run("stop_atOnce").says(0, &["has stopped"]);
    assert!(!watch.has_ended());
}

#[test]
fn an_import_takes_last_lines_but_not_one_that_is_being_written() {
    let site = Site::with(Receiver::start());
    site.configure(LOGS, "");
    site.write("a.log", event(0).trim_end());
    site.write("a.log.gz", edgebus_tests::site::gzip(event(1).trim_end()));
    site.run("run --once").says(0, &["delivered 2 records"]);
    site.run("run --once").says(0, &["delivered 0 records"]);

    let (mut import, line) = (site.launch(site.command("run").arg("--once")), event(2));
    for byte in line.bytes().take(line.len() - 2) {
        site.write("a-live.log", [byte]);
        pause_ms(if import.has_ended() { 0 } else { 100 });
    }
    assert!(import.await_end().success());
    site.write("a-live.log", &line[line.len() - 2..]);
    site.run("run --once").says(0, &["delivered 1 record "]);
}

#[test]
fn a_long_path_does_not_keep_commands_from_the_collector() {
    let site = Site::tailing("*");
    let data_dir = format!("--data-dir={}", site.path(&"long".repeat(40)).display());
    let _collector = site.start_with(site.command("run").arg(&data_dir));
    site.run(&format!("status {data_dir}")).says(0, &["is running"]);
}

#[test]
#[ignore = "needs root, to act as another user"]
fn unix_another_user_cannot_use_the_control_channel() {
    const NOBODY: u32 = 65534;
    let logbus = Installation::unpack();
    let site = &logbus.site;
    logbus.configure("");
    logbus.logbus("start").says(0, &[]);
    for folder in ["", "conf/edgebus-data"] {
        fs::set_permissions(site.path(folder), fs::Permissions::from_mode(0o755)).unwrap();
    }
    for words in ["stop", "stop_atOnce", "status", "reload"] {
        site.run_with(command(&logbus.program()).arg(words).uid(NOBODY).gid(NOBODY))
            .says(1, &["belongs to another user"]);
    }
    logbus.logbus("status").says(0, &["is running"]);
}

#[test]
fn an_import_fails_if_some_of_its_input_cannot_be_read() {
    let site = Site::tailing("*");
    let archive = gzip(&events(0..500));
    site.write("a.gz", &archive[..archive.len() / 2]);
    site.run("run --once").says(1, &["APPID game: ", "is cut short"]);
    site.remove("a.gz");
    site.write("b.bz2", "BZh91AY&SY and more");
    site.run("env").says(1, &["only gzip can be read"]);
    site.remove("b.bz2");
    site.append("c.log", 0..1);
    site.configure("paths = ['logs/*', 'lgos/*']", "");
    site.run("run --once").says(1, &["there is no folder"]);
}

#[test]
fn unix_a_collector_whose_data_folder_is_removed_stops() {
    let site = Site::tailing("*");
    let mut collector = site.start();
    fs::remove_dir_all(site.path("edgebus-data")).unwrap();
    assert!(!collector.await_end().success());
    assert!(collector.log().contains("was removed or moved"));
}

#[test]
fn a_stop_does_not_wait_for_a_request_that_a_limit_draws_out() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", "upload_limit = 1000");
    let padded = event(0).replace("}}", &format!(",\"pad\":\"{}\"}}}}", "x".repeat(900_000)));
    site.write("a.log", padded);
    let collector = site.start();
    site.await_status(|status| status["apps"][0]["sinks"][0]["backlog_records"] == 1);
    site.run("stop").says(0, &["has stopped"]);
    drop(collector);
    site.configure("paths = ['logs/*']", "");
    site.run("run --once").says(0, &["delivered 1 record"]);
}

#[test]
fn a_restart_that_could_not_serve_metrics_leaves_the_collector_running() {
    let (site, taken) = (Site::with(Receiver::start()), TcpListener::bind("127.0.0.1:0").unwrap());
    let config =
        |more: &str| format!("APPID=game\nTAIL_FILE=logs/*\nPUSH_URL=${{RECEIVER}}\nJVM_OPTIONS=-Xmx1g\n{more}");
    fs::write(site.path("edgebus.env"), format!("RECEIVER=\"{}\"\n", site.receiver.url())).unwrap();
    site.write_config("logBus.conf", &config(""));
    let collector = site.start();
    collector.await_log("the key JVM_OPTIONS is unknown");
    site.write_config("logBus.conf", &config(&format!("METRICS={}", taken.local_addr().unwrap())));
    site.run("restart").says(1, &["cannot listen on", "goes on running"]);
    site.append("a.log", 0..1);
    site.expect(collector, [0]);
}
