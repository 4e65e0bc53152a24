//! The labels whose values differ from record to record.

use std::io::Write;

use edgebus_record::push_string;
use edgebus_sdk::{Record, Reject, SettingsError, clock};
use edgebus_time::{EpochUnit, Zone, push_te_time};

pub enum Fact {
    File,
    Offset,
    /// The event time, in TE's spelling.
    Time(Zone),
    Epoch(EpochUnit),
}

impl Fact {
    pub fn event_time(format: Option<&str>, zone: Option<&str>) -> Result<Fact, SettingsError> {
        let zone = Zone::new(zone)?;
        let Some(format) = format else { return Ok(Fact::Time(zone)) };
        let choices = "use epoch, epochMillis, epochMacro or epochNano, or leave this out for yyyy-MM-dd HH:mm:ss.SSS";
        EpochUnit::named(format).map(Fact::Epoch).ok_or_else(|| SettingsError::new("time_format", choices))
    }

    /// Appends its value for `record`, as JSON.
    pub fn write(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> Result<(), Reject> {
        let time_us = || record.time_us().unwrap_or_else(clock::now_us);
        match self {
            Fact::File => push_string(out, record.origin().as_bytes(), 0..record.origin().len()),
            Fact::Offset => write!(out, "{}", record.offset())?,
            Fact::Epoch(EpochUnit::Nanoseconds) => match time_us() {
                0 => out.push(b'0'),
                time_us => write!(out, "{time_us}000")?,
            },
            Fact::Epoch(unit) => write!(out, "{}", time_us().div_euclid(unit.nanoseconds() / 1000))?,
            Fact::Time(zone) => {
                let time_us = time_us();
                let wall_us = time_us.saturating_add(i64::from(zone.offset_at(time_us)) * 1_000_000);
                push_te_time(out, wall_us, true).map_err(|fault| format!("the event time {fault}"))?;
            }
        }
        Ok(())
    }
}
