//! A stand-in for a TE receiver. ThinkingData publishes no server, so this follows what their SDKs
//! send and accept: a JSON array in, `{"code":N}` out.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use serde_json::value::RawValue;

use crate::certificates::Identity;
use crate::server::{Answer, Head, Server, response};

#[derive(Clone)]
pub struct Request {
    pub head: Head,
    /// Byte for byte.
    pub records: Vec<String>,
    pub stored: bool,
}

impl Request {
    pub fn seqs(&self) -> Vec<u64> {
        self.records.iter().filter_map(|record| seq(record)).collect()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.records.iter().any(|record| record.contains(text))
    }
}

/// The number that each test event carries.
pub fn seq(record: &str) -> Option<u64> {
    record.split_once("\"seq\":")?.1.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

pub enum Reply {
    /// Status 200 with this code. The records are stored if it is 0.
    Code(i64),
    Status(u16),
    /// Stores the records, and answers with these bytes.
    Stored(Answer),
    /// Stores nothing, and answers with these bytes.
    Unstored(Answer),
}

type Policy = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

pub struct Receiver {
    pub server: Server,
    scheme: &'static str,
    requests: Arc<Mutex<Vec<Request>>>,
    policy: Arc<Mutex<Policy>>,
}

impl Receiver {
    pub fn start() -> Receiver {
        Receiver::with(None)
    }

    pub fn with(tls: Option<&Identity>) -> Receiver {
        let (requests, policy) = (
            Arc::<Mutex<Vec<Request>>>::default(),
            Arc::new(Mutex::new(Arc::new(|_: &Request| Reply::Code(0)) as Policy)),
        );
        let (log, current) = (requests.clone(), policy.clone());
        let server = Server::http(tls.map(|identity| identity.server.clone()), move |head, body| {
            let body = read_body(head, body)?;
            if let Some(answer) = before_the_records(head, &body) {
                return Ok(Answer::Send(answer));
            }
            let Ok(records) = serde_json::from_slice::<Vec<&RawValue>>(&body) else {
                return Ok(Answer::Send(response(200, r#"{"code":-1}"#)));
            };
            let request = Request {
                head: head.clone(),
                records: records.iter().map(|record| record.get().to_owned()).collect(),
                stored: false,
            };
            let policy = current.lock().unwrap().clone();
            let (stored, answer) = match policy(&request) {
                Reply::Code(code) => (code == 0, Answer::Send(response(200, &format!("{{\"code\":{code}}}")))),
                Reply::Status(status) => (false, Answer::Send(response(status, ""))),
                Reply::Stored(answer) => (true, answer),
                Reply::Unstored(answer) => (false, answer),
            };
            log.lock().unwrap().push(Request { stored, ..request });
            Ok(answer)
        });
        Receiver { server, scheme: if tls.is_some() { "https" } else { "http" }, requests, policy }
    }

    pub fn url(&self) -> String {
        format!("{}://{}/logbus", self.scheme, self.server.address)
    }

    pub fn reply(&self, policy: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.policy.lock().unwrap() = Arc::new(policy);
    }

    pub fn go_down(&self) {
        self.reply(|_| Reply::Status(503));
    }

    pub fn come_up(&self) {
        self.reply(|_| Reply::Code(0));
    }

    /// In the order in which they were answered.
    pub fn requests(&self) -> MutexGuard<'_, Vec<Request>> {
        self.requests.lock().unwrap()
    }

    pub fn count(&self) -> usize {
        self.requests().iter().filter(|request| request.stored).map(|request| request.records.len()).sum()
    }

    /// The stored records.
    pub fn records(&self) -> Vec<String> {
        self.requests().iter().filter(|request| request.stored).flat_map(|request| request.records.clone()).collect()
    }

    pub fn values(&self) -> Vec<Value> {
        self.records().iter().map(|record| serde_json::from_str(record).unwrap()).collect()
    }

    pub fn seqs(&self) -> Vec<u64> {
        self.requests().iter().filter(|request| request.stored).flat_map(Request::seqs).collect()
    }
}

/// The probes, a wrong path, and an APPID that starts with `unknown`.
fn before_the_records(head: &Head, body: &[u8]) -> Option<String> {
    let code =
        |appid: &str| response(200, if appid.starts_with("unknown") { r#"{"code":-2}"# } else { r#"{"code":0}"# });
    match (head.method.as_str(), head.target.split_once("/check_appid?appid=")) {
        ("GET", Some((_, appid))) => Some(code(appid)),
        ("GET", _) if head.target == "/health-check" => Some(response(200, "ok")),
        _ if !head.target.contains("/logbus") => Some(response(404, "")),
        _ => (body == b"[]" || head.header("appid").starts_with("unknown")).then(|| code(head.header("appid"))),
    }
}

/// Decompressed.
pub fn read_body(head: &Head, body: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; head.body_bytes() as usize];
    body.read_exact(&mut bytes)?;
    match (head.header("compress"), head.header("content-encoding")) {
        ("gzip", _) | (_, "gzip") => {
            let mut plain = Vec::new();
            flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut plain).map(|_| plain)
        }
        ("snappy", _) => Ok(snap::raw::Decoder::new().decompress_vec(&bytes)?),
        _ => Ok(bytes),
    }
}
