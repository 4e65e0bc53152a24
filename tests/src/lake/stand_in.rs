//! A stand-in for S3, written from its API reference, for the faults that MinIO cannot be made to have.
//! It serves one bucket by path and checks no signature.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use percent_encoding::percent_decode_str;

use super::text_of;
use crate::server::{Answer, Head, Server, response};

pub enum Fault {
    /// Does nothing, and sends this.
    Answer(String),
    /// Does the work, and closes the connection.
    LoseAnswer,
}

type Policy = Box<dyn FnMut(&Head) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct State {
    pub objects: BTreeMap<String, Vec<u8>>,
    /// By id: the key, and the parts joined.
    pub uploads: BTreeMap<String, (String, Vec<u8>)>,
    pub requests: Vec<Head>,
    policy: Option<Policy>,
}

pub struct S3StandIn {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl S3StandIn {
    pub fn start() -> S3StandIn {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::http(None, move |head, body| {
            let mut bytes = vec![0; head.body_bytes() as usize];
            body.read_exact(&mut bytes)?;
            let mut state = shared.lock().unwrap();
            state.requests.push(head.clone());
            Ok(match state.policy.as_mut().filter(|_| head.method != "HEAD").and_then(|policy| policy(head)) {
                Some(Fault::Answer(answer)) => Answer::Send(answer),
                Some(Fault::LoseAnswer) => {
                    state.serve(head, bytes);
                    Answer::SendAndClose(String::new())
                }
                None => Answer::Send(state.serve(head, bytes)),
            })
        });
        S3StandIn { server, state }
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn inject(&self, policy: impl FnMut(&Head) -> Option<Fault> + Send + 'static) {
        self.state().policy = Some(Box::new(policy));
    }

    /// Each object's text, by its key.
    pub fn texts(&self) -> BTreeMap<String, String> {
        self.state().objects.iter().map(|(key, bytes)| (key.clone(), text_of(key, bytes))).collect()
    }
}

impl State {
    fn serve(&mut self, head: &Head, body: Vec<u8>) -> String {
        let (path, query) = head.target.split_once('?').unwrap_or((&head.target, ""));
        let key = percent_decode_str(path.splitn(3, '/').nth(2).unwrap_or_default()).decode_utf8_lossy().into_owned();
        let stored = "HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 0\r\n\r\n".to_owned();
        match (head.method.as_str(), query.split_once("uploadId=").map(|(_, id)| id)) {
            ("PUT", None) => {
                self.objects.insert(key, body);
                stored
            }
            ("POST", None) => {
                let id = self.requests.len().to_string();
                self.uploads.insert(id.clone(), (key, Vec::new()));
                response(
                    200,
                    &format!(
                        "<InitiateMultipartUploadResult><UploadId>{id}</UploadId></InitiateMultipartUploadResult>"
                    ),
                )
            }
            ("GET", None) => {
                let entry = |(id, (key, _)): (&String, &(String, _))| {
                    format!("<Upload><Key>{key}</Key><UploadId>{id}</UploadId></Upload>")
                };
                let entries: String = self.uploads.iter().map(entry).collect();
                response(200, &format!("<ListMultipartUploadsResult>{entries}</ListMultipartUploadsResult>"))
            }
            (_, None) => response(200, ""),
            (_, Some(id)) if !self.uploads.contains_key(id) => refusal(404, "NoSuchUpload", ""),
            ("PUT", Some(id)) => {
                self.uploads.get_mut(id).unwrap().1.extend(body);
                stored
            }
            ("POST", Some(id)) => {
                self.objects.extend(self.uploads.remove(id));
                response(200, "<CompleteMultipartUploadResult/>")
            }
            (_, Some(id)) => {
                self.uploads.remove(id);
                response(204, "")
            }
        }
    }
}

/// `headers` is whole lines.
pub fn refusal(status: u16, code: &str, headers: &str) -> String {
    let body = format!("  \n<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Message>No.</Message></Error>");
    response(status, &body).replacen("\r\n", &format!("\r\n{headers}"), 1)
}
