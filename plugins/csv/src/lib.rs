//! The `csv` parser: typed columns with the quotes of RFC 4180.

mod cut;
#[cfg(test)]
mod tests;

use edgebus_columns::{Rows, check_line_ends, utf8};
use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError};

use crate::cut::{Cutter, Fault};

edgebus_columns::settings! {
    pub struct Settings {
        separator: Option<String>,
    }
}

pub struct Csv {
    rows: Rows,
    cutter: Cutter,
}

impl Plugin for Csv {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let separator = settings.separator.as_deref().unwrap_or(",");
        if separator.contains(['"', '\r', '\n']) {
            return Err(SettingsError::new("separator", "the separator cannot hold a double quote or a line end"));
        }
        Ok(Csv { rows: Rows::new(separator, settings.table())?, cutter: Cutter::default() })
    }
}

impl Parser for Csv {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let line = utf8(line.bytes())?;
        if let Some(declared) = declared_separator(line) {
            let own = self.rows.separator.text();
            let mismatch = || format!("the file's `sep=` line names {declared:?}, but the separator is set to {own:?}");
            return if declared == own { Ok(()) } else { Err(mismatch().into()) };
        }
        self.cutter.cut(line, &self.rows.separator).map_err(|fault| self.explain(line, fault))?;
        self.rows.push(line, self.cutter.text(line), &self.cutter.cells, output)
    }

    fn quoted_separator(&self) -> Option<String> {
        Some(self.rows.separator.text().to_owned())
    }

    fn file_start(&mut self, lines: &[u8]) -> bool {
        self.rows.follow_header(lines)
    }
}

impl Csv {
    #[cold]
    fn explain(&self, line: &str, fault: Fault) -> Reject {
        let column = self.cutter.cells.len() + 1;
        if fault == Fault::Unclosed {
            return format!("the quote that opens column {column} is never closed").into();
        }
        let stray =
            || format!("column {column} has text after its closing quote; a quote inside quotes is written \"\"");
        check_line_ends(line).err().unwrap_or_else(|| self.rows.other_separator(line).unwrap_or_else(stray).into())
    }
}

/// The character in Excel's `sep=;` line.
#[inline]
fn declared_separator(line: &str) -> Option<&str> {
    let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', ..] = line.strip_prefix('"').unwrap_or(line).as_bytes() else {
        return None;
    };
    let rest = line.trim_matches('"').get("sep=".len()..)?;
    let (declared, padding) = rest.split_at(rest.chars().next()?.len_utf8());
    padding.trim_start_matches(declared).trim_ascii().is_empty().then_some(declared)
}

edgebus_sdk::export_parser!(Csv);
