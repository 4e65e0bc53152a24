//! Flume's own clients and agent.

use std::fs;
use std::process::Command;

use edgebus_tests::certificates::Identity;
use edgebus_tests::docs::example;
use edgebus_tests::eventually;
use edgebus_tests::flume::Client;
use edgebus_tests::hdfs::Hdfs;
use edgebus_tests::java::{compile, installed, java};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::server::free_port;
use edgebus_tests::site::{Site, events};

use super::listening;

fn flume(site: &Site, class: &str) -> Command {
    let mut flume = java("java", &installed("FLUME_CLASSPATH"), &site.path(""));
    flume.arg(format!("org.apache.flume.{class}"));
    flume
}

/// A Java program that logs its arguments through the appender, as the docs set that up.
fn application(site: &Site, port: u16) -> impl Fn() -> Command {
    let (jars, folder) = (installed("APPENDER_CLASSPATH"), site.path(""));
    compile("flume/Application.java", &jars, &folder);
    fs::write(site.path("log4j.properties"), example("flume.md", "properties", 0, &[("41414", &port.to_string())]))
        .unwrap();
    move || {
        let mut application = java("java", &jars, &folder);
        application.arg("Application");
        application
    }
}

#[test]
#[ignore = "needs Flume and Hadoop"]
fn ten_log4j_messages_one_more_and_a_file_reach_hdfs() {
    let (hdfs, site, port) = (Hdfs::start(), Site::with(Receiver::start()), free_port());
    let stand_ins = [
        ("41414", &*port.to_string()),
        ("webhdfs://namenode:9870/flume/events", &hdfs.url("/flume/events")),
        ("\"30s\"", "\"1s\""),
    ];
    site.write_config("edgebus.toml", &example("flume.md", "toml", 0, &stand_ins));
    let (_collector, application) = (site.start(), application(&site, port));
    Client::connect(port);
    let await_bodies = |expected: &[String]| {
        let bodies = || {
            hdfs.records("/flume/events")
                .into_iter()
                .map(|(_, body)| String::from_utf8(body).unwrap())
                .collect::<Vec<_>>()
        };
        assert!(eventually(|| !hdfs.files("/").is_empty() && bodies().len() >= expected.len()), "{:?}", bodies());
        assert_eq!(bodies(), expected);
    };
    let mut messages: Vec<_> = (0..10).map(|number| format!("message {number}: \"深圳\"\n\tsecond line")).collect();
    let began = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    site.run_with(application().args(&messages)).says(0, &[]);
    await_bodies(&messages);
    site.run_with(application().arg("alone")).says(0, &[]);
    messages.push("alone".to_owned());
    await_bodies(&messages);
    assert!(hdfs.records("/flume/events").iter().all(|(time, _)| *time >= began));

    fs::write(site.path("lines"), events(0..250)).unwrap();
    site.run_with(flume(&site, "client.avro.AvroCLIClient").args([
        "-H",
        "127.0.0.1",
        "-p",
        &port.to_string(),
        "-F",
        "lines",
    ]))
    .says(0, &[]);
    messages.extend(events(0..250).lines().map(str::to_owned));
    await_bodies(&messages);
}

#[test]
#[ignore = "needs Flume"]
fn the_appender_gives_its_headers_and_fails_while_edgebus_is_paused() {
    let (site, port) = listening(
        "[app.game.parser]\nuse = 'raw'\n[[app.game.enricher]]\nuse = 'labels'\nevent_time = 'at'\ntime_format = 'epochMillis'",
    );
    let (collector, application) = (site.start(), application(&site, port));
    Client::connect(port);
    site.run_with(application().arg("hello")).says(0, &[]);
    site.await_count(1);
    site.run("pause").says(0, &[]);
    site.run_with(application().arg("refused")).says(1, &["FAILED"]);
    site.finish(collector, 1);
    let record = &site.receiver.values()[0];
    assert_eq!(record["headers"]["flume.client.log4j.logger.name"], "com.example.Application");
    assert_eq!(record["headers"]["flume.client.log4j.timestamp"], record["at"].to_string());
}

#[test]
#[ignore = "needs Flume"]
fn an_upstream_agent_sends_with_deflate_and_with_tls() {
    let (tls_port, identity) = (free_port(), Identity::signed("localhost"));
    let (site, port) =
        listening(&format!("[app.game.source.tls]\nuse = 'flume'\nlisten = {tls_port}\ncert_file = 'own.pem'"));
    fs::write(site.path("own.pem"), &identity.own)
        .and_then(|()| fs::write(site.path("ca.pem"), &identity.trust))
        .unwrap();
    let import = "-importcert -noprompt -file ca.pem -keystore trust.jks -storetype JKS -storepass public";
    site.run_with(Command::new("keytool").args(import.split(' ')).current_dir(site.path(""))).says(0, &[]);
    site.append("a.log", 0..3000);
    let mut agent = "sources=r\nchannels=a b\nsinks=a b\nsources.r.channels=a b\n".to_owned();
    agent += "sources.r.type=spooldir\nsources.r.spoolDir=logs\nsources.r.basenameHeader=true\n";
    for (name, port, own) in [
        ("a", port, "compression-type=deflate"),
        ("b", tls_port, "ssl=true truststore=trust.jks truststore-password=public"),
    ] {
        agent += &format!("channels.{name}.type=memory\nchannels.{name}.capacity=5000\n");
        let keys = format!("type=avro channel={name} hostname=127.0.0.1 port={port} {own}");
        agent.extend(keys.split(' ').map(|key| format!("sinks.{name}.{key}\n")));
    }
    fs::write(site.path("agent.properties"), agent.lines().map(|line| format!("a.{line}\n")).collect::<String>())
        .unwrap();
    let collector = site.start();
    let _agent = site.launch(flume(&site, "node.Application").args(["--name", "a", "--conf-file", "agent.properties"]));
    site.finish(collector, 6000);
    let mut seqs = site.receiver.seqs();
    seqs.sort_unstable();
    assert!(seqs.into_iter().eq((0..3000).flat_map(|seq| [seq; 2])));
    assert_eq!(site.receiver.values()[0]["properties"]["headers"]["basename"], "a.log");
}
