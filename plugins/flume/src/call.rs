//! The calls of Flume's `AvroSourceProtocol`, in Avro's binary encoding.

use edgebus_record::push_string;

/// The first is what Flume's interceptors set. The Log4j appenders set only the second.
const TIME_HEADERS: [&[u8]; 2] = [b"timestamp", b"flume.client.log4j.timestamp"];
/// "Both protocols match", with no protocol, hash or metadata. A client takes that on trust.
const HANDSHAKE_ANSWER: [u8; 4] = [0; 4];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ok,
    Failed,
}

pub struct Event<'a> {
    pub body: &'a [u8],
    pub time_us: Option<i64>,
}

/// A request that is known to be whole, and how far its events have been taken.
pub struct Call {
    bytes: Vec<u8>,
    place: Place,
    pub form: Form,
    /// Of the event that has the most.
    pub header_bytes: usize,
}

/// What shapes the answer.
#[derive(Clone, Copy)]
pub struct Form {
    has_handshake: bool,
    is_ping: bool,
}

#[derive(Clone, Copy)]
struct Place {
    /// The bytes from the next event on.
    rest: usize,
    left_in_block: u64,
    has_more_blocks: bool,
}

impl Call {
    /// Only a connection's first request has a handshake.
    pub fn parse(bytes: Vec<u8>, has_handshake: bool) -> Option<Call> {
        let mut input = Input(&bytes);
        if has_handshake {
            input.skip_handshake()?;
        }
        input.map(|_, _| {})?;
        let (left_in_block, has_more_blocks, is_ping) = match input.bytes()? {
            b"" => (0, false, true),
            b"append" => (1, false, false),
            b"appendBatch" => (0, true, false),
            _ => return None,
        };
        let place = Place { rest: input.0.len(), left_in_block, has_more_blocks };
        // All of it is checked first, so that no part of a broken request is stored.
        let (mut ahead, mut header_bytes, mut own) = (place, 0, 0);
        while ahead.next(&bytes, |name, value| own += name.len() + value.len() + 2)?.is_some() {
            header_bytes = header_bytes.max(std::mem::take(&mut own));
        }
        (ahead.rest == 0).then_some(Call { bytes, place, form: Form { has_handshake, is_ping }, header_bytes })
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_more(&self) -> bool {
        // An event takes two bytes or more, and the end of a batch one.
        self.place.rest > 1
    }

    /// Makes `context` an object with the event's headers under `field`, or empty if either is missing.
    pub fn next_event(&mut self, field: &str, context: &mut Vec<u8>) -> Option<Event<'_>> {
        let mut times = [None; TIME_HEADERS.len()];
        context.clear();
        let body = self.place.next(&self.bytes, |name, value| {
            if let Some(rank) = TIME_HEADERS.iter().position(|known| *known == name) {
                let milliseconds = str::from_utf8(value).ok().and_then(|text| text.trim().parse::<i64>().ok());
                times[rank] = milliseconds.and_then(|time| time.checked_mul(1000));
            }
            if !field.is_empty() {
                if context.is_empty() {
                    push_text(context, b"{", field.as_bytes());
                    push_text(context, b":{", name);
                } else {
                    push_text(context, b",", name);
                }
                push_text(context, b":", value);
            }
        })??;
        if !context.is_empty() {
            context.extend_from_slice(b"}}");
        }
        Some(Event { body, time_us: times.into_iter().flatten().next() })
    }
}

fn push_text(out: &mut Vec<u8>, before: &[u8], text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    out.extend_from_slice(before);
    push_string(out, text.as_bytes(), 0..text.len());
}

impl Form {
    pub fn answer(self, status: Status) -> Vec<u8> {
        // No metadata, no error, and the status.
        let result = [0, 0, status as u8 * 2];
        [&HANDSHAKE_ANSWER[..if self.has_handshake { 4 } else { 0 }], &result[..if self.is_ping { 0 } else { 3 }]]
            .concat()
    }
}

impl Place {
    /// The next event's body. The outer `None` is for damage, and the inner one for the end.
    fn next<'a>(&mut self, call: &'a [u8], header: impl FnMut(&[u8], &[u8])) -> Option<Option<&'a [u8]>> {
        let mut input = Input(&call[call.len() - self.rest..]);
        if self.left_in_block == 0 && self.has_more_blocks {
            self.left_in_block = input.block()?;
            self.has_more_blocks = self.left_in_block > 0;
        }
        let mut body = None;
        if self.left_in_block > 0 {
            input.map(header)?;
            (body, self.left_in_block) = (Some(input.bytes()?), self.left_in_block - 1);
        }
        self.rest = input.0.len();
        Some(body)
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn long(&mut self) -> Option<i64> {
        let last = self.0.iter().take(10).position(|byte| byte & 0x80 == 0)?;
        let zigzag = self.0.split_off(..=last)?.iter().rev().fold(0, |bits, byte| bits << 7 | u64::from(byte & 0x7f));
        Some(if zigzag & 1 == 0 { zigzag >> 1 } else { !(zigzag >> 1) } as i64)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.long()?).ok()?;
        self.0.split_off(..length)
    }

    /// The number of items that follow. A negative one comes with their size.
    fn block(&mut self) -> Option<u64> {
        let count = self.long()?;
        if count < 0 {
            self.long()?;
        }
        Some(count.unsigned_abs())
    }

    fn map(&mut self, mut entry: impl FnMut(&[u8], &[u8])) -> Option<()> {
        while let count @ 1.. = self.block()? {
            for _ in 0..count {
                entry(self.bytes()?, self.bytes()?);
            }
        }
        Some(())
    }

    fn skip_handshake(&mut self) -> Option<()> {
        let _client_hash = self.0.split_off(..16)?;
        if self.long()? != 0 {
            let _client_protocol = self.bytes()?;
        }
        let _server_hash = self.0.split_off(..16)?;
        if self.long()? != 0 { self.map(|_, _| {}) } else { Some(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two blocks, of which the second gives its size.
    const BATCH: &[u8] = b"\0\x16appendBatch\x02\x04\x12timestamp\x027\x02\"\x02\xff\0\x04hi\x01\x06\0\x02!\0";

    fn events(request: &[u8], field: &str) -> Option<Vec<String>> {
        let (mut call, mut context) = (Call::parse(request.to_vec(), false)?, Vec::new());
        let next = || {
            let Event { body, time_us } = call.next_event(field, &mut context)?;
            Some(format!("{} {time_us:?} {}", body.escape_ascii(), str::from_utf8(&context).unwrap()))
        };
        Some(std::iter::from_fn(next).collect())
    }

    #[test]
    fn an_event_has_its_body_its_headers_and_their_time() {
        let first = "hi Some(7000) {\"h\":{\"timestamp\":\"7\",\"\\\"\":\"\u{fffd}\"}}";
        assert_eq!(events(BATCH, "h").unwrap(), [first, "! None "]);
        assert_eq!(events(BATCH, "").unwrap(), ["hi Some(7000) ", "! None "]);
        assert_eq!(events(b"\0\x0cappend\x02\x38flume.client.log4j.timestamp\x029\0\0", "").unwrap(), [" Some(9000) "]);
    }

    #[test]
    fn a_request_that_is_cut_or_runs_on_gives_no_event() {
        assert!((0..BATCH.len()).all(|length| events(&BATCH[..length], "h").is_none()));
        assert_eq!(events(&[BATCH, b"\0"].concat(), "h"), None);
        assert_eq!(events(b"\0\x16appendBatch\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01", "h"), None);
    }

    #[test]
    fn a_handshake_is_answered_along_with_its_call() {
        let handshake = [&[1; 16][..], b"\x02\x04{}", &[2; 16], b"\x02\0"].concat();
        let answer = |call: &[u8], status| Call::parse([&handshake, call].concat(), true).unwrap().form.answer(status);
        assert_eq!(answer(BATCH, Status::Failed), [0, 0, 0, 0, 0, 0, 2]);
        assert_eq!(answer(b"\0\0", Status::Ok), [0; 4]);
    }
}
