//! WebHDFS operations, on whichever namenode is active. Paths have no leading slash.

use edgebus_lake::{Failure, encode_path, encode_value};
use edgebus_sdk::http::{self, FinishedBody, Response};
use serde_json::Value;

use crate::reply::Exception;

/// A cluster may demand this against cross-site requests, and any other ignores it.
const XSRF_HEADER: (&str, &str) = ("x-xsrf-header", "edgebus");

pub enum Identity {
    Anonymous,
    User(String),
    Token(String),
}

pub struct Client {
    pub namenodes: Vec<String>,
    active: usize,
    identity: Identity,
}

impl Client {
    pub fn new(namenodes: Vec<String>, identity: Identity) -> Client {
        Client { namenodes, active: 0, identity }
    }

    pub fn active(&self) -> &str {
        &self.namenodes[self.active]
    }

    /// Makes the folders too.
    pub fn create(&mut self, path: &str, body: &FinishedBody) -> Result<(), Failure> {
        let redirect = self.ask("PUT", path, "CREATE&overwrite=true")?;
        let location = redirect.header("location").filter(|_| redirect.status == 307);
        let datanode = location.ok_or_else(|| self.failure(&redirect))?;
        if self.active().starts_with("https:") && !datanode.starts_with("https:") {
            return Err(Failure::Lasting("the namenode has TLS, but sends the data to a datanode without".to_owned()));
        }
        // HttpFS insists on the type.
        let headers = [XSRF_HEADER, ("content-type", "application/octet-stream")];
        match body.send("PUT", datanode, &headers, 0..body.size()) {
            Ok(Response { status: 201, .. }) => Ok(()),
            Ok(response) => Err(self.failure(&response)),
            Err(reason) => Err(Failure::Passing(format!(
                "the datanode {}; if its name does not lead to it from here, map it in `hosts`",
                self.hide_token(&reason)
            ))),
        }
    }

    /// `None` if there is no such file.
    pub fn length(&mut self, path: &str) -> Result<Option<u64>, Failure> {
        let response = self.ask("GET", path, "GETFILESTATUS")?;
        if Exception::of(&response).is_missing_file() {
            return Ok(None);
        }
        self.read(&response, |answer| answer["FileStatus"]["length"].as_u64()).map(Some)
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<bool, Failure> {
        let response = self.ask("PUT", from, &format!("RENAME&destination={}", encode_value(&format!("/{to}"))))?;
        self.read(&response, |answer| answer["boolean"].as_bool())
    }

    /// It also ends any lease on the file, which need not exist.
    pub fn delete(&mut self, path: &str) -> Result<(), Failure> {
        let response = self.ask("DELETE", path, "DELETE")?;
        self.read(&response, |answer| answer["boolean"].as_bool()).map(drop)
    }

    /// Gives the first answer that is not a standby's, starting with the namenode that was active last.
    fn ask(&mut self, method: &str, path: &str, operation: &str) -> Result<Response, Failure> {
        let identity = match &self.identity {
            Identity::Anonymous => String::new(),
            Identity::User(user) => format!("&user.name={}", encode_value(user)),
            Identity::Token(token) => format!("&delegation={}", encode_value(token)),
        };
        let mut reasons = Vec::new();
        for _ in 0..self.namenodes.len() {
            let url = format!("{}/webhdfs/v1/{}?op={operation}{identity}", self.active(), encode_path(path));
            reasons.push(match http::send(method, &url, &[XSRF_HEADER], None) {
                Ok(response) if Exception::of(&response).is_standby() => format!("{} is on standby", self.active()),
                Ok(response) if Exception::of(&response).is_retriable() => self.failure(&response).reason(),
                Ok(response @ Response { status: 502..=504, .. }) => self.failure(&response).reason(),
                Ok(response) => return Ok(response),
                Err(reason) => self.hide_token(&reason),
            });
            self.active = (self.active + 1) % self.namenodes.len();
        }
        Err(Failure::Passing(format!("no namenode serves: {}", reasons.join("; "))))
    }

    fn read<T>(&self, response: &Response, pick: impl FnOnce(Value) -> Option<T>) -> Result<T, Failure> {
        let answer = serde_json::from_slice(&response.body).ok().filter(|_| response.status == 200);
        answer.and_then(pick).ok_or_else(|| self.failure(response))
    }

    fn failure(&self, response: &Response) -> Failure {
        Exception::of(response).failure(response.status, |message| self.hide_token(message))
    }

    fn hide_token(&self, text: &str) -> String {
        match &self.identity {
            Identity::Token(token) if !token.is_empty() => text.replace(token, "***"),
            _ => text.to_owned(),
        }
    }
}
