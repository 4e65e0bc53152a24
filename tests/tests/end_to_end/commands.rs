//! LogBus's commands, through its launchers.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use edgebus_tests::collector::native;
use edgebus_tests::eventually;
use edgebus_tests::installation::Installation;
use edgebus_tests::receiver::Reply;
use edgebus_tests::server::Answer;
use edgebus_tests::site::Site;
use serde_json::json;

#[test]
fn a_config_with_every_key_as_notepad_saves_it_runs_from_env_to_reset() {
    let logbus = Installation::unpack();
    let (site, url) = (&logbus.site, logbus.site.receiver.url());
    let logs = native(&site.path("logs")).replace('\\', r"\\\\");
    let config = format!(
        "\u{feff}# 配置\nAPPID=game,other\nTAIL_FILE={logs}/dir_*/log.* {logs}/more.csv,{logs}/other/*\nPUSH_URL={url}\n\
         BATCH=500\nINTERVAL_SECONDS=1\nNUMTHREAD=2\nCOMPRESS_FORMAT=gzip\nIS_ADD_UUID=true\nPARSE_TYPE=csv\n\
         LABELS=#type track,#event_name buy,site 深圳\nSCHEMA=#account_id string,#time date,seq int,price float,vip bool,items list\n\
         SPLITTER=;\nLIST_SPLITTER=|\nFORMAT_REGEX=^(\\S+) #(\\d+)$\nUNIT_REMOVE=day\nOFFSET_REMOVE=7\nFREQUENCY_REMOVE=60\n"
    );
    site.write_config("conf/logBus.conf", &config.replace('\n', "\r\n"));
    let row = |seq: u64| format!("a{seq};2026/3/14 9:00;{seq};1.10;TRUE;\"x|y;\r\nz\"\r\n");
    site.write("dir_1/log.2026-03-13", "\u{feff}#account_id;#time;seq;price;vip;items\r\n".to_owned() + &row(0));
    for (name, seq) in [("dir_1/log.2026-03-14", 1), ("more.csv", 2), ("other/x", 3)] {
        site.write(name, row(seq));
    }

    logbus.script("check_java", &[]).says(0, &["no Java"]);
    for words in ["", "-h", "--help"] {
        logbus.logbus(words).says(0, &["stop_atOnce", "show_conf"]);
    }
    logbus.logbus("version").says(0, &[concat!("edgebus ", env!("CARGO_PKG_VERSION"))]);
    assert_eq!(logbus.logbus("env").says(0, &["3 files", "no problems"]).problems(), [""; 0]);
    logbus.logbus(&format!("server -url {url} -appid game")).says(0, &["knows this APPID"]);
    logbus.logbus("show_conf").says(0, &["NUMTHREAD=2", "TE_FORMAT=true", "SPLITTER=;"]);
    logbus.logbus("-path more.csv").says(0, &[r#""seq":2"#, "0 would be set aside"]);
    logbus.logbus("update").says(1, &["no source of releases"]);
    assert!(site.receiver.requests().is_empty() && !site.path("conf/edgebus-data").exists());

    logbus.logbus("start").says(0, &["is running as process"]);
    site.await_count(4);
    logbus.logbus("start").says(0, &["running already"]);
    logbus.logbus("reset").says(1, &["stop it first"]);
    let first = site.receiver.values().into_iter().find(|record| record["#account_id"] == "a0").unwrap();
    assert_eq!([&first["#time"], &first["#event_name"]], ["2026-03-14 09:00:00", "buy"]);
    assert_eq!(
        first["properties"],
        json!({"seq": 0, "price": 1.1, "vip": true, "items": ["x", "y;\nz"], "site": "深圳"})
    );

    site.write("more.csv", row(4));
    logbus.logbus("restart").says(0, &["has stopped", "is running"]);
    site.await_count(5);
    site.await_status(|status| status["apps"][0]["sinks"][0]["backlog_records"] == 0);
    logbus.logbus("stop_atOnce").says(0, &["has stopped"]);
    logbus.logbus("status").says(3, &["is not running", "100%"]);
    logbus.logbus("stop").says(0, &["not running"]);
    assert_eq!(site.receiver.count(), 5);

    logbus.logbus("reset").says(0, &["uploads every file again"]);
    logbus.logbus("start").says(0, &[]);
    site.await_count(10);
    logbus.logbus("stop").says(0, &["has stopped"]);
    let uuids: std::collections::BTreeSet<_> =
        site.receiver.values().iter().map(|record| record["#uuid"].to_string()).collect();
    assert_eq!((site.receiver.count(), uuids.len()), (10, 10));
}

#[test]
fn the_template_says_what_is_left_to_fill_in_and_each_of_its_examples_is_valid() {
    let logbus = Installation::unpack();
    logbus.logbus("env").says(1, &["logBus.conf.Template under that name"]);
    let template = fs::read_to_string(logbus.site.path("conf/logBus.conf.Template")).unwrap();
    logbus.site.write_config("conf/logBus.conf", &template);
    logbus.logbus("start").says(1, &["template's placeholder", "has not started"]);

    let key = minisign::KeyPair::generate_unencrypted_keypair(minisign::KeyAlgorithm::Ed25519)
        .unwrap()
        .pk
        .to_box()
        .unwrap()
        .into_string();
    fs::write(logbus.site.path("conf/minisign.pub"), key).unwrap();
    let uncommented = template
        .lines()
        .map(|line| line.strip_prefix('#').filter(|rest| rest.starts_with(char::is_uppercase)).unwrap_or(line));
    let filled = uncommented.collect::<Vec<_>>().join("\n").replace("${RECEIVER_URL}", "127.0.0.1:1");
    for parser in ["json", "csv", "regex"] {
        logbus
            .site
            .write_config("conf/logBus.conf", &filled.replace("PARSE_TYPE=json", &format!("PARSE_TYPE={parser}")));
        logbus.logbus("check-config").says(0, &[]);
    }
}

#[test]
fn a_broken_config_keeps_nothing_from_stopping_and_stops_nothing() {
    let logbus = Installation::unpack();
    logbus.configure("");
    logbus.logbus("start").says(0, &["no file to read"]);
    logbus.configure("COMPRESS_FORMAT=lzo");
    logbus.logbus("restart").says(1, &["goes on running", "none, gzip, snappy"]);
    logbus.logbus("show_conf").says(0, &["The file differs", "COMPRESS_FORMAT=none"]);
    logbus.configure("NO SUCH LINE");
    logbus.site.append("a.log", 0..3);
    logbus.site.await_count(3);
    logbus.logbus("stop").says(0, &["has stopped"]);
}

#[test]
fn unix_a_command_does_not_wait_for_ever_on_a_suspended_collector() {
    let site = Site::tailing("logs/*.log");
    let collector = site.start();
    collector.signal(libc::SIGSTOP);
    site.run("show_conf").says(1, &["does not answer"]);
}

#[test]
fn neither_stopping_at_once_nor_a_reset_loses_what_is_undelivered() {
    let logbus = Installation::unpack();
    let site = &logbus.site;
    logbus.configure("");
    site.receiver.reply(|_| Reply::Unstored(Answer::Silence));
    site.append("a.log", 0..100);
    logbus.logbus("start").says(0, &[]);
    assert!(eventually(|| !site.receiver.requests().is_empty()));
    logbus.logbus("stop_atOnce").says(0, &[]);
    site.remove("a.log");
    logbus.logbus("reset").says(0, &["after the 100 records in the buffer"]);
    site.receiver.come_up();
    logbus.logbus("start").says(0, &[]);
    site.await_count(100);
}

#[test]
fn the_collectors_own_log_rotates() {
    let logbus = Installation::unpack();
    logbus.configure("");
    let log = |ending: &str| logbus.site.path(&format!("conf/edgebus-data/log/edgebus.log{ending}"));
    logbus.logbus("start").says(0, &[]);
    for round in 1..=6 {
        let full = File::options().write(true).open(log("")).unwrap();
        full.set_len(4 << 20)
            .and_then(|()| full.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(round)))
            .unwrap();
        logbus.logbus("reload").says(0, &["unchanged"]);
    }
    let rounds =
        [".1", ".2", ".3", ".4", ".5"].map(|ending| log(ending).metadata().and_then(|file| file.modified()).ok());
    assert_eq!(
        rounds.map(|time| time.map(|time| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs())),
        [Some(6), Some(5), Some(4), Some(3), None]
    );
    assert!(fs::read_to_string(log("")).unwrap().contains("APPID game: unchanged"));
}

#[test]
fn each_shell_gets_its_completions() {
    let logbus = Installation::unpack();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        logbus.logbus(&format!("completions {shell}")).says(0, &["logbus", "stop_atOnce", "data-dir"]);
    }
}
