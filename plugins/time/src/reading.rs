//! Reads a text in one format, and writes TE's.

use std::fmt;

use edgebus_sdk::clock;
use jiff::SignedDuration;
use jiff::civil::Date;

use crate::format::{EpochUnit, Format, Item, Part};
use crate::scan::{Cursor, MONTHS, WEEKDAYS};
use crate::{DAY_SECONDS, SECOND_US, Zone};

const EPOCH: Date = Date::constant(1970, 1, 1);
const DAY_US: i64 = DAY_SECONDS * SECOND_US;
/// The start of the year 10000.
const END_US: i64 = 253_402_300_800 * SECOND_US;

/// What the text of a time says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// Microseconds since 1970 on the writer's clock.
    pub wall_us: i64,
    /// The seconds by which that clock is ahead of UTC, if the text tells.
    pub offset: Option<i32>,
    pub has_fraction: bool,
}

impl Reading {
    /// Microseconds since 1970 UTC.
    #[inline]
    pub fn unix_us(&self, zone: &mut Zone) -> i64 {
        self.wall_us - i64::from(self.offset.unwrap_or_else(|| zone.offset_of_wall(self.wall_us))) * SECOND_US
    }
}

/// Why there is no time. It reads on from a subject, such as "the event time".
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unreadable {
    Missing,
    NoMatch,
    OtherFormat,
    UnknownSpelling,
    Ambiguous,
    OtherUnit,
    ZoneName,
    NoSuchTime,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Unreadable::Missing => "is missing",
            Unreadable::NoMatch => "is not found by `time_pattern`",
            Unreadable::OtherFormat => "does not fit `time_format`",
            Unreadable::UnknownSpelling => "is not a time in a known spelling; describe it with `time_format`",
            Unreadable::Ambiguous => {
                "does not show which number is the day, the month and the year; set `time_format`, such as \
                 dd/MM/yyyy HH:mm:ss or MM/dd/yyyy HH:mm:ss"
            }
            Unreadable::OtherUnit => {
                "is one time by `time_format` and another by its digits; leave `time_format` out, and each date is \
                 read by its digits"
            }
            Unreadable::ZoneName => {
                "has a zone's abbreviation, which can mean several zones; put it in `time_format` as plain text, \
                 and set `time_zone`"
            }
            Unreadable::NoSuchTime => "names a day or a time of day that does not exist",
        })
    }
}

impl Format {
    #[inline]
    pub fn read(&self, text: &[u8], zone: &mut Zone) -> Result<Reading, Unreadable> {
        let items = match self {
            Format::Epoch(unit) => return read_epoch(text, *unit).ok_or(Unreadable::OtherFormat),
            Format::Items(items) => items,
        };
        let (mut parts, mut cursor) = (Parts::default(), Cursor(text));
        let fits = items.iter().all(|&item| parts.read(item, &mut cursor).is_some());
        match fits && cursor.0.is_empty() {
            true => parts.reading(zone).ok_or(Unreadable::NoSuchTime),
            false if parts.has_zone_name => Err(Unreadable::ZoneName),
            false => Err(Unreadable::OtherFormat),
        }
    }
}

pub fn read_epoch(text: &[u8], unit: EpochUnit) -> Option<Reading> {
    let mut cursor = Cursor(text);
    let sign = cursor.sign().unwrap_or(1);
    let whole: i64 = str::from_utf8(cursor.take_while(u8::is_ascii_digit)).ok()?.parse().ok()?;
    let millionths = if cursor.take(b'.') { Some(cursor.fraction_us()?) } else { None };
    let unit_us = unit.nanoseconds() / 1000;
    let whole_us = if unit_us == 0 { whole / 1000 } else { whole.checked_mul(unit_us)? };
    let wall_us = whole_us.checked_add(i64::from(millionths.unwrap_or(0)) * unit_us / SECOND_US)?;
    let has_fraction = millionths.is_some() || unit != EpochUnit::Seconds;
    (cursor.0.is_empty() && wall_us < END_US).then_some(Reading {
        wall_us: i64::from(sign) * wall_us,
        offset: Some(0),
        has_fraction,
    })
}

#[derive(Default)]
struct Parts {
    year: Option<i32>,
    lacks_century: bool,
    month: i32,
    day: i32,
    day_of_year: Option<i32>,
    hour: i32,
    is_after_noon: Option<bool>,
    minute: i32,
    second: i32,
    fraction_us: Option<i32>,
    offset: Option<i32>,
    has_zone_name: bool,
}

impl Parts {
    #[inline(always)]
    fn read(&mut self, item: Item, cursor: &mut Cursor<'_>) -> Option<()> {
        match item {
            Item::Literal(byte) => cursor.take(byte).then_some(())?,
            Item::Spaces => cursor.take_spaces().then_some(())?,
            Item::Number(part, fewest, most) => self.set(part, cursor.number(fewest.into(), most.into())?),
            Item::MonthName => self.month = cursor.name(&MONTHS)?,
            Item::WeekdayName => _ = cursor.name(&WEEKDAYS)?,
            Item::Meridiem => self.is_after_noon = Some(cursor.meridiem()?),
            Item::OptionalFraction if !cursor.take(b'.') => {}
            Item::Fraction | Item::OptionalFraction => self.fraction_us = Some(cursor.fraction_us()?),
            Item::Offset => self.read_offset(cursor)?,
            Item::UsualClock if cursor.0.is_empty() => {}
            Item::UsualClock => self.read_usual_clock(cursor)?,
        }
        Some(())
    }

    #[inline(always)]
    fn set(&mut self, part: Part, value: i32) {
        match part {
            Part::Year => self.year = Some(value),
            Part::ShortYear => (self.year, self.lacks_century) = (Some(value), value < 100),
            Part::Month => self.month = value,
            Part::Day => self.day = value,
            Part::DayOfYear => self.day_of_year = Some(value),
            Part::HourFromOne if value == 24 => self.hour = 0,
            Part::Hour | Part::HourFromOne | Part::HalfDayHour => self.hour = value,
            Part::Minute => self.minute = value,
            Part::Second => self.second = value,
            Part::Millisecond => self.fraction_us = Some(value * 1000),
            Part::Weekday => {}
        }
    }

    fn read_offset(&mut self, cursor: &mut Cursor<'_>) -> Option<()> {
        let starts_with_letter = cursor.0.first()?.is_ascii_uppercase();
        self.offset = cursor.offset();
        self.has_zone_name = starts_with_letter && self.offset.is_none();
        self.offset.map(drop)
    }

    #[inline(always)]
    fn read_usual_clock(&mut self, cursor: &mut Cursor<'_>) -> Option<()> {
        cursor.take_while(|byte| matches!(byte, b' ' | b'T' | b't' | b':' | b',' | b'_'));
        self.hour = cursor.number(1, 2)?;
        cursor.take(b':').then_some(())?;
        self.minute = cursor.number(1, 2)?;
        if cursor.take(b':') {
            self.second = cursor.number(1, 2)?;
            if cursor.take(b'.') || cursor.take(b',') {
                self.fraction_us = Some(cursor.fraction_us()?);
            }
        }
        cursor.take_spaces();
        if matches!(cursor.0, [b'A' | b'a' | b'P' | b'p', b'M' | b'm', ..]) {
            self.is_after_noon = cursor.meridiem();
            cursor.take_spaces();
        }
        if !cursor.0.is_empty() {
            self.read_offset(cursor)?;
        }
        // Java and Go name the zone after its offset.
        if matches!(cursor.0, [b'[', .., b']'] | [b' ', b'A'..=b'Z', _, b'C' | b'T'] | [b' ', b'A'..=b'Z', _, _, b'T'])
        {
            cursor.0 = &[];
        }
        Some(())
    }

    #[inline(always)]
    fn reading(&self, zone: &mut Zone) -> Option<Reading> {
        match self.year {
            Some(year) if !self.lacks_century => self.in_year(year),
            _ => self.near_today(zone),
        }
    }

    fn near_today(&self, zone: &mut Zone) -> Option<Reading> {
        let now_us = clock::now_us();
        let this_year = i32::from(date_of(now_us)?.year());
        if let Some(year) = self.year {
            let earliest = this_year - 80;
            return self.in_year(earliest + (year - earliest).rem_euclid(100));
        }
        // The writer's clock or zone may be up to a day ahead. 29 February can be eight years back.
        let mut readings = (this_year - 8..=this_year + 1).rev().filter_map(|year| self.in_year(year));
        readings.find(|reading| reading.unix_us(zone) <= now_us + DAY_US)
    }

    fn in_year(&self, year: i32) -> Option<Reading> {
        let days = match self.day_of_year {
            None => days_since_epoch(year, self.month, self.day)?,
            Some(day) => {
                let days = days_since_epoch(year, 1, 1)? + i64::from(day) - 1;
                (day > 0 && days <= days_since_epoch(year, 12, 31)?).then_some(days)?
            }
        };
        let hour = match self.is_after_noon {
            Some(is_after_noon) if self.hour <= 12 => self.hour % 12 + 12 * i32::from(is_after_noon),
            Some(false) => return None,
            _ => self.hour,
        };
        // A leap second stays in its minute.
        let seconds = days * DAY_SECONDS + i64::from((hour * 60 + self.minute) * 60 + self.second.min(59));
        let wall_us = seconds * SECOND_US + i64::from(self.fraction_us.unwrap_or(0));
        (hour < 24 && self.minute < 60 && self.second <= 60).then_some(Reading {
            wall_us,
            offset: self.offset,
            has_fraction: self.fraction_us.is_some(),
        })
    }
}

#[inline]
fn days_since_epoch(year: i32, month: i32, day: i32) -> Option<i64> {
    Some(Date::new(year as i16, month as i8, day as i8).ok()?.duration_since(EPOCH).as_secs() / DAY_SECONDS)
}

#[inline]
fn date_of(wall_us: i64) -> Option<Date> {
    EPOCH.checked_add(SignedDuration::from_secs(wall_us.div_euclid(DAY_US) * DAY_SECONDS)).ok()
}

/// Appends `"yyyy-MM-dd HH:mm:ss"` with its quotes, and with `.SSS` if asked.
#[inline]
pub fn push_te_time(out: &mut Vec<u8>, wall_us: i64, with_fraction: bool) -> Result<(), Unreadable> {
    let date = date_of(wall_us).filter(|date| date.year() >= 0).ok_or(Unreadable::NoSuchTime)?;
    let (year, ms) = (date.year() as u32, (wall_us.rem_euclid(DAY_US) / 1000) as u32);
    let mut text = *b"\"0000-00-00 00:00:00.000\"";
    let mut put =
        |at: usize, pair: u32| [text[at], text[at + 1]] = [b'0' + (pair / 10) as u8, b'0' + (pair % 10) as u8];
    put(1, year / 100);
    put(3, year % 100);
    put(6, date.month() as u32);
    put(9, date.day() as u32);
    put(12, ms / 3_600_000);
    put(15, ms / 60_000 % 60);
    put(18, ms / 1000 % 60);
    put(21, ms / 10 % 100);
    text[23] = b'0' + (ms % 10) as u8;
    out.extend_from_slice(&text);
    if !with_fraction {
        out.truncate(out.len() - ".000\"".len());
        out.push(b'"');
    }
    Ok(())
}
