//! Replaying and purging dead letters, while no sink runs.
//!
//! A letter leaves its file only after its record is synced in the WAL, or is a letter again. A
//! crash can therefore replay some twice, under the same ids, and can lose none.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::stages::{self, Crashes, Processed, ROUTED_ELSEWHERE};
use super::{Intake, Stage};
use crate::chunk::{CHUNK_BYTES, CHUNK_RECORDS_MAX, Chunk, NO_TIME, Origin};
use crate::clock::Now;
use crate::store::dead_letters::DeadLetters;
use crate::store::letter_files::{self, LetterFile, StoredLetter};
use crate::store::state::Change;
use crate::store::wal::Addition;

/// How much of a file is dealt with between two syncs.
const STEP_BYTES: u64 = 1 << 20;

/// Which letters a command is about. Each condition that is given must hold.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Choice {
    pub stage: Option<String>,
    /// A part of the reason.
    pub reason: Option<String>,
    /// The start of the id.
    pub id: Option<String>,
}

impl Choice {
    pub fn includes(&self, letter: &StoredLetter<'_>) -> bool {
        let kind = letter.stage.split(' ').next().unwrap_or_default();
        self.stage
            .as_ref()
            .is_none_or(|stage| stage.eq_ignore_ascii_case(&letter.stage) || stage.eq_ignore_ascii_case(kind))
            && self.reason.as_ref().is_none_or(|reason| letter.reason.contains(reason))
            && self.id.as_ref().is_none_or(|id| letter.id.starts_with(&id.replace('-', "").to_ascii_lowercase()))
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum Fate {
    Replay,
    Purge,
}

/// What became of the chosen letters. A long line's parts count as one.
#[derive(Default, Deserialize, Serialize)]
pub struct Sorted {
    pub taken: u64,
    /// Of those, how many the parser or an enricher has set aside again.
    pub refused_again: u64,
    /// Of those taken, how many stay because they belong to another APPID.
    pub routed_elsewhere: u64,
    /// Of those taken, how many go to one sink as they are.
    pub for_sinks: u64,
    /// Their source or sink is not configured, or their line is still too long.
    pub left: u64,
}

/// A line that was too long, as far as its parts have come.
struct LongLine {
    first: StoredLetter<'static>,
    bytes: Vec<u8>,
    lines: Vec<Vec<u8>>,
    /// `None` if its parts stay.
    fate: Option<Fate>,
}

struct Sorting<'a> {
    intake: &'a mut Intake,
    stages: &'a mut [Box<dyn Stage>],
    sinks: &'a [String],
    choice: &'a Choice,
    fate: Fate,
    now: Now,
    /// Records for one stage, that stage, and how many enrichers came after it.
    chunk: (Chunk, String, usize),
    kept: Vec<Vec<u8>>,
    /// By generation.
    long_lines: BTreeMap<String, LongLine>,
    sorted: Sorted,
}

impl Intake {
    /// `sinks` are the configured ones.
    pub fn sort_out_letters(
        &mut self,
        stages: &mut [Box<dyn Stage>],
        sinks: &[String],
        (choice, fate): (&Choice, Fate),
        now: Now,
    ) -> io::Result<Sorted> {
        let mut files = letter_files::list(&self.store)?;
        files.iter_mut().try_for_each(|file| file.advance(file.start, now.unix_ms))?;
        // The letters that it remembers are no longer in its file.
        self.dead_letters = DeadLetters::open(&self.store, "intake", u64::MAX)?;
        let (chunk, kept, long_lines, sorted) = Default::default();
        let mut sorting = Sorting { intake: self, stages, sinks, choice, fate, now, chunk, kept, long_lines, sorted };
        files.into_iter().try_for_each(|file| sorting.file(file))?;
        Ok(sorting.sorted)
    }
}

impl Sorting<'_> {
    fn file(&mut self, mut file: LetterFile) -> io::Result<()> {
        let (mut offset, mut stored_at) = (file.start, file.start);
        for line in file.lines(file.start)? {
            let line = line?;
            offset += line.len() as u64;
            self.line(line)?;
            if offset - stored_at >= STEP_BYTES {
                self.store(&file.owner)?;
                stored_at = offset;
                if self.long_lines.is_empty() {
                    file.advance(offset, self.now.unix_ms)?;
                }
            }
        }
        // The rest of such a line is still to be read.
        for long_line in std::mem::take(&mut self.long_lines).into_values() {
            self.sorted.left += u64::from(long_line.fate == Some(Fate::Replay));
            self.kept.extend(long_line.lines);
        }
        self.store(&file.owner)?;
        file.remove()
    }

    fn line(&mut self, line: Vec<u8>) -> io::Result<()> {
        let letter = serde_json::from_slice::<StoredLetter<'static>>(&line).ok();
        let Some((bytes, mut letter)) = letter.and_then(|letter| Some((letter.content.bytes()?.into_owned(), letter)))
        else {
            self.kept.push(line);
            return Ok(());
        };
        let has_stage = match letter.stage.strip_prefix("sink ") {
            Some(sink) => self.sinks.iter().any(|name| name == sink),
            None => self.find_source(&mut letter),
        };
        if letter.stage == "source" {
            return self.part(letter, bytes, line, has_stage);
        }
        match self.choice.includes(&letter).then_some(self.fate) {
            Some(Fate::Purge) => self.sorted.taken += 1,
            Some(Fate::Replay) if has_stage && letter.record_id().is_some() => self.add(&letter, &bytes)?,
            fate => {
                self.sorted.left += u64::from(fate.is_some());
                self.kept.push(line);
            }
        }
        Ok(())
    }

    /// Stages go by the source's name. A source that was renamed is known by its files.
    fn find_source(&self, letter: &mut StoredLetter<'_>) -> bool {
        let is_known = |source: &str| self.stages.iter().any(|stage| stage.takes(source));
        if let Some(name) = self.intake.tailer.name_of_source(Path::new(&*letter.file))
            && !is_known(&letter.source)
        {
            letter.source = name.to_owned().into();
        }
        is_known(&letter.source)
    }

    fn part(
        &mut self,
        letter: StoredLetter<'static>,
        bytes: Vec<u8>,
        line: Vec<u8>,
        has_source: bool,
    ) -> io::Result<()> {
        // A file can be renamed between two parts.
        let (file, continues) = (
            letter.generation().map_or_else(|| letter.file.to_string(), |generation| generation.to_string()),
            letter.continues,
        );
        let bytes_max = self.intake.rules_of(&letter.source).record_bytes_max;
        let mut long_line = self.long_lines.remove(&file).unwrap_or_else(|| {
            let fate = (self.choice.includes(&letter) && letter.record_id().is_some()).then_some(self.fate);
            self.sorted.taken += u64::from(fate == Some(Fate::Purge));
            LongLine { first: letter, bytes: Vec::new(), lines: Vec::new(), fate }
        });
        if long_line.fate != Some(Fate::Purge) {
            long_line.bytes.extend(bytes);
            long_line.lines.push(line);
        }
        if long_line.fate == Some(Fate::Replay) && (long_line.bytes.len() > bytes_max || !has_source) {
            (long_line.fate, self.sorted.left) = (None, self.sorted.left + 1);
        }
        if long_line.fate.is_none() {
            long_line.bytes.clear();
            self.kept.append(&mut long_line.lines);
        }
        if continues {
            self.long_lines.insert(file, long_line);
        } else if long_line.fate == Some(Fate::Replay) {
            self.add(&long_line.first, &long_line.bytes)?;
        }
        Ok(())
    }

    fn add(&mut self, letter: &StoredLetter<'_>, bytes: &[u8]) -> io::Result<()> {
        let origin = Origin {
            source: letter.source.to_string(),
            name: letter.file.to_string(),
            generation: letter.generation(),
        };
        let ((chunk, stage, later), own_later) = (&self.chunk, letter.later_enrichers.unwrap_or(0));
        let is_full = chunk.records.data.len() + bytes.len() > CHUNK_BYTES || chunk.len() >= CHUNK_RECORDS_MAX;
        let file_start = letter.file_start.as_deref().unwrap_or_default().as_bytes();
        let has_same_way = *stage == letter.stage && *later == own_later;
        if is_full || chunk.origin != origin || chunk.file_start != file_start || !has_same_way {
            self.append()?;
            let chunk = Chunk { origin, file_start: file_start.to_vec(), ..Chunk::default() };
            self.chunk = (chunk, letter.stage.to_string(), own_later);
        }
        // These have the file's own bytes, which a mended `encoding` may now decode.
        let is_undecoded = letter.stage == "source" || (letter.stage == "parser" && str::from_utf8(bytes).is_err());
        let decoded = is_undecoded.then(|| self.intake.rules_of(&letter.source).decode(bytes));
        let decoded = decoded.and_then(|(text, is_decoded)| is_decoded.then_some(text));
        let (chunk, ..) = &mut self.chunk;
        chunk.push_context(letter.context.as_deref().map(str::as_bytes));
        chunk.records.push(decoded.as_deref().unwrap_or(bytes));
        chunk.offsets.push(letter.offset);
        chunk.ids.extend(letter.record_id());
        chunk.times.push(letter.event_time_us.unwrap_or(NO_TIME));
        self.sorted.taken += 1;
        Ok(())
    }

    /// Puts the chunk through its stage and those after it, and into the WAL.
    fn append(&mut self) -> io::Result<()> {
        let ((chunk, stage, later), intake) = (std::mem::take(&mut self.chunk), &mut *self.intake);
        let sink = stage.strip_prefix("sink ");
        let first = match sink {
            Some(_) => self.stages.len(),
            None if stage == "source" || stage == "parser" => 0,
            // A route comes before the enrichers, and the last of those may have been removed.
            None => (self.stages.iter().position(|other| other.name() == stage && other.takes(&chunk.origin.source)))
                .or_else(|| {
                    self.stages.iter().position(|other| stage == "route" && other.name().starts_with("enricher"))
                })
                .unwrap_or(self.stages.len()),
        };
        // Removing an earlier enricher renumbers the later ones, and one of those may mask a secret.
        let enrichers = stages::enrichers(self.stages, &chunk.origin.source);
        let first = enrichers.into_iter().rev().take(later).fold(first, usize::min);
        let Processed { chunk, letters, .. } =
            stages::process_from(self.stages, first, chunk, &mut Crashes::of_replay()).map_err(io::Error::other)?;
        let routed_elsewhere = letters.iter().filter(|letter| letter.reason == ROUTED_ELSEWHERE).count();
        self.sorted.routed_elsewhere += routed_elsewhere as u64;
        self.sorted.refused_again += (letters.len() - routed_elsewhere) as u64;
        self.sorted.for_sinks += sink.map_or(0, |_| chunk.len() as u64);
        intake.dead_letters.append(&chunk.origin, letters, self.now)?;
        if chunk.is_empty() {
            return Ok(());
        }
        intake.roll_if_due(self.now)?;
        let changes = Vec::from_iter(sink.map(|sink| Change::OnlyFor(sink.to_owned())));
        let compress = intake.room.is_worth_saving(intake.wal.bytes());
        intake.wal.append(Addition { chunk, span: None, changes, compress }, intake.dead_letters.size(), self.now)
    }

    fn store(&mut self, owner: &str) -> io::Result<()> {
        self.append()?;
        let kept = std::mem::take(&mut self.kept);
        match owner {
            "intake" => self.intake.dead_letters.append_lines(kept)?,
            _ => DeadLetters::open(&self.intake.store, owner, u64::MAX)?.append_lines(kept)?,
        }
        self.intake.sync()
    }
}
