//! One client's connection: its requests on their way into the intake, and the answers that it is owed.

use std::collections::VecDeque;
use std::time::Duration;

use edgebus_sdk::intake::{self, Received, Records, State};
use edgebus_sdk::pipeline;
use edgebus_sdk::system::{monotonic, random};
use edgebus_sdk::tcp::Connection;

use crate::call::{Call, Form, Status};
use crate::frames::{Frame, Frames};

const READ_BYTES: usize = 64 << 10;
/// For a call that is stuck behind a slow disk. Flume's clients wait 20 seconds.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// For a call that is partly stored when room runs out. Its retry would repeat that part.
const ROOM_WITHIN: Duration = Duration::from_secs(2);
/// In the middle of a request. Between requests a client may be silent for ever.
const SILENCE_MAX: Duration = Duration::from_secs(15);
/// Only a client that has stopped reading makes a write wait, and all others wait with it.
const WRITE_TIMEOUT: Duration = Duration::from_millis(100);
const ANSWERS_OWED_MAX: usize = 64;
/// For one event. Escaping can make them six times as large.
const HEADER_BYTES_MAX: usize = 256 << 10;

struct Answer {
    serial: u32,
    form: Form,
    arrived_at: Duration,
    /// Of the last events that were submitted.
    ticket: Option<u64>,
    is_refused: bool,
}

pub struct Client {
    pub connection: Connection,
    pub peer: String,
    frames: Frames,
    has_shaken_hands: bool,
    /// It has sent its last byte, and may still wait for answers.
    has_ended: bool,
    heard_at: Duration,
    /// When it connected, until it sends its first byte.
    pub mute_since: Option<Duration>,
    had_room_at: Duration,
    /// Random, since nothing tells a retry from a new event with the same text.
    stream: String,
    events: u64,
    /// The call that is being submitted, with those of its events that are next.
    current: Option<(Call, Records, Answer)>,
    owed: VecDeque<Answer>,
}

impl Client {
    pub fn new(connection: Connection, request_bytes_max: usize) -> Client {
        Client {
            peer: connection.peer(),
            connection,
            frames: Frames::new(request_bytes_max),
            has_shaken_hands: false,
            has_ended: false,
            heard_at: monotonic(),
            mute_since: Some(monotonic()),
            had_room_at: monotonic(),
            stream: format!("flume/{:032x}", u128::from_le_bytes(random())),
            events: 0,
            current: None,
            owed: VecDeque::new(),
        }
    }

    pub fn is_answered(&self) -> bool {
        self.current.is_none() && self.owed.is_empty()
    }

    pub fn wants_bytes(&self) -> bool {
        !self.has_ended && self.can_take_call() && !self.is_stalled()
    }

    /// Whether it has sent bytes that wait for room to be inflated.
    pub fn is_stalled(&self) -> bool {
        self.frames.is_stalled
    }

    fn can_take_call(&self) -> bool {
        self.current.is_none() && self.owed.len() < ANSWERS_OWED_MAX
    }

    pub fn held_bytes(&self) -> usize {
        self.frames.held_bytes() + self.current.as_ref().map_or(0, |(call, ..)| call.held_bytes())
    }

    /// For a time in which it is not read.
    pub fn excuse_silence(&mut self) {
        self.heard_at = monotonic();
    }

    /// Does all that needs no waiting. Says whether the connection is still of use.
    pub fn serve(&mut self, is_readable: bool, room: usize, headers_field: &str) -> Result<bool, String> {
        // Another client may have taken the room since the wait.
        if is_readable && self.held_bytes() < room {
            match self.connection.read(READ_BYTES) {
                Ok(Some(bytes)) if !bytes.is_empty() => {
                    self.frames.feed(&bytes);
                    (self.heard_at, self.mute_since) = (monotonic(), None);
                }
                Ok(None) => {}
                // An application that exits resets its connection, which is no news.
                Err(why) if !self.frames.is_between_frames() || !self.has_shaken_hands => return Err(why),
                Ok(Some(_)) | Err(_) => self.has_ended = true,
            }
        }
        if self.frames.held_bytes() < room {
            self.had_room_at = monotonic();
        } else if monotonic() > self.had_room_at + ANSWER_WITHIN {
            return Err(
                "other clients' large requests leave no room for its own, of which nothing is stored".to_owned()
            );
        }
        loop {
            self.submit(headers_field);
            self.answer()?;
            let Some(frame) = (if self.can_take_call() { self.frames.next(room)? } else { None }) else { break };
            self.begin(frame)?;
        }
        let is_cut_off = self.can_take_call() && !self.frames.is_between_frames();
        if is_cut_off && (self.has_ended || monotonic() > self.heard_at + SILENCE_MAX) {
            return Err("it has stopped in the middle of a request, of which nothing is stored".to_owned());
        }
        Ok(!(self.has_ended && self.is_answered()))
    }

    fn begin(&mut self, Frame { serial, bytes }: Frame) -> Result<(), &'static str> {
        let has_handshake = !std::mem::replace(&mut self.has_shaken_hands, true);
        let call = Call::parse(bytes, has_handshake).ok_or("its request is not Flume's append or appendBatch")?;
        if call.header_bytes > HEADER_BYTES_MAX {
            return Err("an event has over 256 KiB of headers, so nothing of its request is stored");
        }
        let answer = Answer { serial, form: call.form, arrived_at: monotonic(), ticket: None, is_refused: false };
        self.current = Some((call, Records::new(&self.stream, &self.peer), answer));
        Ok(())
    }

    /// Goes as far with the current call as the intake lets it.
    fn submit(&mut self, headers_field: &str) {
        let Some((call, records, answer)) = &mut self.current else { return };
        let mut headers = Vec::new();
        loop {
            while !records.is_full()
                && let Some(event) = call.next_event(headers_field, &mut headers)
            {
                let (bytes, context) = (event.body, (!headers.is_empty()).then_some(&headers[..]));
                records.push(Received { bytes, offset: self.events, id: None, time_us: event.time_us, context });
                self.events += 1;
            }
            if records.is_empty() {
                break;
            }
            // One sync covers all of a call's chunks.
            if let Some(ticket) = records.submit(!call.has_more()) {
                answer.ticket = Some(ticket);
                continue;
            }
            let patience = match intake::state() {
                State::Open => continue,
                State::Busy => ANSWER_WITHIN,
                State::HeldBack if answer.ticket.is_some() => ROOM_WITHIN,
                State::HeldBack | State::Stopping => Duration::ZERO,
            };
            if monotonic() < answer.arrived_at + patience {
                return;
            }
            answer.is_refused = true;
            break;
        }
        self.owed.extend(self.current.take().map(|(.., answer)| answer));
    }

    fn answer(&mut self) -> Result<(), String> {
        let mut out = Vec::new();
        while let Some(answer) = self.owed.front() {
            let status = match answer.ticket {
                _ if answer.is_refused => Status::Failed,
                Some(ticket) if ticket > intake::synced() && monotonic() < answer.arrived_at + ANSWER_WITHIN => break,
                Some(ticket) if ticket > intake::synced() => Status::Failed,
                _ => Status::Ok,
            };
            if status == Status::Failed {
                pipeline::count("Flume calls answered with FAILED, as their events could not be stored", 1);
            }
            self.frames.write(&mut out, answer.serial, &answer.form.answer(status));
            self.owed.pop_front();
        }
        if out.is_empty() { Ok(()) } else { self.connection.write(&out, WRITE_TIMEOUT) }
    }
}
