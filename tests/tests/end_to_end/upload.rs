//! Requests, replies and the way to the receiver.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use edgebus_tests::certificates::Identity;
use edgebus_tests::proxy::Proxy;
use edgebus_tests::receiver::{Receiver, Reply, Request};
use edgebus_tests::server::{Answer, Server, response};
use edgebus_tests::site::{Site, event, events};
use edgebus_tests::{eventually, pause_ms};

fn site_with(sink: &str) -> Site {
    let site = Site::with(Receiver::start());
    site.configure("paths = ['logs/*']", sink);
    site
}

fn secure_site(identity: &Identity, sink: &str) -> Site {
    let site = Site::with(Receiver::with(Some(identity)));
    fs::write(site.path("ca.pem"), &identity.trust).unwrap();
    site.configure("paths = ['logs/*']", sink);
    site.append("a.log", 0..5000);
    site
}

#[test]
fn a_three_line_logbus_conf_is_enough() {
    let site = Site::with(Receiver::start());
    site.write_config(
        "logBus.conf",
        &format!("APPID=game\nTAIL_FILE={}/log.*\nPUSH_URL={}\n", site.path("logs").display(), site.receiver.url()),
    );
    site.append("log.2026-03-14", 0..10);
    let mut found_in_folder = edgebus_tests::collector::command(&edgebus_tests::collector::binary());
    site.expect(site.start_with(found_in_folder.arg("run").current_dir(site.path(""))), 0..10);
    let head = &site.receiver.requests()[0].head;
    assert_eq!([&head.method, &head.target], ["POST", "/logbus"]);
    assert_eq!(
        ["appid", "compress", "ta-integration-count", "content-encoding"].map(|name| head.header(name)),
        ["game", "none", "10", ""]
    );
}

#[test]
fn batches_close_at_their_count_and_at_4_mib_on_one_connection() {
    let site = site_with("batch = 700");
    site.append("a.log", 0..2000);
    let padding = format!(",\"pad\":\"{}\"}}}}", "x".repeat(20_000));
    site.write("a.log", events(2000..2700).replace("}}", &padding));
    site.expect(site.start(), 0..2700);
    let requests = site.receiver.requests();
    assert_eq!(requests.iter().map(|request| request.records.len()).max(), Some(700));
    assert!(requests.iter().all(|request| request.head.body_bytes() <= 4 << 20 && request.head.connection == 0));
}

#[test]
fn each_compression_decodes_with_its_own_library() {
    for compression in ["gzip", "snappy"] {
        let site = site_with(&format!("compression = '{compression}'"));
        site.append("a.log", 0..20_000);
        site.expect(site.start(), 0..20_000);
        let head = &site.receiver.requests()[0].head;
        assert!(head.header("compress") == compression && head.body_bytes() < 700_000);
    }
}

#[test]
fn a_given_ca_or_a_given_self_signed_certificate_is_trusted() {
    for identity in [Identity::signed("127.0.0.1"), Identity::self_signed("127.0.0.1")] {
        let site = secure_site(&identity, "ca_file = 'ca.pem'");
        site.expect(site.start(), 0..5000);
    }
}

#[test]
fn the_systems_roots_are_trusted_by_default() {
    let site = secure_site(&Identity::signed("127.0.0.1"), "");
    site.expect(site.start_with(site.command("run").env("SSL_CERT_FILE", site.path("ca.pem"))), 0..5000);
}

#[test]
fn an_unknown_ca_or_another_name_gets_no_data() {
    let given = "ca_file = 'ca.pem'";
    for (identity, sink) in [
        (Identity::signed("127.0.0.1"), ""),
        (Identity::signed("a.test"), given),
        (Identity::self_signed("a.test"), given),
    ] {
        let site = secure_site(&identity, sink);
        site.start().await_log("its certificate is not trusted");
        assert_eq!(site.receiver.requests().len(), 0);
    }
}

#[test]
fn a_proxy_forwards_http_and_tunnels_https() {
    let identity = Identity::signed("127.0.0.1");
    for tls in [None, Some(&identity)] {
        let site = Site::with(Receiver::with(tls));
        let proxy = Proxy::to(site.receiver.server.address);
        let address = format!("http://me:p%40ss@{}", proxy.server.address);
        fs::write(site.path("ca.pem"), &identity.trust).unwrap();
        site.configure(
            "paths = ['logs/*']",
            &if tls.is_some() { format!("ca_file = 'ca.pem'\nproxy = '{address}'") } else { String::new() },
        );
        site.append("a.log", 0..10);
        let log = site.expect(site.start_with(site.command("run").env("HTTP_PROXY", &address)), 0..10);
        let head = &proxy.heads.lock().unwrap()[0];
        let expected = if tls.is_some() {
            format!("CONNECT {}", site.receiver.server.address)
        } else {
            format!("POST {}", site.receiver.url())
        };
        assert_eq!(
            [&format!("{} {}", head.method, head.target), head.header("proxy-authorization")],
            [&expected, "Basic bWU6cEBzcw=="]
        );
        assert!(
            !log.contains("p%40ss")
                && (tls.is_none() || site.receiver.requests()[0].head.header("proxy-authorization").is_empty())
        );
    }
}

#[test]
fn whatever_is_no_acknowledgement_is_retried_as_the_same_batch() {
    let (site, turn) = (site_with(""), AtomicUsize::new(0));
    site.receiver.reply(move |_| match turn.fetch_add(1, Ordering::SeqCst) {
        0 => Reply::Status(500),
        1 => Reply::Unstored(Answer::Send(response(200, "<html>welcome</html>"))),
        2 => Reply::Unstored(Answer::SendAndClose(
            "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{\"code\":0}".to_owned(),
        )),
        3 => Reply::Code(9),
        _ => Reply::Code(0),
    });
    site.append("a.log", 0..10);
    site.expect(site.start(), 0..10);
    let requests = site.receiver.requests();
    assert!(requests.len() == 5 && requests.iter().all(|request| request.records == requests[0].records));
}

#[test]
fn every_way_to_frame_a_response_is_understood() {
    let (site, turn) = (site_with("batch = 1"), AtomicUsize::new(0));
    site.receiver.reply(move |_| {
        Reply::Stored(match turn.fetch_add(1, Ordering::SeqCst) {
            0 => Answer::Send(
                "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\n{\"co\r\n6\r\nde\":0}\r\n0\r\n\r\n"
                    .to_owned(),
            ),
            1 => Answer::Send("HTTP/1.1 100 Continue\r\n\r\n".to_owned() + &response(200, "{\"code\":0}")),
            2 => Answer::SendAndClose("HTTP/1.0 200 OK\r\n\r\n{\"code\":0}".to_owned()),
            _ => Answer::SendAndClose(
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 10\r\n\r\n{\"code\":0}".to_owned(),
            ),
        })
    });
    site.append("a.log", 0..5);
    let log = site.expect(site.start(), 0..5);
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
fn f27_a_receiver_that_never_answers_times_out_and_gets_a_new_connection() {
    let site = site_with("timeout = '3s'");
    site.receiver.reply(
        |request| {
            if request.head.connection == 0 { Reply::Unstored(Answer::Silence) } else { Reply::Code(0) }
        },
    );
    site.append("a.log", 0..10);
    let log = site.expect(site.start(), 0..10);
    assert!(log.contains("timed out: no response within 3s. Keeping 10 records"), "{log}");
}

#[test]
fn a_refused_record_is_set_aside_and_the_rest_keep_their_order() {
    let site = site_with("");
    site.receiver
        .reply(|request| Reply::Code(if request.seqs().iter().any(|seq| [0, 77].contains(seq)) { -1 } else { 0 }));
    site.append("a.log", 0..1);
    let collector = site.start();
    collector.await_log("malformed data");
    assert_eq!(site.dead_letters("sink-te").len(), 0);
    site.append("a.log", 1..200);
    site.expect(collector, (1..200).filter(|&seq| seq != 77));
    let set_aside: Vec<_> = site
        .dead_letters("sink-te")
        .iter()
        .map(|letter| letter["record"].as_str().unwrap().to_owned() + "\n")
        .collect();
    assert_eq!(set_aside, [event(0), event(77)]);
}

#[test]
fn a_receiver_that_refuses_everything_holds_the_data_and_says_why() {
    let replies = [
        (-1, "every record is refused"),
        (-2, "does not know this APPID"),
        (-3, "allow list"),
        (413, "every record is refused"),
    ];
    for (code, reason) in replies {
        let site = site_with("");
        site.receiver.reply(move |_| if code < 0 { Reply::Code(code) } else { Reply::Status(413) });
        site.append("a.log", 0..500);
        let collector = site.start();
        collector.await_log(reason);
        site.receiver.come_up();
        site.expect_unordered(collector, 0..500);
        assert_eq!(site.dead_letters("sink-te").len(), 0);
    }
}

#[test]
fn data_that_was_refused_for_its_compression_is_delivered_once_that_is_changed() {
    let site = site_with("compression = 'snappy'\nbatch = 50");
    site.receiver.reply(|request| Reply::Code(if request.head.header("compress") == "snappy" { -1 } else { 0 }));
    site.append("a.log", 0..200);
    let collector = site.start();
    collector.await_log("every record is refused: the receiver answered code -1: malformed data, or a snappy framing");
    pause_ms(1500);
    collector.stop();
    site.configure("paths = ['logs/*']", "compression = 'gzip'");
    site.expect(site.start(), 0..200);
}

#[test]
fn good_records_behind_a_long_trickle_of_refused_ones_arrive() {
    let site = site_with("");
    site.receiver.reply(|request| Reply::Code(if request.seqs().iter().any(|&seq| seq < 100) { -1 } else { 0 }));
    let collector = site.start();
    for first in [0, 40, 80] {
        site.append("a.log", first..first + 40);
        pause_ms(700);
    }
    site.append("a.log", 120..200);
    site.expect_unordered(collector, 100..200);
    assert_eq!(site.dead_letters("sink-te").len(), 100);
}

#[test]
fn a_413_splits_the_batch_and_sets_aside_only_a_record_that_is_too_large_alone() {
    let site = site_with("");
    site.receiver.reply(|request| if request.head.body_bytes() > 50_000 { Reply::Status(413) } else { Reply::Code(0) });
    site.write(
        "a.log",
        events(0..1000)
            + &event(5000).replace("}}", &format!(",\"pad\":\"{}\"}}}}", "x".repeat(60_000)))
            + &events(1000..2000),
    );
    site.expect(site.start(), 0..2000);
    assert_eq!(site.dead_letters("sink-te").len(), 1);
}

#[test]
fn a_413_that_comes_before_the_body_is_taken_is_heard() {
    let (site, taken) = (site_with(""), Arc::new(AtomicUsize::new(0)));
    let count = taken.clone();
    let server = Server::http(None, move |head, body| {
        if head.body_bytes() > 1 << 20 {
            return Ok(Answer::SendAndClose(response(413, "")));
        }
        std::io::copy(body, &mut std::io::sink())?;
        count.fetch_add(head.header("ta-integration-count").parse().unwrap(), Ordering::SeqCst);
        Ok(Answer::Send(response(200, "{\"code\":0}")))
    });
    site.write_config("logBus.conf", &format!("APPID=game\nTAIL_FILE=logs/*\nPUSH_URL=http://{}\n", server.address));
    site.write("a.log", events(0..8000).replace("}}", &format!(",\"pad\":\"{}\"}}}}", "x".repeat(900))));
    let _collector = site.start();
    assert!(eventually(|| taken.load(Ordering::SeqCst) == 8000));
}

#[test]
fn parallel_requests_overlap_only_where_order_does_not_matter() {
    let (site, flying, most) = (
        site_with("batch = 10\nparallel = 4"),
        AtomicUsize::new(0),
        Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]),
    );
    let seen = most.clone();
    site.receiver.reply(move |request: &Request| {
        let at_start = flying.fetch_add(1, Ordering::SeqCst) + 1;
        let seen = &seen[usize::from(request.mentions("user_add"))];
        seen.fetch_max(at_start, Ordering::SeqCst);
        // The first requests wait for each other, however slowly they come.
        assert!(request.mentions("user_add") || eventually(|| seen.load(Ordering::SeqCst) >= 4));
        pause_ms(fastrand::u64(30..90));
        seen.fetch_max(flying.fetch_sub(1, Ordering::SeqCst), Ordering::SeqCst);
        Reply::Code(0)
    });
    site.write("a.log", events(0..100) + &events(100..150).replace("\"track\"", "\"user_add\"") + &events(150..250));
    site.expect_unordered(site.start(), 0..250);
    assert_eq!(most.each_ref().map(|most| most.load(Ordering::SeqCst)), [4, 1]);
    assert_eq!(site.receiver.seqs()[100..150], (100..150).collect::<Vec<_>>());
}

#[test]
fn a_retry_keeps_its_shape_across_a_config_change_and_follows_the_new_address() {
    let (site, old) = (Site::with(Receiver::start()), Receiver::start());
    old.go_down();
    let config =
        |receiver: &Receiver, more| format!("APPID=game\nTAIL_FILE=logs/*\nPUSH_URL={}\n{more}\n", receiver.url());
    site.write_config("logBus.conf", &config(&old, "COMPRESS_FORMAT=gzip"));
    site.append("a.log", 0..10);
    site.start().await_log("503");
    site.write_config("logBus.conf", &config(&site.receiver, "IS_ADD_UUID=false\nBATCH=3"));
    site.append("a.log", 10..13);
    site.expect(site.start(), 0..13);
    let requests = site.receiver.requests();
    assert_eq!((&requests[0].records, requests[0].head.header("compress")), (&old.requests()[0].records, "gzip"));
    assert!(!requests[1].mentions("#uuid") && requests[1].head.header("compress") == "none");
}

#[test]
fn a_clean_stop_waits_for_the_request_in_flight_and_repeats_nothing() {
    let (site, began) = (site_with("batch = 5"), Arc::new(AtomicUsize::new(0)));
    let count = began.clone();
    site.receiver.reply(move |_| {
        pause_ms(if count.fetch_add(1, Ordering::SeqCst) == 0 { 3000 } else { 0 });
        Reply::Code(0)
    });
    site.append("a.log", 0..10);
    let collector = site.start();
    assert!(eventually(|| began.load(Ordering::SeqCst) > 0));
    collector.stop();
    site.expect(site.start(), 0..10);
}
