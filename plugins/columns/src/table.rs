//! Writes a line's cells as one record.

use std::ops::Range;

use edgebus_record::te::TopKey;
use edgebus_record::{Snippet, push_string, same_name};
use edgebus_sdk::{Output, Reject, SettingsError};
use edgebus_time::{EventTime, Reading, TimeSettings, Unreadable, offset_of_hours, push_te_time};
use serde_json::Value;

use crate::value::{is_placeholder, number_fault, push_number, truth};
use crate::{Column, Kind, Schema, Separator};

const ZONE_OFFSET: &str = "#zone_offset";
const SECOND_US: i64 = 1_000_000;

/// The place of a column's text.
pub type Cell = Range<usize>;

#[derive(Clone, Copy)]
pub struct TableSettings<'a> {
    pub schema: Option<&'a Schema>,
    pub list_separator: Option<&'a str>,
    pub time: TimeSettings<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum TimeSource {
    Nowhere,
    Column(usize),
    Pattern,
}

pub struct Table {
    columns: Vec<Column>,
    /// `"name":` for each column.
    keys: Vec<Snippet>,
    list_separator: Separator,
    time: EventTime,
    time_source: TimeSource,
    /// The indices of the columns `#time` and `#zone_offset`.
    te_time: Option<usize>,
    zone_offset: Option<usize>,
    /// Each column's place in the file at hand, if its header has reordered them.
    pub(crate) order: Vec<usize>,
}

/// What a line's dates have told so far.
#[derive(Default)]
struct Dates {
    /// From the line's own `#zone_offset`, which takes the place of the zone.
    own_offset: Option<i32>,
    /// The offset that the first converted date got.
    converted_to: Option<i32>,
    te_time: Option<Reading>,
    event: Option<Reading>,
}

#[inline]
pub fn utf8(line: &[u8]) -> Result<&str, Reject> {
    let fault = |at: usize| {
        format!("invalid UTF-8 at byte {} of the record; set the source's `encoding` to the file's own", at + 1)
    };
    // UTF-16 without a byte order mark.
    if let [_, 0, _, 0, ..] | [0, _, 0, ..] = line {
        return Err(fault(usize::from(line[0] != 0)).into());
    }
    let text = str::from_utf8(line).map_err(|error| fault(error.valid_up_to()))?;
    // Files that were joined keep their byte order marks.
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

impl Table {
    pub fn new(columns: Vec<Column>, settings: TableSettings<'_>) -> Result<Table, SettingsError> {
        check_names(&columns)
            .map_err(|why| SettingsError::new(settings.schema.map_or("pattern", |_| "schema"), why))?;
        let index = |name: &str| columns.iter().position(|column| column.name == name);
        let te_time = index("#time").filter(|&index| columns[index].kind == Kind::Date);
        let time_source = match settings.time.field {
            Some(name) => TimeSource::Column(
                index(name).ok_or_else(|| SettingsError::new("time_field", format!("there is no column `{name}`")))?,
            ),
            None if settings.time.pattern.is_some() => TimeSource::Pattern,
            None => te_time.map_or(TimeSource::Nowhere, TimeSource::Column),
        };
        if time_source == TimeSource::Nowhere {
            let has_dates = columns.iter().any(|column| column.kind == Kind::Date);
            EventTime::if_located(TimeSettings {
                format: settings.time.format.filter(|_| !has_dates),
                ..settings.time
            })?;
        }
        Ok(Table {
            keys: columns.iter().map(|column| Snippet::new(&format!("{}:", Value::from(&*column.name)))).collect(),
            list_separator: Separator::new("list_separator", settings.list_separator.unwrap_or(","))?,
            time: EventTime::new(settings.time)?,
            time_source,
            te_time,
            zone_offset: columns.iter().position(|column| column.name.eq_ignore_ascii_case(ZONE_OFFSET)),
            columns,
            order: Vec::new(),
        })
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Pushes the record for `line`. `cells` has a place in `text` for each column.
    #[inline]
    pub fn push(&mut self, line: &str, text: &str, cells: &[Cell], output: &mut Output) -> Result<(), Reject> {
        let (text, mut dates, mut written) = (text.as_bytes(), Dates::default(), Ok(()));
        output.push_with(|out| written = self.write(out, text, cells, &mut dates));
        written?;
        let reading = match (self.time_source, dates.event) {
            (TimeSource::Nowhere, _) => return Ok(()),
            (_, Some(reading)) => Ok(reading),
            (TimeSource::Column(index), None) => self.time.read(&text[cells[index].clone()]),
            (TimeSource::Pattern, None) => self.time.search(line),
        };
        self.time
            .stamp(reading.map(|reading| Reading { offset: reading.offset.or(dates.own_offset), ..reading }), output)
    }

    #[inline(never)]
    fn write(&mut self, out: &mut Vec<u8>, text: &[u8], cells: &[Cell], dates: &mut Dates) -> Result<(), Reject> {
        dates.own_offset = self.zone_offset.and_then(|index| offset_of_hours(&text[cells[index].clone()]));
        out.push(b'{');
        let mut has_zone_offset = false;
        for (index, cell) in cells.iter().enumerate() {
            let kind = self.columns[index].kind;
            let cell = if matches!(kind, Kind::String | Kind::List) { cell.clone() } else { trimmed(text, cell) };
            if cell.is_empty() {
                continue;
            }
            let (before, value) = (out.len(), &text[cell.clone()]);
            self.keys[index].push_to(out);
            match self.write_value(out, index, text, cell, dates) {
                Ok(()) => {
                    out.push(b',');
                    has_zone_offset |= self.zone_offset == Some(index);
                }
                Err(_) if is_placeholder(value) => out.truncate(before),
                Err(fault) => return Err(self.blame(index, value, fault)),
            }
        }
        if let Some(offset) = dates.converted_to.filter(|_| !has_zone_offset) {
            // TE applies it to `#time`, which summer time may set apart from another date.
            let zone = &mut self.time.zone;
            let te_time_us = dates.te_time.map(|time| time.unix_us(zone));
            push_zone_offset(out, te_time_us.map_or(offset, |time_us| zone.offset_at(time_us)));
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        Ok(())
    }

    /// Only a date's failure comes with a cause.
    #[inline(always)]
    fn write_value(
        &mut self,
        out: &mut Vec<u8>,
        index: usize,
        text: &[u8],
        cell: Cell,
        dates: &mut Dates,
    ) -> Result<(), Option<Unreadable>> {
        match self.columns[index].kind {
            Kind::String => push_string(out, text, cell),
            kind @ (Kind::Int | Kind::Float) => push_number(out, text, cell, kind == Kind::Int).ok_or(None)?,
            Kind::Bool if truth(&text[cell.clone()]).ok_or(None)? => out.extend_from_slice(b"true"),
            Kind::Bool => out.extend_from_slice(b"false"),
            Kind::Date => self.write_date(out, index, &text[cell], dates)?,
            Kind::List => self.write_list(out, text, cell),
        }
        Ok(())
    }

    #[inline(never)]
    fn write_date(
        &mut self,
        out: &mut Vec<u8>,
        index: usize,
        text: &[u8],
        dates: &mut Dates,
    ) -> Result<(), Unreadable> {
        let is_beside_event = ![TimeSource::Nowhere, TimeSource::Column(index)].contains(&self.time_source);
        let reading = if is_beside_event { self.time.read_other_date(text) } else { self.time.read_date(text) }?;
        let mut wall_us = reading.wall_us;
        if reading.offset.is_some() {
            let unix_us = reading.unix_us(&mut self.time.zone);
            let offset = dates.own_offset.unwrap_or_else(|| self.time.zone.offset_at(unix_us));
            dates.converted_to.get_or_insert(offset);
            wall_us = unix_us + i64::from(offset) * SECOND_US;
        }
        if self.te_time == Some(index) {
            dates.te_time = Some(reading);
        }
        if self.time_source == TimeSource::Column(index) {
            dates.event = Some(reading);
        }
        push_te_time(out, wall_us, reading.has_fraction)
    }

    fn write_list(&self, out: &mut Vec<u8>, text: &[u8], cell: Cell) {
        let mut mark = b'[';
        self.list_separator.split(&text[..cell.end], cell.start, |item| {
            out.push(std::mem::replace(&mut mark, b','));
            push_string(out, text, item);
        });
        out.push(b']');
    }

    /// A reason goes to the log, so it never quotes the value.
    #[cold]
    fn blame(&self, index: usize, value: &[u8], date_fault: Option<Unreadable>) -> Reject {
        let Column { name, kind } = &self.columns[index];
        let fault = match (date_fault, kind) {
            (Some(fault), _) => fault.to_string(),
            (None, Kind::Bool) => "is not a bool: true or false, yes or no, 1 or 0".to_owned(),
            (None, _) => number_fault(value, *kind == Kind::Int).to_owned(),
        };
        format!("column {}, `{name}`, {fault}", self.order.get(index).unwrap_or(&index) + 1).into()
    }
}

fn check_names(columns: &[Column]) -> Result<(), String> {
    for (index, Column { name, .. }) in columns.iter().enumerate() {
        if name == "properties" {
            return Err("`properties` holds a TE record's fields; give the column another name".to_owned());
        }
        let lower = name.to_ascii_lowercase();
        if *name != lower && name.starts_with('#') && TopKey::of(lower.as_bytes()).is_some() {
            return Err(format!("TE knows `{name}` only in lower case; write `{lower}`"));
        }
        if columns[..index].iter().any(|earlier| same_name(earlier.name.as_bytes(), name.as_bytes())) {
            return Err(format!("two columns are named `{name}`, letter case aside"));
        }
    }
    Ok(())
}

#[inline(always)]
fn trimmed(text: &[u8], cell: &Cell) -> Cell {
    if matches!(text[cell.clone()], [b'!'..=b'~', .., b'!'..=b'~']) {
        return cell.clone();
    }
    let rest = text[cell.clone()].trim_ascii_start();
    let start = cell.end - rest.len();
    start..start + rest.trim_ascii_end().len()
}

/// Hours, to four decimals.
fn push_zone_offset(out: &mut Vec<u8>, seconds: i32) {
    out.extend_from_slice(b"\"#zone_offset\":");
    if seconds < 0 {
        out.push(b'-');
    }
    let (hours, mut rest) = (seconds.unsigned_abs() / 3600, seconds.unsigned_abs() % 3600);
    if hours >= 10 {
        out.push(b'0' + (hours / 10) as u8);
    }
    out.push(b'0' + (hours % 10) as u8);
    if rest > 0 {
        out.push(b'.');
    }
    for _ in 0..4 {
        if rest == 0 {
            break;
        }
        out.push(b'0' + (rest / 360) as u8);
        rest = rest % 360 * 10;
    }
}
