//! From the tree to the model: sources, and routes, which give one source to several APPIDs.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use edgebus_core::tail::{FileSource, Multiline, Pattern, TextRules};
use encoding_rs::Encoding;
use serde_json::json;

use super::error::Problem;
use super::plugin::PluginReader;
use super::tree::{DAY, Entry, Node, Table, Value};
use super::{Removal, Routing, SourceConfig};

const SWEEP_INTERVAL: Duration = Duration::from_hours(1);

pub fn is_of_files(source: &Node) -> bool {
    let Value::Table(entries) = &source.value else { return true };
    entries.iter().find(|entry| entry.key == "use").is_none_or(|entry| entry.node.choice(&["file"]).is_ok())
}

pub fn source(Entry { key: name, node, .. }: Entry, base: &Path) -> Result<SourceConfig, Problem> {
    files(name, node.table()?, base)
}

/// Also gives the APPIDs that it leads to.
pub fn route(
    Entry { key: name, node, .. }: Entry,
    base: &Path,
    appids: &[&str],
) -> Result<(SourceConfig, Vec<String>), Problem> {
    let mut table = node.table()?;
    let appid = |node: &Node| {
        let text = node.text()?;
        match appids.contains(&text) {
            true => Ok(text.to_owned()),
            false => Err(Problem::unknown("APPID", text, node.span.clone(), appids.iter().copied())),
        }
    };
    let field = table.read("field", |node| node.text().map(str::to_owned))?.unwrap_or_else(|| "#app_id".to_owned());
    let default = table.read("default", appid)?;
    let map: BTreeMap<_, _> = match table.take("map").map(Node::table).transpose()? {
        Some(map) => {
            map.entries.into_iter().map(|entry| Ok((entry.key, appid(&entry.node)?))).collect::<Result<_, _>>()?
        }
        None => appids.iter().map(|&appid| (appid.to_owned(), appid.to_owned())).collect(),
    };
    let (parser, span) = (table.take("parser"), table.span.clone());
    let targets: Vec<_> = map.values().chain(&default).cloned().collect();
    if targets.is_empty() {
        return Err(table.lacks("an APPID to route to", "fill in `map`, or leave it out"));
    }
    let mut source = files(name, table, base)?;
    let reader = PluginReader::new(base, source.files.text.record_bytes_max);
    let mut router = reader.built_in("route", span.clone())?;
    router.settings = json!({ "field": field, "map": map, "default": default }).to_string();
    source.routing = Some(Routing { parser: reader.parser(parser, span)?, router, default });
    Ok((source, targets))
}

fn files(name: String, mut table: Table, base: &Path) -> Result<SourceConfig, Problem> {
    table.read("use", |node| node.choice(&["file"]))?;
    let mut patterns = |key, new: fn(&Path, &str) -> Result<Pattern, String>| {
        let pattern = |node: Node| {
            new(base, node.text()?)
                .map_err(|why| node.problem(format!("not a valid pattern: {why}"), "write it like /var/log/game/*.log"))
        };
        table.take_list(key).into_iter().map(pattern).collect::<Result<Vec<_>, _>>()
    };
    let (patterns, exclusions) = (patterns("paths", Pattern::new)?, patterns("exclude", Pattern::exclusion)?);
    let start_at_end = table.read("start_at", |node| node.choice(&["beginning", "end"]))?.map(|choice| choice == 1);
    let text = text_rules(&mut table)?;
    let age = table.read("remove_after", |node| match node.is_number() {
        // Days are as likely meant as seconds.
        true => Err(node.problem("this time has no unit", "write it like \"7d\" or \"12h\"")),
        false => node.duration_in(Duration::from_secs(1)..=36_500 * DAY),
    })?;
    let interval = table.read("remove_interval", |node| node.duration_in(Duration::from_secs(1)..=365 * DAY))?;
    table.finish()?;
    if patterns.is_empty() {
        return Err(table.lacks("`paths`", "add a line like paths = [\"/var/log/game/log.*\"]"));
    }
    Ok(SourceConfig {
        files: FileSource { name, patterns, exclusions, start_at_end: start_at_end == Some(true), text },
        says_where_to_start: start_at_end.is_some(),
        removal: age.map(|age| Removal { age, interval: interval.unwrap_or(SWEEP_INTERVAL) }),
        routing: None,
    })
}

/// The rules that every kind of source has.
pub fn record_rules(table: &mut Table) -> Result<TextRules, Problem> {
    let defaults = TextRules::default();
    let record_bytes_max = table.read("max_record_size", |node| node.size(16..=32 << 20))?;
    Ok(TextRules {
        encoding: table.read("encoding", encoding)?.unwrap_or(defaults.encoding),
        record_bytes_max: record_bytes_max.map_or(defaults.record_bytes_max, |size| size as usize),
        ..defaults
    })
}

fn text_rules(table: &mut Table) -> Result<TextRules, Problem> {
    let preset = table.read("multiline", |node| {
        Ok([Multiline::Java, Multiline::Python][node.choice(&["java", "python"])?].clone())
    })?;
    let start = table.read("multiline_start", |node| match Multiline::start(node.text()?) {
        Ok(_) if preset.is_some() => Err(node.problem("`multiline` is set too", "keep one of the two")),
        start => start.map_err(|why| {
            node.problem(format!("not a valid regular expression: {}", why.lines().last().unwrap_or_default()), "")
        }),
    })?;
    let multiline_timeout = table.read("multiline_timeout", |node| node.duration(Duration::from_millis(100)))?;
    Ok(TextRules { multiline: preset.or(start), multiline_timeout, ..record_rules(table)? })
}

fn encoding(node: &Node) -> Result<&'static Encoding, Problem> {
    let remedy =
        "use a label of the WHATWG Encoding Standard, such as utf-8, utf-16le, gbk, big5, shift_jis or windows-1252";
    Encoding::for_label_no_replacement(node.text()?.as_bytes()).ok_or_else(|| node.problem("unknown encoding", remedy))
}
