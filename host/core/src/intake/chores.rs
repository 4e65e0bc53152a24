//! What people ask of an APPID's positions: where to begin, to forget them, and which files are
//! delivered.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::Intake;
use crate::clock::Now;
use crate::store::wal::WalReader;
use crate::store::{damage, letter_files};
use crate::tail::{OldFile, series_of};

impl Intake {
    /// Stores the first positions of an APPID that has never run. `offset_in` is given each file's
    /// source, path and time, and may name an offset in place of the one that the source starts at.
    pub fn begin(
        &mut self,
        now: Now,
        offset_in: impl FnMut(usize, &Path, i64) -> io::Result<Option<u64>>,
    ) -> io::Result<()> {
        self.tailer.survey(now);
        // It would be read from its start once it can be.
        if let Some(path) = self.tailer.unreadable().first() {
            return Err(io::Error::other(format!("{} cannot be read", path.display())));
        }
        self.tailer.move_starts(offset_in)?;
        self.save_changes(now)
    }

    /// Forgets every position, and keeps what the WAL holds. Comes before the first survey.
    pub fn forget_positions(&mut self, now: Now) -> io::Result<()> {
        self.tailer.forget_all();
        self.sources.iter_mut().for_each(|source| source.state.failures = Some(0));
        self.save_changes(now)
    }

    /// Keeps the files of which no byte is unread, waiting for a sink or in dead letters.
    pub fn retain_delivered(&mut self, files: &mut Vec<OldFile>) -> io::Result<()> {
        self.sync()?;
        // Replayed records and the letters of version 0.1 have only a path, so they keep its whole series.
        let (mut generations, mut series) = (BTreeSet::new(), BTreeSet::new());
        let mut hold = |generation: Option<u64>, path: &str| match generation {
            Some(generation) => generations.insert(generation),
            None => series.insert(series_of(Path::new(path))),
        };
        let (mut reader, end) = (WalReader::new(&self.store), self.wal.end());
        let journals: Vec<_> = self.store.shared().journals.values().cloned().collect();
        for journal in journals {
            for mut need in journal.needs() {
                while let Some(entry) = reader.first_in(need.start..need.end.min(end.offset))? {
                    need.start = entry.offsets().end;
                    if !entry.records().is_empty() {
                        hold(entry.header().span.map(|span| span.generation), &entry.header().origin.name);
                    }
                }
            }
        }
        // After the WAL, since a sink writes its letters before its journal moves on.
        letter_files::visit(&self.store, |letter| _ = hold(letter.generation(), &letter.file))?;
        if !self.tailer.has_surveyed() || !damage::notes(&self.store)?.is_empty() {
            files.clear();
        }
        let is_delivered = |generation, own: [u64; 2]| {
            !generations.contains(&generation) && !own.iter().any(|key| series.contains(key))
        };
        self.tailer.retain_finished(files, is_delivered);
        Ok(())
    }
}
