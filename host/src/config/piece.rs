//! Parts of a `logBus.conf` line that remember their place.

use std::ops::Range;

use super::error::Problem;
use super::tree::{Entry, Node, Value};

/// A piece of the file's text.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl<'a> Piece<'a> {
    pub fn span(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn part(self, range: Range<usize>) -> Piece<'a> {
        let text = self.text[range.clone()].trim_start();
        Piece { text: text.trim_end(), start: self.start + range.end - text.len() }
    }

    pub fn split_once(self, is_separator: impl Fn(char) -> bool) -> Option<(Piece<'a>, Piece<'a>)> {
        let (at, separator) = self.text.char_indices().find(|&(_, character)| is_separator(character))?;
        Some((self.part(0..at), self.part(at + separator.len_utf8()..self.text.len())))
    }

    /// Splits outside of double quotes, and leaves out empty pieces.
    pub fn split(self, is_separator: impl Fn(char) -> bool) -> Vec<Piece<'a>> {
        let (mut pieces, mut from, mut is_quoted) = (Vec::new(), 0, false);
        for (at, character) in self.text.char_indices() {
            is_quoted ^= character == '"';
            if !is_quoted && is_separator(character) {
                pieces.push(self.part(from..at));
                from = at + character.len_utf8();
            }
        }
        pieces.push(self.part(from..self.text.len()));
        pieces.retain(|piece| !piece.text.is_empty());
        pieces
    }

    pub fn unquoted(self) -> &'a str {
        self.text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(self.text)
    }

    /// Without one pair of quotes around the whole of a list.
    pub fn as_list(self) -> Piece<'a> {
        let inside = self.unquoted();
        if inside.contains('"') || inside.len() == self.text.len() { self } else { self.part(1..1 + inside.len()) }
    }

    pub fn node(self, value: impl Into<serde_json::Value>) -> Node {
        Node { value: Value::Plain(value.into()), span: self.span() }
    }

    pub fn table<'k>(self, entries: impl IntoIterator<Item = (&'k str, Node)>) -> Node {
        let entry = |(key, node): (&str, Node)| Entry { key: key.to_owned(), key_span: node.span.clone(), node };
        Node { value: Value::Table(entries.into_iter().map(entry).collect()), span: self.span() }
    }

    pub fn problem(self, message: impl Into<String>, remedy: impl Into<String>) -> Problem {
        Problem::new(self.span(), message, remedy)
    }
}
