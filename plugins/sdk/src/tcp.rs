//! Connections to and from the addresses that the config grants, for sinks and sources.

use std::time::Duration;

use crate::bindings::imports::tcp;

/// Closed when it is dropped.
pub struct Connection(tcp::Connection);

fn milliseconds(time: Duration) -> u32 {
    time.as_micros().div_ceil(1000).try_into().unwrap_or(u32::MAX)
}

impl Connection {
    /// Waits for the connection and its TLS handshake.
    pub fn open(host: &str, port: u16, tls: bool, timeout: Duration) -> Result<Connection, String> {
        tcp::connect(host, port, tls, milliseconds(timeout)).map(Connection)
    }

    /// A client that is waiting at the source's `listen` address, if there is one.
    pub fn accept() -> Result<Option<Connection>, String> {
        Ok(tcp::accept()?.map(Connection))
    }

    /// Never waits. Nothing if no byte is there yet, and no bytes at the end of the stream.
    pub fn read(&mut self, bytes_max: usize) -> Result<Option<Vec<u8>>, String> {
        self.0.read(bytes_max.try_into().unwrap_or(u32::MAX))
    }

    /// Waits until all is sent.
    pub fn write(&mut self, bytes: &[u8], timeout: Duration) -> Result<(), String> {
        self.0.write(bytes, milliseconds(timeout))
    }

    pub fn peer(&self) -> String {
        self.0.peer()
    }
}

/// How many connections the instance may have open at once, by its `max_connections`.
pub fn connections_max() -> usize {
    tcp::connections_max() as usize
}

/// Waits until one of `connections` has bytes, has ended or has failed, and gives the indices of those
/// that have. For a source it also returns when a client can be accepted, and when the intake has news.
pub fn wait(connections: &[&Connection], timeout: Duration) -> Vec<usize> {
    let connections: Vec<_> = connections.iter().map(|connection| &connection.0).collect();
    tcp::wait(&connections, milliseconds(timeout)).into_iter().map(|index| index as usize).collect()
}
