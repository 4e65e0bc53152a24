//! Finds a record's event time, or falls back.

use edgebus_sdk::{Output, Reject, SettingsError, clock, pipeline};
use regex_lite::{CaptureLocations, Regex};
use serde::Deserialize;

use crate::format::Format;
use crate::spellings::{Spellings, epoch_unit};
use crate::{Reading, Unreadable, Zone};

/// What becomes of a record whose time is missing or unreadable.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    Now,
    /// It keeps the time that its source gave it, if any.
    Source,
    Reject,
}

/// The `time_*` settings.
#[derive(Clone, Copy, Default)]
pub struct TimeSettings<'a> {
    pub field: Option<&'a str>,
    pub pattern: Option<&'a str>,
    pub format: Option<&'a str>,
    pub zone: Option<&'a str>,
    pub fallback: Option<Fallback>,
}

pub struct EventTime {
    pub zone: Zone,
    pattern: Option<(Regex, CaptureLocations)>,
    format: Option<Format>,
    spellings: Spellings,
    fallback: Fallback,
}

impl EventTime {
    pub fn new(settings: TimeSettings<'_>) -> Result<EventTime, SettingsError> {
        if settings.field.is_some() && settings.pattern.is_some() {
            return Err(SettingsError::new("time_pattern", "set either `time_field` or `time_pattern`, not both"));
        }
        let pattern = settings.pattern.map(Regex::new).transpose();
        let pattern = pattern.map_err(|error| SettingsError::new("time_pattern", format!("bad pattern: {error}")))?;
        let format = settings.format.map(Format::new).transpose();
        Ok(EventTime {
            zone: Zone::new(settings.zone)?,
            pattern: pattern.map(|pattern| {
                let groups = pattern.capture_locations();
                (pattern, groups)
            }),
            format: format.map_err(|why| SettingsError::new("time_format", format!("bad time format: {why}")))?,
            spellings: Spellings::new(),
            fallback: settings.fallback.unwrap_or(Fallback::Now),
        })
    }

    /// For a parser that reads no other times. `None` if the settings name no place for this one.
    pub fn if_located(settings: TimeSettings<'_>) -> Result<Option<EventTime>, SettingsError> {
        if settings.field.is_some() || settings.pattern.is_some() {
            return EventTime::new(settings).map(Some);
        }
        let idle = [("time_format", settings.format.is_some()), ("time_fallback", settings.fallback.is_some())];
        if let Some((key, _)) = idle.iter().find(|(_, is_set)| *is_set) {
            return Err(SettingsError::new(
                key,
                "this has no effect without `time_field`, `time_pattern` or a date column",
            ));
        }
        settings.zone.map(|zone| Zone::new(Some(zone))).transpose().map(|_| None)
    }

    #[inline]
    pub fn read(&mut self, text: &[u8]) -> Result<Reading, Unreadable> {
        match (text.trim_ascii(), &self.format) {
            ([], _) => Err(Unreadable::Missing),
            // It would be a day in early 1970.
            (text, Some(Format::Epoch(unit)))
                if epoch_unit(text).is_some_and(|spelled| spelled.nanoseconds() > unit.nanoseconds()) =>
            {
                Err(Unreadable::OtherUnit)
            }
            (text, Some(format)) => format.read(text, &mut self.zone),
            (text, None) => self.spellings.read(text, &mut self.zone),
        }
    }

    /// As [`read`](Self::read), but one `time_format` need not fit all of a line's dates.
    #[inline]
    pub fn read_date(&mut self, text: &[u8]) -> Result<Reading, Unreadable> {
        self.read(text).or_else(|fault| match fault {
            Unreadable::OtherFormat => self.spellings.read(text.trim_ascii(), &mut self.zone).or(Err(fault)),
            _ => Err(fault),
        })
    }

    /// As [`read_date`](Self::read_date), for a date beside the event time. An epoch format takes any
    /// number, so it cannot tell whether it is meant for this one.
    pub fn read_other_date(&mut self, text: &[u8]) -> Result<Reading, Unreadable> {
        let reading = self.read_date(text)?;
        let is_epoch = matches!(self.format, Some(Format::Epoch(_)));
        match is_epoch.then(|| self.spellings.read(text.trim_ascii(), &mut self.zone)) {
            Some(Ok(spelled)) if spelled.wall_us != reading.wall_us => Err(Unreadable::OtherUnit),
            _ => Ok(reading),
        }
    }

    /// Reads what `time_pattern` finds.
    pub fn search(&mut self, line: &str) -> Result<Reading, Unreadable> {
        let (pattern, groups) = self.pattern.as_mut().ok_or(Unreadable::Missing)?;
        pattern.captures_read(groups, line).ok_or(Unreadable::NoMatch)?;
        let found =
            if groups.len() == 1 { groups.get(0) } else { (1..groups.len()).find_map(|index| groups.get(index)) };
        let (start, end) = found.ok_or(Unreadable::NoMatch)?;
        self.read(&line.as_bytes()[start..end])
    }

    /// Gives the record that was pushed last its time.
    #[inline]
    pub fn stamp(&mut self, reading: Result<Reading, Unreadable>, output: &mut Output) -> Result<(), Reject> {
        match reading {
            Ok(reading) => output.set_time_us(reading.unix_us(&mut self.zone)),
            Err(fault) => self.fall_back(fault, output)?,
        }
        Ok(())
    }

    #[cold]
    fn fall_back(&self, fault: Unreadable, output: &mut Output) -> Result<(), Reject> {
        let instead = match self.fallback {
            Fallback::Reject => return Err(format!("the event time {fault}").into()),
            Fallback::Source => "kept their source's time",
            Fallback::Now => {
                output.set_time_us(clock::now_us());
                "got the time of reading"
            }
        };
        pipeline::count(&format!("records {instead}, as their event time {fault}"), 1);
        Ok(())
    }
}
