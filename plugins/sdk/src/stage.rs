//! Parsers and enrichers.

use std::marker::PhantomData;

use crate::bindings::enricher::exports::edgebus::plugin::enrich;
use crate::bindings::parser::exports::edgebus::plugin::{framing, parse};
use crate::bindings::types::{self, Chunk, Packed};
use crate::record::NO_TIME;
use crate::settings::{configure, install, with_instance};
use crate::{Plugin, Record, Reject};

/// Turns a line into any number of JSON objects.
pub trait Parser: Plugin {
    /// An error sends the line to dead letters. Pushing nothing drops it.
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject>;

    /// For a format whose quoted fields may hold line ends, the text between its fields. A line
    /// then runs on until its quotes are closed.
    fn quoted_separator(&self) -> Option<String> {
        None
    }

    /// Comes before each run of lines, with about the first KiB of their file, in whole lines. Says
    /// whether those may change how the lines are read, as a header can.
    fn file_start(&mut self, _lines: &[u8]) -> bool {
        false
    }
}

/// Turns a JSON object into any number of JSON objects.
pub trait Enricher: Plugin {
    /// An error sends the record to dead letters. Pushing nothing drops it.
    fn enrich(&mut self, record: Record<'_>, output: &mut Output) -> Result<(), Reject>;
}

/// Collects the records that a parser or enricher makes.
pub struct Output {
    made: types::Output,
    input: u32,
    /// The event times that were set, by output index.
    times: Vec<(usize, i64)>,
}

impl Output {
    /// Adds one JSON object.
    #[inline]
    pub fn push(&mut self, record: &[u8]) {
        self.push_with(|buffer| buffer.extend_from_slice(record));
    }

    /// Adds a value that serializes as a JSON object.
    pub fn push_json(&mut self, record: &impl serde::Serialize) -> Result<(), Reject> {
        self.try_push_with(|buffer| Ok(serde_json::to_writer(buffer, record)?))
    }

    /// As [`push_with`](Self::push_with), but after an error nothing is added.
    #[inline]
    pub fn try_push_with(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Reject>) -> Result<(), Reject> {
        let (before, mut written) = (self.made.inputs.len(), Ok(()));
        self.push_with(|buffer| written = write(buffer));
        written.inspect_err(|_| self.truncate(before))
    }

    /// Adds the JSON object that `write` appends to the buffer.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.made.records.data);
        self.made.records.ends.push(self.made.records.data.len() as u32);
        self.made.inputs.push(self.input);
    }

    /// Sets the event time of the record pushed last, in microseconds since 1970 UTC.
    pub fn set_time_us(&mut self, time: i64) {
        self.times.extend(self.made.inputs.len().checked_sub(1).map(|last| (last, time)));
    }

    #[cold]
    fn truncate(&mut self, records: usize) {
        self.made.inputs.truncate(records);
        self.made.records.ends.truncate(records);
        self.made.records.data.truncate(self.made.records.ends.last().map_or(0, |&end| end as usize));
        self.times.truncate(self.times.partition_point(|&(index, _)| index < records));
    }
}

pub(crate) fn process(
    chunk: &Chunk,
    mut step: impl FnMut(Record<'_>, &mut Output) -> Result<(), Reject>,
) -> types::Output {
    let (bytes, count) = (chunk.records.data.len(), chunk.records.ends.len());
    let records = Packed { data: Vec::with_capacity(bytes + bytes / 4), ends: Vec::with_capacity(count) };
    let made = types::Output { records, inputs: Vec::with_capacity(count), times: Vec::new(), rejects: Vec::new() };
    let mut output = Output { made, input: 0, times: Vec::new() };
    for record in Record::all(chunk) {
        let before = output.made.inputs.len();
        output.input = record.index();
        if let Err(reject) = step(record, &mut output) {
            output.truncate(before);
            output.made.rejects.push(record.rejected(reject));
        }
    }
    let Output { mut made, times, .. } = output;
    if !times.is_empty() {
        let inherited = |&input: &u32| chunk.times.get(input as usize).copied().unwrap_or(NO_TIME);
        made.times = made.inputs.iter().map(inherited).collect();
        for (index, time) in times {
            made.times[index] = time;
        }
    }
    made
}

pub struct StageExport<P>(PhantomData<P>);

impl<P: Parser> parse::Guest for StageExport<P> {
    fn configure(settings: String) -> Result<(), types::SettingsError> {
        Ok(configure::<P>(&settings).map(install)?)
    }

    fn process(input: Chunk) -> types::Output {
        with_instance(|plugin: &mut P| process(&input, |line, output| plugin.parse(line, output)))
    }
}

impl<P: Parser> framing::Guest for StageExport<P> {
    fn quoted_separator() -> Option<String> {
        with_instance(|plugin: &mut P| plugin.quoted_separator())
    }

    fn file_start(lines: Vec<u8>) -> bool {
        with_instance(|plugin: &mut P| plugin.file_start(&lines))
    }
}

impl<P: Enricher> enrich::Guest for StageExport<P> {
    fn configure(settings: String) -> Result<(), types::SettingsError> {
        Ok(configure::<P>(&settings).map(install)?)
    }

    fn process(input: Chunk) -> types::Output {
        with_instance(|plugin: &mut P| process(&input, |record, output| plugin.enrich(record, output)))
    }
}
