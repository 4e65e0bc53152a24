//! The config as `show_conf` and errors show it: references unresolved, and other secrets starred out.

use serde_json::Value as Json;

use super::tree::{Node, Value};

pub const SECRET_WORDS: [&str; 3] = ["secret", "password", "token"];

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

/// Stars out a URL's credentials and query, and the value of a key that sounds secret. Each byte
/// stays at its place.
pub fn mask_secrets(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let value = line.find('=').map_or(0, |equals| equals + 1);
    let mut secrets = Vec::new();
    let keyword = SECRET_WORDS.iter().filter_map(|word| lower.find(word)).min();
    secrets.extend(keyword.and_then(|at| Some(at + line[at..].find('=')? + 1..line.len())));
    let url = line.find("://").map(|scheme| scheme + "://".len());
    // Without a scheme, only a colon before it tells credentials from a pattern or a mail address.
    let credentials = line.rfind('@').map(|at| url.unwrap_or(value).min(at)..at);
    secrets.extend(credentials.filter(|place| url.is_some() || line[place.clone()].contains(':')));
    secrets.extend(url.and_then(|url| Some(url + line[url..].find('?')? + 1..line.len())));
    // A reference is no secret, and says where the value comes from.
    let references: Vec<_> =
        line.match_indices("${").filter_map(|(at, _)| Some(at..at + line[at..].find('}')? + 1)).collect();
    let is_secret =
        |at| secrets.iter().any(|secret| secret.contains(&at)) && !references.iter().any(|place| place.contains(&at));
    let mask = |(at, character): (usize, char)| match is_secret(at) && character != '"' {
        true => "*".repeat(character.len_utf8()),
        false => character.to_string(),
    };
    line.char_indices().map(mask).collect()
}
