//! The contract's `clock`. The machine's zone database is used where there is one, since it gets
//! updates, and the built-in copy where there is none.

use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

/// The contract describes the fields.
#[derive(Debug, PartialEq)]
pub struct Span {
    pub start: i64,
    pub end: i64,
    pub offset_seconds: i32,
}

pub fn now_us() -> i64 {
    Timestamp::now().as_microsecond()
}

/// An empty name is the machine's own zone.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    if name.is_empty() {
        return Ok(TimeZone::system());
    }
    // A slim system image may have only some of the zones.
    TimeZone::get(name)
        .or_else(|_| TimeZoneDatabase::bundled().get(name))
        .map_err(|_| format!("there is no time zone {name:?}; use a name like Asia/Shanghai"))
}

pub fn machine_zone() -> Option<String> {
    TimeZone::system().iana_name().filter(|name| zone(name).is_ok()).map(str::to_owned)
}

pub fn span_at(name: &str, unix_seconds: i64) -> Result<Span, String> {
    let zone = zone(name)?;
    let at = Timestamp::from_second(unix_seconds).map_err(|_| "the time is out of range")?;
    // `preceding` leaves out a change at the very moment that it is given.
    let just_after = at.checked_add(SignedDuration::from_secs(1)).unwrap_or(at);
    Ok(Span {
        start: zone.preceding(just_after).next().map_or(i64::MIN, |change| change.timestamp().as_second()),
        end: zone.following(at).next().map_or(i64::MAX, |change| change.timestamp().as_second()),
        offset_seconds: zone.to_offset(at).seconds(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_starts_with_its_change_and_ends_before_the_next() {
        // Summer time in 2026: from 29 March to 25 October, at 01:00 UTC.
        let summer = || Ok(Span { start: 1_774_746_000, end: 1_792_890_000, offset_seconds: 7200 });
        assert_eq!(span_at("Europe/Berlin", 1_774_746_000), summer());
        assert_eq!(span_at("europe/berlin", 1_792_889_999), summer());
        assert_eq!(span_at("Europe/Berlin", 1_792_890_000).unwrap().offset_seconds, 3600);
        assert_eq!(span_at("UTC", 0), Ok(Span { start: i64::MIN, end: i64::MAX, offset_seconds: 0 }));
    }

    #[test]
    fn a_name_is_never_a_path() {
        assert!(span_at("../../../etc/localtime", 0).is_err());
    }
}
