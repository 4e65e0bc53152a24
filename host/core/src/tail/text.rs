//! Cuts a file's bytes into records of UTF-8. It keeps no state between reads, so a position in
//! the file is all that has to be stored.

use std::ops::Range;
use std::time::Duration;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Multiline;
use crate::chunk::{CHUNK_RECORDS_MAX, Packed};

/// Stands for bytes that the declared encoding does not have. It is never valid in UTF-8, so
/// parsers treat such a line as they treat bad UTF-8.
const UNDECODABLE: u8 = 0xff;

/// How a source's files are cut into records.
#[derive(Clone, Debug)]
pub struct TextRules {
    /// A byte order mark overrides it.
    pub encoding: &'static Encoding,
    pub multiline: Option<Multiline>,
    /// How long a multi-line record waits for more lines.
    pub multiline_timeout: Duration,
    pub record_bytes_max: usize,
}

impl Default for TextRules {
    fn default() -> Self {
        TextRules {
            encoding: UTF_8,
            multiline: None,
            multiline_timeout: Duration::from_secs(2),
            record_bytes_max: 1 << 20,
        }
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
            at += length;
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
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn records(rules: &TextRules, input: &[u8], more: More) -> Vec<String> {
        let lines = Cutter::new(rules, input).cut(input, more);
        lines.records.iter().map(|record| String::from_utf8_lossy(record).into_owned()).collect()
    }

    /// Each of `expected` is a record. Joined, they must come apart again.
    #[track_caller]
    fn check_joining(multiline: Multiline, expected: &[&str]) {
        let rules = TextRules { multiline: Some(multiline), ..TextRules::default() };
        let input = expected.join("\n") + "\n";
        assert_eq!(records(&rules, input.as_bytes(), More::NoMoreLines), expected);
        assert_eq!(records(&rules, input.as_bytes(), More::Anything), expected[..expected.len() - 1]);
    }

    #[test]
    fn a_last_line_waits_for_its_line_end() {
        let rules = TextRules::default();
        assert_eq!(records(&rules, b"\xef\xbb\xbfa\r\n\r\n\nb\nc", More::NoMoreLines), ["a", "b"]);
        assert_eq!(records(&rules, b"b\nc", More::Nothing), ["b", "c"]);
    }

    #[test]
    fn java_traces_join_their_log_line() {
        let trace = "12:00 ERROR failed\njava.lang.IllegalStateException: no\n\tat a.B.c(B.java:1)\n\
                     Caused by: java.io.IOException\n\t... 3 more";
        check_joining(
            Multiline::Java,
            &["12:00 INFO up", trace, "Exception in thread \"main\" a.B\n\tat x", "INFO: done"],
        );
    }

    #[test]
    fn python_tracebacks_join_their_log_line() {
        let trace = "ERROR:root:failed\nTraceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nKeyError: 'k'\n\n\
                     During handling of the above exception, another exception occurred:\n\n\
                     Traceback (most recent call last):\n  File \"a.py\", line 3\napp.Stop";
        check_joining(Multiline::Python, &["INFO:root:up\n  indented", "INFO:root:again", trace, "INFO:root:done"]);
    }

    #[test]
    fn a_start_pattern_opens_each_record() {
        check_joining(Multiline::start(r"^\d{4}-").unwrap(), &["stray", "2026-01 a\nb\n\nc", "2026-02 d"]);
        check_joining(Multiline::start("^[错警]").unwrap(), &["错 a\n是", "警 b"]);
    }

    #[test]
    fn joining_stops_at_the_size_limit_and_loses_nothing() {
        let rules = TextRules { multiline: Some(Multiline::Java), record_bytes_max: 5, ..TextRules::default() };
        assert_eq!(records(&rules, b"a\n b\n c\n d\n", More::Nothing), ["a\n b", " c\n d"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// U+010A and U+0A0D hold the bytes of line ends in UTF-16.
        #[test]
        fn records_do_not_depend_on_how_the_file_grows(text in "[a 深\u{10a}\u{a0d}\n]{0,60}", step in 1..9usize, form in 0..4, join: bool) {
            let crlf = text.replace('\n', "\r\n");
            let marked = format!("\u{feff}{crlf}");
            let input: Vec<u8> = match form {
                0 => text.clone().into_bytes(),
                1 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                2 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                _ => encoding_rs::GB18030.encode(&crlf).0.into_owned(),
            };
            let plain = TextRules { multiline: join.then_some(Multiline::Java), ..TextRules::default() };
            let rules = TextRules { encoding: if form == 3 { encoding_rs::GB18030 } else { UTF_8 }, ..plain.clone() };
            let (mut found, mut offset) = (Vec::new(), 0);
            for size in (0..input.len()).step_by(step).chain([input.len()]) {
                let more = if size == input.len() { More::Nothing } else { More::Anything };
                let lines = Cutter::new(&rules, &input).cut(&input[offset..size], more);
                found.extend(lines.records.iter().map(|record| String::from_utf8(record.to_vec()).unwrap()));
                offset += lines.consumed;
            }
            prop_assert_eq!(offset, input.len());
            prop_assert_eq!(found, records(&plain, text.as_bytes(), More::Nothing));
        }
    }
}
