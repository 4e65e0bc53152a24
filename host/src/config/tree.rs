//! Config values with their places in the file, and ways to read them that fail with a remedy.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::Problem;

pub const DAY: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct Node {
    pub value: Value,
    pub span: Range<usize>,
}

#[derive(Clone)]
pub enum Value {
    /// A string, a number or a boolean.
    Plain(serde_json::Value),
    List(Vec<Node>),
    /// In the file's order.
    Table(Vec<Entry>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

pub fn from_toml(text: &str) -> Result<Node, Problem> {
    let root = DeTable::parse(text).map_err(|error| {
        let span = error.span().map_or(0..1, |span| span.start..span.end.max(span.start + 1));
        let line = text[..text.floor_char_boundary(span.start)].rsplit('\n').next().unwrap_or_default();
        let remedy =
            if line.contains('\\') { "put text with backslashes in single quotes: 'C:\\logs\\*.log'" } else { "" };
        Problem::new(span, format!("not valid TOML: {}", error.message()), remedy)
    })?;
    convert(Spanned::new(0..0, DeValue::Table(root.into_inner())))
}

fn convert(value: Spanned<DeValue<'_>>) -> Result<Node, Problem> {
    let span = value.span();
    let out_of_range = || Problem::new(span.clone(), "this number is out of range", "use a smaller one");
    let value = match value.into_inner() {
        DeValue::String(text) => Value::Plain(text.into()),
        DeValue::Boolean(flag) => Value::Plain(flag.into()),
        DeValue::Datetime(time) => Value::Plain(time.to_string().into()),
        DeValue::Integer(number) => {
            Value::Plain(i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?.into())
        }
        DeValue::Float(number) => Value::Plain(
            number.as_str().parse().ok().and_then(serde_json::Number::from_f64).ok_or_else(out_of_range)?.into(),
        ),
        DeValue::Array(items) => Value::List(items.into_iter().map(convert).collect::<Result<_, _>>()?),
        DeValue::Table(table) => {
            let entry = |(key, value): (Spanned<std::borrow::Cow<'_, str>>, _)| {
                Ok(Entry { key_span: key.span(), key: key.into_inner().into_owned(), node: convert(value)? })
            };
            let mut entries = table.into_iter().map(entry).collect::<Result<Vec<_>, Problem>>()?;
            entries.sort_by_key(|entry| entry.key_span.start);
            Value::Table(entries)
        }
    };
    Ok(Node { value, span })
}

impl Node {
    pub fn problem(&self, message: impl Into<String>, remedy: impl Into<String>) -> Problem {
        Problem::new(self.span.clone(), message, remedy)
    }

    fn plain(&self) -> &serde_json::Value {
        if let Value::Plain(plain) = &self.value { plain } else { &serde_json::Value::Null }
    }

    pub fn text(&self) -> Result<&str, Problem> {
        let text = self.plain().as_str().ok_or_else(|| self.problem("expected text", "put it in quotes"))?;
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.problem("this is not valid UTF-8", "save the config file as UTF-8"));
        }
        Ok(text)
    }

    pub fn count(&self, range: RangeInclusive<u64>) -> Result<u64, Problem> {
        let remedy = || format!("use a whole number from {} to {}", range.start(), range.end());
        // A reference gives text.
        (self.plain().as_u64().or_else(|| self.plain().as_str()?.parse().ok()))
            .filter(|count| range.contains(count))
            .ok_or_else(|| self.problem("not a valid number here", remedy()))
    }

    /// Bytes, or text such as `10GiB`.
    pub fn size(&self, range: RangeInclusive<u64>) -> Result<u64, Problem> {
        let size = self.plain().as_u64().or_else(|| parse_size::parse_size(self.plain().as_str()?).ok());
        let size = size.ok_or_else(|| self.problem("not a size", "write it like \"64KiB\", \"500MB\" or \"10GiB\""))?;
        match size {
            _ if size < *range.start() => {
                Err(self.problem("this size is too small", format!("use at least {} bytes", range.start())))
            }
            _ if size > *range.end() => {
                Err(self.problem("this size is too large", format!("use at most {} bytes", range.end())))
            }
            _ => Ok(size),
        }
    }

    pub fn is_number(&self) -> bool {
        self.number().is_some()
    }

    fn number(&self) -> Option<f64> {
        self.plain().as_f64().or_else(|| self.plain().as_str()?.parse().ok())
    }

    /// Seconds, or text such as `15m`, of at most a day.
    pub fn duration(&self, least: Duration) -> Result<Duration, Problem> {
        self.duration_in(least..=DAY)
    }

    pub fn duration_in(&self, range: RangeInclusive<Duration>) -> Result<Duration, Problem> {
        let seconds = self.number().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = seconds.or_else(|| humantime::parse_duration(self.plain().as_str()?).ok());
        let duration = duration.ok_or_else(|| {
            self.problem("not a length of time", "give seconds, or write it like \"500ms\" or \"15m\"")
        })?;
        let hours_max = range.end().as_secs() / 3600;
        let remedy = format!("use from {} to {hours_max}h", humantime::format_duration(*range.start()));
        Some(duration)
            .filter(|duration| range.contains(duration))
            .ok_or_else(|| self.problem("this time is out of range", remedy))
    }

    /// The index of the name that this is, in any letter case.
    pub fn choice(&self, names: &[&str]) -> Result<usize, Problem> {
        let text = self.text()?;
        let index = names.iter().position(|name| name.eq_ignore_ascii_case(text));
        index.ok_or_else(|| Problem::unknown("value", text, self.span.clone(), names.iter().copied()))
    }

    /// A single value counts as a list of one.
    pub fn list(self) -> Vec<Node> {
        if let Value::List(items) = self.value { items } else { vec![self] }
    }

    pub fn table(self) -> Result<Table, Problem> {
        match self.value {
            Value::Table(entries) => Ok(Table { entries, span: self.span, asked: Vec::new() }),
            _ => Err(self.problem("expected a table", "start one with a line like [app.APPID.sink.NAME]")),
        }
    }

    pub fn into_json(self) -> Result<serde_json::Value, Problem> {
        if self.plain().is_string() {
            self.text()?;
        }
        match self.value {
            Value::Plain(plain) => Ok(plain),
            Value::List(items) => items.into_iter().map(Node::into_json).collect(),
            Value::Table(entries) => {
                entries.into_iter().map(|entry| Ok((entry.key, entry.node.into_json()?))).collect()
            }
        }
    }
}

/// A table whose keys are taken out one by one. Any that are left are unknown.
pub struct Table {
    pub entries: Vec<Entry>,
    pub span: Range<usize>,
    pub asked: Vec<&'static str>,
}

impl Table {
    pub fn take(&mut self, key: &'static str) -> Option<Node> {
        self.asked.push(key);
        let index = self.entries.iter().position(|entry| entry.key == key)?;
        Some(self.entries.remove(index).node)
    }

    /// Empty if the key is missing.
    pub fn take_list(&mut self, key: &'static str) -> Vec<Node> {
        self.take(key).map(Node::list).unwrap_or_default()
    }

    pub fn read<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&Node) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        self.take(key).as_ref().map(read).transpose()
    }

    /// Comes before any complaint about a missing key, which is more likely a misspelt one.
    pub fn finish(&self) -> Result<(), Problem> {
        match self.entries.first() {
            Some(entry) => Err(Problem::unknown("key", &entry.key, entry.key_span.clone(), self.asked.iter().copied())),
            None => Ok(()),
        }
    }

    pub fn lacks(&self, what: &str, remedy: &str) -> Problem {
        Problem::new(self.span.clone(), format!("{what} is missing"), remedy)
    }
}
