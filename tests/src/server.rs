//! A small HTTP/1.1 server, with a thread for each connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone)]
pub struct Head {
    pub method: String,
    pub target: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// Counted from 0.
    pub connection: usize,
}

impl Head {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn body_bytes(&self) -> u64 {
        self.header("content-length").parse().unwrap_or(0)
    }

    /// Gives nothing at the end of the stream.
    pub fn read(stream: &mut impl BufRead, connection: usize) -> io::Result<Option<Head>> {
        let mut bytes = Vec::new();
        while !bytes.ends_with(b"\r\n\r\n") {
            if stream.read_until(b'\n', &mut bytes)? == 0 {
                return Ok(None);
            }
            // As a real server does, it refuses a TLS handshake at once.
            if !bytes[0].is_ascii_alphabetic() {
                return Err(io::Error::other("this is not HTTP"));
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes).map_err(io::Error::other)?;
        let header = |header: &httparse::Header<'_>| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        };
        let (method, target) =
            (request.method.unwrap_or_default().to_owned(), request.path.unwrap_or_default().to_owned());
        Ok(Some(Head { method, target, headers: request.headers.iter().map(header).collect(), connection }))
    }
}

pub enum Answer {
    /// These bytes, and the connection stays open.
    Send(String),
    SendAndClose(String),
    /// Nothing, until the client gives up.
    Silence,
}

pub fn response(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} Status\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// Stops listening when it is dropped.
pub struct Server {
    pub address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Server {
    /// Calls `serve` with each connection and its number.
    pub fn listen(serve: impl Fn(TcpStream, usize) -> io::Result<()> + Send + Sync + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server { address: listener.local_addr().unwrap(), closed: Arc::default() };
        let (closed, serve) = (server.closed.clone(), Arc::new(serve));
        thread::spawn(move || {
            for (number, stream) in
                listener.incoming().flatten().take_while(|_| !closed.load(Ordering::SeqCst)).enumerate()
            {
                let serve = serve.clone();
                // Clients are killed on purpose, so a broken connection is no news.
                thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream, number)).is_ok());
            }
        });
        server
    }

    /// `handle` gets each request's head, and a reader of its body.
    pub fn http(
        tls: Option<Arc<ServerConfig>>,
        handle: impl Fn(&Head, &mut dyn Read) -> io::Result<Answer> + Send + Sync + 'static,
    ) -> Server {
        Server::listen(move |stream, number| match &tls {
            Some(tls) => converse(
                StreamOwned::new(ServerConnection::new(tls.clone()).map_err(io::Error::other)?, stream),
                number,
                &handle,
            ),
            None => converse(stream, number, &handle),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn converse(
    stream: impl Read + Write,
    number: usize,
    handle: &impl Fn(&Head, &mut dyn Read) -> io::Result<Answer>,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(head) = Head::read(&mut stream, number)? {
        match handle(&head, &mut stream.by_ref().take(head.body_bytes()))? {
            Answer::Send(bytes) => stream.get_mut().write_all(bytes.as_bytes())?,
            Answer::SendAndClose(bytes) => return stream.get_mut().write_all(bytes.as_bytes()),
            Answer::Silence => return io::copy(&mut stream, &mut io::sink()).map(drop),
        }
        stream.get_mut().flush()?;
    }
    Ok(())
}

/// A port on loopback that nothing listens on, for a program that cannot choose its own.
pub fn free_port() -> u16 {
    // Below the range from which the system gives ports to clients, so that none takes it meanwhile.
    // No port is given twice, and each process starts elsewhere.
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(12_000..30_000)));
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
