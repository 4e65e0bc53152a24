//! `logBus.conf`, put into the tree that the same setup in TOML would give.

use std::collections::BTreeMap;
use std::path::Path;

use super::error::Problem;
use super::piece::Piece;
use super::references::resolve;
use super::shown::mask_secrets;
use super::tree::{Node, Value};
use crate::output::count;

/// Every key, with the default that `show_conf` gives for it.
const KEYS: [(&str, &str); 29] = [
    ("APPID", ""),
    ("TAIL_FILE", ""),
    ("PUSH_URL", ""),
    ("BATCH", "10000"),
    ("INTERVAL_SECONDS", "1"),
    ("NUMTHREAD", "1"),
    ("COMPRESS_FORMAT", "none"),
    ("IS_ADD_UUID", "true"),
    ("TE_FORMAT", "true"),
    ("LABELS", ""),
    ("PARSE_TYPE", "json"),
    ("SCHEMA", ""),
    ("SPLITTER", ""),
    ("LIST_SPLITTER", ""),
    ("FORMAT_REGEX", ""),
    ("TIME_FORMAT", ""),
    ("TIME_ZONE", ""),
    ("ENCODING", "utf-8"),
    ("UNIT_REMOVE", ""),
    ("OFFSET_REMOVE", ""),
    ("FREQUENCY_REMOVE", "60"),
    ("UPLOAD_LIMIT", ""),
    ("METRICS", ""),
    ("UPDATE_URL", ""),
    ("UPDATE_KEY", ""),
    ("KAFKA_SERVERS", ""),
    ("KAFKA_GROUPID", ""),
    ("KAFKA_TOPICS", ""),
    ("KAFKA_OFFSET_RESET", ""),
];
/// Each key's name in TOML, and the parsers that take it.
const PARSER_KEYS: [(&str, &str, &[&str]); 6] = [
    ("SCHEMA", "schema", COLUMN_PARSERS),
    ("SPLITTER", "separator", &["csv", "splitter"]),
    ("LIST_SPLITTER", "list_separator", COLUMN_PARSERS),
    ("FORMAT_REGEX", "pattern", &["regex"]),
    ("TIME_FORMAT", "time_format", COLUMN_PARSERS),
    ("TIME_ZONE", "time_zone", COLUMN_PARSERS),
];
const COLUMN_PARSERS: &[&str] = &["csv", "splitter", "regex"];

/// An unknown key this close to a known one is a mistake.
const TYPOS_MAX: usize = 3;

type Entries = Vec<(&'static str, Node)>;

/// The values that are not empty.
struct Values<'a> {
    by_key: BTreeMap<&'static str, Piece<'a>>,
    base: &'a Path,
}

/// A Chinese keyboard types the second.
fn is_comma(character: char) -> bool {
    matches!(character, ',' | '，')
}

/// `shown` gets the lines for `show_conf`.
pub fn to_tree<'a>(text: &'a str, base: &'a Path, shown: &mut Vec<String>) -> Result<Node, Problem> {
    let values = Values { by_key: read_lines(text)?, base };
    shown.extend(values.show());
    let appids = values.required("APPID", "your-project-token")?;
    let ids = appids.as_list().split(is_comma);
    let sources = values.sources(&ids)?;
    let url = values.required("PUSH_URL", "https://receiver.example.com/logbus")?;
    let mut common = vec![("sink", url.table([("te", url.table(values.sink(url)?))]))];
    common.extend(values.parser()?.map(|parser| ("parser", parser)));
    common.extend(values.get("LABELS").map(labels).transpose()?.map(|labels| ("enricher", labels)));
    let app = |(id, sources): (&Piece<'a>, Entries)| {
        (id.unquoted(), id.table(common.iter().cloned().chain([("source", id.table(sources))])))
    };
    let apps = ids.iter().zip(sources).map(app);
    let mut root = values.texts(&[("UPLOAD_LIMIT", "upload_limit"), ("METRICS", "metrics")]);
    root.push(("update", url.table(values.texts(&[("UPDATE_URL", "url"), ("UPDATE_KEY", "public_key")]))));
    root.push(("app", appids.table(apps)));
    let mut root = appids.table(root);
    root.resolve(base, false).map(|()| root)
}

/// As in LogBus, the last of two lines with one key counts.
fn read_lines(text: &str) -> Result<BTreeMap<&'static str, Piece<'_>>, Problem> {
    let known = || KEYS.into_iter().map(|(key, _)| key);
    let is_key = |(name, _): &(Piece<'_>, Piece<'_>)| {
        name.text.chars().all(|character| character.is_alphanumeric() || "_-. ".contains(character))
    };
    let (mut values, mut end) = (BTreeMap::new(), 0);
    for whole in text.split_inclusive(['\n', '\r']) {
        end += whole.len();
        let line = Piece { text, start: 0 }.part(end - whole.len()..end);
        if line.text.is_empty() || line.text.starts_with('#') {
            continue;
        }
        let Some((name, mut value)) = line.split_once(|character| character == '=').filter(is_key) else {
            let remedy = if line.text.starts_with('[') {
                "a TOML config's name must end in .toml"
            } else {
                "start a comment with #"
            };
            return Err(line.problem("expected KEY=value", remedy));
        };
        let number = || text[..line.start].matches('\n').count() + 1;
        let Some(key) = known().find(|key| key.eq_ignore_ascii_case(name.text)) else {
            if known().any(|key| strsim::osa_distance(key, &name.text.to_ascii_uppercase()) <= TYPOS_MAX) {
                return Err(Problem::unknown("key", name.text, name.span(), known()));
            }
            // LogBus has keys that its manual does not name.
            log::warn!("line {} of the config: the key {} is unknown, and has no effect", number(), name.text);
            continue;
        };
        if key.ends_with("SPLITTER") && whole.trim_end_matches(['\n', '\r']).ends_with("=\t") {
            value.text = "\t";
        }
        if value.text.is_empty() {
            continue;
        } else if values.insert(key, value).is_some_and(|earlier| earlier.text != value.text) {
            log::warn!(
                "line {} of the config: {key} is given again, and this value replaces the earlier one",
                number()
            );
        }
    }
    Ok(values)
}

impl<'a> Values<'a> {
    fn get(&self, key: &str) -> Option<Piece<'a>> {
        self.by_key.get(key).copied()
    }

    fn required(&self, key: &str, example: &str) -> Result<Piece<'a>, Problem> {
        self.get(key)
            .ok_or_else(|| Problem::new(0..0, format!("{key} is missing"), format!("add a line like {key}={example}")))
    }

    /// The keys that are given, under their names in TOML.
    fn texts(&self, keys: &[(&str, &'static str)]) -> Entries {
        keys.iter().filter_map(|&(key, name)| self.get(key).map(|value| (name, value.node(value.unquoted())))).collect()
    }

    /// For a value that is read here, before the tree's references are resolved.
    fn resolved(&self, value: Piece<'_>) -> Result<Node, Problem> {
        Ok(value.node(resolve(value.unquoted(), self.base, &value.span())?))
    }

    fn number(&self, key: &str) -> Result<Option<(Piece<'a>, u64)>, Problem> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let number = self.resolved(value)?.text()?.parse().map_err(|_| {
            value
                .problem(format!("{key} is not a whole number"), "write only digits; a comment needs a line of its own")
        })?;
        Ok(Some((value, number)))
    }

    /// One list for each of `apps` APPIDs, or nothing if the key is not given.
    fn groups(&self, key: &str, items: &str, apps: usize) -> Result<Vec<Piece<'a>>, Problem> {
        let Some(value) = self.get(key) else { return Ok(Vec::new()) };
        let groups = value.split(is_comma);
        if groups.len() != apps {
            let message = format!(
                "{key} has {} of {items} for {}",
                count(groups.len() as u64, "group"),
                count(apps as u64, "APPID")
            );
            return Err(value
                .problem(message, format!("commas separate the APPIDs' groups, and spaces the {items} of one APPID")));
        }
        Ok(groups)
    }

    /// For each APPID.
    fn sources(&self, appids: &[Piece<'a>]) -> Result<Vec<Entries>, Problem> {
        let apps = appids.len();
        let (files, topics) = (self.groups("TAIL_FILE", "paths", apps)?, self.groups("KAFKA_TOPICS", "topics", apps)?);
        let needed: &[_] = match self.get("KAFKA_SERVERS").or(self.get("KAFKA_TOPICS")) {
            Some(_) => &[
                ("KAFKA_SERVERS", "broker1:9092,broker2:9092"),
                ("KAFKA_TOPICS", "events"),
                ("KAFKA_GROUPID", "logbus"),
            ],
            None => &[("TAIL_FILE", "/var/log/game/log.*")],
        };
        needed.iter().try_for_each(|(key, example)| self.required(key, example).map(drop))?;
        let list = |group: Piece<'_>, item: fn(&str) -> String| {
            let items = group.split(char::is_whitespace).into_iter().map(|piece| piece.node(item(piece.unquoted())));
            Node { value: Value::List(items.collect()), span: group.span() }
        };
        let (mut sources, encoding, removal) =
            (vec![Entries::new(); apps], self.texts(&[("ENCODING", "encoding")]), self.removal()?);
        for (own, group) in sources.iter_mut().zip(files) {
            own.push((
                "files",
                group.table([&encoding[..], &removal, &[("paths", list(group, native_path))]].concat()),
            ));
        }
        let mut kafka = self.texts(&[("KAFKA_SERVERS", "servers")]);
        kafka.extend(self.lower_case("KAFKA_OFFSET_RESET")?.map(|start| ("start_at", start)));
        let names = |group: &Piece<'a>| group.split(char::is_whitespace).into_iter().map(|topic| topic.unquoted());
        let all_topics: Vec<Vec<_>> = topics.iter().map(|group| names(group).collect()).collect();
        let is_shared = |topic| all_topics.iter().filter(|topics| topics.contains(&topic)).count() > 1;
        for ((own, group), appid) in sources.iter_mut().zip(topics).zip(appids) {
            let entries = [("use", group.node("kafka")), ("topics", list(group, str::to_owned))];
            let consumers = self.consumer_group(appid.unquoted(), names(&group).any(is_shared));
            own.push(("kafka", group.table([&encoding[..], &kafka, &consumers, &entries].concat())));
        }
        Ok(sources)
    }

    /// A group has one offset for a partition, so an APPID that shares a topic needs a group of its own.
    /// One that shares none may have done so before.
    fn consumer_group(&self, appid: &str, shares_topic: bool) -> Entries {
        let Some(group) = self.get("KAFKA_GROUPID") else { return Entries::new() };
        let (common, own) = (group.node(group.unquoted()), group.node(format!("{}-{appid}", group.unquoted())));
        if shares_topic {
            vec![("group", own), ("inherit_group", common)]
        } else {
            vec![("group", common), ("former_group", own)]
        }
    }

    fn lower_case(&self, key: &str) -> Result<Option<Node>, Problem> {
        self.get(key).map(|value| Ok(value.node(self.resolved(value)?.text()?.to_ascii_lowercase()))).transpose()
    }

    fn sink(&self, url: Piece<'_>) -> Result<Entries, Problem> {
        let mut entries = vec![("use", url.node("receiver")), ("url", url.node(url.unquoted()))];
        for (key, name) in [("BATCH", "batch"), ("INTERVAL_SECONDS", "interval"), ("NUMTHREAD", "parallel")] {
            entries.extend(self.number(key)?.map(|(value, number)| (name, value.node(number))));
        }
        for (key, name) in [("IS_ADD_UUID", "add_uuid"), ("TE_FORMAT", "te_format")] {
            if let Some(value) = self.get(key) {
                entries.push((name, value.node(self.resolved(value)?.choice(&["false", "true"])? == 1)));
            }
        }
        entries.extend(self.lower_case("COMPRESS_FORMAT")?.map(|compression| ("compression", compression)));
        Ok(entries)
    }

    /// LogBus passes over the keys that the parser has no use for.
    fn parser(&self) -> Result<Option<Node>, Problem> {
        let Some(parser) = self.get("PARSE_TYPE") else { return Ok(None) };
        let kind = self.resolved(parser)?.text()?.to_ascii_lowercase();
        let needed: &[_] = match kind.as_str() {
            "csv" => &[("SCHEMA", "#time date,#account_id string,level int")],
            "splitter" => &[("SCHEMA", "#time date,#account_id string,level int"), ("SPLITTER", "|")],
            "regex" => &[("FORMAT_REGEX", r"^(\S+) (\d+)$")],
            _ => &[],
        };
        if let Some((key, example)) = needed.iter().find(|(key, _)| self.get(key).is_none()) {
            return Err(parser.problem(format!("{kind} needs {key}"), format!("add a line like {key}={example}")));
        }
        let mut entries = self.texts(&[("PARSE_TYPE", "use")]);
        for (key, name, _) in PARSER_KEYS.iter().filter(|(.., parsers)| parsers.contains(&kind.as_str())) {
            // A pattern's quotes are its own.
            let text = |value: Piece<'a>| if *key == "FORMAT_REGEX" { value.text } else { value.unquoted() };
            entries.extend(self.get(key).map(|value| (*name, value.node(text(value)))));
        }
        Ok(Some(parser.table(entries)))
    }

    fn removal(&self) -> Result<Entries, Problem> {
        let unit = self.get("UNIT_REMOVE").map(|unit| self.resolved(unit)?.choice(&["day", "hour", "days", "hours"]));
        let (unit, frequency) = (unit.transpose()?, self.number("FREQUENCY_REMOVE")?);
        let age = match (unit, self.number("OFFSET_REMOVE")?) {
            (Some(unit), Some((value, count @ 1..))) => value.node(format!("{count}{}", ["d", "h"][unit % 2])),
            (None, None) => return Ok(Vec::new()),
            _ => {
                log::warn!("no file is removed: that takes both UNIT_REMOVE and an OFFSET_REMOVE of at least 1");
                return Ok(Vec::new());
            }
        };
        let interval = frequency.map(|(value, minutes)| ("remove_interval", value.node(format!("{minutes}m"))));
        Ok([("remove_after", age)].into_iter().chain(interval).collect())
    }

    fn show(&self) -> impl Iterator<Item = String> {
        KEYS.into_iter().filter_map(|(key, default)| {
            let follows = self.get("TE_FORMAT").filter(|_| key == "IS_ADD_UUID");
            let value = self.get(key).or(follows).map_or(default, |value| value.text);
            (!value.is_empty()).then(|| mask_secrets(&format!("{key}={value}")))
        })
    }
}

fn labels(text: Piece<'_>) -> Result<Node, Problem> {
    let mut labels = Vec::new();
    for pair in text.as_list().split(is_comma) {
        let remedy = "write LABELS=name value,name1 value1";
        let (name, value) =
            pair.split_once(char::is_whitespace).ok_or_else(|| pair.problem("this label has no value", remedy))?;
        if name.unquoted().contains('"') {
            return Err(name.problem("this label's name holds a quote", remedy));
        }
        // The one preset property that TE takes only as a number.
        let number = value.text.parse::<serde_json::Number>().ok().filter(|_| name.unquoted() == "#zone_offset");
        name.node(name.text).text()?;
        labels
            .push((name.unquoted(), number.map_or_else(|| value.node(value.unquoted()), |number| value.node(number))));
    }
    Ok(text.table([("use", text.node("labels")), ("labels", text.table(labels))]))
}

/// LogBus wants each backslash written four times, and runs under Cygwin on some machines.
fn native_path(path: &str) -> String {
    // On Windows any run of backslashes is a separator, except that a share starts with two.
    let path = match path.strip_prefix(r"\\") {
        Some(share) if cfg!(windows) => format!(
            r"\\{}",
            share.trim_start_matches('\\').split('\\').filter(|name| !name.is_empty()).collect::<Vec<_>>().join(r"\")
        ),
        _ => path.replace(r"\\\\", "/"),
    };
    match path.strip_prefix("/cygdrive/").and_then(|rest| rest.split_once('/')) {
        Some((drive, rest)) if cfg!(windows) && drive.len() == 1 => format!("{drive}:/{rest}"),
        _ => path,
    }
}
