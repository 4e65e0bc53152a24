//! A mistake in the config, shown at its line.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::ConfigFile;

/// The Jaro-Winkler similarity from which a name is offered as what was meant.
const SIMILAR: f64 = 0.75;

pub const SECRET_WORDS: [&str; 3] = ["secret", "password", "token"];

#[derive(Debug)]
pub struct Problem {
    /// Empty if the fault is something that the file lacks.
    span: Range<usize>,
    message: String,
    remedy: String,
}

impl Problem {
    pub fn new(span: Range<usize>, message: impl Into<String>, remedy: impl Into<String>) -> Problem {
        Problem { span, message: message.into(), remedy: remedy.into() }
    }

    pub fn unknown<'a>(
        what: &str,
        name: &str,
        span: Range<usize>,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Problem {
        let known: Vec<_> = known.into_iter().collect();
        let similarity = |known: &str| strsim::jaro_winkler(&name.to_lowercase(), &known.to_lowercase());
        let nearest = known.iter().max_by(|one, other| similarity(one).total_cmp(&similarity(other)));
        let remedy = match nearest.filter(|nearest| similarity(nearest) >= SIMILAR) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("use one of: {}", known.join(", ")),
        };
        Problem::new(span, format!("unknown {what} `{name}`"), remedy)
    }
}

#[derive(Debug)]
pub struct ConfigError(String);

impl fmt::Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

impl ConfigFile {
    pub(super) fn locate(&self, Problem { span, message, remedy }: Problem) -> ConfigError {
        let path = self.path.display().to_string();
        if span == (0..0) {
            return ConfigError(format!("error: {message}\n --> {path}\n  = help: {remedy}"));
        }
        // Only the one line is shown, so no other line's secret can be.
        let at = self.text.floor_char_boundary(span.start);
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        let line = mask_secrets(self.text[start..].lines().next().unwrap_or_default());
        let within = |offset: usize| line.floor_char_boundary(offset - start);
        let snippet = Snippet::source(&line)
            .path(&path)
            .line_start(self.text[..start].matches('\n').count() + 1)
            .annotation(AnnotationKind::Primary.span(within(at)..within(span.end.max(at))));
        let mut group = Level::ERROR.primary_title(&message).element(snippet);
        if !remedy.is_empty() {
            group = group.element(Level::HELP.message(&remedy));
        }
        ConfigError(Renderer::plain().render(&[group]))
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
