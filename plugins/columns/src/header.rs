//! What a file's first lines say about the order of its columns.

use crate::Column;

pub enum Header {
    /// No line has a column's name.
    Absent,
    InOrder,
    /// Each column's cell.
    Reordered(Vec<usize>),
    /// A line has some of the names. With a mended schema or separator it may be a header.
    Possible,
    /// Its names are in another order, and not all are the schema's. This is why no row can be read.
    Conflicting(String),
}

impl Header {
    pub fn among(lines: &str, separator: &str, columns: &[Column]) -> Header {
        // Only the first full row can be a header that is not the schema's. A title has empty cells.
        let mut has_full_row = false;
        let header = lines.lines().find_map(|line| {
            let names = cells_of(line, separator);
            let is_full = names.len() == columns.len() && !named_cells(&names).contains(&"");
            let is_first = is_full && !std::mem::replace(&mut has_full_row, true);
            Header::of(&names, columns).filter(|header| is_first || !matches!(header, Header::Conflicting(_)))
        });
        header.unwrap_or_else(|| {
            let lines = lines.to_lowercase();
            let is_named = |column: &Column| lines.contains(&column.name.trim_start_matches('#').to_lowercase());
            if columns.iter().any(is_named) { Header::Possible } else { Header::Absent }
        })
    }

    fn of(names: &[&str], columns: &[Column]) -> Option<Header> {
        if names.len() != columns.len() {
            return None;
        }
        let named = named_cells(names);
        let mut cells = Vec::from_iter((0..names.len()).map(|index| (index >= named.len()).then_some(index)));
        // Exact names come first, since `type` could also be meant for `#type`.
        let tests: [fn(&Column, &str) -> bool; 2] = [|column, name| column.name == name, Column::is_called];
        for is_called in tests {
            for (index, column) in columns.iter().enumerate() {
                let fits = |cell: &usize| is_called(column, names[*cell]) && !cells.contains(&Some(*cell));
                cells[index] = cells[index].or_else(|| [index].into_iter().chain(0..names.len()).find(fits));
            }
        }
        let Some(unknown) = (0..names.len()).find(|&cell| !cells.contains(&Some(cell))) else {
            let order: Vec<_> = cells.into_iter().flatten().collect();
            return Some(if order.is_sorted() { Header::InOrder } else { Header::Reordered(order) });
        };
        // A row of data may hold a name or two as values, but hardly more names than other cells, and no number.
        let has_number =
            names.iter().any(|name| name.contains(char::is_numeric) && !name.contains(char::is_alphabetic));
        if has_number || 2 * cells[..named.len()].iter().flatten().count() <= named.len() {
            return None;
        }
        let moved = |(index, cell): (usize, &Option<usize>)| Some((index, cell.filter(|&cell| cell != index)?));
        let (index, cell) = cells.iter().enumerate().find_map(moved)?;
        Some(Header::Conflicting(format!(
            "the file's header has `{}` as column {}, and the schema as column {}. To follow the header, the schema \
             must have all its names, and it lacks that of the file's column {}",
            columns[index].name,
            cell + 1,
            index + 1,
            unknown + 1
        )))
    }
}

/// The lines above a header that have at most half of their cells filled, each with how many those are.
pub fn preamble(lines: &str, separator: &str, columns: &[Column]) -> Vec<(String, usize)> {
    let mut above = Vec::new();
    for line in lines.lines().map(|line| line.trim_start_matches('\u{feff}')) {
        let cells = cells_of(line, separator);
        let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
        match Header::of(&cells, columns) {
            Some(Header::InOrder | Header::Reordered(_)) => return above,
            _ if 2 * filled <= columns.len() => above.push((line.to_owned(), filled)),
            _ => break,
        }
    }
    Vec::new()
}

fn cells_of<'a>(line: &'a str, separator: &str) -> Vec<&'a str> {
    line.split(separator).map(|cell| cell.trim_ascii().trim_matches('"').trim_ascii()).collect()
}

/// A line may end with the separator, for which the schema then has a spare column.
pub fn named_cells<'a>(names: &'a [&'a str]) -> &'a [&'a str] {
    match names {
        [named @ .., ""] if named.len() >= 2 => named,
        _ => names,
    }
}
