//! The spellings that are read without a `time_format`. No text fits two of them in two ways.

use crate::format::{EpochUnit, Format, Item, strftime};
use crate::reading::read_epoch;
use crate::scan::Cursor;
use crate::{Reading, Unreadable, Zone};

/// Each may be followed by a time of day and an offset.
const DATES: [&str; 13] = [
    "%F",
    "%d/%b/%Y",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%Y%m%d",
    "%d-%b-%Y",
    "%d %b %Y",
    "%a, %d %b %Y",
    "%b %d, %Y",
    "%b %d %Y",
    "%a %b %d %Y",
    "%b %d",
];
const WHOLE_TIMES: [&str; 5] =
    ["%Y%m%d%H%M%S", "%Y%m%dT%H%M%S%.f", "%Y%m%dT%H%M%S%.f%z", "%a %b %d %T%.f %Y", "%a %b %d %T %z %Y"];

pub struct Spellings {
    /// The one that fitted last comes first.
    formats: Vec<Format>,
}

impl Spellings {
    pub fn new() -> Spellings {
        let items = |format| strftime(format).expect("the built-in formats are valid");
        let dates = DATES.iter().map(|date| [items(date), vec![Item::UsualClock]].concat());
        Spellings { formats: dates.chain(WHOLE_TIMES.iter().map(|time| items(time))).map(Format::Items).collect() }
    }

    #[inline]
    pub fn read(&mut self, text: &[u8], zone: &mut Zone) -> Result<Reading, Unreadable> {
        if let Some(unit) = epoch_unit(text) {
            return read_epoch(text, unit).ok_or(Unreadable::UnknownSpelling);
        }
        let mut fault = None;
        for index in 0..self.formats.len() {
            match self.formats[index].read(text, zone) {
                Ok(reading) => {
                    if index > 0 {
                        self.formats[..=index].rotate_right(1);
                    }
                    return Ok(reading);
                }
                Err(Unreadable::OtherFormat) => {}
                Err(other) => fault = Some(other),
            }
        }
        Err(fault.unwrap_or(if is_ambiguous(text) { Unreadable::Ambiguous } else { Unreadable::UnknownSpelling }))
    }
}

/// From 2001 to 2286, the number of digits tells the unit.
#[inline]
pub fn epoch_unit(text: &[u8]) -> Option<EpochUnit> {
    match Cursor(text).take_while(u8::is_ascii_digit).len() {
        10 => Some(EpochUnit::Seconds),
        13 => Some(EpochUnit::Milliseconds),
        16 => Some(EpochUnit::Microseconds),
        19 => Some(EpochUnit::Nanoseconds),
        _ => None,
    }
}

/// 13/02/2024 counts too, or a file would be read only on some days of the month.
fn is_ambiguous(text: &[u8]) -> bool {
    let mut cursor = Cursor(text);
    (0..2).all(|_| cursor.number(1, 2).is_some() && b"/-.".iter().any(|&mark| cursor.take(mark)))
}
