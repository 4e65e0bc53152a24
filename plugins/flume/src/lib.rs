//! The `flume` source: serves Flume's Avro RPC, as a Flume agent's `avro` source does.
//!
//! A call is answered with OK once its events are synced, and with FAILED as soon as it is plain that
//! they will not be. A client blocks on that answer, so none is ever left waiting.

mod call;
mod client;
mod crowd;
mod frames;

use std::time::Duration;

use edgebus_sdk::intake::{self, State};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::tcp::{self, Connection};
use edgebus_sdk::{Mode, Plugin, Quantity, SettingsError, Source, pipeline};
use serde::Deserialize;

use crate::client::Client;
use crate::crowd::Crowd;

/// Of the five seconds that the host gives a source to stop.
const STOP_TIME: Duration = Duration::from_secs(3);
/// Slots are short once less than this part of them is free.
const FREE_SLOTS_DIVISOR: usize = 16;
/// How long a new client has for its first byte while slots are short.
const MUTE_TIME: Duration = Duration::from_secs(5);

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
            free_slots(&mut clients);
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
    fn crowd(&self, clients: &[Client]) -> Crowd {
        Crowd::new(clients.iter().map(Client::held_bytes), self.request_bytes_max / 2)
    }

    fn serve(&self, clients: &mut Vec<Client>, readable: &[usize]) {
        let (mut crowd, mut kept) = (self.crowd(clients), Vec::new());
        for index in 0..clients.len() {
            let client = &mut clients[index];
            let held = client.held_bytes();
            let served = client.serve(readable.contains(&index), crowd.room(held), &self.headers_field);
            kept.push(served.inspect_err(|why| warn_of_closing(client, why)).unwrap_or(false));
            if client.held_bytes() != held {
                crowd = self.crowd(clients);
            }
        }
        let mut kept = kept.into_iter();
        clients.retain(|_| kept.next() == Some(true));
    }

    /// Gives the clients that have sent something, of those that have room for it.
    fn wait(&self, clients: &mut [Client]) -> Vec<usize> {
        let (crowd, mut heard) = (self.crowd(clients), Vec::new());
        let mut timeout = if clients.iter().all(Client::is_answered) { 2000 } else { 250 };
        for (index, client) in clients.iter_mut().enumerate() {
            let has_room = client.held_bytes() < crowd.room(client.held_bytes());
            if has_room && client.is_stalled() {
                timeout = 0;
            }
            if has_room && client.wants_bytes() { heard.push(index) } else { client.excuse_silence() }
        }
        let connections: Vec<_> = heard.iter().map(|&index| &clients[index].connection).collect();
        tcp::wait(&connections, Duration::from_millis(timeout)).into_iter().map(|at| heard[at]).collect()
    }
}

/// Keeps connections that have never sent anything from locking out those that would.
fn free_slots(clients: &mut Vec<Client>) {
    let is_mute = |client: &Client| client.mute_since.is_some_and(|since| since + MUTE_TIME < monotonic());
    let slots = tcp::connections_max();
    while clients.len() > slots - slots.div_ceil(FREE_SLOTS_DIVISOR)
        && let Some(index) = clients.iter().position(is_mute)
    {
        warn_of_closing(&clients.remove(index), "it has sent nothing, and connections are running out");
    }
}

fn warn_of_closing(client: &Client, why: &str) {
    pipeline::warning(&format!("client {}: {why}; its connection is closed", client.peer));
}

edgebus_sdk::export_source!(Flume);
