//! The `filter` enricher: keeps or drops records by their fields.

mod condition;

use edgebus_sdk::{Enricher, Output, Plugin, Record, Reject, SettingsError};
use serde::Deserialize;
use serde_json::Value;

use crate::condition::{Condition, one_or_many};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    keep: Option<Value>,
    drop: Option<Value>,
    #[serde(default)]
    when: When,
}

/// How many of the conditions have to hold.
#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum When {
    #[default]
    All,
    Any,
}

pub struct Filter {
    conditions: Vec<Condition>,
    when: When,
    keeps: bool,
}

impl Plugin for Filter {
    type Settings = Settings;

    fn new(Settings { keep, drop, when }: Settings) -> Result<Self, SettingsError> {
        let (key, conditions) = match (keep, drop) {
            (Some(conditions), None) => ("keep", one_or_many(conditions)),
            (None, Some(conditions)) => ("drop", one_or_many(conditions)),
            (Some(_), Some(_)) => {
                return Err(SettingsError::new("drop", "use one filter to `keep` and another to `drop`"));
            }
            (None, None) => {
                let example = r#"set `keep` or `drop`, like drop = { field = "level", equals = "debug" }"#;
                return Err(SettingsError::new("", example));
            }
        };
        if conditions.is_empty() {
            return Err(SettingsError::new(key, "list at least one condition"));
        }
        let conditions = conditions.into_iter().map(Condition::new).collect::<Result<_, _>>();
        Ok(Filter { conditions: conditions.map_err(|why| SettingsError::new(key, why))?, when, keeps: key == "keep" })
    }
}

impl Enricher for Filter {
    fn enrich(&mut self, record: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let mut results = self.conditions.iter_mut().map(|condition| condition.holds(record.bytes()));
        let is_met = match self.when {
            When::All => results.all(|holds| holds),
            When::Any => results.any(|holds| holds),
        };
        if is_met == self.keeps {
            output.push(record.bytes());
        }
        Ok(())
    }
}

edgebus_sdk::export_enricher!(Filter);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, enrich};

    use super::*;

    /// Single quotes stand for double quotes.
    fn filter(settings: &str) -> Result<Filter, SettingsError> {
        configure(&settings.replace('\'', "\""))
    }

    fn passes(settings: &str, record: &str) -> bool {
        let record = record.replace('\'', "\"");
        enrich(&mut filter(settings).unwrap(), &record).unwrap() == [record]
    }

    #[test]
    fn a_condition_tests_a_typed_value() {
        for (test, value, holds) in [
            ("'equals':'é'", r"'\u00e9'", true),
            ("'equals':'5'", "5", false),
            ("'equals':5", "'5'", false),
            ("'equals':5", "5.0", true),
            ("'equals':0.5", "5e-1", true),
            ("'equals':9007199254740993", "9007199254740992", false),
            ("'equals':[1,'x',false]", "false", true),
            ("'equals':true", "'true'", false),
            ("'matches':'^/health'", r"'\/healthz'", true),
            ("'matches':'^5..$'", "503", true),
            ("'matches':'.*'", "null", false),
            ("'exists':true", "''", true),
            ("'exists':false", "null", true),
        ] {
            let record = format!("{{'properties':{{'a':{value}}}}}");
            assert_eq!(passes(&format!("{{'keep':{{'field':'a',{test}}}}}"), &record), holds, "{test} {value}");
            assert_eq!(passes(&format!("{{'drop':{{'field':'a',{test}}}}}"), &record), !holds, "{test} {value}");
        }
    }

    #[test]
    fn all_conditions_must_hold_unless_any_is_enough() {
        let two = "[{'field':'a','equals':1},{'field':'b.c','exists':true}]";
        assert!(passes(&format!("{{'keep':{two}}}"), "{'a':1,'b':{'c':0}}"));
        assert!(!passes(&format!("{{'keep':{two}}}"), "{'a':1}"));
        assert!(passes(&format!("{{'keep':{two},'when':'any'}}"), "{'a':1}"));
        assert!(!passes(&format!("{{'keep':{two},'when':'any'}}"), "{}"));
    }

    #[test]
    fn a_mistake_in_the_settings_is_named() {
        for (settings, expected) in [
            ("{}", "set `keep` or `drop`"),
            ("{'drop':[]}", "at least one"),
            ("{'drop':'debug'}", "a condition like"),
            ("{'drop':{'field':'a'}}", "exactly one of"),
            ("{'drop':{'field':'a','equal':1}}", "unknown field `equal`"),
            ("{'drop':{'field':'a','equals':[]}}", "`equals` for `a` takes"),
            ("{'drop':{'field':'a','matches':'('}}", "unclosed group"),
        ] {
            let error = filter(settings).err().unwrap();
            assert!(error.message.contains(expected), "{error:?}");
        }
    }
}
