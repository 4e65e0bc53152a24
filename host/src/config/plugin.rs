//! From the tree to the model: parsers, enrichers and sinks.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use edgebus_core::intake::NetworkSource;

use super::error::Problem;
use super::shown::SECRET_WORDS;
use super::tree::{Entry, Node, Table, Value};
use super::{Component, Limits, NetworkSourceConfig, PluginConfig, SinkConfig, network, source};
use crate::net::{Address, Pace, Route};
use crate::output;
use crate::plugins::built_in_names;

const MEMORY_BYTES: usize = 64 << 20;
/// A record is in a plugin's memory on its way in and out, and escaping can make it six times longer.
const MEMORY_PER_RECORD_BYTE: usize = 32;
/// The host holds a copy of what a plugin hands over, so that may be only a part of its memory.
const MEMORY_PER_OUTPUT_BYTE: usize = 4;
const MESSAGES_PER_MINUTE: u32 = 5;
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub struct PluginReader<'a> {
    base: &'a Path,
    memory_bytes: usize,
}

impl<'a> PluginReader<'a> {
    pub fn new(base: &'a Path, record_bytes_max: usize) -> Self {
        PluginReader { base, memory_bytes: MEMORY_BYTES.max(record_bytes_max * MEMORY_PER_RECORD_BYTE) }
    }

    /// With no settings. `span` is the place that stands for it in errors.
    pub fn built_in(&self, name: &'static str, span: Range<usize>) -> Result<PluginConfig, Problem> {
        self.with_component(Component::BuiltIn(name), Table { entries: Vec::new(), span, asked: Vec::new() })
    }

    pub fn parser(&self, node: Option<Node>, span: Range<usize>) -> Result<PluginConfig, Problem> {
        node.map_or_else(|| self.built_in("json", span), |node| self.plugin(node.table()?))
    }

    pub fn plugin(&self, mut table: Table) -> Result<PluginConfig, Problem> {
        let component = self.component(&mut table, "")?;
        self.with_component(component, table)
    }

    /// A built-in's name ends in `-KIND` where users call a source and a sink alike.
    fn component(&self, table: &mut Table, kind: &str) -> Result<Component, Problem> {
        let named = table.take("use").ok_or_else(|| {
            table.lacks("`use`", "add use = \"NAME\", with a built-in's name or the path of a .wasm file")
        })?;
        let name = named.text()?;
        table.span = named.span.clone();
        let called = |built_in: &'static str| {
            built_in.split_once('-').map_or(Some(built_in), |(name, own)| (own == kind).then_some(name))
        };
        match built_in_names().find(|built_in| called(built_in).is_some_and(|called| called.eq_ignore_ascii_case(name)))
        {
            Some(built_in) => Ok(Component::BuiltIn(built_in)),
            None if name.to_ascii_lowercase().ends_with(".wasm") => Ok(Component::File(self.base.join(name))),
            None => {
                let others = (kind == "source").then_some("file").into_iter().chain(["the path of a .wasm file"]);
                Err(Problem::unknown(
                    "plugin",
                    name,
                    named.span.clone(),
                    built_in_names().filter_map(called).chain(others),
                ))
            }
        }
    }

    /// What is left of the table is the plugin's own.
    fn with_component(&self, component: Component, mut table: Table) -> Result<PluginConfig, Problem> {
        let memory_bytes = table
            .read("memory_limit", |node| node.size(2 << 20..=2 << 30))?
            .map_or(self.memory_bytes, |size| size as usize);
        let output_bytes = table.read("output_limit", |node| node.size(64 << 10..=1 << 30))?;
        let limits = Limits {
            memory_bytes,
            time: table.read("time_limit", |node| node.duration(Duration::from_millis(100)))?.unwrap_or(TIME_LIMIT),
            output_bytes: output_bytes
                .map_or(memory_bytes.max(self.memory_bytes) / MEMORY_PER_OUTPUT_BYTE, |size| size as usize),
            messages_per_minute: table
                .read("log_limit", |node| node.count(1..=100_000))?
                .map_or(MESSAGES_PER_MINUTE, |count| count as u32),
        };
        let sha256 = table.read("sha256", |node| match node.text()?.trim() {
            text if text.len() == 64 && text.chars().all(|digit| digit.is_ascii_hexdigit()) => {
                Ok(text.to_ascii_lowercase())
            }
            _ => Err(node.problem("not a SHA-256", "give the 64 hex digits that `edgebus plugin inspect` shows")),
        })?;
        for Entry { node, .. } in table.entries.iter().filter(|entry| {
            SECRET_WORDS.iter().any(|word| entry.key.ends_with(word) || entry.key == format!("{word}_key"))
        }) {
            node.text().into_iter().for_each(|secret| output::hide(secret, "***"));
        }
        let spans = table
            .entries
            .iter()
            .map(|entry| (entry.key.clone(), [entry.key_span.clone(), entry.node.span.clone()]))
            .collect();
        let settings = Node { value: Value::Table(table.entries), span: 0..0 }.into_json()?.to_string();
        Ok(PluginConfig { component, sha256, settings, limits, span: table.span, spans, host_keys: table.asked })
    }

    /// `shared_limit` is the upload limit of all sinks together.
    pub fn sink(&self, Entry { key: name, node, .. }: Entry, shared_limit: Option<u64>) -> Result<SinkConfig, Problem> {
        let mut table = node.table()?;
        let component = self.component(&mut table, "sink")?;
        let (route, _) = network::plugin_route(&mut table, self.base, &component)?;
        let own_limit = table.read("upload_limit", network::upload_limit)?;
        let limits = own_limit.map(Pace::new).into_iter().chain(shared_limit.map(Pace::shared)).collect();
        Ok(SinkConfig {
            name,
            route: Route { limits, ..route },
            batch: table.read("batch", |node| node.count(1..=10_000_000))?,
            interval: table.read("interval", |node| node.duration(Duration::ZERO))?,
            parallel: table.read("parallel", |node| node.count(1..=64))?.unwrap_or(1) as usize,
            plugin: self.with_component(component, table)?,
        })
    }

    pub fn network_source(Entry { key: name, node, .. }: Entry, base: &Path) -> Result<NetworkSourceConfig, Problem> {
        let mut table = node.table()?;
        let text = source::record_rules(&mut table)?;
        let reader = PluginReader::new(base, text.record_bytes_max);
        let component = reader.component(&mut table, "source")?;
        let (route, files) = network::plugin_route(&mut table, base, &component)?;
        let door = network::door(&mut table, &component, files)?;
        let mut context = reader.built_in("labels", table.span.clone())?;
        context.settings = r#"{"context":true}"#.to_owned();
        Ok(NetworkSourceConfig {
            source: NetworkSource { name, text },
            route,
            door,
            context,
            plugin: reader.with_component(component, table)?,
        })
    }
}

impl SinkConfig {
    /// The `receiver` sink with its defaults.
    pub fn receiver(address: Address) -> SinkConfig {
        let mut plugin = PluginReader::new(Path::new(""), 0).built_in("receiver", 0..0).expect("no key can be wrong");
        plugin.settings = serde_json::json!({ "url": address.url() }).to_string();
        SinkConfig {
            name: "te".to_owned(),
            plugin,
            route: Route::to(Some(address)),
            batch: None,
            interval: None,
            parallel: 1,
        }
    }
}
