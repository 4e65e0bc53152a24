//! `update`.

use std::fs;
use std::io::{BufReader, Write};
use std::sync::Arc;

use edgebus_tests::collector::{binary, native};
use edgebus_tests::installation::Installation;
use edgebus_tests::pause_ms;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::server::{Head, Server, response};
use edgebus_tests::site::{self, Site};
use minisign::KeyPair;

fn new_keys() -> KeyPair {
    KeyPair::generate_unencrypted_keypair(minisign::KeyAlgorithm::Ed25519).unwrap()
}

fn sign(keys: &KeyPair, release: &[u8]) -> String {
    minisign::sign(Some(&keys.pk), &keys.sk, release, None, None).unwrap().into_string()
}

/// Running, with a key and `more` lines in its config.
fn installed(more: &str) -> (Installation, KeyPair) {
    let (logbus, keys) = (Installation::unpack(), new_keys());
    logbus.configure(&format!("UPDATE_KEY={}\n{more}", keys.pk.to_base64()));
    logbus.logbus("start").says(0, &[]);
    (logbus, keys)
}

/// Gives the command that installs it.
fn publish(logbus: &Installation, release: &[u8], signature: String) -> String {
    fs::write(logbus.site.path("release"), release)
        .and_then(|()| fs::write(logbus.site.path("release.minisig"), signature))
        .unwrap();
    format!("update --file {}", native(&logbus.site.path("release")))
}

#[test]
fn a_signed_release_from_a_url_takes_over_and_collection_goes_on() {
    let release = Arc::new([fs::read(binary()).unwrap(), b"another build".to_vec()].concat());
    let (served, signature) = (release.clone(), Arc::new(std::sync::OnceLock::<String>::new()));
    let signed = signature.clone();
    let server = Server::listen(move |mut stream, _| {
        let head = Head::read(&mut BufReader::new(&stream), 0)?.unwrap();
        let answer = match head.target.as_str() {
            "/latest/edgebus.minisig?v=1" => response(200, signed.get().unwrap()).into_bytes(),
            "/latest/edgebus?v=1" => b"HTTP/1.1 302 Found\r\nlocation: /files/7\r\ncontent-length: 0\r\n\r\n".to_vec(),
            _ => [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", served.len()).as_bytes(), &served].concat(),
        };
        stream.write_all(&answer)
    });
    let (logbus, keys) = installed(&format!("UPDATE_URL=http://{}/latest/edgebus?v=1", server.address));
    signature.set(sign(&keys, &release)).unwrap();
    logbus.site.append("a.log", 0..5);
    logbus.logbus("update").says(0, &["is running", "updated from"]);
    assert!(fs::read(logbus.program()).unwrap() == *release);
    logbus.logbus("update").says(0, &["up to date"]);
    logbus.site.append("a.log", 5..10);
    logbus.site.await_count(10);
    logbus.logbus("stop").says(0, &["has stopped"]);
    assert_eq!(logbus.site.receiver.seqs(), Vec::from_iter(0..10));
}

#[test]
fn a_server_that_never_ends_its_answer_is_given_up_on() {
    let server = Server::listen(|mut stream, _| {
        Head::read(&mut BufReader::new(&stream), 0)?;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        loop {
            stream.write_all(b" ")?;
            pause_ms(100);
        }
    });
    let (site, keys) = (Site::with(Receiver::start()), new_keys());
    let update = format!("url = 'http://{}/edgebus'\npublic_key = '{}'", server.address, keys.pk.to_base64());
    let app = site::sink("te", &site.receiver) + "[app.game.source.files]\npaths = ['logs/*.log']";
    site.write_config("edgebus.toml", &format!("[update]\n{update}\ntimeout = '1s'\n{app}"));
    site.run("update").says(1, &["timed out"]);
}

#[test]
fn a_release_that_is_not_signed_or_is_no_program_changes_nothing() {
    let ((logbus, keys), stranger) = (installed(""), new_keys());
    let pid = logbus.site.await_status(|_| true)["process"]["pid"].clone();
    let cases = [
        (sign(&stranger, b"text"), "not signed with the configured key"),
        (sign(&keys, b"other text"), "has been changed"),
        (String::new(), "no minisign signature"),
        (sign(&keys, b"text"), "nothing was changed"),
    ];
    for (signature, refusal) in cases {
        logbus.logbus(&publish(&logbus, b"text", signature)).says(1, &[refusal]);
    }
    assert!(fs::read(logbus.program()).unwrap() == fs::read(binary()).unwrap());
    assert_eq!(fs::read_dir(logbus.site.path("bin")).unwrap().count(), 5);
    logbus.site.await_status(|status| status["process"]["pid"] == pid);
}

#[test]
fn unix_a_release_that_does_not_start_is_rolled_back_and_an_older_one_refused() {
    let (logbus, keys) = installed("");
    let update = |version: &str| {
        let script = format!("#!/bin/sh\n[ $1 = run ] && echo broken >&2 && exit 1\necho edgebus {version}\n");
        logbus.logbus(&publish(&logbus, script.as_bytes(), sign(&keys, script.as_bytes())))
    };
    update("0.0.1").says(1, &["older than"]);
    update("99.0.0").says(1, &["broken", "the earlier version is back and running"]);
    assert!(fs::read(logbus.program()).unwrap() == fs::read(binary()).unwrap());
    logbus.site.append("a.log", 0..1);
    logbus.site.await_count(1);
}
