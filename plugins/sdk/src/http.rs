//! HTTP for sinks, to the origins that the config names.

use serde::{Deserialize, Serialize};

use crate::bindings::sink::edgebus::plugin::{bodies, http};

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

    fn flush(&mut self) {
        if self.written.is_ok() {
            self.written = self.host.write(&self.pending);
        }
        self.pending.clear();
    }
}

pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Sends a request and waits for the response. After an error the server may have got the request
/// all the same.
pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: Option<Body>) -> Result<Response, String> {
    let body = body.map(|mut body| {
        body.flush();
        body.written.map(|()| body.host)
    });
    let headers = headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let request = http::Request { method: method.to_owned(), url: url.to_owned(), headers };
    let http::Response { status, headers, body } = http::send(&request, body.transpose()?)?;
    Ok(Response { status, headers, body })
}
