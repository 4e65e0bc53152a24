//! Hadoop's SequenceFile as Flume writes it: version 6, uncompressed, with the time in milliseconds
//! as a `LongWritable` key and the record as a `BytesWritable` value.

use std::io::{self, Write};

const CLASSES: [&str; 2] = ["org.apache.hadoop.io.LongWritable", "org.apache.hadoop.io.BytesWritable"];
/// A reader that starts in the middle of a file looks for the next marker. This is Hadoop's own distance.
const SYNC_INTERVAL_BYTES: usize = 100 << 10;
const SYNC_ESCAPE: i32 = -1;
const KEY_BYTES: u32 = 8;
const LENGTH_BYTES: u32 = 4;

pub struct Writer<W> {
    out: W,
    marker: [u8; 16],
    unsynced_bytes: usize,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, marker: [u8; 16]) -> io::Result<Self> {
        out.write_all(b"SEQ\x06")?;
        for class in CLASSES {
            out.write_all(&[class.len() as u8])?;
            out.write_all(class.as_bytes())?;
        }
        // Two flags that deny compression, and a count of no metadata.
        out.write_all(&[0; 6])?;
        out.write_all(&marker)?;
        Ok(Writer { out, marker, unsynced_bytes: 0 })
    }

    pub fn write(&mut self, key: i64, value: &[u8]) -> io::Result<()> {
        if self.unsynced_bytes >= SYNC_INTERVAL_BYTES {
            self.out.write_all(&SYNC_ESCAPE.to_be_bytes())?;
            self.out.write_all(&self.marker)?;
            self.unsynced_bytes = 0;
        }
        let length = value.len() as u32;
        let total = KEY_BYTES + LENGTH_BYTES + length;
        for part in
            [&total.to_be_bytes()[..], &KEY_BYTES.to_be_bytes(), &key.to_be_bytes(), &length.to_be_bytes(), value]
        {
            self.out.write_all(part)?;
            self.unsynced_bytes += part.len();
        }
        Ok(())
    }

    pub fn finish(self) -> W {
        self.out
    }
}
