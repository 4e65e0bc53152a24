//! Where the `s3` sink's credentials come from. The role services are stand-ins on loopback, written
//! from AWS's guides to IMDSv2 and to container credentials.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use edgebus_tests::eventually;
use edgebus_tests::lake::{Fault, S3StandIn, refusal};
use edgebus_tests::server::{Answer, Server, response};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::s3_faults::start;
use super::*;

/// The access key and the token of each request.
fn identities(store: &S3StandIn) -> Vec<String> {
    let state = store.state();
    let identities = state.requests.iter().map(|head| {
        let key = head.header("authorization").split(['=', '/']).nth(1).unwrap();
        format!("{key} {}", head.header("x-amz-security-token"))
    });
    identities.collect()
}

/// Issues new credentials each time, which are good for `lifetime`. Also gives the requests it gets.
fn role_service(lifetime: SignedDuration) -> (Server, Arc<Mutex<Vec<String>>>) {
    let (requests, issued) = (Arc::<Mutex<Vec<String>>>::default(), AtomicU32::new(0));
    let log = requests.clone();
    let server = Server::http(None, move |head, _| {
        log.lock().unwrap().push(head.target.clone());
        let is_known = head.header("x-aws-ec2-metadata-token") == "pass" || head.header("authorization") == "pod";
        Ok(Answer::Send(match (head.method.as_str(), head.target.as_str()) {
            ("PUT", "/latest/api/token") if !head.header("x-aws-ec2-metadata-token-ttl-seconds").is_empty() => {
                response(200, "pass")
            }
            _ if !is_known => response(401, ""),
            ("GET", "/latest/meta-data/iam/security-credentials/") => response(200, "edge\n"),
            ("GET", "/latest/meta-data/iam/security-credentials/edge" | "/v1/credentials") => {
                let (number, end) = (issued.fetch_add(1, SeqCst), (Timestamp::now() + lifetime).to_string());
                let (key, token) = (format!("KEY{number}"), format!("token-{number}"));
                let answer =
                    json!({ "AccessKeyId": key, "SecretAccessKey": "role-secret", "Token": token, "Expiration": end });
                response(200, &answer.to_string())
            }
            _ => response(404, ""),
        }))
    });
    (server, requests)
}

fn near_service(site: &Site, words: &str, service: &Server) -> Command {
    let mut command = without_keys(site, words);
    fs::write(site.path("token"), "pod\n").unwrap();
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{}/", service.address));
    command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("http://{}/v1/credentials", service.address));
    command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", site.path("token"));
    command
}

#[test]
fn f30_expired_credentials_are_read_again_and_the_batch_is_retried() {
    let (store, site) = start("interval = '50ms'\nprofile = 'edge'");
    let write_profile = |age: &str| {
        let keys =
            format!("aws_access_key_id = {age}\naws_secret_access_key = {age}-secret\naws_session_token = {age}-token");
        fs::create_dir_all(site.path("home/.aws")).unwrap();
        fs::write(site.path("home/.aws/credentials"), format!("[edge]\n{keys}\n")).unwrap();
    };
    write_profile("old");
    site.write("a.log", line(0));
    let collector = site.start_with(&mut with_keys(&site, "run"));
    assert!(eventually(|| store.texts().len() == 1));
    store.inject(|head| {
        (head.header("x-amz-security-token") == "old-token").then(|| Fault::Answer(refusal(403, "ExpiredToken", "")))
    });
    site.write("a.log", line(1));
    collector.await_log("ExpiredToken");
    write_profile("new");
    assert!(eventually(|| store.texts().len() == 2));
    let log = collector.stop();
    assert_once_each(store.texts().values(), 2, &log);
    assert_eq!(identities(&store).last().unwrap(), "new new-token");
    assert!(!log.contains("old-secret") && !log.contains("old-token"), "{log}");
}

#[test]
fn keys_in_the_config_come_before_the_environments() {
    let (store, site) = start("access_key = 'OWN'\nsecret_key = 'own-secret'");
    site.write("a.log", line(0));
    run_once(&site);
    assert_eq!(identities(&store), ["OWN "]);
    assert!(
        ["env", "preview", "server", "ddl --dialect databend"]
            .iter()
            .all(|words| !run(&site, words).text.contains("own-secret"))
    );
}

#[test]
fn no_role_service_is_asked_by_default() {
    let ((store, site), (service, requests)) = (start(""), role_service(SignedDuration::from_hours(1)));
    let ran = site.run_with(&mut near_service(&site, "server", &service));
    assert!(ran.problems()[0].contains("there are no credentials"), "{}", ran.text);
    assert_eq!((requests.lock().unwrap().len(), store.state().requests.len()), (0, 0));
}

#[test]
fn a_roles_credentials_are_kept_until_they_end() {
    for (role, hours, second) in [("instance", 1, "KEY0 token-0"), ("container", 0, "KEY1 token-1")] {
        let (store, site) = start(&format!("credentials = '{role}'\npartition = '%F'"));
        let (service, _) = role_service(SignedDuration::from_hours(hours));
        site.write("a.log", lines(0..2));
        site.run_with(&mut near_service(&site, "run --once", &service)).says(0, &[]);
        assert_eq!(identities(&store), ["KEY0 token-0", second]);
    }
}
