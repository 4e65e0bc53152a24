//! Takes a record apart into the declared columns and the rest. A value that does not fit its
//! column's type stays with the rest, so nothing is lost.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Result};
use std::ops::Range;

use edgebus_columns::Kind;
use edgebus_record::{FieldPath, as_text, members};
use edgebus_time::{EventTime, TimeSettings};

use crate::layout::Layout;

pub enum Cell<'a> {
    Null,
    Bool(bool),
    /// Also a time, in microseconds since 1970 UTC.
    Int(i64),
    Float(f64),
    Text(Cow<'a, [u8]>),
    List(Vec<Option<String>>),
}

/// Where a member and its value are in the record.
type Place = (Range<usize>, Range<usize>);

pub struct Splitter {
    kinds: Vec<Kind>,
    by_name: BTreeMap<Vec<u8>, usize>,
    /// The columns whose names may lead into nested objects.
    dotted: Vec<(usize, FieldPath)>,
    time: EventTime,
    places: Vec<Option<Place>>,
    taken: Vec<Range<usize>>,
    rest: Vec<u8>,
    pub misfits: u64,
}

impl Splitter {
    pub fn new(layout: &Layout) -> Result<Splitter> {
        let time = EventTime::new(TimeSettings { zone: layout.time_zone.as_deref(), ..TimeSettings::default() });
        let names = layout.columns.iter().map(|column| column.name.as_str()).enumerate();
        let (dotted, plain): (Vec<_>, Vec<_>) = names.partition(|(_, name)| name.contains('.'));
        Ok(Splitter {
            kinds: layout.columns.iter().map(|column| column.kind).collect(),
            by_name: plain.into_iter().map(|(index, name)| (name.into(), index)).collect(),
            dotted: dotted.into_iter().filter_map(|(index, name)| Some((index, FieldPath::new(name).ok()?))).collect(),
            time: time.map_err(|error| io::Error::other(error.message))?,
            places: vec![None; layout.columns.len()],
            taken: Vec::new(),
            rest: Vec::new(),
            misfits: 0,
        })
    }

    /// Gives `put` a cell for each column in order, the extra one last.
    pub fn split(&mut self, record: &[u8], mut put: impl FnMut(usize, Cell<'_>)) {
        if let Some(properties) = self.locate(record, 0..record.len()) {
            self.locate(record, properties);
        }
        for (index, path) in &self.dotted {
            self.places[*index] = path.find(record).map(|field| (field.whole, field.value));
        }
        self.taken.clear();
        for (index, (place, &kind)) in self.places.iter_mut().zip(&self.kinds).enumerate() {
            let cell = place.take().and_then(|(whole, value)| {
                let cell = cell(kind, &record[value], &mut self.time);
                self.misfits += u64::from(cell.is_none());
                self.taken.extend(cell.is_some().then_some(whole));
                cell
            });
            put(index, cell.unwrap_or(Cell::Null));
        }
        self.gather_rest(record);
        let is_empty = members(&self.rest).next().is_none();
        put(self.kinds.len(), if is_empty { Cell::Null } else { Cell::Text(self.rest.as_slice().into()) });
    }

    /// Finds what `FieldPath` would, but for all columns in one pass. Gives the place of `properties`.
    fn locate(&mut self, record: &[u8], object: Range<usize>) -> Option<Range<usize>> {
        let place = |range: Range<usize>| object.start + range.start..object.start + range.end;
        let mut properties = None;
        for member in members(&record[object.clone()]).flatten() {
            let key = member.key();
            if let Some(&index) = self.by_name.get(&*key) {
                self.places[index].get_or_insert((place(member.range()), place(member.value_range())));
            }
            if *key == *b"properties" && member.value().starts_with(b"{") {
                properties.get_or_insert(place(member.value_range()));
            }
        }
        properties
    }

    fn gather_rest(&mut self, record: &[u8]) {
        self.taken.sort_unstable_by_key(|member| member.start);
        self.rest.clear();
        let mut at = 0;
        for member in &self.taken {
            // It lies inside one that is gone already.
            if member.start < at {
                continue;
            }
            self.rest.extend_from_slice(&record[at..member.start]);
            at = member.end;
            // One comma goes with it: the one behind it, or else the one before.
            if let [b',', after @ ..] = record[at..].trim_ascii_start() {
                at = record.len() - after.trim_ascii_start().len();
            } else if let [before @ .., b','] = self.rest.trim_ascii_end() {
                self.rest.truncate(before.len());
            }
        }
        self.rest.extend_from_slice(&record[at..]);
    }
}

fn cell<'a>(kind: Kind, value: &'a [u8], time: &mut EventTime) -> Option<Cell<'a>> {
    if value == b"null" {
        return Some(Cell::Null);
    }
    let content = as_text(value);
    Some(match kind {
        Kind::String => Cell::Text(content),
        Kind::Int => Cell::Int(parse(&content)?),
        Kind::Float => Cell::Float(parse(&content).filter(|number: &f64| number.is_finite())?),
        Kind::Bool => Cell::Bool(parse(&content)?),
        Kind::Date => Cell::Int(time.read(&content).ok()?.unix_us(&mut time.zone)),
        Kind::List => Cell::List(serde_json::from_slice(value).ok()?),
    })
}

fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
