//! From an empty folder to a running plugin.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use edgebus_tests::collector::{binary, command};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::server::{Answer, Server, response};
use edgebus_tests::site::Site;
use serde_json::json;

use super::{in_repository, plugin_command, run_in};

#[test]
#[ignore = "builds a project with crates from the registry"]
fn the_tutorials_commands_give_a_parser_that_feeds_the_receiver() {
    let (site, page) =
        (Site::with(Receiver::start()), fs::read_to_string(in_repository("docs/writing-plugins.md")).unwrap());
    let blocks = |language: &str| -> String {
        page.split(&format!("```{language}\n")).skip(1).filter_map(|rest| rest.split("```").next()).collect()
    };
    let installed = tempfile::TempDir::new().unwrap();
    assert!(Command::new("cp").arg(binary()).arg(installed.path()).status().unwrap().success());
    let path = format!("{}:{}", installed.path().display(), env::var("PATH").unwrap());
    let mut shell = command(Path::new("sh"));
    shell.args(["-exc", &blocks("sh")]).env("PATH", path).env("PUSH_URL", site.receiver.url());
    run_in(&site.path(""), &mut shell).says(0, &[&blocks("text"), "test points_are_a_number ... ok"]);

    let events = site.receiver.values();
    let brief = |event: &serde_json::Value| json!([event["#event_name"], event["properties"]["points"]]);
    let expected = json!([["win", 4200], ["win", 150], ["win", 9000], ["score", 75]]);
    assert_eq!(json!(Vec::from_iter(events.iter().map(brief))), expected);
    assert_eq!(events[2]["properties"]["season"], 2);
}

#[test]
#[ignore = "builds projects with crates from the registry"]
fn a_new_project_of_each_kind_passes_its_tests_and_the_four_make_a_pipeline() {
    let (site, posted) = (Site::with(Receiver::start()), Arc::new(Mutex::new(String::new())));
    let talker = Server::listen(|mut client, _| client.write_all(b"INFO up\nDEBUG tick\nWARN low\n"));
    let bodies = posted.clone();
    let hook = Server::http(None, move |_, body| {
        body.read_to_string(&mut bodies.lock().unwrap()).map(|_| Answer::Send(response(204, "")))
    });
    let (servers, url) = (format!("servers='{}'", talker.address), format!("url='http://{}/logs'", hook.address));
    let kinds = [
        ("source", "[app.game.source.own]", &*servers, &*servers, "INFO up\nDEBUG tick\nWARN low\n"),
        ("parser", "[app.game.parser]", "skip=['DEBUG']", "skip=[]", "passed"),
        ("enricher", "[[app.game.enricher]]", "field='message'", "field=email", "passed"),
        ("sink", "[app.game.sink.own]", &url, &url, "passed"),
    ];
    let mut config = String::new();
    for (kind, heading, key, test_setting, test_output) in kinds {
        let name = format!("my-{kind}");
        plugin_command(&site.path(""), &["new", &name, "--kind", kind]).says(0, &[]);
        let tested = run_in(&site.path(&name), Command::new("cargo").arg("test")).says(0, &["1 passed"]);
        let built = plugin_command(&site.path(""), &["test", &name, "--set", test_setting]).says(0, &[test_output]);
        assert!(!(tested.text.clone() + &built.text).contains("warning"), "{}{}", tested.text, built.text);
        config += &format!("{heading}\nuse = '{name}/target/my_{kind}.wasm'\n{key}\n");
    }
    site.write_config("edgebus.toml", &config);
    site.run("run --once").says(0, &[]);
    assert_eq!(
        *posted.lock().unwrap(),
        "{\"level\":\"INFO\",\"message\":\"***\"}\n{\"level\":\"WARN\",\"message\":\"***\"}\n"
    );
}
