//! A mistake in the config, shown at its line.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::ConfigFile;
use super::shown::mask_secrets;

/// The Jaro-Winkler similarity from which a name is offered as what was meant.
const SIMILAR: f64 = 0.75;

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
