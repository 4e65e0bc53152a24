//! Replaces the value of one field with `"***"`. All other bytes stay as they are.

use edgebus_record::members;
use edgebus_sdk::{Enricher, Output, Plugin, Record, Reject, SettingsError};
use serde::Deserialize;

/// The keys of the enricher's table in the config.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A key at the record's top level. The default is `email`.
    field: Option<String>,
}

pub struct Mask {
    field: String,
}

impl Plugin for Mask {
    type Settings = Settings;

    fn new(Settings { field }: Settings) -> Result<Self, SettingsError> {
        match field.as_deref().unwrap_or("email") {
            "" => Err(SettingsError::new("field", "name the field to mask")),
            field => Ok(Mask { field: field.to_owned() }),
        }
    }
}

impl Enricher for Mask {
    fn enrich(&mut self, record: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let (bytes, mut copied) = (record.bytes(), 0);
        output.push_with(|out| {
            for member in members(bytes).flatten().filter(|member| *member.key() == *self.field.as_bytes()) {
                out.extend_from_slice(&bytes[copied..member.value_range().start]);
                out.extend_from_slice(b"\"***\"");
                copied = member.value_range().end;
            }
            out.extend_from_slice(&bytes[copied..]);
        });
        Ok(())
    }
}

edgebus_sdk::export_enricher!(Mask);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, enrich};

    #[test]
    fn only_the_field_changes() {
        let mut mask: super::Mask = configure(r#"{"field":"ip"}"#).unwrap();
        assert_eq!(enrich(&mut mask, r#"{"ip":"192.0.2.7","n":1.50}"#).unwrap(), [r#"{"ip":"***","n":1.50}"#]);
    }
}
