//! From an object's records to its bytes.

mod parquet;
mod sequence_file;

use std::io::{self, Write};

use edgebus_sdk::http::{self, Body, FinishedBody};

use crate::layout::{Compression, Format, Layout};
use crate::spooled::Spooled;

/// Parquet hands over whole pages, which need not be copied whole.
const WRITE_BYTES_MAX: usize = 64 << 10;

pub struct Output(Body);

impl Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(WRITE_BYTES_MAX);
        self.0.buffer().extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub enum Encoder {
    Lines(Output),
    SequenceFile(sequence_file::Writer<Output>),
    Parquet(Box<parquet::Writer<Output>>),
}

impl Encoder {
    /// `marker` has to be random enough to be a SequenceFile's sync marker.
    pub fn new(layout: &Layout, marker: [u8; 16]) -> io::Result<Encoder> {
        let is_gzip = layout.compression == Compression::Gzip;
        let out = Output(Body::new(if is_gzip { http::Compression::Gzip } else { http::Compression::None }));
        Ok(match layout.format {
            Format::Ndjson | Format::Text => Encoder::Lines(out),
            Format::SequenceFile => Encoder::SequenceFile(sequence_file::Writer::new(out, marker)?),
            Format::Parquet => Encoder::Parquet(Box::new(parquet::Writer::new(out, layout)?)),
        })
    }

    #[inline]
    pub fn write(&mut self, record: Spooled<'_>) -> io::Result<()> {
        match self {
            Encoder::Lines(out) => out.write_all(record.bytes).and_then(|()| out.write_all(b"\n")),
            Encoder::SequenceFile(writer) => writer.write(record.time_us.div_euclid(1000), record.bytes),
            Encoder::Parquet(writer) => writer.write(record.bytes),
        }
    }

    pub fn finish(self) -> io::Result<FinishedBody> {
        let Output(body) = match self {
            Encoder::Lines(out) => out,
            Encoder::SequenceFile(writer) => writer.finish(),
            Encoder::Parquet(writer) => writer.finish()?,
        };
        body.finish().map_err(io::Error::other)
    }
}

/// A line that shows a person what the file would hold for the record.
pub fn describe(layout: &Layout, record: Spooled<'_>) -> io::Result<String> {
    let text = String::from_utf8_lossy(record.bytes);
    Ok(match layout.format {
        Format::Ndjson | Format::Text => format!("{text}\n"),
        Format::SequenceFile => format!("{}\t{text}\n", record.time_us.div_euclid(1000)),
        Format::Parquet => parquet::describe(layout, record.bytes)? + "\n",
    })
}
