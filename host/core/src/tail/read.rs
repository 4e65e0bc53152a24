//! Reading one chunk of a track.

use std::io;

use super::Tailer;
use super::content::{Content, Ending};
use super::text::{Cutter, Lines, More};
use super::track::Rest;
use crate::chunk::{CHUNK_BYTES, CHUNK_RECORDS_MAX, Chunk, GIANT_BYTES, Origin, Oversized, Raw, file_record_id};
use crate::clock::Tick;
use crate::store::state::{Generation, Mark, Progress, Span};

/// This many zeros in a row are no text: the hole that a writer without `O_APPEND` leaves after a
/// truncation, or space that it has reserved.
const HOLE: [u8; 8] = [0; 8];
/// A wide table's header is longer than the head, and a parser needs all of it.
const OPENING_BYTES_MAX: usize = 16 << 10;

/// Records from one file, and the file's position after them.
pub struct Reading {
    pub source: usize,
    pub raw: Raw,
    pub span: Span,
    pub step: Step,
}

/// How a track moves on when its reading is committed.
#[derive(Clone)]
pub struct Step {
    generation: Generation,
    progress: Progress,
    rest: Rest,
}

pub struct Inflating {
    pub generation: Generation,
    pub used_at: Tick,
    content: Content,
    opening: Vec<u8>,
}

/// The part of the content to read from.
#[derive(Clone, Copy)]
struct Window {
    from: u64,
    to: u64,
    in_long_line: bool,
    /// What may follow `to`.
    more: More,
}

/// What the start of a window holds.
struct Taken {
    lines: Lines,
    /// The length of a long line's part without its line end, and whether the line goes on.
    long_part: Option<(usize, bool)>,
    end: Mark,
    rest: Rest,
}

impl Tailer {
    /// The state to store with a reading.
    pub fn change_after(&self, step: &Step) -> crate::store::state::Change {
        let mut state = self.tracks[&step.generation].state();
        state.progress = step.progress.clone();
        crate::store::state::Change::File(step.generation, Box::new(state))
    }

    /// The reading is in the WAL.
    pub fn commit(&mut self, Step { generation, progress, rest }: Step) {
        let track = self.track_mut(generation);
        let before = track.progress();
        track.set_progress(progress);
        track.rest = rest;
        self.unsynced.entry(generation).or_default().get_or_insert(before);
    }

    /// Gives nothing if the track has no record now, or turns out to be lost.
    pub(super) fn read(&mut self, generation: Generation, more: More, now: Tick) -> io::Result<Option<Reading>> {
        let resumed = self.inflating.take_if(|inflating| inflating.generation == generation);
        let (mut content, opening) = match resumed {
            Some(Inflating { content, opening, .. }) => (content, opening),
            None => match self.content_of(generation)? {
                Some(mut content) => {
                    let opening = opening(&mut content)?;
                    (content, opening)
                }
                None => {
                    self.lose(generation, false);
                    return Ok(None);
                }
            },
        };
        self.handles.keep(generation, content.file(), now);
        let mut buffer = std::mem::take(&mut self.buffer);
        let reading = self.read_content(generation, &mut content, &opening, &mut buffer, more, now);
        if buffer.capacity() <= GIANT_BYTES {
            self.buffer = buffer;
        }
        if self.tracks[&generation].is_gzip() && matches!(reading, Ok(Some(_))) {
            self.inflating = Some(Inflating { generation, used_at: now, content, opening });
        }
        reading
    }

    fn read_content(
        &mut self,
        generation: Generation,
        content: &mut Content,
        opening: &[u8],
        buffer: &mut Vec<u8>,
        more: More,
        now: Tick,
    ) -> io::Result<Option<Reading>> {
        let (track, head) = (&self.tracks[&generation], &opening[..opening.len().min(Mark::BYTES)]);
        let (before, gzip) = (track.progress(), track.is_gzip());
        let source = usize::from(track.source.expect("only an active track gets a turn"));
        let rules = &self.sources[source].files.text;
        let redo = before.redo.first();
        let window = match redo {
            Some(redo) => Window { from: redo.from, to: redo.to, in_long_line: redo.in_long_line, more: More::Nothing },
            None => {
                let to = if gzip { u64::MAX } else { track.size.max(before.read.offset) };
                Window { from: before.read.offset, to, in_long_line: before.in_long_line, more }
            }
        };
        let (cutter, back) = (Cutter::new(rules, head), window.from.min(Mark::BYTES as u64) as usize);
        let taken = take(content, cutter, window, buffer)?;

        // Checked after the bytes are read, so that a truncation in between cannot slip through.
        let mark_holds = match redo {
            None => buffer.get(..back).is_some_and(|bytes| Mark::new(window.from, bytes) == before.read),
            Some(_) => gzip || content.has(before.read)?,
        };
        let head_holds =
            head.get(..before.head.offset as usize).is_some_and(|known| Mark::of_head(known) == before.head);
        let later_marks = [track.mark_ahead(), if back < Mark::BYTES { Mark::of_head(head) } else { Mark::default() }];
        if !mark_holds || !head_holds || !(gzip || (content.has(later_marks[0])? && content.has(later_marks[1])?)) {
            self.lose(generation, true);
            return Ok(None);
        }

        let (mut progress, mut rest) = (before.clone(), taken.rest);
        let in_long_line = taken.long_part.map_or(window.in_long_line, |(_, continues)| continues);
        if redo.is_some() {
            (progress.redo[0].from, progress.redo[0].in_long_line) = (taken.end.offset, in_long_line);
            if std::mem::replace(&mut rest, Rest::Unread) != Rest::Unread {
                progress.redo.remove(0);
            }
        } else if taken.end.offset > window.from {
            (progress.read, progress.in_long_line) = (taken.end, in_long_line);
            progress.head = Mark::of_head(&head[..head.len().min(taken.end.offset.try_into().unwrap_or(usize::MAX))]);
            if track.history().home.is_none() {
                progress.since_ns = progress.since_ns.max(track.modified_ns);
            }
        }
        if let Some((_, ending)) = content.ending().filter(|_| rest != Rest::Unread) {
            (progress.drained_size, rest) = (Some(track.size), Rest::Nothing);
            let (location, offset) = (&track.location, taken.end.offset);
            match ending {
                Ending::Complete => {}
                Ending::Cut => self
                    .warnings
                    .alarm(now, format!("{location} is cut short; read up to offset {offset}, until it grows")),
                Ending::Corrupt(why) => self
                    .warnings
                    .alarm(now, format!("{location} is corrupt ({why}); anything after offset {offset} is lost")),
            }
        }
        if progress == before {
            let track = self.track_mut(generation);
            if std::mem::replace(&mut track.rest, rest) == rest {
                // Another read would give the same. The file has shrunk, which a survey will show.
                track.cleared = false;
                self.flagged.insert(generation);
            }
            return Ok(None);
        }

        let (input, from) = (&buffer[back..], window.from);
        let Lines { records, starts, undecoded, .. } = taken.lines;
        let offsets: Vec<_> = starts.iter().map(|&start| from + start as u64).collect();
        let ids =
            records.iter().zip(&offsets).map(|(record, &offset)| file_record_id(generation, offset, record)).collect();
        let origin = Origin {
            source: self.sources[source].files.name.clone(),
            name: track.location.to_string(),
            generation: Some(generation),
        };
        let long_line = taken.long_part.map(|(length, continues)| Oversized {
            id: file_record_id(generation, from, &input[..length]),
            offset: from,
            bytes: input[..length].to_vec(),
            continues,
            context: None,
            event_time_us: None,
            record_bytes_max: rules.record_bytes_max,
        });
        let undecoded = undecoded.into_iter().map(|(index, place)| (offsets[index], input[place].to_vec())).collect();
        Ok(Some(Reading {
            source,
            // A long line goes to dead letters, so the WAL has none of it to lose.
            span: Span { generation, from, to: if long_line.is_some() { from } else { taken.end.offset } },
            raw: Raw {
                chunk: Chunk {
                    origin,
                    records,
                    offsets,
                    ids,
                    file_start: cutter.whole_lines(opening, Mark::BYTES),
                    ..Chunk::default()
                },
                undecoded,
                oversized: Vec::from_iter(long_line),
            },
            step: Step { generation, progress, rest },
        }))
    }
}

/// The content's head, and the rest of the line that it ends in.
fn opening(content: &mut Content) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.read_into(&mut bytes, 0, 2 * Mark::BYTES)?;
    if bytes.len() == 2 * Mark::BYTES && !bytes[Mark::BYTES..].contains(&b'\n') {
        content.read_into(&mut bytes, 0, OPENING_BYTES_MAX)?;
    }
    Ok(bytes)
}

/// Reads from the window until there is a record or an end. Leaves in `buffer` the bytes that the
/// mark at the window's start covers, followed by those that were read.
fn take(content: &mut Content, cutter: Cutter<'_>, window: Window, buffer: &mut Vec<u8>) -> io::Result<Taken> {
    let (back, unit) = (window.from.min(Mark::BYTES as u64) as usize, cutter.unit_bytes());
    let mut length = CHUNK_BYTES;
    loop {
        let wanted = (window.to - window.from).min(length as u64) as usize;
        content.read_into(buffer, window.from - back as u64, back + wanted)?;
        let mut input = buffer.get(back..).unwrap_or_default();
        let mut at_end = input.len() < length;
        let mut more = match content.ending() {
            Some((_, Ending::Complete | Ending::Corrupt(_))) if at_end => More::Nothing,
            _ if at_end && input.len() == wanted => window.more,
            _ => More::Anything,
        };
        if let Some(hole) = memchr::memmem::find(input, &HOLE).map(|hole| hole.next_multiple_of(unit)) {
            // Scanning the hole is put off until the lines before it are taken.
            let is_next = cutter.cut(&input[..hole], More::Anything).consumed == 0;
            let after = if is_next { hole_end(content, window.from + hole as u64, window.to)? } else { None };
            if let Some(end) = after.filter(|_| hole == 0) {
                let end = content.mark_at(end - end % unit as u64)?.ok_or(io::ErrorKind::UnexpectedEof)?;
                return Ok(Taken { lines: Lines::default(), long_part: None, end, rest: Rest::Unread });
            }
            (input, at_end) = (&input[..hole], is_next && after.is_none());
            more = if after.is_some() {
                More::Nothing
            } else if at_end {
                window.more
            } else {
                More::Anything
            };
        }

        let mut lines = if window.in_long_line { Lines::default() } else { cutter.cut(input, more) };
        let mut long_part = None;
        if lines.consumed == 0 && !input.is_empty() && (window.in_long_line || lines.at_long_line) {
            let (length, consumed, continues) = long_line_part(cutter, input, more);
            (long_part, lines.consumed, lines.at_long_line) =
                ((consumed > 0).then_some((length, continues)), consumed, consumed > 0);
        }
        if lines.consumed > 0 || at_end {
            let rest = match lines {
                _ if !at_end || lines.at_long_line || lines.starts.len() >= CHUNK_RECORDS_MAX => Rest::Unread,
                Lines { holds_record: true, .. } => Rest::OpenRecord,
                Lines { consumed, .. } if consumed < input.len() => Rest::PartLine,
                _ => Rest::Nothing,
            };
            let end =
                Mark::new(window.from + lines.consumed as u64, &buffer[..buffer.len().min(back + lines.consumed)]);
            return Ok(Taken { lines, long_part, end, rest });
        }
        length *= 2;
    }
}

/// The length of the next part without its line end, the bytes it takes, and whether more follows.
fn long_line_part(cutter: Cutter<'_>, input: &[u8], more: More) -> (usize, usize, bool) {
    let part = &input[..input.len().min(CHUNK_BYTES)];
    if let Some(end) =
        cutter.line_end(part).or((more == More::Nothing && part.len() == input.len()).then_some(part.len()))
    {
        return (cutter.without_line_end(&part[..end]).len(), end, false);
    }
    // Something is left for a last part to say that the line has ended.
    let part = &part[..part.len().saturating_sub(cutter.unit_bytes())];
    // A part of UTF-8 should stay text, so it ends between characters.
    let whole = str::from_utf8(part)
        .err()
        .filter(|error| error.error_len().is_none())
        .map_or(part.len(), |error| error.valid_up_to());
    let length = cutter.without_line_end(&part[..whole - whole % cutter.unit_bytes()]).len();
    (length, length, true)
}

/// The offset of the first byte that is not zero, if there is one before `to`.
fn hole_end(content: &mut Content, mut offset: u64, to: u64) -> io::Result<Option<u64>> {
    let mut block = Vec::new();
    while offset < to {
        content.read_into(&mut block, offset, (to - offset).min(CHUNK_BYTES as u64) as usize)?;
        if block.is_empty() {
            break;
        }
        if let Some(data) = block.iter().position(|&byte| byte != 0) {
            return Ok(Some(offset + data as u64));
        }
        offset += block.len() as u64;
    }
    Ok(None)
}
