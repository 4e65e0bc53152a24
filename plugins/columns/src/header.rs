//! What a file's first lines say about the order of its columns.

use crate::Column;

#[derive(Default)]
pub enum Header {
    /// No line has a column's name.
    #[default]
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
        let header = lines.lines().find_map(|line| {
            let names = line.split(separator).map(|name| name.trim_ascii().trim_matches('"').trim_ascii());
            Header::of(&names.collect::<Vec<_>>(), columns)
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
        let cell_of = |(index, column): (usize, &Column)| match index < named.len() {
            true => named.iter().position(|name| column.is_called(name)),
            false => Some(index),
        };
        let cells: Vec<_> = columns.iter().enumerate().map(cell_of).collect();
        let Some(unknown) = (0..names.len()).find(|&cell| !cells.contains(&Some(cell))) else {
            let order: Vec<_> = cells.into_iter().flatten().collect();
            return Some(if order.is_sorted() { Header::InOrder } else { Header::Reordered(order) });
        };
        // A row of data may hold a name or two as values, but hardly more names than other cells, and no number.
        let has_number = names.iter().any(|name| name.starts_with(|first: char| first.is_ascii_digit()));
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

/// A line may end with the separator, for which the schema then has a spare column.
pub fn named_cells<'a>(names: &'a [&'a str]) -> &'a [&'a str] {
    match names {
        [named @ .., ""] if named.len() >= 2 => named,
        _ => names,
    }
}
