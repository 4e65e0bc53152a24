//! `logBus.conf`, put into the tree that the same setup in TOML would give.

use std::collections::BTreeMap;
use std::ops::Range;

use super::error::Problem;
use super::tree::{Entry, Node, Value};

/// LogBus's keys for its one sink, and that sink's keys in TOML.
const SINK_KEYS: [(&str, &str); 7] = [
    ("PUSH_URL", "url"),
    ("BATCH", "batch"),
    ("INTERVAL_SECONDS", "interval"),
    ("NUMTHREAD", "parallel"),
    ("COMPRESS_FORMAT", "compression"),
    ("IS_ADD_UUID", "add_uuid"),
    ("TE_FORMAT", "te_format"),
];
const OTHER_KEYS: [&str; 4] = ["APPID", "TAIL_FILE", "LABELS", "PARSE_TYPE"];
/// Running without these would collect less than the file asks for.
const UNSUPPORTED_KEYS: [&str; 3] = ["KAFKA_SERVERS", "KAFKA_GROUPID", "KAFKA_TOPICS"];
/// Running without these loses nothing.
const IGNORED_KEYS: [&str; 8] = [
    "KAFKA_OFFSET_RESET",
    "SCHEMA",
    "SPLITTER",
    "LIST_SPLITTER",
    "FORMAT_REGEX",
    "UNIT_REMOVE",
    "OFFSET_REMOVE",
    "FREQUENCY_REMOVE",
];

/// A piece of the file's text.
#[derive(Clone, Copy)]
struct Piece<'a> {
    text: &'a str,
    start: usize,
}

impl<'a> Piece<'a> {
    fn span(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    fn part(self, range: Range<usize>) -> Piece<'a> {
        let text = self.text[range.clone()].trim_start();
        Piece { text: text.trim_end(), start: self.start + range.end - text.len() }
    }

    fn split_once(self, is_separator: impl Fn(char) -> bool) -> Option<(Piece<'a>, Piece<'a>)> {
        let (at, separator) = self.text.char_indices().find(|&(_, character)| is_separator(character))?;
        Some((self.part(0..at), self.part(at + separator.len_utf8()..self.text.len())))
    }

    /// Splits outside of double quotes, and leaves out empty pieces.
    fn split(self, is_separator: impl Fn(char) -> bool) -> Vec<Piece<'a>> {
        let (mut pieces, mut from, mut is_quoted) = (Vec::new(), 0, false);
        for (at, character) in self.text.char_indices() {
            is_quoted ^= character == '"';
            if !is_quoted && is_separator(character) {
                pieces.push(self.part(from..at));
                from = at + character.len_utf8();
            }
        }
        pieces.push(self.part(from..self.text.len()));
        pieces.retain(|piece| !piece.text.is_empty());
        pieces
    }

    fn unquoted(self) -> &'a str {
        self.text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(self.text)
    }

    /// Without one pair of quotes around the whole of a list.
    fn as_list(self) -> Piece<'a> {
        let inside = self.unquoted();
        if inside.contains('"') || inside.len() == self.text.len() { self } else { self.part(1..1 + inside.len()) }
    }

    fn node(self, value: impl Into<serde_json::Value>) -> Node {
        Node { value: Value::Plain(value.into()), span: self.span() }
    }

    fn table<'k>(self, entries: impl IntoIterator<Item = (&'k str, Node)>) -> Node {
        let entry = |(key, node): (&str, Node)| Entry { key: key.to_owned(), key_span: node.span.clone(), node };
        Node { value: Value::Table(entries.into_iter().map(entry).collect()), span: self.span() }
    }

    fn problem(self, message: impl Into<String>, remedy: impl Into<String>) -> Problem {
        Problem::new(self.span(), message, remedy)
    }
}

/// A Chinese keyboard types the second.
fn is_comma(character: char) -> bool {
    matches!(character, ',' | '，')
}

pub fn to_tree(text: &str) -> Result<Node, Problem> {
    let values = read_lines(text)?;
    let required = |key: &str, example: &str| {
        values
            .get(key)
            .copied()
            .ok_or_else(|| Problem::new(0..0, format!("{key} is missing"), format!("add a line like {key}={example}")))
    };
    let (appids, files) = (required("APPID", "your-project-token")?, required("TAIL_FILE", "/var/log/game/log.*")?);
    let url = required("PUSH_URL", "https://receiver.example.com/logbus")?;
    if url.text.contains("${") {
        return Err(url.problem("PUSH_URL still holds the template's placeholder", "put in your receiver's address"));
    }
    let (ids, groups) = (appids.as_list().split(is_comma), files.split(is_comma));
    if ids.len() != groups.len() {
        let message = format!("TAIL_FILE has {} groups of paths for {} APPIDs", groups.len(), ids.len());
        return Err(files.problem(message, "commas separate the APPIDs' groups, and spaces the paths of one APPID"));
    }
    let mut apps = Vec::new();
    for (id, group) in ids.into_iter().zip(groups) {
        let paths = group.split(char::is_whitespace).into_iter().map(|path| path.node(native_path(path.unquoted())));
        let source = group.table([("paths", Node { value: Value::List(paths.collect()), span: group.span() })]);
        let mut app =
            vec![("source", group.table([("files", source)])), ("sink", url.table([("te", sink(url, &values)?)]))];
        app.extend(
            values.get("PARSE_TYPE").map(|parser| ("parser", parser.table([("use", parser.node(parser.unquoted()))]))),
        );
        app.extend(values.get("LABELS").map(|&text| labels(text)).transpose()?.map(|labels| ("enricher", labels)));
        apps.push((id.unquoted(), id.table(app)));
    }
    Ok(appids.table([("app", appids.table(apps))]))
}

/// The values that are not empty. As in LogBus, the last of two lines with one key counts.
fn read_lines(text: &str) -> Result<BTreeMap<&'static str, Piece<'_>>, Problem> {
    let known =
        || SINK_KEYS.map(|(key, _)| key).into_iter().chain(OTHER_KEYS).chain(UNSUPPORTED_KEYS).chain(IGNORED_KEYS);
    let is_key = |(name, _): &(Piece<'_>, Piece<'_>)| {
        name.text.chars().all(|character| character.is_alphanumeric() || "_-. ".contains(character))
    };
    let (mut values, mut start) = (BTreeMap::new(), 0);
    for length in text.split_inclusive(['\n', '\r']).map(str::len) {
        let line = Piece { text, start: 0 }.part(start..start + length);
        start += length;
        if line.text.is_empty() || line.text.starts_with('#') {
            continue;
        }
        let Some((name, value)) = line.split_once(|character| character == '=').filter(is_key) else {
            let remedy = if line.text.starts_with('[') {
                "a TOML config's name must end in .toml"
            } else {
                "start a comment with #"
            };
            return Err(line.problem("expected KEY=value", remedy));
        };
        let key = known()
            .find(|key| key.eq_ignore_ascii_case(name.text))
            .ok_or_else(|| Problem::unknown("key", name.text, name.span(), known()))?;
        let number = || text[..line.start].matches('\n').count() + 1;
        if value.text.is_empty() {
            continue;
        } else if UNSUPPORTED_KEYS.contains(&key) {
            return Err(name.problem("this version of edgebus cannot read from Kafka", "remove the KAFKA_ keys"));
        } else if IGNORED_KEYS.contains(&key) {
            log::warn!("line {} of the config: {key} has no effect in this version of edgebus", number());
        } else if values.insert(key, value).is_some_and(|earlier| earlier.text != value.text) {
            log::warn!(
                "line {} of the config: {key} is given again, and this value replaces the earlier one",
                number()
            );
        }
    }
    Ok(values)
}

fn sink(url: Piece<'_>, values: &BTreeMap<&str, Piece<'_>>) -> Result<Node, Problem> {
    let mut entries = vec![("use", url.node("receiver"))];
    for (key, toml_key, value) in
        SINK_KEYS.iter().filter_map(|&(key, toml_key)| Some((key, toml_key, *values.get(key)?)))
    {
        let text = value.node(value.unquoted());
        let node = match key {
            "PUSH_URL" => text,
            "COMPRESS_FORMAT" => value.node(value.unquoted().to_ascii_lowercase()),
            "IS_ADD_UUID" | "TE_FORMAT" => value.node(text.choice(&["false", "true"])? == 1),
            _ => value.node(value.unquoted().parse::<u64>().map_err(|_| {
                value.problem(
                    format!("{key} is not a whole number"),
                    "write only digits; a comment needs a line of its own",
                )
            })?),
        };
        entries.push((toml_key, node));
    }
    Ok(url.table(entries))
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
