//! The `flume` source: serves Flume's Avro RPC, as a Flume agent's `avro` source does.
//!
//! A call is answered with OK once its events are synced, and with FAILED as soon as it is plain that
//! they will not be. A client blocks on that answer, so none is ever left waiting.

mod call;
mod client;
mod frames;

use std::time::Duration;

use edgebus_sdk::intake::{self, State};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::tcp::{self, Connection};
use edgebus_sdk::{Mode, Plugin, Quantity, SettingsError, Source, pipeline};
use serde::Deserialize;

use crate::client::Client;

/// Of the five seconds that the host gives a source to stop.
const STOP_TIME: Duration = Duration::from_secs(3);
/// Every client may hold this much of a request, whatever the others hold.
const SMALL_REQUEST_BYTES: usize = 32 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    headers_field: Option<String>,
    #[serde(default)]
    max_request_size: Quantity,
}

pub struct Flume {
    /// Empty if headers are left out.
    headers_field: String,
    request_bytes_max: usize,
}

impl Plugin for Flume {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        Ok(Flume {
            headers_field: settings.headers_field.unwrap_or_else(|| "headers".to_owned()),
            request_bytes_max: settings.max_request_size.size("max_request_size", 16 << 20, 1024..=256 << 20)?,
        })
    }
}

impl Source for Flume {
    fn run(&mut self, mode: Mode) -> Result<(), String> {
        // Events come only from clients, which would take an answer as a promise.
        if mode != Mode::Follow {
            return Ok(());
        }
        let (mut clients, mut readable, mut stop_at) = (Vec::<Client>::new(), Vec::new(), None);
        loop {
            while let Some(connection) = Connection::accept()? {
                clients.push(Client::new(connection, self.request_bytes_max));
            }
            let state = intake::state();
            self.serve(&mut clients, &readable);
            if state == State::Stopping {
                let is_late = monotonic() > *stop_at.get_or_insert(monotonic() + STOP_TIME);
                if is_late || clients.iter().all(Client::is_answered) {
                    return Ok(());
                }
            }
            readable = self.wait(&mut clients);
        }
    }
}

impl Flume {
    fn serve(&self, clients: &mut Vec<Client>, readable: &[usize]) {
        let mut index = 0;
        clients.retain_mut(|client| {
            let served = client.serve(readable.contains(&index), &self.headers_field);
            index += 1;
            served.unwrap_or_else(|why| {
                pipeline::warning(&format!("client {}: {why}; its connection is closed", client.peer));
                false
            })
        });
    }

    /// Gives the clients that have sent something. When large requests pile up, only the one that is
    /// furthest is read, so that memory does not grow with the number of clients.
    fn wait(&self, clients: &mut [Client]) -> Vec<usize> {
        let is_crowded = clients.iter().map(Client::held_bytes).sum::<usize>() > self.request_bytes_max / 2;
        let furthest = (0..clients.len()).max_by_key(|&index| clients[index].held_bytes());
        let mut heard = Vec::new();
        for (index, client) in clients.iter_mut().enumerate() {
            let has_room = !is_crowded || client.held_bytes() < SMALL_REQUEST_BYTES || Some(index) == furthest;
            if has_room && client.wants_bytes() { heard.push(index) } else { client.excuse_silence() }
        }
        let connections: Vec<_> = heard.iter().map(|&index| &clients[index].connection).collect();
        let timeout = if clients.iter().all(Client::is_answered) { 2000 } else { 250 };
        tcp::wait(&connections, Duration::from_millis(timeout)).into_iter().map(|at| heard[at]).collect()
    }
}

edgebus_sdk::export_source!(Flume);
