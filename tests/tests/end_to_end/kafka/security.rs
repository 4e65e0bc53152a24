use edgebus_tests::certificates::Identity;
use edgebus_tests::docs::example;
use edgebus_tests::kafka::{ADVERTISED, Kafka, PASSWORD, USER};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{self, Site};

use super::{assert_has, shared, sink_table, source_table, writing};

/// SCRAM has to escape two of its characters.
const SCRAM_USER: &str = "a=b,c";

fn file(kafka: &Kafka, key: &str, name: &str) -> String {
    format!("{key} = '{}'\n", kafka.path(name).display())
}

pub fn login(protocol: &str, mechanism: &str, password: &str) -> String {
    let user = if mechanism == "PLAIN" { USER } else { SCRAM_USER };
    format!(
        "security_protocol = '{protocol}'\nsasl_mechanism = '{mechanism}'\nusername = '{user}'\npassword = '{password}'\n"
    )
}

#[test]
#[ignore = "needs Kafka"]
fn every_protocol_and_mechanism_writes_and_reads() {
    let kafka = shared();
    kafka.ask(&format!("scram {SCRAM_USER} {PASSWORD}"));
    let (ca, client) = (file(kafka, "ca_file", "ca.pem"), file(kafka, "cert_file", "client.pem"));
    let mut ways = vec![
        (ADVERTISED.to_owned(), format!("hosts.'{ADVERTISED}' = '{}'\n", kafka.address("NAMED"))),
        (kafka.address("SSL"), format!("security_protocol = 'ssl'\n{ca}{client}")),
    ];
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        ways.push((kafka.address("SASL_PLAINTEXT"), login("sasl_plaintext", mechanism, PASSWORD)));
        ways.push((kafka.address("SASL_SSL"), login("sasl_ssl", mechanism, PASSWORD) + &ca));
    }
    let drain = Site::with(Receiver::start());
    let (mut sinks, mut sources) = (String::new(), site::sink("te", &drain.receiver));
    for (index, (servers, keys)) in ways.iter().enumerate() {
        let topic = format!("way{index}");
        kafka.ask(&format!("topic {topic} 1"));
        sinks += &(sink_table(servers, &topic) + keys);
        sources += &(source_table(servers, &topic).replace(".bus]", &format!(".{topic}]")) + keys);
    }
    let edge = writing(&sinks);
    edge.append("a.log", 0..100);
    edge.run("run --once").says(0, &[]);
    drain.write_config("edgebus.toml", &sources);
    drain.run("run --once").says(0, &[]);
    let mut seqs = drain.receiver.seqs();
    seqs.sort_unstable();
    assert_eq!(seqs, (0..100).flat_map(|seq| [seq; 8]).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Kafka"]
fn the_example_with_a_login_connects() {
    let (kafka, site) = (shared(), Site::with(Receiver::start()));
    kafka.ask(&format!("scram {USER} {PASSWORD}"));
    kafka.ask("topic audit 1");
    kafka.produce("audit", site::events(0..5));
    let ca = kafka.path("ca.pem").display().to_string();
    let source = example(
        "kafka-in.md",
        "toml",
        2,
        &[("game1", "game"), ("kafka1:9093", &kafka.address("SASL_SSL")), ("ca.pem", &ca)],
    );
    site.write_config("edgebus.toml", &(source + &site::sink("te", &site.receiver)));
    site.run_with(site.command("run").arg("--once").env("KAFKA_PASSWORD", PASSWORD)).says(0, &[]);
    assert_has(&site, 0..5);
}

#[test]
#[ignore = "needs Kafka"]
fn a_wrong_password_certificate_or_protocol_is_named() {
    let (kafka, site, stranger) = (shared(), Site::with(Receiver::start()), Identity::signed("127.0.0.1"));
    kafka.ask(&format!("scram {SCRAM_USER} {PASSWORD}"));
    std::fs::write(site.path("other-ca.pem"), &stranger.trust).unwrap();
    std::fs::write(site.path("other.pem"), &stranger.own).unwrap();
    let ssl = format!("security_protocol = 'ssl'\n{}", file(kafka, "ca_file", "ca.pem"));
    let cases = [
        ("SASL_PLAINTEXT", login("sasl_plaintext", "PLAIN", "hunter2"), "refuses the `username` or `password`"),
        ("SASL_PLAINTEXT", login("sasl_plaintext", "SCRAM-SHA-256", "hunter2"), "refuses the `username` or `password`"),
        ("SASL_PLAINTEXT", login("sasl_plaintext", "SCRAM-SHA-512", "hunter2"), "refuses the `username` or `password`"),
        ("SASL_PLAINTEXT", String::new(), "asks for SASL"),
        ("PLAINTEXT", login("sasl_plaintext", "PLAIN", "hunter2"), "does not use SASL"),
        ("PLAINTEXT", ssl.clone(), "does this port speak TLS"),
        ("SSL", String::new(), "`security_protocol`"),
        ("SSL", "security_protocol = 'ssl'\nca_file = 'other-ca.pem'\n".to_owned(), "its certificate is not trusted"),
        ("SSL", ssl.clone(), "`cert_file`"),
        ("SSL", ssl.clone() + "cert_file = 'other.pem'\n", "`cert_file`"),
    ];
    let tables = |(index, (listener, keys, _)): (usize, &(&str, String, &str))| {
        let (servers, name) = (kafka.address(listener), format!("case{index}"));
        [
            &*source_table(&servers, &name).replace(".bus]", &format!(".{name}]")),
            keys,
            &sink_table(&servers, &name),
            keys,
        ]
        .concat()
    };
    site.write_config("edgebus.toml", &cases.iter().enumerate().map(tables).collect::<String>());
    let ran = site.run("server").says(1, &[]);
    assert!(ran.problems().len() == 2 * cases.len() && !ran.text.contains("hunter2"), "{}", ran.text);
    // The sources come first, and then the sinks.
    for (problem, (.., expected)) in ran.problems().into_iter().zip(cases.iter().cycle()) {
        assert!(problem.contains(expected), "{expected}: {problem}");
    }
}
