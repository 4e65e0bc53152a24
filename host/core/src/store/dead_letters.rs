//! Records that were set aside, as lines of JSON that people can read.
//!
//! A letter is synced before the position or journal that passes its record. Work that a crash
//! repeats would write it again, so the ids of the letters past the last commit are remembered.

use std::collections::BTreeSet;
use std::io;
use std::iter::Peekable;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::letter_files::{Content, StoredLetter};
use super::{FORMAT, Store};
use crate::chunk::{Chunk, Id, Origin};
use crate::clock::Now;
use crate::disk::{File, IoResultExt};
use crate::throttle::Throttle;

const BLOCK_BYTES: usize = 64 << 10;
const REASON_CHARS_MAX: usize = 2000;
/// Bounds the ids kept after a restart, which only damaged state would reach.
const REMEMBERED_MAX: usize = 32 << 10;
/// A line starts with this, then the 32 digits of its id.
const OPENING: &[u8] = b"{\"id\":\"";

/// A record on its way to dead letters.
#[derive(Clone)]
pub struct Letter {
    pub id: Id,
    /// `source`, `parser`, `route`, `enricher N` or `sink NAME`.
    pub stage: String,
    /// For an enricher, how many others came after it.
    pub later_enrichers: usize,
    pub offset: u64,
    pub event_time_us: Option<i64>,
    pub context: Option<String>,
    pub file_start: Option<String>,
    pub reason: String,
    pub bytes: Vec<u8>,
    /// The next letter for this file holds more of the same line.
    pub continues: bool,
}

impl Letter {
    pub fn new(chunk: &Chunk, index: usize, stage: &str, reason: &str) -> Letter {
        Letter {
            id: chunk.ids[index],
            stage: stage.to_owned(),
            later_enrichers: 0,
            offset: chunk.offsets[index],
            event_time_us: chunk.time(index),
            context: chunk.context(index).map(|context| String::from_utf8_lossy(context).into_owned()),
            file_start: (!chunk.file_start.is_empty()).then(|| String::from_utf8_lossy(&chunk.file_start).into_owned()),
            reason: reason.chars().take(REASON_CHARS_MAX).collect(),
            bytes: chunk.records.get(index).to_vec(),
            continues: false,
        }
    }

    fn line(&self, origin: &Origin, now: Now) -> Vec<u8> {
        let time = humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_millis(now.unix_ms));
        let stored = StoredLetter {
            id: format!("{:032x}", u128::from_be_bytes(self.id)).into(),
            format: FORMAT,
            time: time.to_string().into(),
            stage: (&self.stage).into(),
            later_enrichers: Some(self.later_enrichers).filter(|&count| count > 0),
            source: (&origin.source).into(),
            file: (&origin.name).into(),
            generation: origin.generation.map(|generation| format!("{generation:016x}")),
            offset: self.offset,
            event_time_us: self.event_time_us,
            context: self.context.as_deref().map(Into::into),
            file_start: self.file_start.as_deref().map(Into::into),
            reason: (&self.reason).into(),
            continues: self.continues,
            content: Content::of(&self.bytes),
        };
        serde_json::to_vec(&stored).expect("a Vec takes every write")
    }
}

pub struct DeadLetters {
    store: Arc<Store>,
    path: PathBuf,
    size: u64,
    /// A failed write may have left bytes after `size`.
    has_debris: bool,
    /// Letters of this run that are not committed yet.
    uncommitted: BTreeSet<Id>,
    /// Letters that an earlier run wrote and did not commit.
    inherited: BTreeSet<Id>,
    throttle: Throttle,
}

impl DeadLetters {
    /// `committed` is the [`size`](Self::size) that was stored with the last position.
    pub fn open(store: &Arc<Store>, name: &str, committed: u64) -> io::Result<DeadLetters> {
        let path = store.dead_letters().join(format!("{name}.ndjson"));
        let throttle = Throttle::new(5, format!("records were set aside in {}", path.display()));
        let (uncommitted, inherited) = Default::default();
        let mut letters =
            DeadLetters { store: store.clone(), path, size: 0, has_debris: false, uncommitted, inherited, throttle };
        if store.disk.stat(&letters.path).found().at(&letters.path)?.is_some() {
            letters.recover(committed).at(&letters.path)?;
        }
        Ok(letters)
    }

    fn recover(&mut self, committed: u64) -> io::Result<()> {
        let file = self.store.disk.create(&self.path)?;
        let size = file.stat()?.size;
        let (mut block, mut opening) = (Vec::new(), [0; OPENING.len() + 32]);
        self.size = committed.min(size);
        for offset in (self.size..size).step_by(BLOCK_BYTES) {
            file.read_into(&mut block, offset, BLOCK_BYTES)?;
            for line_end in memchr::memchr_iter(b'\n', &block) {
                file.read_at(&mut opening, std::mem::replace(&mut self.size, offset + line_end as u64 + 1))?;
                let digits = opening.strip_prefix(OPENING).and_then(|digits| str::from_utf8(digits).ok());
                let id = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok());
                self.inherited.extend(id.filter(|_| self.inherited.len() < REMEMBERED_MAX).map(u128::to_be_bytes));
            }
        }
        // Half a line is from a write that a crash cut short, and its record comes again.
        file.set_size(self.size)?;
        file.sync_again(committed..self.size)?;
        self.store.disk.sync_folder(&self.store.dead_letters())
    }

    /// Writes and syncs the letters, or none of them.
    pub fn append(&mut self, origin: &Origin, mut letters: Vec<Letter>, now: Now) -> io::Result<()> {
        letters.retain(|letter| !self.uncommitted.contains(&letter.id) && !self.inherited.contains(&letter.id));
        self.append_lines(letters.iter().map(|letter| letter.line(origin, now)))?;
        for letter in letters {
            self.uncommitted.insert(letter.id);
            self.store.shared().activity.set_aside += 1;
            let (file, path) = (&origin.name, self.path.display());
            let (offset, reason) = (letter.offset, letter.reason);
            self.throttle.warn(now.tick, format_args!("{file}, offset {offset}: {reason}; set aside in {path}"));
        }
        Ok(())
    }

    pub(crate) fn append_lines(&mut self, lines: impl IntoIterator<Item = Vec<u8>>) -> io::Result<()> {
        let mut lines = lines.into_iter().peekable();
        if lines.peek().is_none() {
            return Ok(());
        }
        // Opened anew each time, so that people can move the file away.
        self.store.disk.create_folder(&self.store.dead_letters()).at(&self.path)?;
        let file = self.store.disk.create(&self.path).at(&self.path)?;
        let size = file.stat().at(&self.path)?.size;
        self.size = if self.has_debris { self.size.min(size) } else { size };
        self.has_debris = true;
        self.size = self.write(&*file, lines).at(&self.path)?;
        self.has_debris = false;
        Ok(())
    }

    fn write(&self, file: &dyn File, mut lines: Peekable<impl Iterator<Item = Vec<u8>>>) -> io::Result<u64> {
        file.set_size(self.size)?;
        let (mut size, mut block) = (self.size, Vec::new());
        while let Some(line) = lines.next() {
            block.extend_from_slice(line.trim_ascii_end());
            block.push(b'\n');
            if block.len() >= BLOCK_BYTES || lines.peek().is_none() {
                file.write_at(&block, size)?;
                size += block.len() as u64;
                block.clear();
            }
        }
        file.sync()?;
        if self.size == 0 {
            self.store.disk.sync_folder(&self.store.dead_letters())?;
        }
        Ok(size)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The records of the letters so far will not come again.
    pub fn commit(&mut self) {
        self.uncommitted.clear();
    }

    pub fn poll_log(&mut self, now: Now) {
        self.throttle.poll(now.tick);
    }
}
