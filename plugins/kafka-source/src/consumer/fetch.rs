//! Fetching, and feeding a response to the intake while it arrives.

use std::time::Duration;

use edgebus_kafka::batch::{Batch, Fault, PREFIX_BYTES};
use edgebus_kafka::wire::{Get, Put};
use edgebus_kafka::{Api, Code, Failure, Link, Partition, Response};
use edgebus_sdk::intake::{self, State};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::tcp;

use super::{Consumer, TICK};
use crate::landmarks::Landmark;
use crate::records::Gathered;
use crate::transactions::Aborted;

/// A broker answers once it has this much, or after `WAIT_MS`. That keeps a trickle cheap.
const BYTES_MIN: i32 = 64 << 10;
const WAIT_MS: i32 = 250;
/// Neither costs memory here. A response's first batch comes whole, however large it is.
const RESPONSE_BYTES: i32 = 8 << 20;
const PARTITION_BYTES: i32 = 2 << 20;
/// A broker that enforces a quota may hold a response for long.
const FETCH_TIMEOUT: Duration = Duration::from_secs(40);
/// How long a half-read response waits for room, before it is dropped to free the broker.
const HELD_BACK_MAX: Duration = Duration::from_secs(2);
/// Retention or another leader may end a pause unaided.
const PAUSE: Duration = Duration::from_secs(60);

pub struct Fetch {
    link: Link,
    partitions: Vec<Partition>,
    sent_at: Duration,
}

/// Why a response is not read to its end. What is not submitted by then is fetched again.
enum Break {
    Broker(Failure),
    Coordinator(Failure),
    /// For a stop, a rebalance, or lack of room.
    Unwanted,
}

impl From<Failure> for Break {
    fn from(failure: Failure) -> Break {
        Break::Broker(failure)
    }
}

impl Consumer<'_> {
    /// To each leader that has none under way.
    pub(super) fn send_fetches(&mut self) -> Result<(), Failure> {
        let now = monotonic();
        let mut wanted = Vec::new();
        for (partition, progress) in &self.owned {
            let is_asked_for = self.fetches.iter().any(|fetch| fetch.partitions.contains(partition));
            if progress.rests_until <= now && !is_asked_for && !self.is_finished(partition, progress) {
                wanted.extend(progress.position().map(|position| (progress.served_at, partition.clone(), position)));
            }
        }
        wanted.sort_unstable();
        let (mut led, leaderless) = self.cluster.by_leader(wanted.iter().map(|(_, one, position)| (one, *position)));
        leaderless.iter().for_each(|(partition, failure)| self.set_back(partition, failure));
        led.retain(|(leader, _)| self.fetches.iter().all(|fetch| fetch.link.address != *leader));
        for (leader, asked) in led {
            let partitions = asked.iter().map(|(partition, _)| (*partition).clone()).collect();
            match self.cluster.lend(&leader).and_then(|mut link| send(&mut link, &asked).map(|()| link)) {
                Ok(link) => self.fetches.push(Fetch { link, partitions, sent_at: monotonic() }),
                Err(failure) => asked.iter().for_each(|(partition, _)| self.set_back(partition, &failure)),
            }
            // A dead broker takes long to give up on.
            self.tend()?;
        }
        Ok(())
    }

    /// Waits a moment, and reads the oldest response that has begun to arrive.
    pub(super) fn receive_fetches(&mut self) -> Result<(), Failure> {
        let connections: Vec<_> = self.fetches.iter().map(|fetch| fetch.link.connection()).collect();
        let ready = tcp::wait(&connections, TICK).into_iter().min();
        let overdue = || self.fetches.iter().position(|fetch| fetch.sent_at + FETCH_TIMEOUT < monotonic());
        let Some(index) = ready.or_else(overdue) else { return Ok(()) };
        let Fetch { mut link, partitions, .. } = self.fetches.remove(index);
        let read = match ready {
            Some(_) => link.receive(Api::Fetch).map_err(Break::Broker).and_then(|reply| self.read(reply, &partitions)),
            None => Err(Failure::passing(format!("broker {}: it does not answer", link.address)).into()),
        };
        match read {
            Ok(()) => self.cluster.give_back(link),
            Err(Break::Broker(failure)) => partitions.iter().for_each(|partition| self.set_back(partition, &failure)),
            Err(Break::Coordinator(failure)) => return Err(failure),
            Err(Break::Unwanted) => {}
        }
        Ok(())
    }

    fn read(&mut self, mut response: Response<'_>, asked: &[Partition]) -> Result<(), Break> {
        let _throttle_ms = response.i32()?;
        if response.version >= 7 {
            response.code()?.check("a fetch")?;
            let _session = response.i32()?;
        }
        for _ in 0..response.count()? {
            let topic = response.string()?;
            for _ in 0..response.count()? {
                let partition = Partition::new(&topic, response.i32()?);
                if !asked.contains(&partition) {
                    return Err(Failure::malformed().into());
                }
                self.read_partition(&mut response, &partition)?;
            }
        }
        Ok(())
    }

    fn read_partition(&mut self, response: &mut Response<'_>, partition: &Partition) -> Result<(), Break> {
        let (code, mut end, mut aborted) = (response.code()?, response.i64()?, Vec::new());
        if response.version >= 4 {
            end = Some(response.i64()?).filter(|stable| *stable >= 0).unwrap_or(end);
            response.skip_since(5, 8)?;
            aborted = response.array(|transaction| Ok((transaction.i64()?, transaction.i64()?)))?;
        }
        let mut left = response.count()?;
        let usable = match code {
            Code::OFFSET_OUT_OF_RANGE => self.recover_position(partition),
            code => code.check(partition),
        };
        match usable {
            Ok(()) if code == Code::NONE => {
                let fault = self.read_batches(response, &mut left, partition, Aborted::new(aborted))?;
                self.report(partition, end, fault);
            }
            Ok(()) => {}
            Err(failure) => self.set_back(partition, &failure),
        }
        Ok(response.skip(left)?)
    }

    /// Stops at a batch that cannot be read, or at the last if that is cut off, as it often is.
    fn read_batches(
        &mut self,
        response: &mut Response<'_>,
        left: &mut usize,
        partition: &Partition,
        mut aborted: Aborted,
    ) -> Result<Option<Fault>, Break> {
        let (source, progress) = (self.source, self.progress(partition));
        let Some(position) = progress.position().filter(|_| *left > 0) else { return Ok(None) };
        progress.served_at = monotonic();
        let (mut gathered, mut fault) = (Gathered::new(&self.cluster.id, partition, position, source.context), None);
        while *left >= PREFIX_BYTES && fault.is_none() {
            let (offset, length) = (response.i64()?, response.count()?);
            *left -= PREFIX_BYTES;
            if length > source.batch_bytes_max {
                fault = Some(Fault::TooLarge("a batch"));
            } else if length > *left {
                break;
            } else {
                *left -= length;
                let body = response.raw(length)?;
                let (landmark, progress) = (Landmark::new(offset, body), self.progress(partition));
                if let Some(expected) = progress.expected.filter(|expected| *expected != landmark) {
                    self.rewind_further(partition, expected.offset)?;
                    return Ok(None);
                }
                progress.expected = None;
                progress.landmarks.note(landmark);
                fault = match Batch::open(offset, body, source.batch_bytes_max) {
                    Ok(batch) => self.read_batch(batch, &mut aborted, partition, &mut gathered)?.err(),
                    Err(fault) => Some(fault),
                };
            }
        }
        if self.progress(partition).expected.is_none() {
            self.submit(partition, &mut gathered)?;
        }
        Ok(fault)
    }

    fn read_batch(
        &mut self,
        mut batch: Batch<'_>,
        aborted: &mut Aborted,
        partition: &Partition,
        gathered: &mut Gathered,
    ) -> Result<Result<(), Fault>, Break> {
        let is_wanted = match aborted.admits(&mut batch) {
            Ok(is_wanted) => is_wanted,
            Err(fault) => return Ok(Err(fault)),
        };
        while let Some(stored) = is_wanted.then(|| batch.next_message().transpose()).flatten() {
            match stored {
                Ok(stored) => gathered.add(stored),
                Err(fault) => return Ok(Err(fault)),
            }
            if gathered.records.is_full() {
                self.submit(partition, gathered)?;
            }
        }
        gathered.next = gathered.next.max(batch.last_offset.saturating_add(1));
        Ok(Ok(()))
    }

    /// Waits while the intake is busy.
    fn submit(&mut self, partition: &Partition, gathered: &mut Gathered) -> Result<(), Break> {
        let (began, mut ticket) = (monotonic(), None);
        while !gathered.records.is_empty() {
            // First, so that a member that was away for long learns of it before it repeats records.
            self.tend().map_err(Break::Coordinator)?;
            match intake::state() {
                _ if self.must_rejoin() => return Err(Break::Unwanted),
                State::Stopping => return Err(Break::Unwanted),
                State::HeldBack if monotonic() > began + HELD_BACK_MAX => return Err(Break::Unwanted),
                State::Open => ticket = gathered.records.submit(false),
                State::Busy | State::HeldBack => _ = tcp::wait(&[], TICK),
            }
        }
        self.progress(partition).advance(gathered.next, ticket);
        Ok(())
    }

    fn report(&mut self, partition: &Partition, end: i64, fault: Option<Fault>) {
        let (name, limit, progress) = (partition.to_string(), self.source.batch_bytes_max, self.progress(partition));
        let pause = fault.map(|fault| {
            let why = match fault {
                Fault::TooLarge(part) => {
                    format!("{part} there is larger than `max_batch_size`, {limit} bytes; raise that")
                }
                Fault::Damaged(how) => format!("the batch there is damaged: {how}; move the group's offset past it"),
            };
            progress.rests_until = monotonic() + PAUSE;
            format!("paused at offset {}: {why}", progress.position().unwrap_or_default())
        });
        if std::mem::take(&mut progress.setbacks) > 0 || progress.pause != pause {
            intake::set_problem(&name, pause.as_deref());
        }
        (progress.pause, progress.end) = (pause, Some(end));
        intake::set_lag(&name, progress.lag());
    }
}

fn send(link: &mut Link, positions: &[(&Partition, i64)]) -> Result<(), Failure> {
    const READ_COMMITTED: i8 = 1;
    link.send(Api::Fetch, |out, version| {
        out.i32(-1).i32(WAIT_MS).i32(BYTES_MIN).i32(RESPONSE_BYTES);
        if version >= 4 {
            out.i8(READ_COMMITTED);
        }
        if version > 4 {
            // No fetch session.
            out.i32(0).i32(-1);
        }
        out.partitions(positions, |out, &position| {
            // The leader's epoch and the log's start are left open.
            if version > 4 { out.i32(-1).i64(position).i64(-1) } else { out.i64(position) }.i32(PARTITION_BYTES);
        });
        if version > 4 {
            // No partitions to forget.
            out.i32(0);
        }
    })
}
