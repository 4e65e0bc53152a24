//! HTTP for sinks, to the origins that the config names.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::bindings::imports::{bodies, http, parts};

/// Bytes gathered in the guest before they cross to the host.
const FLUSH_BYTES: usize = 48 << 10;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    None,
    Gzip,
    /// One raw block, without framing.
    Snappy,
}

/// A request body of any size. The host compresses it and spills it to disk.
pub struct Body {
    host: bodies::Body,
    pending: Vec<u8>,
    written: Result<(), String>,
}

impl Body {
    pub fn new(compression: Compression) -> Self {
        let host = bodies::Body::new(match compression {
            Compression::None => bodies::Compression::None,
            Compression::Gzip => bodies::Compression::Gzip,
            Compression::Snappy => bodies::Compression::Snappy,
        });
        Body { host, pending: Vec::with_capacity(FLUSH_BYTES + FLUSH_BYTES / 4), written: Ok(()) }
    }

    /// The buffer to append the body's next bytes to. A failure to store them shows in [`send`].
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        if self.pending.len() >= FLUSH_BYTES {
            self.flush();
        }
        &mut self.pending
    }

    /// Ends the body, so that it can be hashed, sent in parts, or sent more than once.
    pub fn finish(mut self) -> Result<FinishedBody, String> {
        self.flush();
        self.written?;
        Ok(FinishedBody { size: parts::size(&self.host)?, host: self.host })
    }

    fn flush(&mut self) {
        if self.written.is_ok() {
            self.written = self.host.write(&self.pending);
        }
        self.pending.clear();
    }
}

/// Offsets and sizes count the bytes after compression.
pub struct FinishedBody {
    host: bodies::Body,
    size: u64,
}

impl FinishedBody {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn sha256(&self, part: Range<u64>) -> Result<Vec<u8>, String> {
        parts::sha256(&self.host, part.start, part.end - part.start)
    }

    /// As [`send`], with a part of this body.
    pub fn send(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        part: Range<u64>,
    ) -> Result<Response, String> {
        parts::send(&request(method, url, headers), &self.host, part.start, part.end - part.start).map(response)
    }
}

pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    /// The first header of this name, which has to be in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }
}

/// Sends a request and waits for the response. After an error the server may have got the request
/// all the same.
pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: Option<Body>) -> Result<Response, String> {
    let body = body.map(|mut body| {
        body.flush();
        body.written.map(|()| body.host)
    });
    http::send(&request(method, url, headers), body.transpose()?).map(response)
}

fn request(method: &str, url: &str, headers: &[(&str, &str)]) -> http::Request {
    let headers = headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    http::Request { method: method.to_owned(), url: url.to_owned(), headers }
}

fn response(http::Response { status, headers, body }: http::Response) -> Response {
    Response { status, headers, body }
}
