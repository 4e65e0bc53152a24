//! `${NAME}` and `${file:PATH}` in values. What they stand for is hidden from all output.

use std::ops::Range;
use std::path::Path;

use super::error::Problem;
use super::file::read_text;
use super::tree::{Node, Value};
use crate::output;

/// What LogBus's template has in place of the receiver's address.
const TEMPLATE_NAME: &str = "RECEIVER_URL";

impl Node {
    /// `is_app_table` says that the keys are APPIDs, which may be references too.
    pub fn resolve(&mut self, base: &Path, is_app_table: bool) -> Result<(), Problem> {
        match &mut self.value {
            Value::Plain(serde_json::Value::String(text)) => *text = resolve(text, base, &self.span)?,
            Value::Plain(_) => {}
            Value::List(items) => items.iter_mut().try_for_each(|item| item.resolve(base, false))?,
            Value::Table(entries) => {
                for entry in entries {
                    if is_app_table {
                        entry.key = resolve(&entry.key, base, &entry.key_span)?;
                    }
                    entry.node.resolve(base, entry.key == "app")?;
                }
            }
        }
        Ok(())
    }
}

pub fn resolve(mut text: &str, base: &Path, span: &Range<usize>) -> Result<String, Problem> {
    let mut resolved = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let reference = after.split_once('}').filter(|(name, _)| is_reference(name));
        match (before.strip_suffix('$'), reference) {
            (None, Some((name, rest))) => {
                let value =
                    look_up(name, base).map_err(|(message, remedy)| Problem::new(span.clone(), message, remedy))?;
                output::hide(&value, &format!("${{{name}}}"));
                (resolved, text) = (resolved + before + &value, rest);
            }
            (escaped, reference) => {
                (resolved, text) = (resolved + reference.and(escaped).unwrap_or(before) + "${", after)
            }
        }
    }
    Ok(resolved + text)
}

fn is_reference(name: &str) -> bool {
    let is_word = name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    name.starts_with("file:") || (is_word && name.starts_with(|first: char| !first.is_ascii_digit()))
}

/// An empty value is refused, since it would turn `${LOGS}/*` into the root folder.
fn look_up(name: &str, base: &Path) -> Result<String, (String, &'static str)> {
    if let Some(path) = name.strip_prefix("file:").map(|path| base.join(path)) {
        let text = read_text(&path).map_err(|error| (format!("cannot read {}: {error}", path.display()), ""))?;
        let value = Some(text.trim_end_matches(['\r', '\n']).to_owned()).filter(|value| !value.is_empty());
        return value.ok_or_else(|| (format!("{} is empty", path.display()), ""));
    }
    std::env::var(name).ok().or_else(|| in_env_file(name, base)).filter(|value| !value.is_empty()).ok_or_else(|| {
        match name {
            TEMPLATE_NAME => ("this is still the template's placeholder".to_owned(), "put in your receiver's address"),
            _ => (format!("the environment variable {name} is not set"), "set it, or write $${ for the text itself"),
        }
    })
}

/// systemd reads this file for the service, and a command needs the same values.
fn in_env_file(name: &str, base: &Path) -> Option<String> {
    let text = read_text(&base.join("edgebus.env")).ok()?;
    let value = text.lines().filter_map(|line| line.split_once('=')).rfind(|(key, _)| key.trim() == name)?.1.trim();
    let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(value).to_owned())
}
