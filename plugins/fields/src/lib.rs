//! The `fields` enricher: removes, masks and renames fields, in that order.

mod draft;
mod rename;

use std::collections::BTreeMap;

use edgebus_record::{FieldPath, same_name};
use edgebus_sdk::{Enricher, Output, Plugin, Record, Reject, SettingsError};
use serde::Deserialize;
use serde_json::Value;

use crate::draft::Draft;
use crate::rename::Rename;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    remove: Vec<String>,
    mask: Vec<String>,
    mask_with: Option<String>,
    rename: BTreeMap<String, String>,
}

pub struct Fields {
    remove: Vec<FieldPath>,
    mask: Vec<FieldPath>,
    /// As JSON.
    mask_with: String,
    renames: Vec<Rename>,
    draft: Draft,
}

impl Plugin for Fields {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        if settings.remove.is_empty() && settings.mask.is_empty() && settings.rename.is_empty() {
            return Err(SettingsError::new("", "set `remove`, `mask` or `rename`, like remove = [\"password\"]"));
        }
        let renames = settings.rename.iter().map(|(from, to)| Rename::new(from, to)).collect::<Result<Vec<_>, _>>();
        let renames = renames.map_err(|why| SettingsError::new("rename", why))?;
        for Rename { from, .. } in &renames {
            check_is_old_name("rename", from.name(), renames.iter().filter(|other| other.from.name() != from.name()))?;
        }
        let paths = |key: &str, names: &[String]| -> Result<Vec<_>, SettingsError> {
            let names = Vec::from_iter(names.iter().flat_map(|name| readings(name)));
            names.iter().try_for_each(|name| check_is_old_name(key, name, renames.iter()))?;
            names.iter().map(|name| FieldPath::new(name).map_err(|why| SettingsError::new(key, why))).collect()
        };
        Ok(Fields {
            remove: paths("remove", &settings.remove)?,
            mask: paths("mask", &settings.mask)?,
            mask_with: Value::from(settings.mask_with.as_deref().unwrap_or("***")).to_string(),
            renames,
            draft: Draft::default(),
        })
    }
}

/// The name as it is, and the names that it would list if its commas and spaces were not meant.
fn readings(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(name.split(',').map(str::trim).filter(move |part| !part.is_empty() && *part != name))
}

/// A secret that is masked by its new name would get through.
fn check_is_old_name<'a>(
    key: &str,
    name: &str,
    mut renames: impl Iterator<Item = &'a Rename>,
) -> Result<(), SettingsError> {
    let is = |one: &str, other: &str| same_name(one.as_bytes(), other.as_bytes());
    let last_key = name.rsplit('.').next().unwrap_or(name);
    let gives_name = |Rename { from, to, .. }: &&Rename| (is(to, name) || is(to, last_key)) && !is(from.name(), name);
    let Some(Rename { from, to, .. }) = renames.find(gives_name) else { return Ok(()) };
    let why = format!("`{to}` is the new name of `{}`; use the old name here, or a second enricher", from.name());
    Err(SettingsError::new(key, why))
}

impl Enricher for Fields {
    fn enrich(&mut self, record: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        let (draft, mut edits) = (&mut self.draft, Vec::new());
        draft.record.clear();
        draft.record.extend_from_slice(record.bytes().trim_ascii());
        let masks = self.mask.iter().map(|path| (path, Some(self.mask_with.as_bytes())));
        for (path, mask) in self.remove.iter().map(|path| (path, None)).chain(masks) {
            edits.clear();
            path.each(&draft.record, &mut |field| edits.push((mask.map_or(field.whole, |_| field.value), mask)));
            draft.apply(&edits);
        }
        self.renames.iter().for_each(|rename| rename.apply(draft));
        output.push(&draft.record);
        Ok(())
    }
}

edgebus_sdk::export_enricher!(Fields);

#[cfg(test)]
mod tests {
    use edgebus_sdk::testing::{configure, enrich};

    use super::*;

    /// Single quotes stand for double quotes.
    #[track_caller]
    fn check(settings: &str, record: &str, expected: &str) {
        let mut fields = configure::<Fields>(&settings.replace('\'', "\"")).unwrap();
        assert_eq!(enrich(&mut fields, record.replace('\'', "\"")), Ok(vec![expected.replace('\'', "\"")]));
    }

    #[test]
    fn every_spelling_of_a_field_is_removed() {
        let pw = "{'remove':['pw']}";
        check(pw, "{'a':1.10,'pw':1,'b':2}", "{'a':1.10,'b':2}");
        check(pw, r"{ 'pw':1 , 'PW':{} , 'a':1 , '\u0070w':[] }", "{ 'a':1  }");
        check(
            pw,
            "{'pw':1,'properties':{'pw':2},'Properties':{'Pw':3,'a':'pw'}}",
            "{'properties':{},'Properties':{'a':'pw'}}",
        );
        check(pw, "{'a':{'pw':1}}", "{'a':{'pw':1}}");
        check("{'remove':['пароль']}", "{'ПАРОЛЬ':1}", "{}");
    }

    #[test]
    fn every_spelling_of_a_field_is_masked() {
        check("{'mask':['properties.pw']}", "{'pw':1}", "{'pw':'***'}");
        check("{'mask':['a, b',' c']}", "{'a':1,'b':2,'c':3,'a, b':4}", "{'a':'***','b':'***','c':'***','a, b':'***'}");
        check("{'mask':['pw']}", "{'pw':1,'properties':{'PW':{'a':1}}}", "{'pw':'***','properties':{'PW':'***'}}");
        check(
            r"{'mask':['u.pw'],'mask_with':'\''}",
            "{'u':[{'pw':1},'{',[{'a':1,'pw':2}]],'u.pw':3,'U':{'pw':4}}",
            r"{'u':[{'pw':'\''},'{',[{'a':1,'pw':'\''}]],'u.pw':'\'','U':{'pw':'\''}}",
        );
    }

    #[test]
    fn a_rename_leaves_one_key_of_the_new_name() {
        let a_to_b = "{'rename':{'a':'b'}}";
        check(a_to_b, "{'x':0,'a':1.10,'y':0}", "{'x':0,'b':1.10,'y':0}");
        check(a_to_b, "{'B':0,'a':1,'b':2,'a':3}", "{'b':1}");
        check(a_to_b, "{'b':0}", "{'b':0}");
        check("{'rename':{'h.id':'hero_id'}}", "{'properties':{'h':{'id':1}}}", "{'properties':{'h':{'hero_id':1}}}");
        check("{'rename':{'Pw':'pw'},'mask':['pw']}", "{'Pw':1}", "{'pw':'***'}");
    }

    #[test]
    fn a_renamed_field_moves_to_where_te_wants_it() {
        let to_top = "{'rename':{'uid':'#account_id'}}";
        check(to_top, "{'#account_id':0,'properties':{'uid':1}}", "{'properties':{},'#account_id':1}");
        check(to_top, "{'uid':1,'a':2}", "{'#account_id':1,'a':2}");
        check("{'rename':{'#ip':'ip'}}", "{'#ip':1,'properties':{'ip':0}}", "{'properties':{'ip':1}}");
    }

    #[test]
    fn a_setting_that_uses_a_new_name_is_refused() {
        let key = |settings: &str| configure::<Fields>(&settings.replace('\'', "\"")).err().unwrap().key;
        assert_eq!(key("{'rename':{'pw':'secret'},'mask':['secret']}"), "mask");
        assert_eq!(key("{'rename':{'u.pw':'secret'},'remove':['u.secret']}"), "remove");
        assert_eq!(key("{'rename':{'a':'b','b':'a'}}"), "rename");
    }
}
