//! From the tree to the model: the top level and the APPIDs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use super::error::Problem;
use super::plugin::PluginReader;
use super::tree::{Entry, Node, Table, Value};
use super::{App, Settings, SourceConfig, UpdateConfig, network, source};
use crate::plugins::checksum;

const QUOTA_BYTES: u64 = 10 << 30;
const NAME_BYTES_MAX: usize = 64;

/// What an APPID gets from outside its own table.
struct Common<'a> {
    base: &'a Path,
    upload_limit: Option<u64>,
    /// Each with the APPIDs that it leads to, and its fingerprint.
    routes: Vec<(SourceConfig, Vec<String>, u64)>,
}

pub fn read(root: Node, base: &Path) -> Result<(Vec<App>, Settings), Problem> {
    let mut root = root.table()?;
    let [apps, routes] = ["app", "route"].map(|key| root.take(key));
    let upload_limit = root.read("upload_limit", network::upload_limit)?;
    let metrics = root.read("metrics", network::listen_address)?;
    let update = update(root.take("update"), base)?;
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
    let appids: Vec<_> = apps.iter().map(|app| app.key.as_str()).collect();
    let route = |entry: Entry| {
        let fingerprint = fingerprint(&entry.node, base, &entry.key);
        source::route(entry, base, &appids).map(|(source, targets)| (source, targets, fingerprint))
    };
    let routes = plainly_named(routes, "route name")?.into_iter().map(route).collect::<Result<_, _>>()?;
    let common = Common { base, upload_limit, routes };
    let apps = apps.into_iter().map(|entry| app(entry, &common)).collect::<Result<_, _>>()?;
    Ok((apps, Settings { metrics, update }))
}

fn update(node: Option<Node>, base: &Path) -> Result<UpdateConfig, Problem> {
    let mut table = node.unwrap_or(Node { value: Value::Table(Vec::new()), span: 0..0 }).table()?;
    let key = table.read("public_key", |node| {
        minisign_verify::PublicKey::from_base64(node.text()?.trim().lines().last().unwrap_or_default())
            .map_err(|_| node.problem("not a minisign public key", "give the second line of minisign.pub"))
    })?;
    let url = table.read("url", network::address)?;
    let (route, _) = network::route(&mut table, base, url)?;
    table.finish().map(|()| UpdateConfig { key, route })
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

fn plainly_named(table: Option<Node>, what: &str) -> Result<Vec<Entry>, Problem> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || matches!(character, '-' | '_');
    named(table, what, is_plain, "use letters, digits, - and _")
}

fn app(Entry { key: id, key_span, node }: Entry, common: &Common<'_>) -> Result<App, Problem> {
    let routes = || common.routes.iter().filter(|(_, targets, _)| targets.contains(&id));
    let outside: Vec<_> = routes().map(|(_, targets, fingerprint)| (targets, fingerprint)).collect();
    let fingerprint = fingerprint(&node, common.base, (common.upload_limit, outside));
    let mut table = Table { span: key_span, ..node.table()? };
    let quota_bytes = table.read("quota", |node| node.size(64 << 10..=u64::MAX))?.unwrap_or(QUOTA_BYTES);
    let [sources, parser, enrichers, sinks] = ["source", "parser", "enricher", "sink"].map(|key| table.take(key));
    table.finish()?;

    let (mut file_sources, mut network_sources) = (Vec::new(), Vec::new());
    for entry in plainly_named(sources, "source name")? {
        if routes().any(|(route, ..)| route.files.name == entry.key) {
            return Err(Problem::new(entry.key_span, "a route has this name too", "rename one of the two"));
        } else if source::is_of_files(&entry.node) {
            file_sources.push(source::source(entry, common.base)?);
        } else {
            network_sources.push(PluginReader::network_source(entry, common.base)?);
        }
    }
    let (mut sources, is_routed) = (file_sources, routes().next().is_some());
    if let Some(parser) = parser.as_ref().filter(|_| sources.is_empty() && network_sources.is_empty() && is_routed) {
        return Err(
            parser.problem("this APPID has no source of its own to parse", "give the parser as [route.NAME.parser]")
        );
    }
    sources.extend(routes().map(|(source, ..)| source.clone()));
    let rules =
        sources.iter().map(|source| &source.files.text).chain(network_sources.iter().map(|config| &config.source.text));
    let Some(record_bytes_max) = rules.map(|rules| rules.record_bytes_max).max() else {
        return Err(table.lacks("a source", &format!("add [app.{id}.source.logs] with use = \"file\" and paths")));
    };
    let reader = PluginReader::new(common.base, record_bytes_max);
    let parser = reader.parser(parser, table.span.clone())?;
    let enrichers = enrichers.map(Node::list).unwrap_or_default().into_iter().map(|node| reader.plugin(node.table()?));
    let enrichers = enrichers.collect::<Result<_, _>>()?;
    let sinks = plainly_named(sinks, "sink name")?.into_iter().map(|entry| reader.sink(entry, common.upload_limit));
    let sinks = sinks.collect::<Result<Vec<_>, _>>()?;
    if sinks.is_empty() {
        return Err(table.lacks("a sink", &format!("add [app.{id}.sink.te] with use = \"receiver\" and url")));
    }
    Ok(App { id, quota_bytes, sources, network_sources, parser, enrichers, sinks, fingerprint })
}

/// Changes with any value, with `more`, and with the content of a plugin's file or a TLS file.
fn fingerprint(node: &Node, base: &Path, more: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    more.hash(&mut hasher);
    match &node.value {
        Value::Plain(plain) => plain.hash(&mut hasher),
        Value::List(items) => items.iter().for_each(|item| hasher.write_u64(fingerprint(item, base, ()))),
        Value::Table(entries) => {
            for Entry { key, node, .. } in entries {
                let file =
                    node.text().ok().filter(|_| ["use", "ca_file", "cert_file", "key_file"].contains(&key.as_str()));
                let content = file.and_then(|file| checksum(&base.join(file)).ok());
                hasher.write_u64(fingerprint(node, base, (key, content)));
            }
        }
    }
    hasher.finish()
}
