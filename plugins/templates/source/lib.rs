//! Dials a server and takes each line that it sends as a record.

use std::time::Duration;

use edgebus_sdk::intake::{self, Received, Records, State};
use edgebus_sdk::tcp::{self, Connection};
use edgebus_sdk::{Mode, Plugin, SettingsError, Source, system};
use serde::Deserialize;

const PATIENCE: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 4096;
const LINE_BYTES_MAX: usize = 1 << 20;

/// The keys of the source's table in the config.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// `host:port`. The host lets a plugin reach what a key of this name points to.
    servers: String,
}

pub struct Lines {
    host: String,
    port: u16,
}

impl Plugin for Lines {
    type Settings = Settings;

    fn new(Settings { servers }: Settings) -> Result<Self, SettingsError> {
        let address = servers.rsplit_once(':').and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)));
        let (host, port) = address.ok_or_else(|| SettingsError::new("servers", "write it like host:port"))?;
        Ok(Lines { host, port })
    }
}

impl Source for Lines {
    fn run(&mut self, mode: Mode) -> Result<(), String> {
        let mut server = Connection::open(&self.host, self.port, false, PATIENCE)?;
        // Lines are numbered anew on each connection, so each is a stream of its own.
        let mut records = Records::new(&format!("{:x?}", system::random::<16>()), &server.peer());
        let (mut unfinished, mut offset, mut ticket, mut has_ended) = (Vec::new(), 0, 0, false);
        while intake::state() != State::Stopping {
            if !records.is_empty() {
                // Nothing more is read until the host has taken these.
                match records.submit(false) {
                    Some(given) => ticket = given,
                    None => _ = tcp::wait(&[], PATIENCE),
                }
            } else if has_ended && intake::synced() >= ticket {
                return if mode == Mode::Follow { Err("the server closed the connection".to_owned()) } else { Ok(()) };
            } else if has_ended {
                tcp::wait(&[], PATIENCE);
            } else if let Some(bytes) = server.read(READ_BYTES)? {
                has_ended = bytes.is_empty();
                unfinished.extend(bytes);
                let last_end = unfinished.iter().rposition(|&byte| byte == b'\n');
                let whole = if has_ended { unfinished.len() } else { last_end.map_or(0, |end| end + 1) };
                for line in unfinished[..whole].split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
                    records.push(Received { bytes: line, offset, ..Received::default() });
                    offset += 1;
                }
                unfinished.drain(..whole);
                if unfinished.len() > LINE_BYTES_MAX {
                    return Err(format!("a line is longer than {LINE_BYTES_MAX} bytes"));
                }
            } else {
                tcp::wait(&[&server], PATIENCE);
            }
        }
        Ok(())
    }
}

edgebus_sdk::export_source!(Lines);

#[cfg(test)]
mod tests {
    use edgebus_sdk::Mode;
    use edgebus_sdk::testing::{configure, queue_peer, receive};

    #[test]
    fn a_line_may_arrive_in_pieces() {
        let mut source: super::Lines = configure(r#"{"servers":"localhost:7000"}"#).unwrap();
        queue_peer(&["one\ntw", "o\nthree"]);
        assert_eq!(receive(&mut source, Mode::Once).unwrap(), ["one", "two", "three"]);
    }
}
