//! The `regex` parser: the groups of a pattern are a line's columns.

use edgebus_columns::{Cell, Column, Kind, Schema, Table, check_line_ends, utf8};
use edgebus_pattern::Pattern;
use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError};

edgebus_columns::settings! {
    pub struct Settings {
        pattern: Option<String>,
    }
}

pub struct Regex {
    pattern: Pattern,
    /// The number of each column's group.
    groups: Vec<usize>,
    table: Table,
    cells: Vec<Cell>,
    has_doubled_backslashes: bool,
}

impl Plugin for Regex {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let missing =
            || SettingsError::new("pattern", "`pattern` (FORMAT_REGEX in logBus.conf) must give a regular expression");
        let source = settings.pattern.as_deref().ok_or_else(missing)?;
        let has_doubled_backslashes = has_doubled_backslashes(source);
        let fault =
            |why: String| SettingsError::new("pattern", why + if has_doubled_backslashes { DOUBLED } else { "" });
        let pattern = Pattern::new(source).map_err(fault)?;
        let names: Vec<_> = pattern.group_names().collect();
        let (groups, columns) = assign(&names, settings.table().schema).map_err(fault)?.into_iter().unzip();
        let table = Table::new(columns, settings.table())?;
        Ok(Regex { pattern, groups, table, cells: Vec::new(), has_doubled_backslashes })
    }
}

const DOUBLED: &str = r"; the pattern has doubled backslashes, which match a backslash itself: write \d for \\d";

/// As in a pattern that was copied out of Java's source code.
fn has_doubled_backslashes(pattern: &str) -> bool {
    pattern.contains(r"\\") && !pattern.replace(r"\\", "").replace("\\\"", "").contains('\\')
}

/// Pairs group numbers with columns: by name if the groups name every column, and else in order.
fn assign(names: &[Option<&str>], schema: Option<&Schema>) -> Result<Vec<(usize, Column)>, String> {
    let columns = schema.map_or(&[][..], |schema| &schema.0);
    let group_of = |column: &Column| {
        let exact = names.iter().position(|name| *name == Some(&column.name));
        exact.or_else(|| names.iter().position(|name| name.is_some_and(|name| column.is_called(name))))
    };
    if let Some(indices) = columns.iter().map(group_of).collect::<Option<Vec<_>>>() {
        let mut pairs = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let typed = columns.iter().zip(&indices).filter(|(_, own)| **own == index);
            pairs.extend(typed.map(|(column, _)| (index + 1, column.clone())));
            if let Some(name) = name.filter(|_| !indices.contains(&index)) {
                pairs.push((index + 1, Column { name: name.to_owned(), kind: Kind::String }));
            }
        }
        let unnamed = || "nothing names the columns; set `schema`, or name the groups like (?<level>...)".to_owned();
        return if pairs.is_empty() { Err(unnamed()) } else { Ok(pairs) };
    }
    let is_misplaced = |(index, column)| group_of(column).is_some_and(|group| group != index);
    if columns.iter().enumerate().any(is_misplaced)
        && let Some(Column { name, .. }) = columns.iter().find(|column| group_of(column).is_none())
    {
        return Err(format!("the pattern has named groups, but none for the schema's column `{name}`"));
    }
    if names.len() != columns.len() {
        return Err(format!(
            "the number of groups in the pattern is {}, but that of columns in the schema is {}; a group that is no \
             column is written (?:...)",
            names.len(),
            columns.len()
        ));
    }
    Ok((1..).zip(columns.iter().cloned()).collect())
}

impl Parser for Regex {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let line = utf8(line.bytes())?;
        if line.trim_ascii_start().is_empty() {
            return Ok(());
        }
        if !self.pattern.search(line) {
            return Err(self.explain(line));
        }
        self.cells.clear();
        self.cells.extend(self.groups.iter().map(|&number| self.pattern.group(number)));
        self.table.push(line, line, &self.cells, output)
    }
}

impl Regex {
    #[cold]
    fn explain(&mut self, line: &str) -> Reject {
        let hint = if self.has_doubled_backslashes {
            DOUBLED
        } else if line.trim().len() < line.len() && self.pattern.search(line.trim()) {
            "; it would without the white space at its ends"
        } else if line.starts_with([' ', '\t']) {
            "; if it continues the line before, set the source's `multiline`"
        } else {
            ""
        };
        check_line_ends(line).err().unwrap_or_else(|| format!("the line does not match the pattern{hint}").into())
    }
}

edgebus_sdk::export_parser!(Regex);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, parse};

    use super::*;

    /// The record, the reason or the settings' fault, with single quotes for double quotes.
    fn outcome(pattern: &str, schema: &str, line: &str) -> String {
        let schema = if schema.is_empty() { String::new() } else { format!(r#","schema":"{schema}""#) };
        match configure::<Regex>(&format!(r#"{{"time_zone":"UTC","pattern":{pattern:?}{schema}}}"#)) {
            Ok(mut regex) => parse(&mut regex, line).map_or_else(|reason| reason, |records| records.concat()),
            Err(error) => format!("{}: {}", error.key, error.message),
        }
        .replace('"', "'")
    }

    #[test]
    fn groups_become_columns() {
        for (pattern, schema, line, expected) in [
            (r"(\d+) (\S+)", "n int,s string", "at 07 深\"", r"{'n':7,'s':'深\''}"),
            (r"(\d\d)(\d\.\d)(\d)", "a int,b float,c int", "123.45", "{'a':12,'b':3.4,'c':5}"),
            (r"(\d+)(?: (\S+))?", "n int,s string", "7", "{'n':7}"),
            (r"(?<a>\d) (\d) (?P<b>\d)", "", "1 2 3", "{'a':'1','b':'3'}"),
            (r"(?<a>\d) (?<b>\d) (?<c>\d)", "c int,a float", "1 2 3", "{'a':1,'b':'2','c':3}"),
            (r"(?<x>\d) (?<y>\d)", "a int,b int", "1 2", "{'a':1,'b':2}"),
            (
                r"\[(?<time>.*)]",
                "#time date",
                "[14/Mar/2026:09:00:00 +0800]",
                "{'#time':'2026-03-14 01:00:00','#zone_offset':0}",
            ),
            (r"(.*)", "a string", " ", ""),
        ] {
            assert_eq!(outcome(pattern, schema, line), expected);
        }
    }

    #[test]
    fn a_fault_names_its_cause() {
        for (pattern, schema, line, expected) in [
            (r"(\d) (\d)", "a int", "", "pattern: the number of groups in the pattern is 2, but that of columns in"),
            (r"(\d)", "", "", "pattern: nothing names the columns"),
            (r"(?<a>\d) (?<b>\d)", "b int,c int", "", "none for the schema's column `c`"),
            (r"(?<!a)(b)", "b int", "", "pattern: bad pattern at character 1: lookahead and lookbehind"),
            (r"\\((\\d)\\)", "a int", "", "doubled backslashes"),
            (r"(\\d+)", "a int", "7", "does not match the pattern; the pattern has doubled backslashes"),
            (r"^(\d+)$", "a int", "7 ", "without the white space"),
            (r"^(\d+)", "a int", "\tat Main", "`multiline`"),
            (r"(\w+)", "a int", "x", "column 1, `a`, is not an int"),
        ] {
            let found = outcome(pattern, schema, line);
            assert!(found.contains(expected), "{found}");
        }
    }
}
