//! A source component, and the contract's `intake`.

use std::sync::Arc;

use edgebus_core::chunk::{CHUNK_RECORDS_MAX, Chunk, Origin, stream_record_ids};
use wasmtime::component::{ComponentType, HasSelf, Lower};
use wasmtime::{ensure, format_err};

use super::bindings::{self, intake, types};
use super::feed::Feed;
use super::guest::{Finding, Guest, Template};
use super::network::Network;
use super::sandbox::{Sandbox, brief};
use super::{Runtime, StartError};
use crate::config::NetworkSourceConfig;
use crate::net::{Door, Listener};

/// The contract's `mode`.
#[derive(Clone, Copy, ComponentType, Lower, PartialEq)]
#[component(enum)]
#[repr(u8)]
pub enum Mode {
    #[component(name = "follow")]
    Follow,
    #[component(name = "once")]
    Once,
    #[component(name = "preview")]
    Preview,
}

pub struct SourcePlugin {
    pub name: String,
    template: Template,
    door: Option<Door>,
}

impl SourcePlugin {
    pub fn load(runtime: &mut Runtime, appid: &str, config: &NetworkSourceConfig) -> Result<SourcePlugin, StartError> {
        let name = config.source.name.clone();
        let template = Template::load(
            runtime,
            appid,
            format!("source {name}"),
            &config.plugin,
            &config.route,
            ("a source", "receive"),
            |linker| intake::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox),
        )?;
        let plugin = SourcePlugin { name, template, door: config.door.clone() };
        smol::block_on(plugin.instantiate())?;
        Ok(plugin)
    }

    async fn instantiate(&self) -> Result<Guest, StartError> {
        let mut guest = self.template.instantiate().await?;
        let configured = guest.call::<_, Result<(), types::SettingsError>>(
            "receive",
            "configure",
            (self.template.charter.settings.as_str(),),
        );
        required(configured.await).map_err(StartError::Other)??;
        Ok(guest)
    }

    /// One instance's life.
    pub async fn run(&self, feed: &Arc<Feed>, mode: Mode) -> Result<(), String> {
        let mut guest = self.instantiate().await.map_err(|error| error.to_string())?;
        // Clients never run out, so only a collector that stays listens for them.
        let door = self.door.as_ref().filter(|_| mode == Mode::Follow);
        guest.network().listener = door.map(Listener::bind).transpose().map_err(|error| format!("{error:#}"))?;
        guest.network().feed = Some(feed.clone());
        required(guest.call::<_, Result<(), String>>("receive", "run", (mode,)).await)?.map_err(|reason| brief(&reason))
    }

    pub async fn reset(&self) -> Finding {
        let mut guest = self.instantiate().await.map_err(|error| error.to_string())?;
        required(guest.call::<_, Finding>("receive", "reset", ()).await)?
    }

    pub async fn check(&self) -> Result<Vec<Finding>, StartError> {
        self.instantiate().await?.findings("receive", "check").await.map_err(StartError::Other)
    }
}

fn required<T>(answer: Result<Option<T>, String>) -> Result<T, String> {
    answer?.ok_or_else(|| "the plugin lacks a function of edgebus:plugin/receive".to_owned())
}

impl Sandbox<Network> {
    fn feed(&self) -> wasmtime::Result<&Feed> {
        self.world.feed.as_deref().ok_or_else(|| format_err!("it used the intake outside of `run`"))
    }
}

impl intake::Host for Sandbox<Network> {
    fn state(&mut self) -> wasmtime::Result<intake::IntakeState> {
        Ok(self.feed()?.intake_state())
    }

    fn submit(&mut self, stream: String, records: types::Chunk, urgent: bool) -> wasmtime::Result<Option<u64>> {
        let source = self.charter.stage.trim_start_matches("source ").to_owned();
        let ticket = self.feed()?.submit(checked(records, &stream, source)?, urgent);
        self.epochs *= u32::from(ticket.is_none());
        Ok(ticket)
    }

    fn synced(&mut self) -> wasmtime::Result<u64> {
        Ok(self.feed()?.synced())
    }

    fn set_lag(&mut self, name: String, records: Option<u64>) -> wasmtime::Result<()> {
        self.feed().map(|feed| feed.set_lag(&name, records))
    }

    fn set_problem(&mut self, name: String, problem: Option<String>) -> wasmtime::Result<()> {
        if self.feed()?.set_problem(&name, problem.as_deref()) {
            let level = if problem.is_some() { log::Level::Warn } else { log::Level::Info };
            self.charter.log(level, &format!("{name}: {}", problem.as_deref().unwrap_or("works again")));
        }
        Ok(())
    }
}

fn checked(chunk: types::Chunk, stream: &str, source: String) -> wasmtime::Result<Chunk> {
    let types::Chunk { origin, records, offsets, ids, times, context } = chunk;
    let (records, context, count) = (bindings::packed(records), bindings::packed(context), offsets.len());
    let has_all_or_none = |length: usize, each: usize| length == 0 || length == count * each;
    let fits = records.is_valid()
        && context.is_valid()
        && records.ends.len() == count
        && has_all_or_none(ids.len(), 16)
        && has_all_or_none(times.len(), 1)
        && has_all_or_none(context.ends.len(), 1);
    ensure!(fits, "it submitted columns that do not fit together");
    ensure!(count <= 4 * CHUNK_RECORDS_MAX, "it submitted {count} records at once");
    let origin = Origin { source, name: brief(&origin.name), generation: None };
    let mut chunk =
        Chunk { origin, records, offsets, ids: ids.as_chunks().0.to_vec(), times, context, ..Chunk::default() };
    stream_record_ids(&mut chunk, stream);
    Ok(chunk)
}
