//! Cuts a record of RFC 4180 into cells. Spaces may stand around a quoted cell, and a quote inside
//! an unquoted one is text.

use edgebus_columns::{Cell, Separator};

#[derive(Debug, PartialEq)]
pub enum Fault {
    Unclosed,
    TextAfterQuote,
}

#[derive(Default)]
pub struct Cutter {
    /// After a fault, those before it.
    pub cells: Vec<Cell>,
    /// Empty unless a cell has doubled quotes. Then the line, followed by those cells' true text.
    extended: String,
}

impl Cutter {
    /// What the cells are places in.
    pub fn text<'a>(&'a self, line: &'a str) -> &'a str {
        if self.extended.is_empty() { line } else { &self.extended }
    }

    #[inline(never)]
    pub fn cut(&mut self, line: &str, separator: &Separator) -> Result<(), Fault> {
        self.cells.clear();
        self.extended.clear();
        let (bytes, mut start) = (line.as_bytes(), 0);
        let past_spaces = |mut at: usize| {
            while bytes.get(at) == Some(&b' ') && !separator.is_at(bytes, at) {
                at += 1;
            }
            at
        };
        while start <= bytes.len() {
            let first = past_spaces(start);
            let (cell, end) = if bytes.get(first) == Some(&b'"') {
                let (cell, after) = self.quoted(line, first + 1).ok_or(Fault::Unclosed)?;
                let end = past_spaces(after);
                if end < bytes.len() && !separator.is_at(bytes, end) {
                    return Err(Fault::TextAfterQuote);
                }
                (cell, end)
            } else {
                let end = separator.find(bytes, first);
                (start..end, end)
            };
            self.cells.push(cell);
            start = end + separator.text().len();
        }
        Ok(())
    }

    /// The cell whose text begins at `start`, and the place after its closing quote.
    fn quoted(&mut self, line: &str, start: usize) -> Option<(Cell, usize)> {
        let next_quote = |from: usize| Some(from + line[from..].find('"')?);
        let mut quote = next_quote(start)?;
        if !line[quote + 1..].starts_with('"') {
            return Some((start..quote, quote + 1));
        }
        if self.extended.is_empty() {
            self.extended.push_str(line);
        }
        let (cell_start, mut from) = (self.extended.len(), start);
        while line[quote + 1..].starts_with('"') {
            self.extended.push_str(&line[from..=quote]);
            from = quote + 2;
            quote = next_quote(from)?;
        }
        self.extended.push_str(&line[from..quote]);
        Some((cell_start..self.extended.len(), quote + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_csv_core(line: &str) -> Vec<String> {
        let (mut text, mut ends) = ([0; 256], [0; 64]);
        let (.., count) = csv_core::Reader::new().read_record(format!("{line}\n").as_bytes(), &mut text, &mut ends);
        let starts = [0].into_iter().chain(ends);
        starts.zip(&ends[..count]).map(|(start, &end)| String::from_utf8(text[start..end].to_vec()).unwrap()).collect()
    }

    #[test]
    fn cells_are_those_of_csv_core() {
        let (mut random, mut cutter) = (fastrand::Rng::with_seed(1), Cutter::default());
        let (comma, mut compared) = (Separator::new("", ",").unwrap(), 0);
        for _ in 0..20_000 {
            let pieces = ["\"", "\"\"", ",", ",", "a", "b b", "深", ",\"x,\r\n\","];
            let line: String = (0..random.usize(1..14)).map(|_| random.choice(pieces).unwrap()).collect();
            if cutter.cut(&line, &comma).is_ok() {
                let cells: Vec<_> = cutter.cells.iter().map(|cell| &cutter.text(&line)[cell.clone()]).collect();
                // The host ends a record at a line end outside quotes, so none arrives here.
                if cells.iter().all(|cell| !cell.starts_with('\r')) {
                    assert_eq!(cells, by_csv_core(&line), "{line:?}");
                    compared += 1;
                }
            }
        }
        assert!(compared > 5000, "{compared}");
    }
}
