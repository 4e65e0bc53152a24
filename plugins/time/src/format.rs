//! From the setting `time_format` to a list of items. Java's letters and strftime's share them.

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Year,
    /// Two digits, or four.
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    /// 1 to 24
    HourFromOne,
    /// 0 to 12
    HalfDayHour,
    Minute,
    Second,
    Millisecond,
    Weekday,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Literal(u8),
    Spaces,
    /// With its fewest and most digits.
    Number(Part, u8, u8),
    MonthName,
    WeekdayName,
    Meridiem,
    Fraction,
    /// A point and a fraction, or nothing.
    OptionalFraction,
    Offset,
    /// The time of day and the offset in their usual spellings, as far as they are there.
    UsualClock,
}

/// What a number of time since 1970 counts.
#[derive(Clone, Copy, PartialEq)]
pub enum EpochUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl EpochUnit {
    pub fn named(name: &str) -> Option<EpochUnit> {
        let units = [
            ("epoch", EpochUnit::Seconds),
            ("epochMillis", EpochUnit::Milliseconds),
            ("epochMacro", EpochUnit::Microseconds),
            ("epochMicro", EpochUnit::Microseconds),
            ("epochNano", EpochUnit::Nanoseconds),
        ];
        units.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, unit)| unit)
    }

    pub fn nanoseconds(self) -> i64 {
        [1_000_000_000, 1_000_000, 1000, 1][self as usize]
    }
}

pub enum Format {
    Epoch(EpochUnit),
    Items(Vec<Item>),
}

impl Format {
    pub fn new(text: &str) -> Result<Format, String> {
        let text = text.trim();
        if let Some(unit) = EpochUnit::named(if text == "%s" { "epoch" } else { text }) {
            return Ok(Format::Epoch(unit));
        }
        if text.eq_ignore_ascii_case("rfc3339") {
            return Ok(Format::Items([strftime("%F")?, vec![Item::UsualClock]].concat()));
        }
        let items = if text.contains('%') { strftime(text)? } else { java(text)? };
        check(&items)?;
        Ok(Format::Items(items))
    }
}

fn number(part: Part) -> Item {
    match part {
        Part::Year => Item::Number(part, 4, 4),
        Part::ShortYear => Item::Number(part, 2, 4),
        Part::DayOfYear | Part::Millisecond => Item::Number(part, 1, 3),
        Part::Weekday => Item::Number(part, 1, 1),
        _ => Item::Number(part, 1, 2),
    }
}

/// Numbers with nothing between them can only be told apart by their full widths.
fn push(items: &mut Vec<Item>, mut item: Item) {
    let fix_width = |item: &mut Item| {
        if let Item::Number(part, fewest, most) = item {
            *most = if *part == Part::ShortYear { 2 } else { *most };
            *fewest = *most;
        }
    };
    match (items.last_mut(), item) {
        (Some(Item::Spaces), Item::Spaces) => return,
        (Some(last @ Item::Number(..)), Item::Number(..) | Item::Fraction) => {
            fix_width(last);
            fix_width(&mut item);
        }
        _ => {}
    }
    items.push(item);
}

fn push_literal(items: &mut Vec<Item>, byte: u8) {
    push(items, if byte.is_ascii_whitespace() { Item::Spaces } else { Item::Literal(byte) });
}

fn java(format: &str) -> Result<Vec<Item>, String> {
    let (mut items, mut is_quoted) = (Vec::new(), false);
    for run in format.as_bytes().chunk_by(|one, next| one == next) {
        if run[0] == b'\'' {
            (0..run.len() / 2).for_each(|_| push_literal(&mut items, b'\''));
            is_quoted ^= run.len() % 2 == 1;
        } else if is_quoted || !run[0].is_ascii_alphabetic() {
            run.iter().for_each(|&byte| push_literal(&mut items, byte));
        } else {
            push(&mut items, java_letter(run[0], run.len())?);
        }
    }
    if is_quoted { Err("a ' is not closed; write '' for an apostrophe".to_owned()) } else { Ok(items) }
}

fn java_letter(letter: u8, count: usize) -> Result<Item, String> {
    Ok(match letter {
        b'y' if count <= 2 => number(Part::ShortYear),
        b'y' => number(Part::Year),
        b'M' | b'L' if count <= 2 => number(Part::Month),
        b'M' | b'L' => Item::MonthName,
        b'd' => number(Part::Day),
        b'D' => number(Part::DayOfYear),
        b'E' => Item::WeekdayName,
        b'u' if count <= 2 => Item::Number(Part::Weekday, 1, count as u8),
        b'a' => Item::Meridiem,
        b'H' => number(Part::Hour),
        b'k' => number(Part::HourFromOne),
        b'h' | b'K' => number(Part::HalfDayHour),
        b'm' => number(Part::Minute),
        b's' => number(Part::Second),
        b'S' if count <= 2 => number(Part::Millisecond),
        b'S' => Item::Fraction,
        b'z' | b'Z' | b'X' => Item::Offset,
        b'Y' | b'u' => return Err(format!("{} is not the calendar year; write yyyy", char::from(letter))),
        b'G' | b'w' | b'W' | b'F' => return Err(format!("the letter {} is not supported", char::from(letter))),
        _ => {
            return Err(format!(
                "the letter {0} has no meaning; put plain text in single quotes, as in '{0}'. A format is like \
                 yyyy-MM-dd HH:mm:ss or %Y-%m-%d %H:%M:%S, or is rfc3339, epoch, epochMillis, epochMacro or epochNano",
                char::from(letter)
            ));
        }
    })
}

pub fn strftime(format: &str) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    push_strftime(&mut items, format).map(|()| items)
}

fn push_strftime(items: &mut Vec<Item>, format: &str) -> Result<(), String> {
    let mut rest = format.as_bytes();
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        if byte != b'%' {
            push_literal(items, byte);
            continue;
        }
        // Padding and widths matter only for writing.
        let (flags, after) = rest.split_at(rest.iter().take_while(|byte| b"-_^:.0123456789".contains(byte)).count());
        let Some((&letter, after)) = after.split_first() else { return Err("a % has no letter after it".to_owned()) };
        rest = after;
        match letter {
            b'F' => push_strftime(items, "%Y-%m-%d")?,
            b'D' => push_strftime(items, "%m/%d/%y")?,
            b'T' => push_strftime(items, "%H:%M:%S")?,
            b'R' => push_strftime(items, "%H:%M")?,
            b'f' if flags.contains(&b'.') => push(items, Item::OptionalFraction),
            _ => push(items, strftime_letter(letter)?),
        }
    }
    Ok(())
}

fn strftime_letter(letter: u8) -> Result<Item, String> {
    Ok(match letter {
        b'Y' => number(Part::Year),
        b'y' => number(Part::ShortYear),
        b'm' => number(Part::Month),
        b'b' | b'B' | b'h' => Item::MonthName,
        b'd' | b'e' => number(Part::Day),
        b'j' => number(Part::DayOfYear),
        b'a' | b'A' => Item::WeekdayName,
        b'u' | b'w' => number(Part::Weekday),
        b'p' | b'P' => Item::Meridiem,
        b'H' | b'k' => number(Part::Hour),
        b'I' | b'l' => number(Part::HalfDayHour),
        b'M' => number(Part::Minute),
        b'S' => number(Part::Second),
        b'f' | b'L' | b'N' => Item::Fraction,
        b'z' | b'Z' => Item::Offset,
        b'n' | b't' => Item::Spaces,
        b'%' => Item::Literal(b'%'),
        b's' => return Err("%s must be the whole format".to_owned()),
        _ => return Err(format!("%{} is not supported", letter.escape_ascii())),
    })
}

/// Refuses the slips that would give wrong times in silence.
fn check(items: &[Item]) -> Result<(), &'static str> {
    let count = |part| items.iter().filter(|item| matches!(item, Item::Number(found, ..) if *found == part)).count();
    let months = count(Part::Month) + usize::from(items.contains(&Item::MonthName));
    if months > 1 || count(Part::Minute) > 1 {
        Err("it has the month or the minute twice; the month is MM or %m, and the minute mm or %M")
    } else if count(Part::Second) == 0 && (items.contains(&Item::Fraction) || count(Part::Millisecond) > 0) {
        Err("it has a fraction but no second; the second is ss or %S")
    } else if count(Part::DayOfYear) > 0 && months > 0 {
        Err("it has both a month and the day of the year; the day of the month is dd or %d")
    } else if count(Part::DayOfYear) == 0 && (months == 0 || count(Part::Day) == 0) {
        Err("it needs a month (MM or %m) and a day (dd or %d)")
    } else if count(Part::HalfDayHour) > 0 && !items.contains(&Item::Meridiem) {
        Err("a 12-hour clock needs AM or PM (a or %p); the 24-hour clock is HH or %H")
    } else {
        Ok(())
    }
}
