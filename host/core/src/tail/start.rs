//! Starting a track for a new file.

use std::io;
use std::path::Path;

use super::content::Format;
use super::identify::{Claim, Found, Index, Sample};
use super::text::Cutter;
use super::track::{Location, Reach, Track};
use super::{Tailer, names};
use crate::clock::Now;
use crate::store::state::{FileState, Generation, History, Mark, Progress};

impl Tailer {
    pub(super) fn starts_at_end(&self, source: u16) -> bool {
        let source = &self.sources[usize::from(source)];
        source.is_starting && source.files.start_at_end
    }

    pub(super) fn start_track(
        &mut self,
        file: &Found,
        sample: &mut Sample,
        index: &Index,
        now: Now,
    ) -> io::Result<Generation> {
        let (source, home) = match &file.claim {
            Claim::Sibling { source, home, .. } => (*source, Some((**home).clone())),
            Claim::Matched(source) => (*source, live_name_of(&file.location, index)),
            Claim::Stray => unreachable!("a stray is never wanted"),
        };
        let since_ns = self.since_ns(source, home.as_ref().unwrap_or(&file.location), index);
        let gzip = sample.format == Format::Gzip;
        let head = settled_head(sample, file.stat.size)?;
        let seen = if gzip { None } else { sample.content.last_line_mark(file.stat.size)? }.unwrap_or_default();
        let mut progress = Progress { head, since_ns, ..Progress::default() };
        if self.starts_at_end(source) && gzip {
            progress.drained_size = Some(file.stat.size);
        } else if self.starts_at_end(source) {
            progress.read = self.last_line_end(source, sample, file.stat.size)?;
        }
        let home = home.filter(|home| *home != file.location).map(|home| home.to_string());
        let link_target = self.disk.link_target(&file.location.path()).map(|target| target.display().to_string());
        let history = History { home, link_target, gzip: sample.compressed_end()?, ..History::default() };
        let state = FileState { path: String::new(), id: file.stat.id, seen, start: progress.read, progress, history };
        // Taking over from the empty file that it was is one change, which no crash can halve.
        let was_blank = |other: &Generation| {
            self.tracks.get(other).is_some_and(|other| other.is_blank() && other.reach == Reach::Gone)
        };
        let generation = index.with_id(file.stat.id).find(was_blank).unwrap_or_else(|| self.random.u64(..));
        self.tracks.insert(generation, Box::new(Track::new(file.location.clone(), state)));
        self.unsaved.insert(generation);
        self.attach(generation, file, source, now);
        Ok(generation)
    }

    /// Moves the start of each file for which `offset_in` gives one. Comes before any reading.
    pub fn move_starts(
        &mut self,
        mut offset_in: impl FnMut(usize, &Path, i64) -> io::Result<Option<u64>>,
    ) -> io::Result<()> {
        for generation in self.tracks.keys().copied().collect::<Vec<_>>() {
            let track = &self.tracks[&generation];
            let source = track.source.map_or(0, usize::from);
            let Some(offset) = offset_in(source, &track.location.path(), track.modified_ns)? else { continue };
            let changed = || io::Error::other(format!("{} has just changed; try again", track.location));
            let mut content = self.content_of(generation)?.ok_or_else(changed)?;
            let head = if offset == 0 { Some(track.head) } else { content.mark_at(offset.min(Mark::BYTES as u64))? };
            let (head, read) = head.zip(content.mark_at(offset)?).ok_or_else(changed)?;
            let progress = Progress { head, read, since_ns: track.since_ns, ..Progress::default() };
            self.track_mut(generation).start = read;
            self.set_back(generation, progress);
        }
        Ok(())
    }

    fn last_line_end(&mut self, source: u16, sample: &mut Sample, size: u64) -> io::Result<Mark> {
        let rules = &self.sources[usize::from(source)].files.text;
        let cutter = Cutter::new(rules, &sample.head);
        let mut end = 0;
        for reach in [Mark::BYTES, rules.record_bytes_max] {
            // Even, to stay in step with UTF-16.
            let from = size.saturating_sub(reach as u64) & !1;
            sample.content.read_into(&mut self.buffer, from, (size - from) as usize)?;
            let found = cutter.last_line_end(&self.buffer);
            end = from + found.unwrap_or(0) as u64;
            if found.is_some() {
                break;
            }
        }
        Ok(sample.content.mark_at(end)?.unwrap_or_default())
    }
}

/// The first bytes that will not change. Zeros that run to the end of the file may be space that
/// the writer has reserved and will fill.
fn settled_head(sample: &mut Sample, size: u64) -> io::Result<Mark> {
    let (mut head, mut end) = (&sample.head[..], Vec::new());
    if head.last() == Some(&0) && sample.format == Format::Plain {
        sample.content.read_into(&mut end, size.saturating_sub(2), 2)?;
    }
    if end == [0, 0] {
        head = &head[..head.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    }
    Ok(Mark::of_head(head))
}

/// `app.log` for `app.log.1`, if a file is or was known by that name.
fn live_name_of(location: &Location, index: &Index) -> Option<Location> {
    let name = location.text();
    let shorter = names::rotated_from(&name).into_iter().filter(|live| name.starts_with(live));
    shorter.map(|live| location.sibling(&live)).rfind(|live| index.at(live).next().is_some())
}
