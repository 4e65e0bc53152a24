//! The server of `/metrics` and `/healthz`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use smol::future::FutureExt;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::lock::Semaphore;
use smol::net::{TcpListener, TcpStream};
use smol::{LocalExecutor, Timer, channel};

use super::hub::Hub;
use crate::net::within;
use crate::status::exposition;

const CLIENTS_MAX: usize = 8;
const CLIENT_WAIT: Duration = Duration::from_secs(5);
const REQUEST_BYTES_MAX: usize = 8 << 10;

/// Stops listening when it is dropped.
pub struct MetricsServer {
    address: SocketAddr,
    closing: channel::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl MetricsServer {
    pub fn start(address: SocketAddr, hub: &Arc<Hub>) -> Result<MetricsServer> {
        let listener = std::net::TcpListener::bind(address).and_then(TcpListener::try_from);
        let listener = listener.with_context(|| format!("cannot listen on {address} for metrics"))?;
        let (hub, (closing, closed)) = (hub.clone(), channel::bounded(1));
        let thread = thread::Builder::new().spawn(move || {
            let seats = Semaphore::new(CLIENTS_MAX);
            let executor = LocalExecutor::new();
            let accept = async {
                loop {
                    let (seat, hub) = (seats.acquire().await, &*hub);
                    let Ok((stream, _)) = listener.accept().await else {
                        Timer::after(CLIENT_WAIT).await;
                        continue;
                    };
                    executor.spawn(async move { (answer(stream, hub).await, seat) }).detach();
                }
            };
            smol::block_on(executor.run(accept.or(async { _ = closed.recv().await })));
        })?;
        Ok(MetricsServer { address, closing, thread: Some(thread) })
    }

    /// The old one closes first, since the two may share a port. After an error it is listening again.
    pub fn replace(
        old: &mut Option<MetricsServer>,
        address: Option<SocketAddr>,
        hub: &Arc<Hub>,
    ) -> Result<Option<MetricsServer>> {
        let before = old.take().map(|server| server.address);
        let new = address.map(|address| MetricsServer::start(address, hub)).transpose();
        new.inspect_err(|_| *old = before.and_then(|address| MetricsServer::start(address, hub).ok()))
    }
}

impl Drop for MetricsServer {
    fn drop(&mut self) {
        self.closing.close();
        self.thread.take().map(JoinHandle::join);
    }
}

async fn answer(mut stream: TcpStream, hub: &Hub) -> io::Result<()> {
    let (method, path) = within(CLIENT_WAIT, "no request", read_request(&mut stream)).await?;
    let (code, body) = match (method.as_str(), path.split('?').next()) {
        ("GET" | "HEAD", Some("/metrics")) => ("200 OK", exposition(&hub.status(0))),
        // The reasons name paths and servers, so they are left to `status`.
        ("GET" | "HEAD", Some("/healthz")) if hub.progress(0).iter().all(|app| app.problems.is_empty()) => {
            ("200 OK", "ok\n".to_owned())
        }
        ("GET" | "HEAD", Some("/healthz")) => {
            ("503 Service Unavailable", "held up; `edgebus status` says why\n".to_owned())
        }
        _ => ("404 Not Found", "there are /metrics and /healthz\n".to_owned()),
    };
    let head = format!(
        "HTTP/1.1 {code}\r\ncontent-type: text/plain; version=0.0.4; charset=utf-8\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    let response = head + if method == "HEAD" { "" } else { &body };
    within(CLIENT_WAIT, "no reader", stream.write_all(response.as_bytes())).await
}

async fn read_request(stream: &mut TcpStream) -> io::Result<(String, String)> {
    let (mut bytes, mut length) = (vec![0; REQUEST_BYTES_MAX], 0);
    loop {
        length += Some(stream.read(&mut bytes[length..]).await?)
            .filter(|&read| read > 0)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes[..length]).map_err(io::Error::other)?.is_complete() {
            return Ok((request.method.unwrap_or_default().to_owned(), request.path.unwrap_or_default().to_owned()));
        }
    }
}
