//! Which lines belong to the record before them.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

#[derive(Clone, Debug)]
pub enum Multiline {
    /// A record starts at each line that matches.
    Start(Regex),
    /// An exception and its stack trace join the log line before them.
    Java,
    /// A traceback, chained ones included, joins the log line before it.
    Python,
}

impl Multiline {
    /// `\d`, `\w` and `\s` are ASCII, as in Java and Go.
    pub fn start(pattern: &str) -> Result<Multiline, String> {
        let build = |unicode| {
            Regex::builder().syntax(syntax::Config::new().unicode(unicode).utf8(false)).build(pattern).map_err(Box::new)
        };
        // A class with characters outside ASCII needs Unicode mode.
        build(false).or_else(|_| build(true)).map(Multiline::Start).map_err(|error| match error.syntax_error() {
            Some(error) => error.to_string(),
            None => error.to_string(),
        })
    }

    /// `record` is the lines joined so far.
    pub(super) fn continues(&self, record: &[u8], line: &[u8]) -> bool {
        let indented = |line: &[u8]| matches!(line.first(), Some(b' ' | b'\t'));
        let opens_with = |openings: &[&str]| openings.iter().any(|opening| line.starts_with(opening.as_bytes()));
        match self {
            Multiline::Start(start) => !start.is_match(line),
            Multiline::Java => {
                indented(line) || opens_with(&["Caused by: ", "Suppressed: "]) || is_java_exception(line)
            }
            Multiline::Python => {
                let previous = record.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
                let in_traceback = || indented(previous) && memchr::memmem::rfind(record, b"  File \"").is_some();
                indented(line)
                    || opens_with(&["Traceback (most recent call last):", "During handling of the above exception"])
                    || opens_with(&["The above exception was the direct cause"])
                    || (class_name(line).is_some() && in_traceback())
            }
        }
    }
}

/// The dotted name that makes up `line`, or all of it before a colon.
fn class_name(line: &[u8]) -> Option<&[u8]> {
    let name = line.split(|&byte| byte == b':').next()?;
    let valid = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$<>".contains(byte);
    (name.first().is_some_and(|first| !first.is_ascii_digit()) && name.iter().all(valid)).then_some(name)
}

fn is_java_exception(line: &[u8]) -> bool {
    let thrown = |name: &[u8]| ["Exception", "Error", "Throwable"].iter().any(|end| name.ends_with(end.as_bytes()));
    class_name(line).is_some_and(|name| name.contains(&b'.') && thrown(name))
}
