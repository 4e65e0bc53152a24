//! From the tree to the model: parsers, enrichers and sinks.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use super::error::Problem;
use super::tree::{Entry, Node, Table, Value};
use super::{Component, Limits, PluginConfig, SinkConfig};
use crate::net::{Address, Pace, ProxyChoice, Route, Trust};
use crate::output;
use crate::plugins::built_in_names;

const MEMORY_BYTES: usize = 64 << 20;
/// A record is in a plugin's memory on its way in and out, and escaping can make it six times longer.
const MEMORY_PER_RECORD_BYTE: usize = 32;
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
        let named = table.take("use").ok_or_else(|| {
            table.lacks("`use`", "add use = \"NAME\", with a built-in's name or the path of a .wasm file")
        })?;
        let name = named.text()?;
        let component = match built_in_names().find(|built_in| built_in.eq_ignore_ascii_case(name)) {
            Some(built_in) => Component::BuiltIn(built_in),
            None if name.to_ascii_lowercase().ends_with(".wasm") => Component::File(self.base.join(name)),
            None => {
                return Err(Problem::unknown(
                    "plugin",
                    name,
                    named.span.clone(),
                    built_in_names().chain(["the path of a .wasm file"]),
                ));
            }
        };
        self.with_component(component, Table { span: named.span, ..table })
    }

    /// What is left of the table is the plugin's own.
    fn with_component(&self, component: Component, mut table: Table) -> Result<PluginConfig, Problem> {
        let limits = Limits {
            memory_bytes: table
                .read("memory_limit", |node| node.size(2 << 20..=2 << 30))?
                .map_or(self.memory_bytes, |size| size as usize),
            time: table.read("time_limit", |node| node.duration(Duration::from_millis(100)))?.unwrap_or(TIME_LIMIT),
        };
        let spans = table
            .entries
            .iter()
            .map(|entry| (entry.key.clone(), [entry.key_span.clone(), entry.node.span.clone()]))
            .collect();
        let settings = Node { value: Value::Table(table.entries), span: 0..0 }.into_json()?.to_string();
        Ok(PluginConfig { component, settings, limits, span: table.span, spans, host_keys: table.asked })
    }

    /// `shared_limit` is the upload limit of all sinks together.
    pub fn sink(&self, Entry { key: name, node, .. }: Entry, shared_limit: Option<u64>) -> Result<SinkConfig, Problem> {
        let mut table = node.table()?;
        let mut granted = None;
        if let Some(url) = table.entries.iter_mut().find(|entry| entry.key == "url") {
            // The host adds the credentials to each request. The plugin never sees them.
            url.node.value = Value::Plain(granted.insert(address(&url.node)?).url().into());
        }
        let own_limit = table.read("upload_limit", upload_limit)?;
        let limits = own_limit.map(Pace::new).into_iter().chain(shared_limit.map(Pace::shared)).collect();
        Ok(SinkConfig {
            name,
            route: Route { limits, ..route(&mut table, self.base, granted)? },
            batch: table.read("batch", |node| node.count(1..=10_000_000))?,
            interval: table.read("interval", |node| node.duration(Duration::ZERO))?,
            parallel: table.read("parallel", |node| node.count(1..=64))?.unwrap_or(1) as usize,
            plugin: self.plugin(table)?,
        })
    }
}

pub fn address(node: &Node) -> Result<Address, Problem> {
    let address = Address::parse(node.text()?)
        .map_err(|why| node.problem(format!("not a usable URL: {why}"), "write it like https://host:port/path"))?;
    address.hide_secrets();
    // A reference that gave the whole URL also stands for it without its credentials.
    if let Some(shown) = Some(output::mask(node.text()?)).filter(|shown| !shown.contains("://")) {
        output::hide(&address.url(), &shown);
    }
    Ok(address)
}

/// Bytes a second, with or without `/s`.
pub fn upload_limit(node: &Node) -> Result<u64, Problem> {
    let bare = node.text().ok().and_then(|text| text.strip_suffix("/s"));
    let bare = bare.map(|text| Node { value: Value::Plain(text.into()), span: node.span.clone() });
    bare.as_ref().unwrap_or(node).size(1000..=u64::MAX)
}

/// The keys that say how to reach `granted`.
pub fn route(table: &mut Table, base: &Path, granted: Option<Address>) -> Result<Route, Problem> {
    let proxy = table.read("proxy", |node| match node.text()? {
        "none" | "" => Ok(ProxyChoice::Direct),
        text => ProxyChoice::parse(text).map_err(|why| {
            node.problem(format!("not a usable proxy: {why}"), "write it like http://host:3128, or \"none\"")
        }),
    })?;
    let trust = table.read("ca_file", |node| {
        let path = base.join(node.text()?);
        Trust::from_file(&path).map_err(|why| {
            node.problem(format!("cannot use {}: {why}", path.display()), "name a PEM file of CA certificates")
        })
    })?;
    let timeout = table.read("timeout", |node| node.duration(Duration::from_millis(100)))?;
    let plain = Route::to(granted);
    Ok(Route {
        proxy: proxy.unwrap_or(plain.proxy),
        trust: trust.unwrap_or(plain.trust),
        timeout: timeout.unwrap_or(plain.timeout),
        ..plain
    })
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
