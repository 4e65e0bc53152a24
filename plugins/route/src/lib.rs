//! The `route` enricher. Several APPIDs read one source, and each keeps the records that a field
//! assigns to it.

use std::collections::BTreeMap;

use edgebus_record::{FieldPath, as_text};
use edgebus_sdk::{Enricher, Output, Plugin, Record, Reject, SettingsError, pipeline};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    field: String,
    /// From a value to its APPID.
    map: BTreeMap<String, String>,
    default: Option<String>,
}

pub struct Route {
    field: FieldPath,
    /// Whether each value is this APPID's, sorted by [`order`].
    is_own: Vec<(String, bool)>,
    is_default: Option<bool>,
}

/// Lengths settle most comparisons.
#[inline]
fn order(value: &[u8]) -> (usize, &[u8]) {
    (value.len(), value)
}

impl Plugin for Route {
    type Settings = Settings;

    fn new(Settings { field, map, default }: Settings) -> Result<Self, SettingsError> {
        let own = pipeline::appid();
        let mut is_own: Vec<_> = map.into_iter().map(|(value, appid)| (value, appid == own)).collect();
        is_own.sort_unstable_by(|one, other| order(one.0.as_bytes()).cmp(&order(other.0.as_bytes())));
        let field = FieldPath::new(&field).map_err(|why| SettingsError::new("field", why))?;
        Ok(Route { field, is_own, is_default: default.map(|appid| appid == own) })
    }
}

impl Enricher for Route {
    fn enrich(&mut self, record: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let value = self.field.value(record.bytes()).filter(|value| !value.starts_with(b"n"));
        let value = value.map(as_text);
        let mapped = value.as_deref().and_then(|value| {
            let index = self.is_own.binary_search_by(|(known, _)| order(known.as_bytes()).cmp(&order(value)));
            index.ok().map(|index| self.is_own[index].1)
        });
        if mapped.or(self.is_default).ok_or_else(|| self.unrouted(value.is_some()))? {
            output.push(record.bytes());
        }
        Ok(())
    }
}

impl Route {
    /// A reason goes to the log, so it never quotes the value.
    #[cold]
    fn unrouted(&self, has_value: bool) -> String {
        let field = self.field.name();
        match has_value {
            true => format!("the record's `{field}` is mapped to no APPID, and there is no default APPID"),
            false => format!("the record has no `{field}` to choose its APPID by, and there is no default APPID"),
        }
    }
}

edgebus_sdk::export_enricher!(Route);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, enrich};

    use super::*;

    /// Whether APPID `test` keeps the record. Single quotes stand for double quotes.
    fn keeps(default: &str, record: &str) -> Result<bool, String> {
        let settings =
            format!("{{'field':'#app_id','map':{{'a':'test','bb':'other','17':'test','true':'test'}}{default}}}");
        let record = record.replace('\'', "\"");
        Ok(enrich(&mut configure::<Route>(&settings.replace('\'', "\"")).unwrap(), &record)? == [record])
    }

    #[test]
    fn a_record_stays_only_in_the_appid_of_its_value() {
        for value in ["'a'", r"'\u0061'", "17", "'17'", "true"] {
            assert_eq!(keeps("", &format!("{{'x':1, '#app_id': {value}}}")), Ok(true));
        }
        assert_eq!(keeps("", "{'properties':{'#app_id':'a'}}"), Ok(true));
        assert_eq!(keeps(",'default':'test'", "{'#app_id':'bb'}"), Ok(false));
    }

    #[test]
    fn other_records_go_to_the_default_or_are_set_aside() {
        for record in ["{}", "{'#app_id':null}", "{'#app_id':'A'}", "{'#app_id':17.0}"] {
            assert_eq!(keeps(",'default':'test'", record), Ok(true));
            assert_eq!(keeps(",'default':'other'", record), Ok(false));
            assert!(keeps("", record).unwrap_err().contains("`#app_id`"));
        }
        assert!(!keeps("", "{'#app_id':'secret'}").unwrap_err().contains("secret"));
    }
}
