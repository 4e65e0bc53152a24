//! Lines with a separator between their cells, and the rows among them that hold no data.

use edgebus_record::{Stops, find_byte};
use edgebus_sdk::{Output, Reject, SettingsError};

use crate::header::{Header, named_cells, preamble};
use crate::schema::EXAMPLE;
use crate::{Cell, Column, Table, TableSettings};

const USUAL_SEPARATORS: [&str; 7] = [",", ";", "\t", "|", "，", "；", "\u{1}"];

pub struct Separator {
    text: String,
    first_byte: u8,
}

impl Separator {
    /// From the setting `key`, in which `\t` is a tab and `\u0001` a character by its number.
    pub fn new(key: &str, setting: &str) -> Result<Separator, SettingsError> {
        let numbered = setting.strip_prefix("\\u").filter(|digits| digits.len() == 4);
        let numbered = numbered.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        let text = numbered.map_or_else(|| setting.replace("\\t", "\t"), String::from);
        let first_byte = text.bytes().next().ok_or_else(|| SettingsError::new(key, "the separator cannot be empty"))?;
        Ok(Separator { text, first_byte })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    #[inline(always)]
    pub fn is_at(&self, line: &[u8], at: usize) -> bool {
        match self.text.as_bytes() {
            [only] => line.get(at) == Some(only),
            text => line[at..].starts_with(text),
        }
    }

    /// The start of the next separator, or else the end of the line.
    #[inline(always)]
    pub fn find(&self, line: &[u8], mut at: usize) -> usize {
        loop {
            at = find_byte(self.first_byte, line, at);
            if at == line.len() || self.text.len() == 1 || self.is_at(line, at) {
                return at;
            }
            at += 1;
        }
    }

    /// Visits the pieces of `line[start..]`.
    #[inline(always)]
    pub fn split(&self, line: &[u8], mut start: usize, mut visit: impl FnMut(Cell)) {
        while start <= line.len() {
            let end = self.find(line, start);
            visit(start..end);
            start = end + self.text.len();
        }
    }
}

pub struct Rows {
    pub separator: Separator,
    table: Table,
    /// How a cell of a header or of a blank row can start. Nearly every other row has a cell that does not.
    header_initials: Stops,
    /// The first lines of the file at hand, and what they say.
    file_start: Vec<u8>,
    header: Header,
    preamble: Vec<(String, usize)>,
}

impl Rows {
    pub fn new(separator: &str, settings: TableSettings<'_>) -> Result<Rows, SettingsError> {
        let missing = || SettingsError::new("schema", format!("`schema` must list the columns, like {EXAMPLE}"));
        let columns = settings.schema.ok_or_else(missing)?.0.clone();
        let initials: Vec<_> =
            columns.iter().filter_map(|column| column.name.bytes().find(|&byte| byte != b'#')).collect();
        let header_initials = Stops::new(|byte| {
            byte == b'#'
                || !byte.is_ascii_graphic()
                || initials.iter().any(|initial| initial.eq_ignore_ascii_case(&byte))
        });
        let (separator, table) = (Separator::new("separator", separator)?, Table::new(columns, settings)?);
        Ok(Rows {
            separator,
            table,
            header_initials,
            file_start: Vec::new(),
            header: Header::Absent,
            preamble: Vec::new(),
        })
    }

    /// Looks for a header among a file's first `lines`. Says whether they have one that is not the
    /// schema's, which includes one that a mended schema would find.
    pub fn follow_header(&mut self, lines: &[u8]) -> bool {
        if lines != self.file_start {
            let (text, separator, columns) =
                (String::from_utf8_lossy(lines), self.separator.text(), self.table.columns());
            self.header = Header::among(&text, separator, columns);
            self.preamble = preamble(&text, separator, columns);
            self.file_start = lines.to_vec();
            self.table.order = if let Header::Reordered(order) = &self.header { order.clone() } else { Vec::new() };
        }
        !matches!(self.header, Header::Absent | Header::InOrder) || !self.preamble.is_empty()
    }

    /// As [`Table::push`], for any number of cells. Skips a header, its title, and a row without values.
    #[inline]
    pub fn push(&mut self, line: &str, text: &str, cells: &[Cell], output: &mut Output) -> Result<(), Reject> {
        if let Some((_, filled)) = self.preamble.iter().find(|(above, _)| above == line) {
            return if *filled <= 1 { Ok(()) } else { Err("the line stands above the file's header".into()) };
        }
        let reordered: Option<Vec<_>> = match &self.header {
            Header::Conflicting(reason) => return Err(reason.as_str().into()),
            Header::Reordered(order) if order.len() == cells.len() => {
                Some(order.iter().map(|&cell| cells[cell].clone()).collect())
            }
            _ => None,
        };
        let cells = reordered.as_deref().unwrap_or(cells);
        let is_data = |cell: &Cell| !cell.is_empty() && !self.header_initials.contains(text.as_bytes()[cell.start]);
        let is_plain = cells.len() == self.table.columns().len() && cells.len() > 1 && cells.iter().any(is_data);
        if !is_plain && !self.has_data(line, text, cells)? {
            return Ok(());
        }
        self.table.push(line, text, cells, output)
    }

    #[inline(never)]
    fn has_data(&self, line: &str, text: &str, cells: &[Cell]) -> Result<bool, Reject> {
        let (columns, names) = (self.table.columns(), cells.iter().map(|cell| text[cell.clone()].trim_ascii()));
        if names.clone().all(str::is_empty) {
            return Ok(false);
        }
        if cells.len() != columns.len() {
            return Err(self.miscount(line, cells));
        }
        if columns.len() == 1 {
            check_line_ends(line)?;
        }
        let names: Vec<_> = names.collect();
        let names = named_cells(&names);
        let has_only_names = names.iter().all(|name| columns.iter().any(|column| column.is_called(name)));
        Ok(!(has_only_names && is_header(columns, names)?))
    }

    /// The reason, if it looks as if another separator were in use.
    #[cold]
    pub fn other_separator(&self, line: &str) -> Option<String> {
        let own = self.separator.text();
        let is_likely = |other: &&&str| {
            let count = line.matches(**other).count();
            **other != own && count + 1 >= self.table.columns().len() && count > line.matches(own).count()
        };
        let other = USUAL_SEPARATORS.iter().find(is_likely)?;
        Some(format!("the line seems to have {other:?} between its columns, but the separator is set to {own:?}"))
    }

    #[cold]
    fn miscount(&self, line: &str, cells: &[Cell]) -> Reject {
        if let Err(reject) = check_line_ends(line) {
            return reject;
        }
        let (found, expected, own) = (cells.len(), self.table.columns().len(), self.separator.text());
        let hint = match cells.get(expected..) {
            Some(extra) if extra.iter().all(Cell::is_empty) => {
                "; if every line ends with empty columns, add them to the schema".to_owned()
            }
            None if found == 1 => format!("; it has no separator {own:?}"),
            _ => String::new(),
        };
        let columns = if found == 1 { "column" } else { "columns" };
        let miscount = || format!("the line has {found} {columns}, but the schema has {expected}{hint}");
        self.other_separator(line).unwrap_or_else(miscount).into()
    }
}

/// For a row in which each cell is the name of some column.
#[cold]
fn is_header(columns: &[Column], names: &[&str]) -> Result<bool, Reject> {
    let Some(index) = columns.iter().zip(names).position(|(column, name)| !column.is_called(name)) else {
        return Ok(true);
    };
    if !columns[..names.len()].iter().all(|column| names.iter().any(|name| column.is_called(name))) {
        return Ok(false);
    }
    Err(format!(
        "this header has the columns in another order than the rows before it: column {} is `{}`, not `{}`. Only a \
         header that starts in the file's first KiB sets the order, so the rows after this one may be misread",
        index + 1,
        names[index],
        columns[index].name
    )
    .into())
}

/// A file whose lines end in CR alone arrives as one line.
pub fn check_line_ends(line: &str) -> Result<(), Reject> {
    match line.contains('\r') && !line.contains('\n') {
        true => Err("the file's lines seem to end in CR alone; save it with LF or CRLF line ends".into()),
        false => Ok(()),
    }
}
