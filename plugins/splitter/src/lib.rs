//! The `splitter` parser: cuts a line at each separator. Quotes are ordinary text.

use edgebus_columns::{Cell, Rows, utf8};
use edgebus_sdk::{Output, Parser, Plugin, Record, Reject, SettingsError};

edgebus_columns::settings! {
    pub struct Settings {
        separator: Option<String>,
    }
}

pub struct Splitter {
    rows: Rows,
    cells: Vec<Cell>,
}

impl Plugin for Splitter {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let missing = || {
            SettingsError::new("separator", "`separator` (SPLITTER in logBus.conf) must give the text between columns")
        };
        let rows = Rows::new(settings.separator.as_deref().ok_or_else(missing)?, settings.table())?;
        Ok(Splitter { rows, cells: Vec::new() })
    }
}

impl Parser for Splitter {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let line = utf8(line.bytes())?;
        self.cells.clear();
        self.rows.separator.split(line.as_bytes(), 0, |cell| self.cells.push(cell));
        self.rows.push(line, line, &self.cells, output)
    }

    fn file_start(&mut self, lines: &[u8]) -> bool {
        self.rows.follow_header(lines)
    }
}

edgebus_sdk::export_parser!(Splitter);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, parse};

    use super::*;

    #[test]
    fn a_line_is_cut_at_the_literal_separator() {
        for (separator, line, expected) in [
            ("|", r#""x|y""#, Ok(r#"{"a":"\"x","b":"y\""}"#)),
            ("|+|", "x|y|+||", Ok(r#"{"a":"x|y","b":"|"}"#)),
            (".", "x.", Ok(r#"{"a":"x"}"#)),
            (r"\\t", "x\ty", Ok(r#"{"a":"x","b":"y"}"#)),
            (r"\\u0001", "x\u{1}y", Ok(r#"{"a":"x","b":"y"}"#)),
            ("¦", "é©¦深", Ok(r#"{"a":"é©","b":"深"}"#)),
            ("|", "A|B", Ok("")),
            ("|", "x|y|z", Err("the line has 3 columns, but the schema has 2")),
            (
                r"\\|",
                "x|y",
                Err(r#"the line seems to have "|" between its columns, but the separator is set to "\\|""#),
            ),
        ] {
            let settings = format!(r#"{{"separator":"{separator}","schema":"a string,b string"}}"#);
            let found = parse(&mut configure::<Splitter>(&settings).unwrap(), line).map(|records| records.concat());
            assert_eq!(found.as_deref().map_err(String::as_str), expected);
        }
    }

    #[test]
    fn separator_and_schema_are_required() {
        let key = |settings| configure::<Splitter>(settings).err().unwrap().key;
        assert_eq!(key(r#"{"schema":"a int"}"#), "separator");
        assert_eq!(key(r#"{"schema":"a int","separator":""}"#), "separator");
        assert_eq!(key(r#"{"separator":"|"}"#), "schema");
    }
}
