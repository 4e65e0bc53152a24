//! A plugin's TCP connections, and the listener that a source's clients come to.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_rustls::TlsAcceptor;
use ipnet::IpNet;
use rustls::ServerConfig;
use smol::Async;
use smol::io::AsyncWriteExt;

use super::connect::{Stream, open, secure};
use super::pace::{self, Pace};
use super::{Route, within};

const READ_BYTES: usize = 64 << 10;
const HANDSHAKE_WAIT: Duration = Duration::from_secs(10);

/// Where a source listens, and for whom.
#[derive(Clone)]
pub struct Door {
    pub address: SocketAddr,
    /// Empty admits everyone.
    pub allow_from: Vec<IpNet>,
    pub tls: Option<Arc<ServerConfig>>,
}

pub struct Listener {
    socket: Async<std::net::TcpListener>,
    door: Door,
}

type Handshake = Pin<Box<dyn Future<Output = io::Result<Box<dyn Stream>>> + Send>>;

enum State {
    /// It moves on only while the plugin reads or waits, so a slow client holds up no other.
    Shaking(Handshake),
    Open(Box<dyn Stream>),
    Failed(String),
}

pub struct Connection {
    state: State,
    /// Read to learn that it was there. Empty at the end of the stream.
    ahead: Option<Vec<u8>>,
    pub peer: String,
}

impl Listener {
    pub fn bind(door: &Door) -> Result<Listener> {
        let socket = Async::<std::net::TcpListener>::bind(door.address)
            .with_context(|| format!("cannot listen on {}", door.address))?;
        Ok(Listener { socket, door: door.clone() })
    }

    pub async fn has_client(&self) {
        // Accepting shows an error too.
        let _ = self.socket.readable().await;
    }

    /// The next client, or the address of one that is not admitted. Never waits.
    pub fn accept(&self) -> io::Result<Option<Result<Connection, SocketAddr>>> {
        let (stream, peer) = match self.socket.get_ref().accept() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset
                ) =>
            {
                return Ok(None);
            }
            accepted => accepted?,
        };
        let allowed = &self.door.allow_from;
        if !allowed.is_empty() && !allowed.iter().any(|range| range.contains(&peer.ip().to_canonical())) {
            return Ok(Some(Err(peer)));
        }
        // It fails only if the client has gone, which the first read shows.
        let _ = stream.set_nodelay(true);
        // A client whose machine has gone would otherwise keep its connection for ever.
        #[cfg(unix)]
        let _ = rustix::net::sockopt::set_socket_keepalive(&stream, true);
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_keepidle(&stream, Duration::from_secs(60));
        let stream = Async::new(stream)?;
        let state = match self.door.tls.clone() {
            Some(tls) => State::Shaking(Box::pin(async move {
                Ok(Box::new(within(HANDSHAKE_WAIT, "no TLS handshake", TlsAcceptor::from(tls).accept(stream)).await?)
                    as _)
            })),
            None => State::Open(Box::new(stream)),
        };
        Ok(Some(Ok(Connection { state, ahead: None, peer: peer.to_string() })))
    }
}

impl Connection {
    pub async fn open(route: &Route, host: &str, port: u16, tls: bool, timeout: Duration) -> Result<Connection> {
        let (permit, peer) = (route.permit(host, port)?, format!("{host}:{port}"));
        let stream = open(&permit, timeout).await.with_context(|| format!("cannot connect to {peer}"))?;
        let stream =
            if tls { secure(stream, host, route, timeout).await.context(peer.clone())? } else { Box::new(stream) };
        Ok(Connection { state: State::Open(stream), ahead: None, peer })
    }

    /// Ready once [`read`](Self::read) has something to give.
    pub fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while self.ahead.is_none() {
            match &mut self.state {
                State::Shaking(handshake) => {
                    let shaken = ready!(handshake.as_mut().poll(context));
                    self.state = shaken.map_or_else(|error| State::Failed(format!("TLS failed: {error}")), State::Open);
                }
                State::Open(stream) => match ready!(read_block(stream, context)) {
                    Ok(bytes) => self.ahead = Some(bytes),
                    // Many peers close without ending TLS first.
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.ahead = Some(Vec::new()),
                    Err(error) => self.state = State::Failed(error.to_string()),
                },
                State::Failed(_) => break,
            }
        }
        Poll::Ready(())
    }

    pub fn read(&mut self, bytes_max: usize) -> Result<Option<Vec<u8>>, String> {
        // No bytes would stand for the end of the stream.
        let bytes_max = bytes_max.max(1);
        let _ = self.poll_ready(&mut Context::from_waker(Waker::noop()));
        match (&mut self.ahead, &self.state) {
            (Some(ahead), _) if ahead.len() > bytes_max => Ok(Some(ahead.drain(..bytes_max).collect())),
            (None, State::Failed(reason)) => Err(reason.clone()),
            (ahead, _) => Ok(ahead.take()),
        }
    }

    /// `timeout` is for each part, and time spent under a limit does not count.
    pub async fn write(&mut self, mut bytes: &[u8], limits: &[Pace], timeout: Duration) -> io::Result<()> {
        const STALL: &str = "the other end took no more data";
        let State::Open(stream) = &mut self.state else { return Err(ErrorKind::NotConnected.into()) };
        while !bytes.is_empty() {
            let part = pace::admit(limits, bytes).await;
            within(timeout, STALL, stream.write_all(part)).await?;
            bytes = &bytes[part.len()..];
        }
        within(timeout, STALL, stream.flush()).await
    }
}

/// One buffer serves all of a thread's connections, so an idle one costs no memory.
fn read_block(stream: &mut Box<dyn Stream>, context: &mut Context<'_>) -> Poll<io::Result<Vec<u8>>> {
    thread_local!(static BLOCK: std::cell::RefCell<Vec<u8>> = std::cell::RefCell::new(vec![0; READ_BYTES]));
    BLOCK.with_borrow_mut(|block| {
        Pin::new(&mut **stream).poll_read(context, block).map_ok(|length| block[..length].to_vec())
    })
}
