//! From the tree to the model: every key of the host's, with its default and its range.

use std::path::Path;
use std::time::Duration;

use edgebus_core::tail::{FileSource, Multiline, Pattern, TextRules};
use encoding_rs::Encoding;

use super::error::Problem;
use super::tree::{Entry, Node, Table, Value};
use super::{App, Component, Limits, PluginConfig, SinkConfig};
use crate::net::{Address, ProxyChoice, Route, Trust};
use crate::plugins::built_in_names;

const QUOTA_BYTES: u64 = 10 << 30;
const MEMORY_BYTES: usize = 64 << 20;
/// A record is in a plugin's memory on its way in and out, and escaping can make it six times longer.
const MEMORY_PER_RECORD_BYTE: usize = 32;
const TIME_LIMIT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
const NAME_BYTES_MAX: usize = 64;

pub fn apps(root: Node, base: &Path) -> Result<Vec<App>, Problem> {
    let mut root = root.table()?;
    let apps = root.take("app");
    root.finish()?;
    let apps = named(
        apps,
        "APPID",
        |character| character.is_ascii_graphic(),
        "use ASCII without spaces: it travels in an HTTP header",
    )?;
    if apps.is_empty() {
        return Err(root.lacks("an APPID", "add tables like [app.APPID.source.logs] and [app.APPID.sink.te]"));
    }
    apps.into_iter().map(|entry| app(entry, base)).collect()
}

/// The entries of a table of names, which become file names on systems that ignore letter case.
fn named(table: Option<Node>, what: &str, allowed: fn(char) -> bool, remedy: &str) -> Result<Vec<Entry>, Problem> {
    let entries = table.map(Node::table).transpose()?.map(|table| table.entries).unwrap_or_default();
    for (index, Entry { key, key_span, node }) in entries.iter().enumerate() {
        let problem = |message: &str, remedy: &str| Err(Problem::new(key_span.clone(), message, remedy));
        if !matches!(node.value, Value::Table(_)) {
            return problem(
                &format!("the {what} is missing from the table's heading"),
                "write it like [app.APPID.source.NAME] or [app.APPID.sink.NAME]",
            );
        }
        if key.is_empty() || key.len() > NAME_BYTES_MAX || !key.chars().all(allowed) {
            return problem(&format!("not a valid {what}"), &format!("{remedy}; at most {NAME_BYTES_MAX} characters"));
        }
        if entries[..index].iter().any(|earlier| earlier.key.eq_ignore_ascii_case(key)) {
            return problem(
                &format!("the {what} `{key}` is given twice"),
                "give each once; letter case does not tell them apart",
            );
        }
    }
    Ok(entries)
}

fn app(Entry { key: id, key_span, node }: Entry, base: &Path) -> Result<App, Problem> {
    let mut table = Table { span: key_span, ..node.table()? };
    let quota_bytes = table.read("quota", |node| node.size(64 << 10..=u64::MAX))?.unwrap_or(QUOTA_BYTES);
    let [sources, parser, enrichers, sinks] = ["source", "parser", "enricher", "sink"].map(|key| table.take(key));
    table.finish()?;

    let is_plain = |character: char| character.is_ascii_alphanumeric() || matches!(character, '-' | '_');
    let names = |table, what| named(table, what, is_plain, "use letters, digits, - and _");
    let sources =
        names(sources, "source name")?.into_iter().map(|entry| source(entry, base)).collect::<Result<Vec<_>, _>>()?;
    let Some(record_bytes_max) = sources.iter().map(|source| source.text.record_bytes_max).max() else {
        return Err(table.lacks("a source", &format!("add [app.{id}.source.logs] with use = \"file\" and paths")));
    };
    let reader = PluginReader { base, memory_bytes: MEMORY_BYTES.max(record_bytes_max * MEMORY_PER_RECORD_BYTE) };
    let parser = match parser {
        Some(parser) => reader.plugin(parser.table()?)?,
        None => reader.with_component(
            Component::BuiltIn("json"),
            Table { entries: Vec::new(), span: table.span.clone(), asked: Vec::new() },
        )?,
    };
    let enrichers = enrichers.map(Node::list).unwrap_or_default().into_iter().map(|node| reader.plugin(node.table()?));
    let enrichers = enrichers.collect::<Result<_, _>>()?;
    let sinks =
        names(sinks, "sink name")?.into_iter().map(|entry| reader.sink(entry)).collect::<Result<Vec<_>, _>>()?;
    if sinks.is_empty() {
        return Err(table.lacks("a sink", &format!("add [app.{id}.sink.te] with use = \"receiver\" and url")));
    }
    Ok(App { id, quota_bytes, sources, parser, enrichers, sinks })
}

fn source(Entry { key: name, node, .. }: Entry, base: &Path) -> Result<FileSource, Problem> {
    let (mut table, defaults) = (node.table()?, TextRules::default());
    table.read("use", |node| node.choice(&["file"]))?;
    let mut patterns = |key, new: fn(&Path, &str) -> Result<Pattern, String>| {
        let pattern = |node: Node| {
            new(base, node.text()?)
                .map_err(|why| node.problem(format!("not a valid pattern: {why}"), "write it like /var/log/game/*.log"))
        };
        table.take(key).map(Node::list).unwrap_or_default().into_iter().map(pattern).collect::<Result<Vec<_>, _>>()
    };
    let (patterns, exclusions) = (patterns("paths", Pattern::new)?, patterns("exclude", Pattern::exclusion)?);
    let start_at_end = table.read("start_at", |node| node.choice(&["beginning", "end"]))? == Some(1);
    let preset = table.read("multiline", |node| {
        Ok([Multiline::Java, Multiline::Python][node.choice(&["java", "python"])?].clone())
    })?;
    let start = table.read("multiline_start", |node| match Multiline::start(node.text()?) {
        Ok(_) if preset.is_some() => Err(node.problem("`multiline` is set too", "keep one of the two")),
        start => start.map_err(|why| {
            node.problem(format!("not a valid regular expression: {}", why.lines().last().unwrap_or_default()), "")
        }),
    })?;
    let text = TextRules {
        encoding: table.read("encoding", encoding)?.unwrap_or(defaults.encoding),
        multiline: preset.or(start),
        multiline_timeout: table
            .read("multiline_timeout", |node| node.duration(Duration::from_millis(100)))?
            .unwrap_or(defaults.multiline_timeout),
        record_bytes_max: table
            .read("max_record_size", |node| node.size(16..=32 << 20))?
            .map_or(defaults.record_bytes_max, |size| size as usize),
    };
    table.finish()?;
    if patterns.is_empty() {
        return Err(table.lacks("`paths`", "add a line like paths = [\"/var/log/game/log.*\"]"));
    }
    Ok(FileSource { name, patterns, exclusions, start_at_end, text })
}

fn encoding(node: &Node) -> Result<&'static Encoding, Problem> {
    let remedy =
        "use a label of the WHATWG Encoding Standard, such as utf-8, utf-16le, gbk, big5, shift_jis or windows-1252";
    Encoding::for_label_no_replacement(node.text()?.as_bytes()).ok_or_else(|| node.problem("unknown encoding", remedy))
}

struct PluginReader<'a> {
    base: &'a Path,
    memory_bytes: usize,
}

impl PluginReader<'_> {
    fn plugin(&self, mut table: Table) -> Result<PluginConfig, Problem> {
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

    fn sink(&self, Entry { key: name, node, .. }: Entry) -> Result<SinkConfig, Problem> {
        let mut table = node.table()?;
        let address = |node: &Node| {
            Address::parse(node.text()?)
                .map_err(|why| node.problem(format!("not a usable URL: {why}"), "write it like https://host:port/path"))
        };
        let mut granted = None;
        if let Some(url) = table.entries.iter_mut().find(|entry| entry.key == "url") {
            // The host adds the credentials to each request. The plugin never sees them.
            url.node.value = Value::Plain(granted.insert(address(&url.node)?).url().into());
        }
        let proxy = table.read("proxy", |node| match node.text()? {
            "none" | "" => Ok(ProxyChoice::Direct),
            text => ProxyChoice::parse(text).map_err(|why| {
                node.problem(format!("not a usable proxy: {why}"), "write it like http://host:3128, or \"none\"")
            }),
        })?;
        let trust = table.read("ca_file", |node| {
            let path = self.base.join(node.text()?);
            Trust::from_file(&path).map_err(|why| {
                node.problem(format!("cannot use {}: {why}", path.display()), "name a PEM file of CA certificates")
            })
        })?;
        let timeout = table.read("timeout", |node| node.duration(Duration::from_millis(100)))?.unwrap_or(TIMEOUT);
        Ok(SinkConfig {
            name,
            route: Route {
                granted,
                proxy: proxy.unwrap_or(ProxyChoice::Environment),
                trust: trust.unwrap_or(Trust::System),
                timeout,
            },
            batch: table.read("batch", |node| node.count(1..=10_000_000))?,
            interval: table.read("interval", |node| node.duration(Duration::ZERO))?,
            parallel: table.read("parallel", |node| node.count(1..=64))?.unwrap_or(1) as usize,
            plugin: self.plugin(table)?,
        })
    }
}
