//! What a file's name says about its place among other files.

use std::cmp::Reverse;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

const SEPARATORS: [char; 3] = ['.', '-', '_'];

const ENDINGS: [&str; 8] = [".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".old", ".bak"];
const EPOCH_DIGITS: usize = 10;

pub fn without_gz(name: &str) -> &str {
    name.strip_suffix(".gz").unwrap_or(name)
}

/// The name up to its first dot, which a rotated file nearly always keeps.
pub fn stem(name: &str) -> &str {
    &name[..name.match_indices('.').map(|(at, _)| at).find(|&at| at > 0).unwrap_or(name.len())]
}

/// Whether `name` starts with the whole stem of `other`, as `app.bak` and `app-old.log` do for `app.log`.
pub fn shares_stem(name: &str, other: &str) -> bool {
    name.strip_prefix(stem(other)).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

/// The same for names that differ only in dates, numbers and what rotation adds.
pub fn series(name: &str) -> u64 {
    let name = without_endings(name);
    let unstamped = stamp(name).map_or(name.into(), |stamp| [&name[..stamp.start], &name[stamp.end..]].concat());
    let letters: String = unstamped.chars().filter(|c| !c.is_ascii_digit() && !SEPARATORS.contains(c)).collect();
    xxh3_64(letters.as_bytes())
}

/// Takes off what compressors and backups add.
fn without_endings(mut name: &str) -> &str {
    while let Some(shorter) =
        ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).filter(|rest| !rest.is_empty())
    {
        name = shorter;
    }
    name
}

/// The place of a date or an epoch time, with the time of day and the numbers that follow it.
fn stamp(name: &str) -> Option<Range<usize>> {
    let bytes = name.as_bytes();
    let is_epoch = |at: &usize| bytes[*at..].iter().take_while(|byte| byte.is_ascii_digit()).count() >= EPOCH_DIGITS;
    let start = Dated::of(name).map(|dated| dated.place.start).or_else(|| (0..bytes.len()).find(is_epoch))?;
    let mut end = start;
    loop {
        match bytes[end..] {
            [b'0'..=b'9', ..] | [b'-' | b'_' | b'.' | b':' | b'+' | b'T' | b' ', b'0'..=b'9', ..] => end += 1,
            [b'Z'] | [b'Z', b'.', ..] => return Some(start..end + 1),
            _ => return Some(start..end),
        }
    }
}

/// The names that rotation may have turned into this one: `app.log` for `app.log.2.gz`,
/// `app.log.old`, `app.log-20260314`, `app-2026-03-14T09-00-00.log` and `app.2.log`. Not for
/// `app-2.log`, which is as likely another worker's.
pub fn rotated_from(name: &str) -> Vec<String> {
    let (plain, mut names) = (without_endings(name), Vec::new());
    names.extend((plain != name).then(|| plain.to_owned()));
    names.extend(without_number(plain).map(str::to_owned));
    if let Some(stamp) = stamp(plain) {
        let (before, after) = (&plain[..stamp.start], &plain[stamp.end..]);
        let before = before.strip_suffix(SEPARATORS).unwrap_or(before);
        names.extend((!before.is_empty()).then(|| [before, after].concat()));
        // Tomcat adds an extension of its own.
        names.extend((before.contains('.') && !after.is_empty()).then(|| before.to_owned()));
    } else if let Some((before, extension)) = plain.rsplit_once('.') {
        names.extend(without_number(before).map(|before| format!("{before}.{extension}")));
    }
    names
}

/// Whether the name is like `app.2.log`, which some loggers rotate to and others give each process.
pub fn has_inner_number(name: &str) -> bool {
    let plain = without_endings(name);
    let is_numbered = |name| without_number(name).is_some();
    stamp(plain).is_none()
        && !is_numbered(plain)
        && plain.rsplit_once('.').is_some_and(|(before, _)| is_numbered(before))
}

/// Takes `.2` off the end.
fn without_number(name: &str) -> Option<&str> {
    let (before, number) = name.rsplit_once('.')?;
    (!before.is_empty() && !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(before)
}

/// A date in a name, with the hour and index that follow it: `2026-03-14-09_2`.
pub struct Dated {
    pub order: [u32; 4],
    place: Range<usize>,
}

impl Dated {
    pub fn of(name: &str) -> Option<Dated> {
        let name = without_gz(name);
        let bytes = name.as_bytes();
        let starts = (0..bytes.len()).filter(|&at| bytes[at] == b'2' && (at == 0 || !bytes[at - 1].is_ascii_digit()));
        let (start, (date, mut end)) = starts.filter_map(|start| Some((start, date_at(name, start)?))).next()?;
        let mut order = [date, 0, 0, 0];
        for number in &mut order[1..] {
            let from = end + usize::from(matches!(bytes.get(end), Some(b'-' | b'_' | b'.' | b'T')));
            let to = from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            // A last `.2` counts rotations, which may run either way.
            let is_rotation = to == bytes.len() && bytes.get(end) == Some(&b'.');
            let Some(value) = name[from..to].parse::<u32>().ok().filter(|_| !is_rotation) else {
                break;
            };
            (*number, end) = (value.saturating_add(1), to);
        }
        Some(Dated { order, place: start..end })
    }

    /// The same for the files that one writer opens one after another.
    pub fn chain(&self, name: &str) -> u64 {
        xxh3_64([&name[..self.place.start], "/", &without_gz(name)[self.place.end..]].concat().as_bytes())
    }
}

/// The date as `yyyymmdd`, and its end.
fn date_at(name: &str, mut at: usize) -> Option<(u32, usize)> {
    let mut date = 0;
    for (width, valid) in [(4, 2000..=2199), (2, 1..=12), (2, 1..=31)] {
        at += usize::from(width == 2 && name[at..].starts_with(SEPARATORS));
        let digits = name.get(at..at + width).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        date = date * 100 + digits.parse::<u32>().ok().filter(|number| valid.contains(number))?;
        at += width;
    }
    Some((date, at))
}

/// Sorts the files of a series, oldest first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Age {
    dated: [u32; 4],
    is_live: bool,
    modified_ns: i64,
    rotations: Reverse<u32>,
    last_number: u32,
}

impl Age {
    /// `rotated` says that the file is known to have left the name it was written under.
    pub fn of(name: &str, rotated: bool, modified_ns: i64) -> Age {
        let plain = without_endings(name);
        let dated = Dated::of(plain).map(|dated| dated.order);
        let last_number =
            plain.rsplit(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok()).unwrap_or(0);
        let numbered = without_number(plain).is_some();
        Age {
            dated: dated.unwrap_or([u32::MAX; 4]),
            is_live: !rotated && (dated.is_some() || (!numbered && plain == name)),
            modified_ns,
            rotations: Reverse(if numbered { last_number } else { 0 }),
            last_number,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_sorts_oldest_first() {
        let all: [&[&str]; 7] = [
            &["app-2026-03-14T09-00-00.000.log", "app-2026-03-14T10-00-00.000.log", "app.log"],
            &["app.log.old", "app.log"],
            &["log.2026-03-09_2", "log.2026-03-09_10", "log.2026-03-10_0"],
            &["a.log.2026-03-14-09", "a.log.2026-03-14-09_0", "a.log.2026-03-14-10"],
            &["app.log.10.gz", "app.log.2.gz", "app.log.1", "app.log"],
            &["app.log-20260313.gz", "app.log-20260314", "app.log"],
            &["part-2.log", "part-10.log"],
        ];
        for names in all {
            assert!(names.iter().all(|name| series(name) == series(names[0])), "{names:?}");
            assert!(names.is_sorted_by(|one, next| Age::of(one, false, 0) < Age::of(next, false, 0)), "{names:?}");
        }
    }

    #[test]
    fn a_rotated_name_leads_back_to_the_live_one() {
        let rotated = "app.log.1 app.log.2.gz app.log.gz app.log.1.xz app.log.old app.log.1.bak app.2.log app.log-20260314 \
                       app.log20260314 app.log.2026-03-14_09 app.log.2026-03-14.3 app.log.2026-03-14T10:00:00Z \
                       app.log-1798900000 app.log.2026-03-14.txt app-2026-03-14-2.log.gz app.2026-03-14.0.log \
                       app-2026-03-14T10-00-00.000.log app.2026-03-14_10-00-00_123456.log app20260314.log";
        for name in rotated.split_whitespace() {
            assert!(rotated_from(name).contains(&"app.log".to_owned()), "{name}");
        }
        for name in ["app-2.log", "app2.log", "app.log.tmp", "app.log", "app.log_2", "深2026.log"] {
            assert!(!rotated_from(name).contains(&"app.log".to_owned()), "{name}");
        }
    }

    #[test]
    fn a_chain_is_one_writers() {
        let chain = |name| Dated::of(name).unwrap().chain(name);
        assert_eq!(chain("w1.log.2026-03-14_9"), chain("w1.log.2026-03-15_0"));
        assert_ne!(chain("w1.log.2026-03-14"), chain("w2.log.2026-03-15"));
    }
}
