//! One source for several APPIDs.

use std::collections::{BTreeMap, BTreeSet};

use edgebus_tests::receiver::{Receiver, Reply, seq};
use edgebus_tests::site::{Site, event, sink};
use edgebus_tests::{pause_ms, short_or_full};

const APPIDS: [&str; 3] = ["game", "shop", "chat"];

fn configure(site: &Site, route: &str) {
    let sinks = APPIDS.map(|appid| sink("te", &site.receiver).replace("game", appid) + "batch = 300\n").concat();
    site.write_config("edgebus.toml", &format!("{sinks}[route.logs]\npaths = ['logs/*']\n{route}"));
}

fn for_app(seq: u64, appid: &str) -> String {
    event(seq).replacen('{', &format!("{{\"#app_id\":\"{appid}\","), 1)
}

/// Each APPID's distinct records, which a repeat under another `#uuid` would add to.
fn received(site: &Site) -> BTreeMap<String, Vec<u64>> {
    let (mut seen, mut by_app) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
    for request in site.receiver.requests().iter().filter(|request| request.stored) {
        let new = request.records.iter().filter(|&record| seen.insert(record.clone()));
        by_app.entry(request.head.header("appid").to_owned()).or_default().extend(new.filter_map(|record| seq(record)));
    }
    by_app
}

#[test]
fn each_appid_gets_its_own_records_once_and_in_order_through_kills_and_an_outage() {
    const PER_ROUND: u64 = 6000;
    let (site, mut random, rounds) = (Site::with(Receiver::start()), fastrand::Rng::with_seed(4), short_or_full(8, 60));
    configure(&site, "");
    site.receiver
        .reply(|request| if request.head.header("appid") == "shop" { Reply::Status(503) } else { Reply::Code(0) });
    for round in 0..rounds {
        let seqs = round * PER_ROUND..(round + 1) * PER_ROUND;
        site.write(
            &format!("log.2026-03-14_{}", round / 3),
            String::from_iter(seqs.map(|seq| for_app(seq, APPIDS[seq as usize % 3]))),
        );
        if round == rounds / 2 {
            site.receiver.come_up();
        }
        let collector = site.launch(&mut site.command("run"));
        if round == 0 {
            collector.await_log("is running");
        }
        pause_ms(random.u64(20..150));
        collector.kill();
    }
    site.run("run --once").says(0, &[]);
    let received = received(&site);
    for (appid, first) in APPIDS.into_iter().zip(0..) {
        edgebus_tests::site::assert_same(
            &received[appid],
            &Vec::from_iter((first..rounds * PER_ROUND).step_by(3)),
            appid,
        );
    }
}

#[test]
fn an_unknown_value_waits_in_dead_letters_until_the_route_has_a_place_for_it() {
    let site = Site::with(Receiver::start());
    let route = "field = 'server'\nmap = { 1 = 'game', 2 = 'shop', 3 = 'chat'";
    let parser =
        "[route.logs.parser]\nuse = 'csv'\nschema = '#type string,#time date,#account_id string,seq int,server int'";
    configure(&site, &format!("{route} }}\n{parser}"));
    let row = |(seq, server)| format!("user_set,2026-03-14 09:00:00,a,{seq},{server}\n");
    site.write("a.csv", String::from_iter([(0, "1"), (1, "2"), (2, "9"), (3, "8"), (4, "")].map(row)));
    site.run("run --once").says(1, &["3 records set aside", "the route dropped 1 on purpose"]);
    configure(&site, &format!("{route}, 9 = 'shop' }}\ndefault = 'chat'\n{parser}"));
    site.run("dead-letters replay").says(0, &["APPID game: 3 belong to another APPID"]);
    site.run("dead-letters list game").says(0, &["another APPID", "3 dead letters"]);
    site.run("run --once").says(0, &[]);
    let expected = [("chat", vec![3, 4]), ("game", vec![0]), ("shop", vec![1, 2])];
    assert_eq!(received(&site), expected.map(|(appid, seqs)| (appid.to_owned(), seqs)).into());
    assert_eq!(site.receiver.count(), 5);
}

#[test]
fn an_appid_that_joins_a_route_with_a_default_is_asked_where_to_begin() {
    let site = Site::with(Receiver::start());
    let route = "[route.logs]\npaths = ['logs/*']\ndefault = 'game'";
    site.write_config("edgebus.toml", &(sink("te", &site.receiver) + route));
    site.write("a.log", for_app(0, "shop"));
    site.run("run --once").says(0, &[]);
    configure(&site, "default = 'game'");
    site.run("run --once").says(1, &["its route's default, APPID game", "--from end"]);
    site.run("run --once --from end").says(0, &[]);
    assert_eq!(received(&site), [("game".to_owned(), vec![0])].into());
}
