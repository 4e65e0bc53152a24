//! Reading dead letters, and taking them out.
//!
//! Letters are taken out by renaming their file to `NAME.TIME.OFFSET.taken`. `OFFSET` says how much
//! of it is dealt with, so work that a crash cuts short goes on from there.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::Store;
use super::state::Generation;
use crate::chunk::Id;
use crate::disk::{Disk, FileReader, IoResultExt};

/// One line of a file. `docs/dead-letters.md` describes the fields.
#[derive(Deserialize, Serialize)]
pub struct StoredLetter<'a> {
    pub id: Cow<'a, str>,
    pub format: u8,
    pub time: Cow<'a, str>,
    pub stage: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub later_enrichers: Option<usize>,
    pub source: Cow<'a, str>,
    pub file: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) generation: Option<String>,
    pub offset: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_time_us: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_start: Option<Cow<'a, str>>,
    pub reason: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    #[serde(flatten)]
    pub content: Content<'a>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content<'a> {
    Record(Cow<'a, str>),
    RecordBase64(String),
}

impl<'a> Content<'a> {
    pub(super) fn of(bytes: &'a [u8]) -> Content<'a> {
        str::from_utf8(bytes)
            .map_or_else(|_| Content::RecordBase64(BASE64_STANDARD.encode(bytes)), |text| Content::Record(text.into()))
    }

    pub fn bytes(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Content::Record(text) => Some(text.as_bytes().into()),
            Content::RecordBase64(text) => BASE64_STANDARD.decode(text).ok().map(Cow::Owned),
        }
    }
}

impl StoredLetter<'_> {
    pub fn record_id(&self) -> Option<Id> {
        u128::from_str_radix(&self.id, 16).ok().map(u128::to_be_bytes)
    }

    pub fn generation(&self) -> Option<Generation> {
        u64::from_str_radix(self.generation.as_ref()?, 16).ok()
    }
}

pub struct LetterFile {
    disk: Arc<dyn Disk>,
    pub path: PathBuf,
    /// `intake` or `sink-NAME`.
    pub owner: String,
    /// When it was taken out.
    taken_ms: Option<u64>,
    /// The letters before this are dealt with.
    pub start: u64,
}

/// An owner's taken files come before its current one.
pub fn list(store: &Store) -> io::Result<Vec<LetterFile>> {
    let file = |name: String| {
        let (owner, taken_ms, start) = match name.split('.').collect::<Vec<_>>()[..] {
            [owner, "ndjson"] => (owner, None, 0),
            [owner, time, start, "taken"] => (owner, Some(time.parse().ok()?), start.parse().ok()?),
            _ => return None,
        };
        let (disk, path) = (store.disk.clone(), store.dead_letters().join(&name));
        (owner == "intake" || owner.starts_with("sink-")).then(|| LetterFile {
            disk,
            path,
            owner: owner.to_owned(),
            taken_ms,
            start,
        })
    };
    Ok(store.disk.names(&store.dead_letters()).found()?.unwrap_or_default().into_iter().filter_map(file).collect())
}

/// Calls `visit` with each letter that can be read.
pub fn visit(store: &Store, mut visit: impl FnMut(StoredLetter<'_>)) -> io::Result<()> {
    for file in list(store)? {
        for line in file.lines(file.start)? {
            serde_json::from_slice(&line?).into_iter().for_each(&mut visit);
        }
    }
    Ok(())
}

impl LetterFile {
    /// Each with its line end, except a last one that has none.
    pub fn lines(&self, from: u64) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
        let mut reader = BufReader::new(FileReader::new(self.disk.open(&self.path).at(&self.path)?, from));
        Ok(std::iter::from_fn(move || {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).map(|length| (length > 0).then_some(line)).transpose()
        }))
    }

    /// Takes the file out if it is not yet, and notes that it is dealt with up to `start`.
    pub(crate) fn advance(&mut self, start: u64, now_ms: u64) -> io::Result<()> {
        let taken_ms = *self.taken_ms.get_or_insert(now_ms);
        let path = self.path.with_file_name(format!("{}.{taken_ms}.{start}.taken", self.owner));
        if path != self.path {
            // Renaming would replace it.
            if self.disk.stat(&path).is_ok() {
                return Err(io::Error::from(io::ErrorKind::AlreadyExists)).at(&path);
            }
            self.disk.rename(&self.path, &path).at(&self.path)?;
        }
        (self.path, self.start) = (path, start);
        self.sync_folder()
    }

    pub(crate) fn remove(self) -> io::Result<()> {
        self.disk.remove(&self.path).at(&self.path).and_then(|()| self.sync_folder())
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.path.parent().map_or(Ok(()), |folder| self.disk.sync_folder(folder).at(folder))
    }
}
