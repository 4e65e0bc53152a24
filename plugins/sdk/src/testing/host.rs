//! Stands in for the host's imports in a native build, under the names of the generated bindings.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::Request;
use crate::bindings::sink::edgebus::plugin as real;

#[derive(Default)]
pub struct Host {
    pub requests: Vec<Request>,
    pub responses: VecDeque<http::Response>,
    pub peers: VecDeque<VecDeque<Vec<u8>>>,
    pub written: Vec<u8>,
    pub submitted: Vec<String>,
    pub tickets: u64,
    pub is_stopping: bool,
    /// It moves only when the plugin waits in vain.
    waited_us: u64,
}

thread_local! {
    pub static HOST: RefCell<Host> = RefCell::default();
}

fn exchange(http::Request { method, url, headers }: &http::Request, body: &[u8]) -> Result<http::Response, String> {
    HOST.with_borrow_mut(|host| {
        let (method, url, headers) = (method.clone(), url.clone(), headers.clone());
        host.requests.push(Request { method, url, headers, body: body.to_vec() });
        Ok(host.responses.pop_front().unwrap_or(http::Response { status: 200, headers: Vec::new(), body: Vec::new() }))
    })
}

pub mod bodies {
    pub use super::real::bodies::Compression;

    pub struct Body(pub(super) super::RefCell<Vec<u8>>);

    impl Body {
        pub fn new(_: Compression) -> Body {
            Body(Default::default())
        }

        pub fn write(&self, bytes: &[u8]) -> Result<(), String> {
            self.0.borrow_mut().extend_from_slice(bytes);
            Ok(())
        }
    }
}

pub mod http {
    pub use super::real::http::{Request, Response};

    pub fn send(request: &Request, body: Option<super::bodies::Body>) -> Result<Response, String> {
        super::exchange(request, &body.map(|body| body.0.into_inner()).unwrap_or_default())
    }
}

pub mod parts {
    use super::bodies::Body;
    use super::http::{Request, Response};

    pub fn size(body: &Body) -> Result<u64, String> {
        Ok(body.0.borrow().len() as u64)
    }

    pub fn sha256(_: &Body, _: u64, _: u64) -> Result<Vec<u8>, String> {
        Err("only the real host hashes a body".to_owned())
    }

    pub fn send(request: &Request, body: &Body, offset: u64, length: u64) -> Result<Response, String> {
        super::exchange(request, &body.0.borrow()[offset as usize..][..length as usize])
    }
}

pub mod tcp {
    use super::{HOST, RefCell, VecDeque};

    /// What the peer has yet to send.
    pub struct Connection(RefCell<VecDeque<Vec<u8>>>);

    impl Connection {
        pub fn read(&self, bytes_max: u32) -> Result<Option<Vec<u8>>, String> {
            let mut pieces = self.0.borrow_mut();
            let mut piece = pieces.pop_front().unwrap_or_default();
            if piece.len() > bytes_max as usize {
                pieces.push_front(piece.split_off(bytes_max as usize));
            }
            Ok(Some(piece))
        }

        pub fn write(&self, bytes: &[u8], _: u32) -> Result<(), String> {
            HOST.with_borrow_mut(|host| host.written.extend_from_slice(bytes));
            Ok(())
        }

        pub fn peer(&self) -> String {
            "test-peer".to_owned()
        }
    }

    pub fn connect(_: &str, _: u16, _: bool, _: u32) -> Result<Connection, String> {
        accept()?.ok_or_else(|| "the test has queued no peer".to_owned())
    }

    pub fn connections_max() -> u32 {
        u32::MAX
    }

    pub fn accept() -> Result<Option<Connection>, String> {
        Ok(HOST.with_borrow_mut(|host| host.peers.pop_front()).map(|pieces| Connection(pieces.into())))
    }

    pub fn wait(connections: &[&Connection], timeout_ms: u32) -> Vec<u32> {
        HOST.with_borrow_mut(|host| {
            if connections.is_empty() && host.peers.is_empty() {
                (host.is_stopping, host.waited_us) = (true, host.waited_us + u64::from(timeout_ms) * 1000);
            }
        });
        (0..connections.len() as u32).collect()
    }
}

pub mod system {
    use std::hash::{BuildHasher, RandomState};

    pub fn monotonic_us() -> u64 {
        super::HOST.with_borrow(|host| host.waited_us)
    }

    pub fn random(bytes: u32) -> Vec<u8> {
        let seed = RandomState::new();
        (0..bytes).map(|index| seed.hash_one(index) as u8).collect()
    }
}

pub mod intake {
    use super::HOST;
    pub use crate::bindings::source::edgebus::plugin::intake::IntakeState;
    use crate::bindings::types::Chunk;

    pub fn state() -> IntakeState {
        if HOST.with_borrow(|host| host.is_stopping) { IntakeState::Stopping } else { IntakeState::Open }
    }

    pub fn submit(_: &str, chunk: &Chunk, _: bool) -> Option<u64> {
        HOST.with_borrow_mut(|host| {
            host.submitted
                .extend(crate::record::items(&chunk.records).map(|bytes| String::from_utf8_lossy(bytes).into()));
            host.tickets += 1;
            Some(host.tickets)
        })
    }

    pub fn synced() -> u64 {
        HOST.with_borrow(|host| host.tickets)
    }

    pub fn set_lag(_: &str, _: Option<u64>) {}

    pub fn set_problem(name: &str, problem: Option<&str>) {
        eprintln!("{name}: {}", problem.unwrap_or("works again"));
    }
}
