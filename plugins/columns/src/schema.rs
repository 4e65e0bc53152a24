//! The setting `schema`: the columns' names and types.

use edgebus_record::same_name;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const EXAMPLE: &str = "\"#account_id string,#time date,level int\"";

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Kind {
    Float,
    Int,
    String,
    Date,
    List,
    Bool,
}

impl Kind {
    fn named(name: &str) -> Option<Kind> {
        Some(match name.to_ascii_lowercase().as_str() {
            "float" => Kind::Float,
            "int" => Kind::Int,
            "string" => Kind::String,
            "date" => Kind::Date,
            "list" => Kind::List,
            "bool" => Kind::Bool,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

impl Column {
    fn new(entry: &str) -> Result<Column, String> {
        let words: Vec<_> = entry.split_whitespace().collect();
        let [name @ .., kind] = &words[..] else {
            return Err("a column has no name; remove the extra comma".to_owned());
        };
        if name.is_empty() {
            return Err(format!("`{kind}` needs both a name and a type, as in {EXAMPLE}"));
        }
        if name.len() > 2 && Kind::named(name[1].trim_end_matches([';', '；', '、'])).is_some() {
            return Err(format!("`{}` looks like several columns; put commas between them", entry.trim()));
        }
        let name = name.join(" ");
        match Kind::named(kind) {
            Some(kind) => Ok(Column { name, kind }),
            None => Err(format!("column `{name}` has the type `{kind}`; use float, int, string, date, list or bool")),
        }
    }

    /// Whether a header or a group calls the column this. Those often lack TE's leading `#`.
    #[inline]
    pub fn is_called(&self, name: &str) -> bool {
        let (own, name) = (self.name.trim_start_matches('#'), name.trim_start_matches('#'));
        let plain = |name: &str| name.replace([' ', '-'], "_");
        own.len() == name.len() && same_name(plain(own).as_bytes(), plain(name).as_bytes())
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Schema(pub Vec<Column>);

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(setting: Value) -> Result<Schema, String> {
        let wrong_shape = || format!("expected columns like {EXAMPLE}, as one text or a list of texts");
        let mut columns = Vec::new();
        for text in setting.as_array().map_or(std::slice::from_ref(&setting), Vec::as_slice) {
            let text = text.as_str().ok_or_else(wrong_shape)?.trim().trim_end_matches([',', '，']);
            for entry in text.split_terminator([',', '，']) {
                columns.push(Column::new(entry)?);
            }
        }
        if columns.is_empty() { Err(wrong_shape()) } else { Ok(Schema(columns)) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_is_read_as_people_type_it() {
        let expected = [("#time", Kind::Date), ("first name", Kind::String), ("等级", Kind::Int)];
        let expected = expected.map(|(name, kind)| Column { name: name.to_owned(), kind });
        for setting in [
            json!("#time date,first name string,等级 int"),
            json!(" #time  DATE ，first name\tString,\n等级\u{3000}int, "),
            json!(["#time date", "first name string, 等级 int"]),
        ] {
            assert_eq!(Schema::try_from(setting).unwrap().0, expected);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (setting, expected) in [
            (json!("a int,b"), "`b` needs both a name and a type"),
            (json!("a long"), "column `a` has the type `long`"),
            (json!("a int b string"), "put commas between them"),
            (json!("a int; b string"), "put commas between them"),
            (json!("a int,,b int"), "extra comma"),
            (json!(""), "expected columns"),
            (json!({"a": "int"}), "expected columns"),
        ] {
            let message = Schema::try_from(setting).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
