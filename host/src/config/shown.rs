//! The config as `show_conf` prints it: references unresolved, and other secrets starred out.

use serde_json::Value as Json;

use super::error::mask_secrets;
use super::tree::{Node, Value};

impl Node {
    /// As TOML, with one whole key on each line.
    pub fn show(&self, key: &str, lines: &mut Vec<String>) {
        let is_table = |node: &Node| matches!(node.value, Value::Table(_));
        match &self.value {
            Value::Table(entries) => {
                for entry in entries {
                    let is_bare = entry
                        .key
                        .chars()
                        .all(|character| character.is_ascii_alphanumeric() || "_-".contains(character));
                    let name = if is_bare { entry.key.clone() } else { Json::from(&*entry.key).to_string() };
                    entry.node.show(&if key.is_empty() { name } else { format!("{key}.{name}") }, lines);
                }
            }
            Value::List(items) if items.iter().any(is_table) => {
                items.iter().zip(1..).for_each(|(item, number)| item.show(&format!("{key}.{number}"), lines));
            }
            _ => lines.push(mask_secrets(&format!("{key} = {}", self.clone().into_json().unwrap_or_default()))),
        }
    }
}
