use edgebus_sdk::testing::set_now_us;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::*;

fn reader(format: &str, zone: &str) -> Result<EventTime, String> {
    let settings =
        TimeSettings { format: (!format.is_empty()).then_some(format), zone: Some(zone), ..Default::default() };
    EventTime::new(settings).map_err(|error| error.message)
}

fn instant(reader: &mut EventTime, text: &str) -> Result<Timestamp, Unreadable> {
    Ok(Timestamp::from_microsecond(reader.read(text.as_bytes())?.unix_us(&mut reader.zone)).unwrap())
}

fn set_now(time: &str) {
    set_now_us(time.parse::<Timestamp>().unwrap().as_microsecond());
}

#[track_caller]
fn check(format: &str, zone: &str, text: &str, expected: &str) {
    assert_eq!(instant(&mut reader(format, zone).unwrap(), text), Ok(expected.parse().unwrap()), "{format}: {text}");
}

#[test]
fn the_usual_spellings_need_no_format() {
    set_now("2026-06-01T00:00Z");
    let mut reader = reader("", "UTC").unwrap();
    for text in [
        "2026-03-04 21:05:00",
        " 2026-03-04T21:05:00,000Z ",
        "2026-03-05T05:05:00.000000001+08:00[Asia/Shanghai]",
        "2026-03-04 21:05:00 +0000 UTC",
        "2026/3/4 21:05",
        "2026/3/4 9:05:00 PM",
        "2026.03.04 21:05:00",
        "2026年3月4日 21:05:00",
        "04/Mar/2026:16:05:00 -0500",
        "4-MAR-2026 21:05",
        "4 March 2026 21:05",
        "Wed, 04 Mar 2026 21:05:00 GMT",
        "Mar 4, 2026 9:05:00 pm",
        "Wed Mar  4 21:05:00 2026",
        "Wed Mar 04 21:05:00 UTC 2026",
        "Mar  4 21:05:00",
        "20260304210500",
        "20260304T210500Z",
        "1772658300",
        "1772658300.000",
        "1772658300000",
        "1772658300000000",
        "1772658300000000000",
    ] {
        assert_eq!(instant(&mut reader, text), Ok("2026-03-04T21:05Z".parse().unwrap()), "{text}");
    }
}

#[test]
fn what_would_take_a_guess_is_unreadable() {
    let mut reader = reader("", "UTC").unwrap();
    for (text, fault) in [
        ("01/02/2024", Unreadable::Ambiguous),
        ("13.02.2024 10:00", Unreadable::Ambiguous),
        ("24-02-01", Unreadable::Ambiguous),
        ("2026-03-04 21:05:00 CST", Unreadable::ZoneName),
        ("2026-02-29", Unreadable::NoSuchTime),
        ("2026-03-04 25:00", Unreadable::NoSuchTime),
        ("2026-03-04 21:05:00 later", Unreadable::UnknownSpelling),
        ("202603042105", Unreadable::UnknownSpelling),
        ("46085.88", Unreadable::UnknownSpelling),
        ("9999999999999999999", Unreadable::UnknownSpelling),
        ("", Unreadable::Missing),
    ] {
        assert_eq!(instant(&mut reader, text), Err(fault), "{text}");
    }
}

#[test]
fn javas_letters_give_what_simple_date_format_gives() {
    set_now("2027-01-02T00:00Z");
    for (format, text, expected) in [
        ("yyyy-MM-dd HH:mm:ss.S", "2026-03-14 09:00:00.5", "2026-03-14T09:00:00.005Z"),
        ("yyyyMMddHHmmssSSS", "20260314090000250", "2026-03-14T09:00:00.25Z"),
        ("yy-M-d", "46-3-4", "2046-03-04T00:00Z"),
        ("yy-M-d", "50-3-4", "1950-03-04T00:00Z"),
        ("yy-M-d", "2026-3-4", "2026-03-04T00:00Z"),
        ("yyyy-MM-dd hh:mm a", "2026-03-14 12:00 am", "2026-03-14T00:00Z"),
        ("yyyy-MM-dd KK:mm a", "2026-03-14 00:00 PM", "2026-03-14T12:00Z"),
        ("yyyy-MM-dd kk:mm", "2026-03-14 24:00", "2026-03-14T00:00Z"),
        ("yyyy DDD", "2026 073", "2026-03-14T00:00Z"),
        ("yyyy LLL d", "2026 Mar 14", "2026-03-14T00:00Z"),
        ("yyyy-MM-dd u", "2026-03-14 6", "2026-03-14T00:00Z"),
        ("yyyy-MM-dd Z", "2026-03-14 GMT+8:00", "2026-03-13T16:00Z"),
        ("yyyy-MM-dd XXX", "2026-03-14 Z", "2026-03-14T00:00Z"),
        ("yyyy-MM-dd''HH 'o''c'", "2026-03-14'09 o'c", "2026-03-14T09:00Z"),
        ("yyyy年M月d日", "2026年3月14日", "2026-03-14T00:00Z"),
    ] {
        check(format, "UTC", text, expected);
    }
}

#[test]
fn named_formats_and_fixed_zones() {
    check("rfc3339", "UTC", "2016-12-31t23:59:60.5z", "2016-12-31T23:59:59.5Z");
    check("yyyy-MM-dd HH:mm:ss.SSSSSS", "UTC", "2026-03-14 09:00:00.000250", "2026-03-14T09:00:00.00025Z");
    for (format, text) in [
        ("epoch", "1.5"),
        ("%s", "1.5"),
        ("epochMillis", "1500"),
        ("epochMacro", "1500000"),
        ("epochNano", "01500000999"),
    ] {
        check(format, "+08:00", text, "1970-01-01T00:00:01.5Z");
    }
    for zone in ["+08:00", "+0800", "GMT+08:00", "UTC+8", "asia/shanghai", "Etc/GMT-8"] {
        check("", zone, "2026-03-14 08:00", "2026-03-14T00:00Z");
    }
}

#[test]
fn a_format_that_would_misread_is_refused() {
    for (format, expected) in [
        ("YYYY-MM-dd", "write yyyy"),
        ("yyyy-MM-DD", "the day of the month is dd"),
        ("yyyy-mm-dd", "needs a month"),
        ("yyyy-MM-dd HH:MM", "twice"),
        ("yyyy-MM-dd hh:mm", "24-hour clock is HH"),
        ("yyyy-MM-dd HH:mm:SS", "the second is ss"),
        ("yyyy-MM-ddTHH", "as in 'T'"),
        ("yyyy-MM-dd'T", "not closed"),
        ("yyyy-ww", "the letter w is not supported"),
        ("%Y-%U", "%U is not supported"),
    ] {
        let message = reader(format, "UTC").err().unwrap();
        assert!(message.contains(expected), "{format}: {message}");
    }
}

#[test]
fn f37_a_skipped_or_repeated_time_gets_the_offset_from_before_the_change() {
    check("", "America/New_York", "2026-03-08 02:30", "2026-03-08T07:30Z");
    check("", "America/New_York", "2026-11-01 01:30", "2026-11-01T05:30Z");
}

#[test]
fn f38_a_date_without_a_year_is_not_in_the_future() {
    set_now("2027-01-01T00:00:05Z");
    check("MMM d HH:mm", "UTC", "Dec 31 23:59", "2026-12-31T23:59Z");
    check("MMM d HH:mm", "UTC", "Jan 1 00:00", "2027-01-01T00:00Z");
    check("MMM d HH:mm", "UTC", "Feb 29 00:00", "2024-02-29T00:00Z");
    set_now("2026-12-31T23:59:58Z");
    check("%m%d %R", "UTC", "0101 00:00", "2027-01-01T00:00Z");
}

#[test]
fn local_times_around_changes_resolve_as_in_jiff() {
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Casablanca"] {
        let (zone, mut reader) = (TimeZone::get(name).unwrap(), reader("", name).unwrap());
        for change in zone.following(Timestamp::UNIX_EPOCH).take(80) {
            for _ in 0..20 {
                let local = zone.to_datetime(change.timestamp()) + SignedDuration::from_mins(15 * random.i64(-9..9));
                assert_eq!(
                    instant(&mut reader, &local.to_string()),
                    Ok(zone.to_timestamp(local).unwrap()),
                    "{name} {local}"
                );
            }
        }
    }
}

#[test]
fn what_jiff_writes_is_read_back_and_written_as_jiff_would() {
    let mut random = fastrand::Rng::with_seed(1);
    for format in ["%F %T%.f %z", "%A %e %B %Y %I:%M:%S.%6f %p %:z", "%Y%j%H%M%S%3f%z", "%a, %-d.%-m.%Y %k:%M:%S%.f%z"]
    {
        let mut reader = reader(format, "UTC").unwrap();
        for _ in 0..2000 {
            let time = Timestamp::from_millisecond(random.i64(-9_000_000_000_000..99_000_000_000_000)).unwrap();
            let zone = jiff::tz::Offset::from_seconds(900 * random.i32(-48..56)).unwrap().to_time_zone();
            let text = time.to_zoned_datetime(zone).strftime(format).to_string();
            assert_eq!(instant(&mut reader, &text), Ok(time), "{format}: {text}");
            let mut written = Vec::new();
            push_te_time(&mut written, time.as_microsecond(), true).unwrap();
            assert_eq!(String::from_utf8(written).unwrap(), time.strftime("\"%F %T%.3f\"").to_string());
        }
    }
}
