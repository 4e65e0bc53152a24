//! An HTTP proxy that forwards to one loopback server, whatever it is asked for.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::server::{Head, Server};

pub struct Proxy {
    pub server: Server,
    /// The first request of each connection.
    pub heads: Arc<Mutex<Vec<Head>>>,
}

impl Proxy {
    pub fn to(upstream: SocketAddr) -> Proxy {
        let heads = Arc::<Mutex<Vec<Head>>>::default();
        let seen = heads.clone();
        let server = Server::listen(move |mut client, number| {
            let (mut from_client, mut server) = (BufReader::new(client.try_clone()?), TcpStream::connect(upstream)?);
            let Some(head) = Head::read(&mut from_client, number)? else { return Ok(()) };
            if head.method == "CONNECT" {
                client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            } else {
                let headers: String = head.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                write!(server, "{} {} HTTP/1.1\r\n{headers}\r\n", head.method, head.target)?;
            }
            seen.lock().unwrap().push(head);
            let mut from_server = server.try_clone()?;
            thread::spawn(move || io::copy(&mut from_server, &mut client).is_ok());
            io::copy(&mut from_client, &mut server)?;
            server.shutdown(Shutdown::Both)
        });
        Proxy { server, heads }
    }
}
