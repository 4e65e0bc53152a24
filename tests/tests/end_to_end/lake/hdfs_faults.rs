//! What HDFS can do wrong, played by a stand-in that follows Hadoop's WebHDFS guide. It is both the
//! namenode and the datanode.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use edgebus_tests::eventually;
use edgebus_tests::server::{Answer, Head, Server, response};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::*;

#[derive(Clone, Copy)]
enum Fault {
    Exception(&'static str),
    /// Keeps half of the data, and says that all is well.
    Short,
    False,
    /// These two do the work first.
    LoseAnswer,
    Hang,
}

#[derive(Default)]
struct State {
    files: BTreeMap<String, String>,
    /// Each befalls the next request with its operation. The datanode's is `DATA`.
    faults: VecDeque<(&'static str, Fault)>,
    targets: Vec<String>,
}

fn exception(status: u16, name: &str, message: &str) -> String {
    response(status, &json!({ "RemoteException": { "exception": name, "message": message } }).to_string())
}

impl State {
    fn answer(&mut self, head: &Head, mut body: String) -> Answer {
        self.targets.push(head.target.clone());
        let (path, query) = head.target.strip_prefix("/webhdfs/v1").unwrap().split_once('?').unwrap();
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let value = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)).map(decode).unwrap_or_default();
        let (path, operation) = (decode(path), value("op="));
        let fault = self.faults.pop_front_if(|(when, _)| *when == operation).map(|(_, fault)| fault);
        let boolean = |flag: bool| response(200, &json!({ "boolean": flag }).to_string());
        let answer = match (fault, operation.as_str()) {
            (Some(Fault::Exception(name)), _) => exception(403, name, &head.target),
            (Some(Fault::False), _) => boolean(false),
            (_, "CREATE") => {
                let location = format!("http://{}{}", head.header("host"), head.target.replace("CREATE", "DATA"));
                format!("HTTP/1.1 307 Redirect\r\nlocation: {location}\r\ncontent-length: 0\r\n\r\n")
            }
            (_, "DATA") => {
                body.truncate(body.len() / if matches!(fault, Some(Fault::Short)) { 2 } else { 1 });
                self.files.insert(path, body);
                "HTTP/1.1 100 Continue\r\n\r\n".to_owned() + &response(201, "")
            }
            (_, "RENAME") if self.files.contains_key(&value("destination=")) => boolean(false),
            (_, "RENAME") => {
                boolean(self.files.remove(&path).map(|text| self.files.insert(value("destination="), text)).is_some())
            }
            (_, "DELETE") => boolean(self.files.remove(&path).is_some()),
            _ => match self.files.get(&path) {
                Some(text) => response(200, &json!({ "FileStatus": { "length": text.len() } }).to_string()),
                None => exception(404, "FileNotFoundException", &path),
            },
        };
        match fault {
            Some(Fault::LoseAnswer) => Answer::SendAndClose(String::new()),
            Some(Fault::Hang) => Answer::Silence,
            _ => Answer::Send(answer),
        }
    }
}

struct Cluster {
    state: Arc<Mutex<State>>,
    site: Site,
    _namenodes: [Server; 2],
}

impl Cluster {
    /// Its first namenode stands by. Ten records wait.
    fn start(faults: &[(&'static str, Fault)], rest: &str) -> Cluster {
        Cluster::behind("StandbyException", faults, rest)
    }

    /// Its first namenode answers every request with the exception `refusal`.
    fn behind(refusal: &'static str, faults: &[(&'static str, Fault)], rest: &str) -> Cluster {
        let state = Arc::new(Mutex::new(State { faults: faults.iter().copied().collect(), ..State::default() }));
        let shared = state.clone();
        let first = Server::http(None, move |_, _| Ok(Answer::Send(exception(403, refusal, ""))));
        let active = Server::http(None, move |head, body| {
            let body = std::io::read_to_string(body)?;
            Ok(shared.lock().unwrap().answer(head, body))
        });
        let site = site_with(&config(&format!(
            "use = 'hdfs'\nurl = 'hdfs://prod/logs'\nnamenodes = ['{}', '{}']\nformat = 'ndjson'\ninterval = '50ms'\n{rest}",
            first.address, active.address
        )));
        site.write("a.log", lines(0..10));
        Cluster { state, site, _namenodes: [first, active] }
    }

    fn await_faults(&self) {
        assert!(eventually(|| self.state.lock().unwrap().faults.is_empty()));
    }

    /// Runs a collector until there is one finished file and no other, and gives its log.
    #[track_caller]
    fn deliver(&self) -> String {
        let (collector, files) = (self.site.start(), || self.state.lock().unwrap().files.clone());
        self.await_faults();
        assert!(eventually(|| files().keys().map(|path| is_named(path, "/logs/", ".log")).eq([true])), "{:?}", files());
        let log = collector.stop();
        assert_eq!(Vec::from_iter(files().into_values()), [lines(0..10)]);
        log
    }
}

#[test]
fn f32_a_close_that_times_out_or_a_held_lease_costs_no_record() {
    let held = Fault::Exception("AlreadyBeingCreatedException");
    let cluster = Cluster::start(&[("DATA", Fault::Hang), ("DATA", held), ("DATA", Fault::Short)], "timeout = '1s'");
    cluster.deliver();
    let mut written = cluster.state.lock().unwrap().targets.clone();
    written.retain(|target| target.contains("op=DATA"));
    written.dedup();
    assert!(written.len() >= 4, "each try needs a fresh file: {written:?}");
}

#[test]
fn f33_a_temporary_file_is_gone_after_the_next_start() {
    let cluster = Cluster::start(&[("DATA", Fault::Hang)], "");
    let collector = cluster.site.start();
    cluster.await_faults();
    collector.kill();
    assert!(
        cluster.state.lock().unwrap().files.keys().all(|path| path.starts_with("/logs/.") && path.ends_with(".tmp"))
    );
    cluster.deliver();
}

#[test]
fn a_rename_that_is_refused_or_unconfirmed_leaves_one_file() {
    let standby = Fault::Exception("StandbyException");
    let faults = [("DATA", standby), ("RENAME", Fault::False), ("RENAME", Fault::LoseAnswer), ("RENAME", Fault::False)];
    Cluster::start(&faults, "").deliver();
}

#[test]
fn a_namenode_that_is_starting_is_passed_over() {
    Cluster::behind("RetriableException", &[], "").deliver();
}

#[test]
fn a_denial_after_an_unconfirmed_rename_does_not_hold_up_the_stored_batch() {
    let faults = [("RENAME", Fault::LoseAnswer), ("CREATE", Fault::Exception("AccessControlException"))];
    let cluster = Cluster::start(&faults, "");
    cluster.deliver();
    // A batch that was still owed would be written now.
    run_once(&cluster.site);
    let targets = &cluster.state.lock().unwrap().targets;
    assert_eq!(targets.iter().filter(|target| target.contains("op=DATA")).count(), 1, "{targets:?}");
}

#[test]
fn a_delegation_token_goes_with_each_request_and_into_no_log() {
    let cluster =
        Cluster::start(&[("CREATE", Fault::Exception("RetriableException"))], "delegation_token = 'HAAEdGVzdA'");
    let log = cluster.deliver();
    assert!(log.contains("RetriableException") && !log.contains("HAAEdGVzdA"), "{log}");
    assert!(cluster.state.lock().unwrap().targets.iter().all(|target| target.ends_with("&delegation=HAAEdGVzdA")));
}
