//! Reads a pattern as Java and Go do, where they differ from `regex-syntax`.

use std::ops::Range;

use regex_syntax::ParserBuilder;
use regex_syntax::ast::{self, AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetItem, ErrorKind, Span};
use regex_syntax::hir::Hir;

pub fn parse(pattern: &str) -> Result<Hir, String> {
    let explain = |(why, span): (String, Span)| {
        format!("bad pattern at character {}: {why}", pattern[..span.start.offset].chars().count() + 1)
    };
    let tree = ast::parse::Parser::new().parse(pattern);
    let tree =
        tree.map_err(|error| explain((describe(error.kind(), &pattern[error.span().start.offset..]), *error.span())))?;
    let mut rewritten = pattern.to_owned();
    for (place, replacement) in ast::visit(&tree, Replacements::default()).map_err(explain)?.into_iter().rev() {
        rewritten.replace_range(place, &replacement);
    }
    // Otherwise a closing `(.*)` would lose all but the first line of a multi-line record.
    ParserBuilder::new().dot_matches_new_line(true).build().parse(&rewritten).map_err(|error| match error {
        regex_syntax::Error::Translate(error) => format!("bad pattern: {}", error.kind()),
        regex_syntax::Error::Parse(error) => format!("bad pattern: {}", error.kind()),
        _ => "bad pattern".to_owned(),
    })
}

fn describe(fault: &ErrorKind, rest: &str) -> String {
    const LINEAR: &str = "are not supported, so that matching takes linear time";
    match fault {
        ErrorKind::UnsupportedLookAround => format!("lookahead and lookbehind {LINEAR}"),
        ErrorKind::UnsupportedBackreference => format!("backreferences {LINEAR}"),
        ErrorKind::FlagUnrecognized if rest.starts_with('>') => "atomic groups are not supported; use (?:".to_owned(),
        ErrorKind::EscapeUnrecognized if rest.starts_with("\\Q") => {
            "\\Q and \\E are not supported; put a backslash before each special character".to_owned()
        }
        ErrorKind::GroupNameInvalid => {
            "a group's name takes letters, digits and _; the group `time` fills the schema's column `#time`".to_owned()
        }
        ErrorKind::RepetitionCountDecimalEmpty | ErrorKind::RepetitionCountUnclosed => {
            format!("{fault}; write \\{{ for a brace")
        }
        _ => fault.to_string(),
    }
}

/// In the pattern's order.
#[derive(Default)]
struct Replacements(Vec<(Range<usize>, String)>);

impl Replacements {
    fn add(&mut self, span: &Span, replacement: &str) {
        self.0.push((span.start.offset..span.end.offset, replacement.to_owned()));
    }

    fn add_ascii_class(&mut self, class: &ClassPerl) {
        let name = match class.kind {
            ClassPerlKind::Digit => "digit",
            ClassPerlKind::Space => "space",
            ClassPerlKind::Word => "word",
        };
        self.add(&class.span, &format!("[[:{}{name}:]]", if class.negated { "^" } else { "" }));
    }
}

impl ast::Visitor for Replacements {
    type Output = Vec<(Range<usize>, String)>;
    type Err = (String, Span);

    fn finish(self) -> Result<Self::Output, Self::Err> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Self::Err> {
        match node {
            Ast::ClassPerl(class) => self.add_ascii_class(class),
            Ast::Assertion(assertion) => match assertion.kind {
                AssertionKind::WordBoundary => self.add(&assertion.span, r"(?-u:\b)"),
                AssertionKind::NotWordBoundary => self.add(&assertion.span, r"(?-u:\B)"),
                AssertionKind::WordBoundaryStartAngle => self.add(&assertion.span, "<"),
                AssertionKind::WordBoundaryEndAngle => self.add(&assertion.span, ">"),
                _ => {}
            },
            Ast::Repetition(outer) if matches!(*outer.ast, Ast::Repetition(_)) => {
                let why = "possessive quantifiers such as *+ are not supported; leave out the second quantifier";
                return Err((why.to_owned(), outer.op.span));
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        if let ClassSetItem::Perl(class) = item {
            self.add_ascii_class(class);
        }
        Ok(())
    }
}
