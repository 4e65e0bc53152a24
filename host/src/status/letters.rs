//! Counting dead letters. Each is read once, however often a running collector is asked.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use edgebus_core::disk::{Disk, FileId};
use edgebus_core::store::Store;
use edgebus_core::store::letter_files::{self, LetterFile, StoredLetter};
use serde::{Deserialize, Serialize};

use super::AppStatus;
use crate::os::SystemDisk;

/// Letters from further log files count only in the totals.
const LOG_FILES_MAX: usize = 256;
const REASON_CHARS_MAX: usize = 300;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Letters {
    pub count: u64,
    pub by_stage: BTreeMap<String, u64>,
    /// The latest one's place and reason.
    pub last: Option<String>,
}

/// By APPID's folder, then by file.
#[derive(Default)]
pub struct LetterCounter(BTreeMap<PathBuf, BTreeMap<PathBuf, Tally>>);

#[derive(Default)]
struct Tally {
    id: FileId,
    /// Of the file's first line, since an id may be used again.
    first_line_crc: u32,
    counted_bytes: u64,
    by_stage: BTreeMap<String, u64>,
    /// Each with its latest reason.
    by_log_file: BTreeMap<String, (u64, String)>,
    /// Its time, and what to show.
    last: Option<(String, String)>,
}

impl LetterCounter {
    pub fn add_to(&mut self, app: &mut AppStatus, store: &Store) {
        let tallies = self.0.entry(store.root().to_owned()).or_default();
        let mut known = std::mem::take(tallies);
        for file in letter_files::list(store).unwrap_or_default() {
            let mut tally = known.remove(&file.path).unwrap_or_default();
            // It may be taken out or moved away meanwhile.
            if tally.catch_up(&file).is_ok() {
                tallies.insert(file.path, tally);
            }
        }
        for (stage, count) in tallies.values().flat_map(|tally| &tally.by_stage) {
            *app.dead_letters.by_stage.entry(stage.clone()).or_default() += count;
            app.dead_letters.count += count;
        }
        app.dead_letters.last = tallies.values().filter_map(|tally| tally.last.clone()).max().map(|(_, shown)| shown);
        for file in app.files.iter_mut().flat_map(|files| &mut files.files) {
            for (count, reason) in tallies.values().filter_map(|tally| tally.by_log_file.get(&file.path)) {
                (file.dead_letters, file.last_error) = (file.dead_letters + count, Some(reason.clone()));
            }
        }
    }
}

impl Tally {
    fn catch_up(&mut self, file: &LetterFile) -> io::Result<()> {
        let stat = SystemDisk.stat(&file.path)?;
        let first_line_crc = crc32fast::hash(&file.lines(0)?.next().transpose()?.unwrap_or_default());
        if (stat.id, first_line_crc) != (self.id, self.first_line_crc) || stat.size < self.counted_bytes {
            *self = Tally { id: stat.id, first_line_crc, counted_bytes: file.start, ..Tally::default() };
        }
        for line in file.lines(self.counted_bytes)? {
            let line = line?;
            if line.ends_with(b"\n") {
                self.counted_bytes += line.len() as u64;
                serde_json::from_slice(&line).into_iter().for_each(|letter| self.add(letter));
            }
        }
        Ok(())
    }

    fn add(&mut self, StoredLetter { time, stage, file, offset, reason, continues, .. }: StoredLetter<'_>) {
        if continues {
            return;
        }
        let reason = format!("{reason:.REASON_CHARS_MAX$}");
        self.last = Some((time.into_owned(), format!("{file}, offset {offset}: {reason}")));
        *self.by_stage.entry(stage.into_owned()).or_default() += 1;
        if self.by_log_file.len() < LOG_FILES_MAX || self.by_log_file.contains_key(&*file) {
            let (count, last_reason) = self.by_log_file.entry(file.into_owned()).or_default();
            (*count, *last_reason) = (*count + 1, reason);
        }
    }
}
