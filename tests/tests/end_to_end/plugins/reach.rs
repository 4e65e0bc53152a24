//! A plugin reaches only what its config grants. Every address here is a listener of the test's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use edgebus_tests::eventually;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::server::{Answer, Head, Server, response};
use edgebus_tests::site::Site;

use super::{beside_another_appid, parser, test_plugin};

/// It counts its clients, and answers any HTTP request.
struct Listener {
    server: Server,
    clients: Arc<AtomicUsize>,
}

impl Listener {
    fn start() -> Listener {
        let clients = Arc::new(AtomicUsize::new(0));
        let counted = clients.clone();
        let server = Server::listen(move |mut stream, number| {
            counted.fetch_add(1, Ordering::SeqCst);
            while Head::read(&mut std::io::BufReader::new(&stream), number)?.is_some() {
                std::io::Write::write_all(&mut stream, response(200, "").as_bytes())?;
            }
            Ok(())
        });
        Listener { server, clients }
    }

    fn clients(&self) -> usize {
        self.clients.load(Ordering::SeqCst)
    }
}

/// Runs the dialler with these keys until `until` holds for the log. Its APPID's other sink and a second APPID must
/// deliver all the while.
#[track_caller]
fn dial(keys: &str, until: impl Fn(&str) -> bool) {
    let (site, other) =
        beside_another_appid(&format!("[app.game.sink.own]\nuse = '{}'\n{keys}", test_plugin("dialler").display()));
    site.append("game.log", 0..10);
    let collector = site.start();
    assert!(eventually(|| until(&collector.log())));
    site.append("other.log", 0..100);
    assert!(eventually(|| other.count() >= 100));
    site.expect(collector, 0..10);
    assert_eq!(other.seqs(), Vec::from_iter(0..100));
}

#[test]
fn a_port_that_is_not_granted_is_never_dialled() {
    let (granted, closed) = (Listener::start(), Listener::start());
    let (allow, address) = (format!("allow = ['{}']", granted.server.address), closed.server.address);
    for keys in [format!("connect = [{}, 1]", address.port()), format!("get = 'http://{address}/'")] {
        dial(&format!("{allow}\n{keys}"), |log| log.contains(&format!("may not reach {address}")));
    }
    assert_eq!(closed.clients(), 0);
    dial(&format!("{allow}\nconnect = [{}, 1]", granted.server.address.port()), |_| granted.clients() > 0);
}

#[test]
fn a_redirect_leads_only_to_a_granted_address() {
    let target = Listener::start();
    let second = target.server.address;
    let redirect = format!("HTTP/1.1 307 Moved\r\nlocation: http://{second}/\r\ncontent-length: 0\r\n\r\n");
    let redirecting = Server::http(None, move |_, _| Ok(Answer::Send(redirect.clone())));
    let first = redirecting.address;
    dial(&format!("get = 'http://{first}/'\nallow = ['{first}']"), |log| {
        log.contains(&format!("may not reach {second}"))
    });
    assert_eq!(target.clients(), 0);
    dial(&format!("get = 'http://{first}/'\nallow = ['{first}', '{second}']"), |_| target.clients() > 0);
}

#[test]
fn connections_stop_at_the_cap() {
    let listener = Listener::start();
    let address = listener.server.address;
    let keys = format!("allow = ['{address}']\nconnect = [{}, 50]\nmax_connections = 3", address.port());
    dial(&keys, |log| log.contains("the plugin has 3 connections open, its `max_connections`"));
    assert!(eventually(|| listener.clients() >= 3));
}

#[test]
fn wasi_gives_a_clock_randomness_and_the_log_and_nothing_else() {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", &format!("te_format = false\n{}", parser("prober", "")));
    site.write("a.log", "probe\n");
    let log = site.finish(site.start(), 1);
    assert_eq!(site.receiver.values()[0]["given"], serde_json::json!(["clock", "random"]));
    assert!(log.contains("parser: printed by the plugin"), "{log}");
}
