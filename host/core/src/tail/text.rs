//! Cuts a file's bytes into records of UTF-8. It keeps no state between reads, so a position in
//! the file is all that has to be stored.

use std::ops::Range;
use std::time::Duration;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Multiline;
use super::quotes::{self, Quotes};
use crate::chunk::{CHUNK_RECORDS_MAX, Packed};

/// Stands for bytes that the declared encoding does not have. It is never valid in UTF-8, so
/// parsers treat such a line as they treat bad UTF-8.
const UNDECODABLE: u8 = 0xff;

const MULTILINE_WAIT: Duration = Duration::from_secs(2);
/// Giving up on an open quote breaks a record that its writer has only half flushed.
const OPEN_QUOTE_WAIT: Duration = Duration::from_secs(30);

/// How a source's files are cut into records.
#[derive(Clone, Debug)]
pub struct TextRules {
    /// A byte order mark overrides it.
    pub encoding: &'static Encoding,
    pub multiline: Option<Multiline>,
    /// The text between fields that may be quoted, and then hold line ends. Never empty.
    pub quoted_separator: Option<String>,
    /// How long a multi-line record waits for more lines, if not for the usual time.
    pub multiline_timeout: Option<Duration>,
    pub record_bytes_max: usize,
}

impl Default for TextRules {
    fn default() -> Self {
        TextRules {
            encoding: UTF_8,
            multiline: None,
            quoted_separator: None,
            multiline_timeout: None,
            record_bytes_max: 1 << 20,
        }
    }
}

impl TextRules {
    pub(super) fn open_record_wait(&self) -> Duration {
        self.multiline_timeout.unwrap_or(if self.quoting().is_some() { OPEN_QUOTE_WAIT } else { MULTILINE_WAIT })
    }

    /// A source that says how its lines join goes by that alone.
    pub(super) fn quoting(&self) -> Option<&[u8]> {
        self.quoted_separator.as_deref().filter(|_| self.multiline.is_none()).map(str::as_bytes)
    }

    /// A whole record as UTF-8, and whether all of it could be decoded.
    pub fn decode(&self, bytes: &[u8]) -> (Vec<u8>, bool) {
        let mut text = Vec::new();
        let is_decoded = Cutter::new(self, bytes).decode(bytes, &mut text);
        (text, is_decoded)
    }
}

/// What may still follow the bytes at hand.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum More {
    Anything,
    /// The last whole line ends its record.
    NoMoreLines,
    /// The last line is whole even without a line end.
    Nothing,
}

#[derive(Default)]
pub struct Lines {
    pub records: Packed,
    /// Where each record starts in the input.
    pub starts: Vec<usize>,
    /// For the records that did not decode: their index, and their place in the input.
    pub undecoded: Vec<(usize, Range<usize>)>,
    /// How much of the input the records and the empty lines between them take.
    pub consumed: usize,
    /// What is left holds a whole line, of a multi-line record that may go on.
    pub holds_record: bool,
    /// What is left starts with a line that is too long.
    pub at_long_line: bool,
}

/// The rules with one file's encoding.
#[derive(Clone, Copy)]
pub struct Cutter<'a> {
    rules: &'a TextRules,
    encoding: &'static Encoding,
}

/// A record that is being joined.
struct Open {
    input: Range<usize>,
    /// Its end in the output, without the empty lines after it.
    output_end: usize,
    decoded: bool,
}

impl<'a> Cutter<'a> {
    pub fn new(rules: &'a TextRules, head: &[u8]) -> Cutter<'a> {
        Cutter { rules, encoding: Encoding::for_bom(head).map_or(rules.encoding, |(encoding, _)| encoding) }
    }

    /// The bytes of a code unit. Every position in the file is a multiple of it.
    pub fn unit_bytes(self) -> usize {
        self.unit(b'\n').1
    }

    /// An ASCII character in the file's encoding.
    fn unit(self, ascii: u8) -> ([u8; 2], usize) {
        match self.encoding {
            encoding if encoding == UTF_16BE => ([0, ascii], 2),
            encoding if encoding == UTF_16LE => ([ascii, 0], 2),
            _ => ([ascii, 0], 1),
        }
    }

    /// The end of the first line, its line feed included.
    pub fn line_end(self, input: &[u8]) -> Option<usize> {
        match self.unit(b'\n') {
            (_, 1) => memchr::memchr(b'\n', input).map(|at| at + 1),
            (feed, _) => input.as_chunks().0.iter().position(|unit| *unit == feed).map(|index| 2 * index + 2),
        }
    }

    /// The end of the last whole line.
    pub fn last_line_end(self, input: &[u8]) -> Option<usize> {
        let (feed, bytes) = self.unit(b'\n');
        input.chunks_exact(bytes).rposition(|unit| unit == &feed[..bytes]).map(|index| (index + 1) * bytes)
    }

    pub fn without_line_end(self, mut line: &[u8]) -> &[u8] {
        for ascii in [b'\n', b'\r'] {
            line = match (self.unit(ascii), line) {
                ((_, 1), [rest @ .., last]) if *last == ascii => rest,
                ((unit, 2), [rest @ .., first, second]) if [*first, *second] == unit => rest,
                _ => line,
            };
        }
        line
    }

    /// As UTF-8, each ending in a line feed.
    pub fn whole_lines(self, input: &[u8], starting_before: usize) -> Vec<u8> {
        let (mut lines, mut at) = (Vec::new(), 0);
        while let Some(length) = self.line_end(&input[at..]).filter(|_| at < starting_before) {
            self.decode(self.without_line_end(&input[at..at + length]), &mut lines);
            lines.push(b'\n');
            at += length;
        }
        lines
    }

    pub fn cut(self, input: &[u8], more: More) -> Lines {
        let mut lines = Lines::default();
        lines.records.data.reserve(input.len());
        let (mut at, mut open) = (0, None::<Open>);
        let ends_record = loop {
            if lines.starts.len() >= CHUNK_RECORDS_MAX {
                break false;
            }
            let whole =
                self.line_end(&input[at..]).or((more == More::Nothing && at < input.len()).then(|| input.len() - at));
            let line = self.without_line_end(&input[at..at + whole.unwrap_or(input.len() - at)]);
            if line.len() > self.rules.record_bytes_max {
                lines.at_long_line = true;
                break true;
            }
            let Some(length) = whole else { break more >= More::NoMoreLines };
            self.add_line(&mut lines, &mut open, line, at..at + length);
            let is_record = lines.starts.last() == Some(&at);
            at += length;
            if let Some(separator) = self.rules.quoting().filter(|_| is_record) {
                match self.join_quoted(&mut lines, separator, input, at, more) {
                    Ok(end) => at = end,
                    Err(start) => {
                        at = start;
                        break false;
                    }
                }
            }
        };
        match open {
            Some(open) if ends_record => lines.close(open, lines.records.data.len()),
            Some(open) => {
                lines.records.data.truncate(lines.records.ends.last().map_or(0, |&end| end as usize));
                (at, lines.holds_record) = (open.input.start, true);
            }
            None => {}
        }
        lines.consumed = at;
        lines
    }

    #[inline]
    fn add_line(self, lines: &mut Lines, open: &mut Option<Open>, line: &[u8], place: Range<usize>) {
        if open.is_some() {
            lines.records.data.push(b'\n');
        }
        let mut start = lines.records.data.len();
        let decoded = self.decode(line, &mut lines.records.data);
        if let (Some(record), Some(multiline)) = (open.as_mut(), &self.rules.multiline) {
            let (joined, text) = lines.records.data[lines.records.start(lines.starts.len())..]
                .split_at(start - lines.records.start(lines.starts.len()));
            let fits = place.start + line.len() - record.input.start <= self.rules.record_bytes_max;
            if fits && text.is_empty() {
                return;
            }
            if fits && multiline.continues(&joined[..joined.len() - 1], text) {
                (record.input.end, record.output_end) = (place.start + line.len(), lines.records.data.len());
                record.decoded &= decoded;
                return;
            }
        }
        if let Some(record) = open.take() {
            let next = record.output_end;
            lines.close(record, start);
            start = next;
        }
        if lines.records.data.len() > start {
            let record =
                Open { input: place.start..place.start + line.len(), output_end: lines.records.data.len(), decoded };
            match self.rules.multiline {
                Some(_) => *open = Some(record),
                None => lines.close(record, lines.records.data.len()),
            }
        }
    }

    /// If the last record leaves a quote open, adds the lines from `at` up to the one that closes
    /// it, and gives their end. If those are still to come, takes the record back and gives its start.
    #[inline]
    fn join_quoted(
        self,
        lines: &mut Lines,
        separator: &[u8],
        input: &[u8],
        mut at: usize,
        more: More,
    ) -> Result<usize, usize> {
        let index = lines.starts.len() - 1;
        let (first, start) = (lines.records.get(index), lines.starts[index]);
        if !quotes::may_stay_open(first, separator) || quotes::after_line(first, separator, false) == Quotes::Closed {
            return Ok(at);
        }
        let mut decoded = lines.undecoded.pop_if(|(undecoded, _)| *undecoded == index).is_none();
        // Where the record ends if its last quote turns out to be a stray one.
        let mut end = (at, lines.records.data.len(), decoded);
        loop {
            let whole = self.line_end(&input[at..]);
            let line = self.without_line_end(&input[at..at + whole.unwrap_or(input.len() - at)]);
            let is_due = more == More::Nothing || (more == More::NoMoreLines && !line.contains(&b'"'));
            if at + line.len() - start > self.rules.record_bytes_max
                || (whole.is_none() && is_due && !line.contains(&b'"'))
            {
                break;
            }
            if whole.is_none() && !is_due {
                lines.records.ends.pop();
                lines.starts.pop();
                lines.records.data.truncate(lines.records.start(index));
                lines.holds_record = more == More::Anything;
                return Err(start);
            }
            lines.records.data.push(b'\n');
            let from = lines.records.data.len();
            decoded &= self.decode(line, &mut lines.records.data);
            at += whole.unwrap_or(input.len() - at);
            let quotes = quotes::after_line(&lines.records.data[from..], separator, true);
            if matches!(quotes, Quotes::Closed | Quotes::Opened) {
                end = (at, lines.records.data.len(), decoded);
            }
            if matches!(quotes, Quotes::Closed | Quotes::Stray) {
                break;
            }
        }
        let (at, output_end, decoded) = end;
        lines.records.data.truncate(output_end);
        lines.records.ends[index] = output_end as u32;
        if !decoded {
            lines.undecoded.push((index, start..start + self.without_line_end(&input[start..at]).len()));
        }
        Ok(at)
    }

    /// Appends `line` as UTF-8, without a byte order mark. Says whether all of it could be decoded.
    #[inline]
    fn decode(self, mut line: &[u8], out: &mut Vec<u8>) -> bool {
        if self.encoding == UTF_8 {
            out.extend_from_slice(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line));
            return true;
        }
        let (mut decoder, mut decoded) = (self.encoding.new_decoder_with_bom_removal(), true);
        let mut block = [0; 1024];
        loop {
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(line, &mut block, true);
            out.extend_from_slice(&block[..written]);
            line = &line[read..];
            match result {
                DecoderResult::InputEmpty => return decoded,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    out.push(UNDECODABLE);
                    decoded = false;
                }
            }
        }
    }
}

impl Lines {
    /// Ends the record, and removes the line feeds between it and `next`.
    #[inline]
    fn close(&mut self, record: Open, next: usize) {
        if next > record.output_end {
            self.records.data.drain(record.output_end..next);
        }
        if !record.decoded {
            self.undecoded.push((self.starts.len(), record.input.clone()));
        }
        self.records.ends.push(record.output_end as u32);
        self.starts.push(record.input.start);
    }
}

#[cfg(test)]
mod tests;
