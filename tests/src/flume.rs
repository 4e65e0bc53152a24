//! A client of Flume's Avro RPC, written from Avro's specification and Flume's `flume.avdl`. It is for
//! faults and for load. The interop tests use Flume's own clients.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use crate::{PATIENCE, eventually};

const PROTOCOL: &str = r#"{"protocol": "AvroSourceProtocol", "namespace": "org.apache.flume.source.avro",
    "types": [
        {"type": "enum", "name": "Status", "symbols": ["OK", "FAILED", "UNKNOWN"]},
        {"type": "record", "name": "AvroFlumeEvent", "fields": [
            {"name": "headers", "type": {"type": "map", "values": "string"}}, {"name": "body", "type": "bytes"}]}],
    "messages": {"appendBatch": {
        "request": [{"name": "events", "type": {"type": "array", "items": "AvroFlumeEvent"}}], "response": "Status"}}}"#;

#[derive(Debug, PartialEq)]
pub enum Status {
    Ok,
    Failed,
}

pub struct Client<S = TcpStream> {
    pub stream: S,
    serial: u32,
}

impl Client {
    /// Waits until something listens at `port`.
    #[track_caller]
    pub fn connect(port: u16) -> Client {
        let mut stream = None;
        assert!(eventually(|| {
            stream = TcpStream::connect(("127.0.0.1", port)).ok();
            stream.is_some()
        }));
        let stream = stream.unwrap();
        stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_nodelay(true)).unwrap();
        Client::over(stream)
    }
}

impl<S: Read + Write> Client<S> {
    pub fn over(stream: S) -> Client<S> {
        Client { stream, serial: 0 }
    }

    /// The frame of the next call: `appendBatch`, with each of `lines` as an event that has `headers`.
    pub fn frame(&mut self, headers: &[(&str, &str)], lines: &str) -> Vec<u8> {
        let mut call = Vec::new();
        if self.serial == 0 {
            // With the protocol's text, no hash has to be right. A server then takes the call along with it.
            call.extend([1; 16].into_iter().chain([2]));
            put_text(&mut call, PROTOCOL);
            call.extend([0; 17]);
        }
        call.push(0);
        put_text(&mut call, "appendBatch");
        for line in lines.lines() {
            put_count(&mut call, 1);
            for (name, value) in headers {
                put_count(&mut call, 1);
                [name, value].iter().for_each(|text| put_text(&mut call, text));
            }
            call.push(0);
            put_text(&mut call, line);
        }
        call.push(0);
        self.serial += 1;
        [[self.serial, 1, call.len() as u32].map(u32::to_be_bytes).as_flattened(), &call].concat()
    }

    /// The next answer.
    pub fn status(&mut self) -> io::Result<Status> {
        let (_serial, buffers, mut answer) = (self.number()?, self.number()?, Vec::new());
        for _ in 0..buffers {
            let length = self.number()?;
            (&mut self.stream).take(length.into()).read_to_end(&mut answer)?;
        }
        // No metadata, no error, and the first status.
        Ok(if answer.ends_with(&[0; 3]) { Status::Ok } else { Status::Failed })
    }

    fn number(&mut self) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.stream.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
    }

    pub fn append(&mut self, headers: &[(&str, &str)], lines: &str) -> io::Result<Status> {
        let frame = self.frame(headers, lines);
        self.stream.write_all(&frame)?;
        self.status()
    }
}

fn put_count(out: &mut Vec<u8>, count: usize) {
    let groups = (usize::BITS - (count << 1 | 1).leading_zeros()).div_ceil(7);
    out.extend((0..groups).map(|at| (count << 1 >> (7 * at)) as u8 & 0x7f | u8::from(at + 1 < groups) << 7));
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put_count(out, text.len());
    out.extend(text.bytes());
}
