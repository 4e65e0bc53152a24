//! All that edgebus prints or logs passes through here, so that no secret gets out and no file name
//! or server's message can forge a line or drive a terminal.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::sync::{PoisonError, RwLock};

use anstyle::AnsiColor;

/// Replacing a shorter text would garble the output, and hide nothing that is hard to guess.
const SECRET_BYTES_MIN: usize = 4;
const EXCERPT_CHARS_MAX: usize = 4000;

/// Each secret and what is shown for it, longest first.
static SECRETS: RwLock<Vec<(String, String)>> = RwLock::new(Vec::new());

pub fn hide(secret: &str, shown: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    // It may also turn up in a record, in a quoted message, or as a setting whose case is ignored.
    let (json, debug) = (serde_json::Value::from(secret).to_string(), format!("{secret:?}"));
    for spelling in [secret, &json[1..json.len() - 1], &debug[1..debug.len() - 1], &secret.to_ascii_lowercase()] {
        if secret.len() >= SECRET_BYTES_MIN && !secrets.iter().any(|(known, _)| known == spelling) {
            secrets.push((spelling.to_owned(), shown.to_owned()));
        }
    }
    secrets.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
}

pub fn mask(mut text: &str) -> String {
    let (secrets, mut masked) = (SECRETS.read().unwrap_or_else(PoisonError::into_inner), String::new());
    while let Some(character) = text.chars().next() {
        let (taken, shown) = match secrets.iter().find(|(secret, _)| text.starts_with(secret)) {
            Some((secret, shown)) => (secret.len(), shown.as_str()),
            None => (character.len_utf8(), &text[..character.len_utf8()]),
        };
        masked += shown;
        text = &text[taken..];
    }
    masked
}

pub fn one_line(text: impl Display) -> String {
    let mut line = String::new();
    for character in mask(&text.to_string()).chars() {
        if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}

/// The start of a record. It is masked before it is cut, so that no half of a secret is left.
pub fn excerpt(bytes: &[u8]) -> String {
    let text = mask(&String::from_utf8_lossy(bytes));
    match text.char_indices().nth(EXCERPT_CHARS_MAX) {
        Some((end, _)) => format!("{}... ({} bytes in all)", &text[..end], bytes.len()),
        None => text,
    }
}

pub fn say(text: impl Display) {
    print(&(one_line(text) + "\n"));
}

/// For text that is masked already. A reader that has gone, as `head` does, ends the command.
pub fn print(text: &str) {
    if anstream::stdout().write_all(text.as_bytes()).is_err() {
        std::process::exit(141);
    }
}

/// Findings, one a line. As in LogBus, a line with a problem ends in `*` and is red.
#[derive(Default)]
pub struct Findings {
    pub problems: usize,
}

impl Findings {
    pub fn problem(&mut self, text: impl Display) {
        let red = AnsiColor::Red.on_default();
        print(&format!("{red}{} *{red:#}\n", one_line(text)));
        self.problems += 1;
    }

    pub fn add(&mut self, label: &str, finding: Result<String, String>) {
        match finding {
            // A pattern at its end would pass for the mark.
            Ok(text) if text.ends_with('*') => say(format_args!("{label:15} {text} ")),
            Ok(text) => say(format_args!("{label:15} {text}")),
            Err(text) => self.problem(format_args!("{label:15} {text}")),
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn size(bytes: u64) -> impl Display {
    indicatif::HumanBytes(bytes)
}

/// `1 file`, `2,000 files`.
pub fn count(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(amount), if amount == 1 { "" } else { "s" })
}

pub fn span(seconds: u64) -> impl Display {
    humantime::format_duration(std::time::Duration::from_secs(seconds))
}
