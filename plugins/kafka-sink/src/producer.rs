//! Gets an attempt's messages stored once each.
//!
//! A partition has at most one batch in flight. A batch whose fate is unknown is kept, and sent again
//! unchanged, so that the broker knows it by its sequence number. What is stored is remembered by id, so
//! that a retry, or a half of a split attempt, leaves it out.

use std::collections::BTreeMap;
use std::time::Duration;

use edgebus_kafka::batch::{self, Codec, Format, Sequence};
use edgebus_kafka::wire::{Get, Put};
use edgebus_kafka::{Address, Api, Cluster, Code, Failure, Link, Partition};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::{Finding, clock, pipeline, tcp};

use crate::is_too_large;
use crate::outgoing::{Id, Outgoing, Spread};

/// Well within what brokers take by default.
const BATCH_BYTES: usize = 512 << 10;
/// How long a leader waits for its replicas. A link waits longer for the leader.
const REPLICATION_TIMEOUT_MS: i32 = 10_000;
/// New partitions are noticed within this time.
const REFRESH_INTERVAL: Duration = Duration::from_secs(60);
/// A change of leader is over within these waits. Longer trouble is for the host to report and retry.
const RETRY_WAITS_MS: [u64; 3] = [0, 100, 400];
const QUICK_RETRIES_WITHIN: Duration = Duration::from_secs(3);

struct Flight {
    bytes: Vec<u8>,
    ids: Vec<Id>,
    sequence: Option<Sequence>,
    plain_bytes: usize,
}

#[derive(Clone, Copy)]
enum Identity {
    Unknown,
    /// The cluster gives it no producer id.
    Anonymous,
    Known {
        producer: i64,
        epoch: i16,
    },
}

pub struct Producer {
    cluster: Cluster,
    pub topic: String,
    codec: Codec,
    identity: Identity,
    /// Each partition's next sequence number, under `identity`.
    sequences: BTreeMap<Partition, i32>,
    refresh_due: Duration,
    /// Shrinks when a broker finds a batch too large.
    batch_bytes: usize,
    /// The host's batch that `flights` and `stored` belong to.
    nonce: u64,
    flights: BTreeMap<Partition, Flight>,
    stored: Vec<Id>,
}

impl Producer {
    pub fn new(cluster: Cluster, topic: String, codec: Codec) -> Producer {
        let (sequences, refresh_due, nonce, flights, stored) = Default::default();
        let (identity, batch_bytes) = (Identity::Unknown, BATCH_BYTES);
        Producer { cluster, topic, codec, identity, sequences, refresh_due, batch_bytes, nonce, flights, stored }
    }

    pub fn deliver(&mut self, outgoing: &Outgoing) -> Result<(), Failure> {
        if std::mem::replace(&mut self.nonce, outgoing.nonce) != outgoing.nonce {
            self.stored.clear();
            if !std::mem::take(&mut self.flights).is_empty() {
                // They may have used up their numbers, which would make the next batch look like a repeat.
                self.identity = Identity::Unknown;
            }
        }
        let (began, mut waits) = (monotonic(), RETRY_WAITS_MS.into_iter());
        loop {
            let batch_bytes = self.batch_bytes;
            let Err(failure) = self.send_all(outgoing) else { return Ok(()) };
            self.refresh_due = Duration::ZERO;
            if self.batch_bytes < batch_bytes {
                continue;
            }
            let may_pass = !failure.is_lasting && !is_too_large(failure.code);
            let wait =
                waits.next().filter(|_| may_pass && monotonic() < began + QUICK_RETRIES_WITHIN).ok_or(failure)?;
            tcp::wait(&[], Duration::from_millis(wait));
        }
    }

    fn send_all(&mut self, outgoing: &Outgoing) -> Result<(), Failure> {
        let topics = std::slice::from_ref(&self.topic);
        if monotonic() >= self.refresh_due {
            self.cluster.refresh(topics, true)?;
            self.refresh_due = monotonic() + REFRESH_INTERVAL;
        }
        let (count, partitions) = (self.cluster.partition_count(&self.topic)?, self.cluster.partitions(topics));
        if let Identity::Unknown = self.identity {
            self.identity = self.cluster.ask_any(identify)?;
            self.sequences.clear();
        }
        let available: Vec<_> = (0..count).filter(|&index| self.cluster.leader(&partitions[index]).is_ok()).collect();
        let sender = format!("{} {}", pipeline::hostname(), pipeline::appid());
        let mut except: Vec<_> =
            self.flights.values().flat_map(|flight| &flight.ids).chain(&self.stored).copied().collect();
        except.sort_unstable();
        let queues = outgoing.queues(&Spread { count, available: &available, sender: sender.as_bytes() }, &except);
        let mut queues: Vec<_> = queues.iter().map(Vec::as_slice).collect();
        // The topic was made anew with fewer partitions, and all that it held is gone.
        if self.flights.extract_if(.., |partition, _| !partitions.contains(partition)).count() > 0 {
            return Err(Code::UNKNOWN_TOPIC_OR_PARTITION.failure(&self.topic));
        }
        loop {
            for (partition, queue) in partitions.iter().zip(&mut queues) {
                if !queue.is_empty() && !self.flights.contains_key(partition) {
                    let flight = self.load(partition, queue, outgoing)?;
                    self.flights.insert(partition.clone(), flight);
                }
            }
            if self.flights.is_empty() {
                return Ok(());
            }
            self.fly()?;
        }
    }

    /// Makes a batch from the front of `queue`.
    fn load(&mut self, partition: &Partition, queue: &mut &[usize], outgoing: &Outgoing) -> Result<Flight, Failure> {
        let leader = self.cluster.leader(partition)?.clone();
        let version = self.cluster.link(&leader)?.version(Api::Produce)?;
        if self.codec == Codec::Zstd && version < 7 {
            return Err(Failure::lasting(format!(
                "broker {leader} is older than 2.1, so `compression` cannot be zstd"
            )));
        }
        let (mut count, mut plain_bytes) = (1, outgoing.size(queue[0]));
        while let Some(size) = queue.get(count).map(|&index| outgoing.size(index))
            && plain_bytes + size <= self.batch_bytes
        {
            (count, plain_bytes) = (count + 1, plain_bytes + size);
        }
        let taken = queue.split_off(..count).expect("they were just counted");
        let first = self.sequences.get(partition).copied().unwrap_or(0);
        let sequence = match self.identity {
            Identity::Known { producer, epoch } if version >= 3 => Some(Sequence { producer, epoch, first }),
            _ => None,
        };
        let format = if version >= 3 { Format::Records(sequence) } else { Format::MessageSet };
        let messages: Vec<_> = taken.iter().map(|&index| outgoing.message(index)).collect();
        // Retention goes by this time. With the event's, an old backlog would be deleted as it arrives.
        let bytes = batch::write(&messages, format, self.codec, clock::now_us() / 1000);
        Ok(Flight { bytes, ids: taken.iter().map(|&index| outgoing.id(index)).collect(), sequence, plain_bytes })
    }

    /// Sends all flights, to all leaders at once. Gives the failure that matters most.
    fn fly(&mut self) -> Result<(), Failure> {
        let batches = self.flights.iter().map(|(partition, flight)| (partition, &flight.bytes[..]));
        let (by_leader, leaderless) = self.cluster.by_leader(batches);
        let mut failures: Vec<_> = leaderless.into_iter().map(|(_, failure)| failure).collect();
        let send = |(leader, batches): (Address, Vec<_>)| {
            let mut link = self.cluster.lend(&leader)?;
            produce(&mut link, &batches).map(|()| (link, batches.len()))
        };
        for sent in by_leader.into_iter().map(send).collect::<Vec<_>>() {
            let answers = sent.and_then(|(mut link, count)| {
                let answers = read_answers(&mut link)?;
                self.cluster.give_back(link);
                if answers.len() == count { Ok(answers) } else { Err(Failure::malformed()) }
            });
            match answers {
                Ok(answers) => {
                    failures.extend(answers.iter().filter_map(|(partition, code)| self.land(partition, *code).err()))
                }
                Err(failure) => failures.push(failure),
            }
        }
        // While any flight is in doubt the host must not split the attempt, so what makes it split comes last.
        let splits = |code| is_too_large(code) || code == Code::INVALID_RECORD;
        failures.into_iter().min_by_key(|failure| (splits(failure.code), !failure.is_lasting)).map_or(Ok(()), Err)
    }

    fn land(&mut self, partition: &Partition, code: Code) -> Result<(), Failure> {
        let flight = self.flights.remove(partition).ok_or_else(Failure::malformed)?;
        let is_current = |sequence: &Sequence| matches!(self.identity, Identity::Known { producer, .. } if producer == sequence.producer);
        let sequence = flight.sequence.filter(is_current);
        match code {
            Code::NONE | Code::DUPLICATE_SEQUENCE_NUMBER => {
                if let Some(Sequence { first, .. }) = sequence {
                    self.sequences.insert(partition.clone(), first.wrapping_add(flight.ids.len() as i32) & i32::MAX);
                }
                self.stored.extend(flight.ids);
                return Ok(());
            }
            // The broker has lost track of this producer. Under a new id, this batch may be stored twice.
            Code::OUT_OF_ORDER_SEQUENCE_NUMBER | Code::INVALID_PRODUCER_EPOCH | Code::UNKNOWN_PRODUCER_ID => {
                if sequence.is_some() {
                    self.identity = Identity::Unknown;
                }
            }
            _ if is_too_large(code) && flight.ids.len() > 1 => {
                self.batch_bytes = self.batch_bytes.min(flight.plain_bytes / 2);
            }
            // These refuse the content, so the batch is not stored, and is made afresh.
            _ if is_too_large(code) || matches!(code, Code::INVALID_TIMESTAMP | Code::INVALID_RECORD) => {}
            _ => _ = self.flights.insert(partition.clone(), flight),
        }
        code.check(partition)
    }

    pub fn check(&mut self) -> Vec<Finding> {
        self.cluster.check(std::slice::from_ref(&self.topic)).unwrap_or_else(|failure| vec![Err(failure.message)])
    }
}

fn identify(link: &mut Link) -> Result<Identity, Failure> {
    let anonymous = |why: &str| {
        pipeline::warning(&format!("{why}, so a message may be stored twice if a reply is lost"));
        Ok(Identity::Anonymous)
    };
    if link.version(Api::InitProducerId).is_err() {
        return anonymous("brokers before 0.11 have neither producer ids nor headers for the records' ids");
    }
    // Without a transactional id, and so with no use for its timeout.
    let mut response = link.call(Api::InitProducerId, |out, _| _ = out.i16(-1).i32(i32::MAX))?;
    match (response.i32()?, response.code()?, response.i64()?, response.i16()?) {
        (_, Code::CLUSTER_AUTHORIZATION_FAILED, ..) => anonymous("the cluster's ACLs deny this user IdempotentWrite"),
        (_throttle_ms, code, producer, epoch) => {
            code.check("a producer id").map(|()| Identity::Known { producer, epoch })
        }
    }
}

fn produce(link: &mut Link, batches: &[(&Partition, &[u8])]) -> Result<(), Failure> {
    const ALL_REPLICAS: i16 = -1;
    link.send(Api::Produce, |out, version| {
        out.reserve_exact(batches.iter().map(|(_, bytes)| bytes.len() + 8).sum::<usize>() + 512);
        if version >= 3 {
            // No transactional id.
            out.i16(-1);
        }
        out.i16(ALL_REPLICAS).i32(REPLICATION_TIMEOUT_MS).partitions(batches, |out, bytes| _ = out.bytes(bytes));
    })
}

fn read_answers(link: &mut Link) -> Result<Vec<(Partition, Code)>, Failure> {
    link.receive(Api::Produce)?.partitions(|partition| {
        let (code, _offset, _append_time) = (partition.code()?, partition.i64()?, partition.i64()?);
        partition.skip_since(5, 8).map(|()| code)
    })
}
