//! Programs that write logs, and the ways their logs are rotated. A rotation is many small steps,
//! and anything can happen between two of them.

use std::collections::{BTreeSet, VecDeque};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use crate::files::{Files, Inode};
use crate::trace;

pub const RECORD_BYTES_MAX: usize = 1500;
/// More than a step of the files' clock, so that no two acts share a time.
const ACT_NS: i64 = 9_000_000;
/// A rotation that stalls for longer than the tailer waits is undecidable, and is resent by design.
const ROTATION_NS_MAX: i64 = 1_500_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Rename,
    CopyTruncate,
    /// A new name for each file, as the SDKs do it.
    Dated,
    Delete,
    Truncate,
}

#[derive(Debug)]
enum Step {
    Rename(String, String),
    Remove(String),
    Create(String),
    /// Half of what is left, or all of it.
    Copy {
        to: String,
        all: bool,
    },
    Truncate,
    Reopen,
    ReadForGzip(String),
    WriteGzip {
        to: String,
        all: bool,
    },
}

pub struct Writer {
    pub name: String,
    style: Style,
    compresses: bool,
    /// How many rotated files are kept.
    keeps: usize,
    /// Every file starts with the same long header.
    has_header: bool,
    /// The pattern matches the rotated names too.
    wildcard: bool,
    /// Without `O_APPEND`, a truncation leaves a hole.
    keeps_offset: bool,

    file: Arc<Inode>,
    offset: usize,
    rotations: usize,
    seq: u64,
    /// The rest of a line that is half written.
    unflushed: Vec<u8>,
    /// The file ends without a line end, and gets no more.
    is_closed: bool,
    steps: VecDeque<Step>,
    rotation_began_ns: i64,
    /// A compressor's output, and the time that it gives its file.
    packed: (Vec<u8>, i64),
}

fn path(name: &str) -> PathBuf {
    Path::new("/logs").join(name)
}

impl Writer {
    pub fn new(name: &str, files: &mut Files, random: &mut Rng) -> Writer {
        use Style::*;
        let style = *random
            .choice(&[Rename, Rename, Rename, CopyTruncate, CopyTruncate, CopyTruncate, Dated, Delete, Truncate])
            .unwrap();
        let first = if style == Dated { format!("{name}.log.2026-03-14_0") } else { format!("{name}.log") };
        let writer = Writer {
            name: name.to_owned(),
            style,
            compresses: random.u8(..3) == 0,
            keeps: if random.u8(..4) == 0 { 2 } else { 100 },
            has_header: random.u8(..5) == 0,
            wildcard: style == Dated || random.bool(),
            keeps_offset: style == CopyTruncate && random.u8(..6) == 0,
            file: files.create(&path(&first)),
            offset: 0,
            rotations: 0,
            seq: 0,
            unflushed: Vec::new(),
            is_closed: false,
            steps: VecDeque::new(),
            rotation_began_ns: 0,
            packed: Default::default(),
        };
        trace!(
            "writer {name}: {style:?}, pattern {}, header {}, hole {}",
            writer.pattern(),
            writer.has_header,
            writer.keeps_offset
        );
        writer
    }

    pub fn pattern(&self) -> String {
        format!("/logs/{}.log{}", self.name, if self.wildcard { "*" } else { "" })
    }

    pub fn is_overdue(&self, now_ns: i64) -> bool {
        !self.steps.is_empty() && now_ns - self.rotation_began_ns > ROTATION_NS_MAX
    }

    pub fn act(&mut self, files: &mut Files, random: &mut Rng) {
        files.now_ns += ACT_NS;
        if !self.unflushed.is_empty() {
            let rest = std::mem::take(&mut self.unflushed);
            self.append(files, &rest);
        } else if !self.steps.is_empty() && (self.is_closed || random.u8(..3) > 0) {
            self.step(files);
        } else if self.steps.is_empty() && random.u8(..6) == 0 {
            self.begin_rotation(files, random);
        } else {
            self.write(files, random);
        }
    }

    /// Ends the line and the rotation that are under way.
    pub fn rest(&mut self, files: &mut Files, random: &mut Rng) {
        while !self.unflushed.is_empty() || !self.steps.is_empty() {
            self.act(files, random);
        }
    }

    fn line(&mut self, random: &mut Rng) -> String {
        self.seq += 1;
        let kind = ["bad", "long", "unfit", "poison", "user", "user"].get(random.usize(..60)).unwrap_or(&"ok");
        let padding = if *kind == "long" { RECORD_BYTES_MAX } else { random.usize(..120) };
        let label = format!("{}-{}", self.name, self.seq);
        format!("{label} {kind} {:.padding$}", label.repeat(padding / label.len() + 1))
    }

    fn write(&mut self, files: &mut Files, random: &mut Rng) {
        let (mut text, first) = (String::new(), self.seq + 1);
        if self.has_header && self.offset == 0 {
            text = format!("#{}\n", "header ".repeat(170));
        }
        (0..random.usize(1..8)).for_each(|_| text += &(self.line(random) + "\n"));
        // A line that is cut by a truncation is lost in half, which the model has no word for.
        if self.steps.is_empty() && random.u8(..5) == 0 {
            self.unflushed = text.split_off(random.usize(1..text.len())).into_bytes();
        }
        trace!(
            "  {} writes {first}..={} to inode {} ({} bytes held back)",
            self.name,
            self.seq,
            self.file.index,
            self.unflushed.len()
        );
        self.append(files, text.as_bytes());
    }

    fn append(&mut self, files: &mut Files, bytes: &[u8]) {
        files.edit_log(&self.file, |content| {
            content.resize(self.offset, 0);
            content.extend_from_slice(bytes);
        });
        self.offset += bytes.len();
    }

    fn begin_rotation(&mut self, files: &mut Files, random: &mut Rng) {
        if matches!(self.style, Style::Rename | Style::Dated) && self.offset > 0 && random.u8(..5) == 0 {
            let last = self.line(random);
            trace!("  {} writes {} without a line end", self.name, self.seq);
            self.append(files, last.as_bytes());
            self.is_closed = true;
        }
        let live = format!("{}.log", self.name);
        let suffix = if self.compresses { ".gz" } else { "" };
        let rotated = |number: usize| format!("{live}.{number}{suffix}");
        let plain = match self.style {
            Style::Dated => format!("{live}.2026-03-14_{}", self.rotations),
            _ => format!("{live}.1"),
        };
        if matches!(self.style, Style::Rename | Style::CopyTruncate) {
            let numbers = (1..=self.rotations.min(self.keeps)).rev();
            self.steps.extend(numbers.map(|at| {
                if at == self.keeps { Step::Remove(rotated(at)) } else { Step::Rename(rotated(at), rotated(at + 1)) }
            }));
        }
        let copy = |all| Step::Copy { to: plain.clone(), all };
        match self.style {
            Style::Rename => {
                self.steps.extend([Step::Rename(live.clone(), plain.clone()), Step::Create(live), Step::Reopen])
            }
            Style::CopyTruncate => {
                self.steps.extend([Step::Create(plain.clone()), copy(false), copy(true), Step::Truncate])
            }
            Style::Dated => self.steps.push_back(Step::Reopen),
            Style::Delete => self.steps.extend([Step::Remove(live), Step::Reopen]),
            Style::Truncate => self.steps.push_back(Step::Truncate),
        }
        if self.compresses && !matches!(self.style, Style::Delete | Style::Truncate) {
            let write = |all| Step::WriteGzip { to: format!("{plain}.gz"), all };
            let create = Step::Create(format!("{plain}.gz"));
            self.steps.extend([
                create,
                Step::ReadForGzip(plain.clone()),
                write(false),
                write(true),
                Step::Remove(plain.clone()),
            ]);
        }
        (self.rotations, self.rotation_began_ns) = (self.rotations + 1, files.now_ns);
    }

    fn step(&mut self, files: &mut Files) {
        let step = self.steps.pop_front().unwrap();
        trace!("  {} {step:?}", self.name);
        match step {
            Step::Rename(from, to) => _ = files.rename(&path(&from), &path(&to)),
            Step::Remove(name) => _ = files.remove(&path(&name)),
            Step::Create(name) => _ = files.create(&path(&name)),
            Step::Copy { to, all } => {
                let (source, copy) = (self.file.content().bytes.clone(), files.create(&path(&to)));
                files.edit_log(&copy, |copy| {
                    *copy = source[..if all { source.len() } else { source.len() / 2 }].to_vec()
                });
            }
            Step::Truncate => {
                files.edit_log(&self.file, Vec::clear);
                self.offset = if self.keeps_offset { self.offset } else { 0 };
            }
            Step::Reopen => {
                let suffix =
                    if self.style == Style::Dated { format!(".2026-03-14_{}", self.rotations) } else { String::new() };
                // The old file is closed first, so that its inode can be reused.
                self.file = files.create(Path::new("/data/none"));
                (self.file, self.offset, self.is_closed) =
                    (files.create(&path(&format!("{}.log{suffix}", self.name))), 0, false);
            }
            Step::ReadForGzip(name) => {
                let (mut encoder, content) = (
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()),
                    files.names[&path(&name)].content(),
                );
                self.packed =
                    (encoder.write_all(&content.bytes).and_then(|()| encoder.finish()).unwrap(), content.modified_ns);
            }
            Step::WriteGzip { to, all } => {
                let (file, (bytes, modified_ns)) = (files.create(&path(&to)), &self.packed);
                files.edit_log(&file, |content| {
                    *content = bytes[..if all { bytes.len() } else { bytes.len() * 2 / 3 }].to_vec()
                });
                if all {
                    file.content().modified_ns = *modified_ns;
                }
            }
        }
    }
}

/// The lines that are in some log now. No rotation may be under way.
pub fn existing_lines(files: &Files) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (path, inode) in files.inside(Path::new("/logs")) {
        let mut bytes = inode.content().bytes.clone();
        if path.extension().is_some_and(|extension| extension == "gz") {
            let packed = std::mem::take(&mut bytes);
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
        }
        let text = String::from_utf8(bytes).unwrap();
        lines.extend(
            text.lines()
                .map(|line| line.trim_start_matches('\0'))
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .map(str::to_owned),
        );
    }
    lines
}
