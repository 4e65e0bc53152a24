//! The setting `partition`: which folder a record goes to.

use std::borrow::Cow;

use edgebus_record::{FieldPath, as_text};
use edgebus_sdk::SettingsError;
use edgebus_time::Zone;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::layout::Layout;

/// What Hive calls the partition of a null or empty value.
pub const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";
/// HDFS and MinIO refuse a longer name.
const FOLDER_BYTES_MAX: usize = 255;
/// Half of what S3 allows a key.
const PATH_BYTES_MAX: usize = 512;
const DAY_SECONDS: u64 = 86_400;

#[derive(Clone, Copy, PartialEq)]
enum TimePart {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    Minute,
    Second,
}

impl TimePart {
    fn push(self, time: DateTime, out: &mut Vec<u8>) {
        let (number, digits): (i16, u32) = match self {
            TimePart::Year => (time.year(), 4),
            TimePart::ShortYear => (time.year(), 2),
            TimePart::Month => (time.month().into(), 2),
            TimePart::Day => (time.day().into(), 2),
            TimePart::DayOfYear => (time.day_of_year(), 3),
            TimePart::Hour => (time.hour().into(), 2),
            TimePart::Minute => (time.minute().into(), 2),
            TimePart::Second => (time.second().into(), 2),
        };
        out.extend((0..digits).rev().map(|place| b'0' + (number / 10i16.pow(place) % 10) as u8));
    }

    /// A name for its column, and about how many seconds pass before it changes.
    fn unit(self) -> (&'static str, u64) {
        match self {
            TimePart::Year | TimePart::ShortYear => ("year", 365 * DAY_SECONDS),
            TimePart::Month => ("month", 30 * DAY_SECONDS),
            TimePart::Day | TimePart::DayOfYear => ("day", DAY_SECONDS),
            TimePart::Hour => ("hour", 3600),
            TimePart::Minute => ("minute", 60),
            TimePart::Second => ("second", 1),
        }
    }
}

enum Piece {
    Text(String),
    Time(TimePart),
    Field(FieldPath),
}

/// One level of the path.
pub struct Folder {
    /// What stands before the `=` of a Hive partition.
    pub key: Option<String>,
    pieces: Vec<Piece>,
}

impl Folder {
    fn new(template: &str, hostname: &str) -> Result<Folder, String> {
        if template.is_empty() || template.starts_with(['_', '.']) {
            return Err("a folder's name cannot be empty, or start with `_` or `.`, which engines skip".to_owned());
        }
        let keyed = template.split_once('=').filter(|(key, _)| !key.is_empty() && !key.contains('%'));
        let (mut rest, mut pieces) = (keyed.map_or(template, |(_, value)| value), Vec::new());
        while let Some((before, after)) = rest.split_once('%') {
            pieces.extend((!before.is_empty()).then(|| Piece::Text(before.to_owned())));
            rest = read_escape(after, hostname, &mut pieces)?;
        }
        pieces.extend((!rest.is_empty()).then(|| Piece::Text(rest.to_owned())));
        if pieces.is_empty() {
            return Err(format!("`{template}` has no value after its `=`"));
        }
        Ok(Folder { key: keyed.map(|(key, _)| key.to_owned()), pieces })
    }

    /// The table column that this level stands for. A fixed name without a key stands for none.
    pub fn column(&self) -> Option<String> {
        let last_variable = self.pieces.iter().rev().find_map(|piece| match piece {
            Piece::Text(_) => None,
            Piece::Time(part) => Some(part.unit().0),
            Piece::Field(field) => Some(field.name()),
        });
        self.key.as_deref().or(last_variable).map(str::to_owned)
    }
}

/// Reads what follows a `%`, and gives the rest.
fn read_escape<'a>(text: &'a str, hostname: &str, pieces: &mut Vec<Piece>) -> Result<&'a str, String> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        pieces.push(Piece::Field(FieldPath::new(name)?));
        return Ok(rest);
    }
    if let Some(rest) = text.strip_prefix("[localhost]") {
        pieces.push(Piece::Text(hostname.to_owned()));
        return Ok(rest);
    }
    let (mut letters, dash) = (text.chars(), || Piece::Text("-".to_owned()));
    match letters.next() {
        Some('Y') => pieces.push(Piece::Time(TimePart::Year)),
        Some('y') => pieces.push(Piece::Time(TimePart::ShortYear)),
        Some('m') => pieces.push(Piece::Time(TimePart::Month)),
        Some('d') => pieces.push(Piece::Time(TimePart::Day)),
        Some('j') => pieces.push(Piece::Time(TimePart::DayOfYear)),
        Some('H') => pieces.push(Piece::Time(TimePart::Hour)),
        Some('M') => pieces.push(Piece::Time(TimePart::Minute)),
        Some('S') => pieces.push(Piece::Time(TimePart::Second)),
        Some('F') => {
            let [year, month, day] = [TimePart::Year, TimePart::Month, TimePart::Day].map(Piece::Time);
            pieces.extend([year, dash(), month, dash(), day]);
        }
        Some('%') => pieces.push(Piece::Text("%".to_owned())),
        other => {
            return Err(format!(
                "`%{}` is not known; use %Y %y %m %d %j %F %H %M %S, %{{field}}, %[localhost] or %%",
                String::from_iter(other)
            ));
        }
    }
    Ok(letters.as_str())
}

pub struct Partitioner {
    pub folders: Vec<Folder>,
    /// About how many seconds one partition takes records for, if it depends on the time.
    pub period_seconds: Option<u64>,
    zone: Zone,
    path: Vec<u8>,
}

impl Partitioner {
    pub fn new(layout: &Layout) -> Result<Partitioner, SettingsError> {
        let templates = layout.partition.trim_start_matches('/').split_terminator('/');
        let folders: Result<Vec<_>, _> = templates.map(|template| Folder::new(template, &layout.hostname)).collect();
        let folders = folders.map_err(|why| SettingsError::new("partition", why))?;
        let periods = folders.iter().flat_map(|folder| &folder.pieces).filter_map(|piece| match piece {
            Piece::Time(part) => Some(part.unit().1),
            _ => None,
        });
        let (period_seconds, zone) = (periods.min(), Zone::new(layout.time_zone.as_deref())?);
        let mut partitioner = Partitioner { folders, period_seconds, zone, path: Vec::new() };
        partitioner.path(b"{}", 0).map_err(|why| SettingsError::new("partition", why))?;
        Ok(partitioner)
    }

    /// The record's folders, each with its slash.
    #[inline]
    pub fn path(&mut self, record: &[u8], time_us: i64) -> Result<&str, &'static str> {
        if self.folders.is_empty() {
            return Ok("");
        }
        let time = if self.period_seconds.is_some() { self.wall_time(time_us)? } else { DateTime::ZERO };
        let out = &mut self.path;
        out.clear();
        for folder in &self.folders {
            let start = out.len();
            if let Some(key) = &folder.key {
                push_escaped(out, key.as_bytes());
                out.push(b'=');
            }
            for piece in &folder.pieces {
                match piece {
                    Piece::Text(text) => push_escaped(out, text.as_bytes()),
                    Piece::Time(part) => part.push(time, out),
                    Piece::Field(field) => push_escaped(out, &value(field, record)),
                }
            }
            if out.len() - start > FOLDER_BYTES_MAX || out.len() >= PATH_BYTES_MAX {
                return Err("the partition is too long: a folder's name can have 255 bytes, and all together 512");
            }
            out.push(b'/');
        }
        str::from_utf8(out).or(Err("the partition is not UTF-8"))
    }

    fn wall_time(&mut self, time_us: i64) -> Result<DateTime, &'static str> {
        let seconds = time_us.div_euclid(1_000_000) + i64::from(self.zone.offset_at(time_us));
        let time = Timestamp::from_second(seconds).ok().map(|wall| Offset::UTC.to_datetime(wall));
        time.filter(|time| time.year() >= 0).ok_or("the event time is not in the years 0 to 9999")
    }
}

fn value<'a>(field: &FieldPath, record: &'a [u8]) -> Cow<'a, [u8]> {
    match field.value(record) {
        None | Some(b"null" | b"\"\"") => NO_VALUE.as_bytes().into(),
        Some(value) => as_text(value),
    }
}

/// As Hive escapes a partition's value. A leading `.` or `_` is escaped too, since it would hide the
/// folder or, as `..`, leave it.
fn push_escaped(out: &mut Vec<u8>, text: &[u8]) {
    // More than this is refused anyway.
    for &byte in text.iter().take(FOLDER_BYTES_MAX + 1) {
        // MinIO trims white space before it looks for `..`.
        let folder = || String::from_utf8_lossy(out.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
        let hides = matches!(byte, b'.' | b'_') && folder().trim_start().is_empty();
        if hides || (!byte.is_ascii_alphanumeric() && (byte.is_ascii_control() || b"\"#%'*/:=?\\{[]^".contains(&byte)))
        {
            out.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
        } else {
            out.push(byte);
        }
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;

    use super::*;
    use crate::layout::tests::layout;

    /// 2024-12-08T20:05:09Z.
    const TIME_US: i64 = 1_733_688_309_000_000;

    fn partitioner(template: &str, zone: &str) -> Result<Partitioner, SettingsError> {
        Partitioner::new(&layout(&format!("{{'partition':'{template}','time_zone':'{zone}'}}")))
    }

    #[test]
    fn a_template_gives_its_path() {
        for (template, zone, record, expected) in [
            ("", "UTC", "{}", ""),
            ("dt=%Y%m%d", "UTC", "{}", "dt=20241208/"),
            ("/dt=%F/h=%H/", "Asia/Shanghai", "{}", "dt=2024-12-09/h=04/"),
            ("%y/%j/%H:%M%S%%", "-05:30", "{}", "24/343/14%3A3509%25/"),
            ("a=%{a}/%[localhost]", "UTC", r#"{"properties":{"a":"x/y:z +é"}}"#, "a=x%2Fy%3Az +é/test-host/"),
            ("a=%{a}/b=%{b}", "UTC", r#"{"a":1.50,"b":null}"#, "a=1.50/b=__HIVE_DEFAULT_PARTITION__/"),
            ("%{a}/%{b}", "UTC", r#"{"a":"..","b":"_\u0000"}"#, "%2E./%5F%00/"),
            ("%{a}/%{b}", "UTC", r#"{"a":" ..","b":"\u3000."}"#, " %2E./\u{3000}%2E/"),
        ] {
            assert_eq!(partitioner(template, zone).unwrap().path(record.as_bytes(), TIME_US), Ok(expected));
        }
    }

    #[test]
    fn no_value_leaves_or_hides_its_folder() {
        let (mut partitioner, mut random) = (partitioner("%{a}", "UTC").unwrap(), fastrand::Rng::with_seed(1));
        let letters: Vec<char> = "./\\_%2Ee=\n\0a深".chars().collect();
        for _ in 0..5000 {
            let value: String = (0..random.usize(1..6)).map(|_| letters[random.usize(..letters.len())]).collect();
            let record = serde_json::json!({ "a": value }).to_string();
            let name = partitioner.path(record.as_bytes(), 0).unwrap().strip_suffix('/').unwrap();
            assert!(!name.contains(['/', '\\', '=', '\n', '\0']) && !name.starts_with(['.', '_']), "{name}");
            assert_eq!(percent_decode_str(name).decode_utf8().unwrap(), value);
        }
    }

    #[test]
    fn what_no_store_takes_is_refused() {
        let long = format!(r#"{{"a":"{}"}}"#, "深".repeat(5000));
        assert!(partitioner("a=%{a}", "UTC").unwrap().path(long.as_bytes(), 0).unwrap_err().contains("too long"));
        assert!(partitioner("%Y", "UTC").unwrap().path(b"{}", i64::MIN + 1).unwrap_err().contains("years"));
        for template in ["a//b", "../a", "_a=%Y", "%q", "%", "%{a", "%{}", "dt="] {
            assert_eq!(partitioner(template, "UTC").err().unwrap().key, "partition", "{template}");
        }
    }
}
