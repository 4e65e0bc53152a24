//! Which brokers there are, and which of them leads each partition.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use edgebus_sdk::Finding;
use edgebus_sdk::system::monotonic;

use crate::wire::{Get, Put};
use crate::{Access, Address, Api, Code, Failure, Link};

/// All else waits while a connection is opened, so an address rests this many times as long as it took to fail.
const REST_FACTOR: u32 = 5;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Partition {
    pub topic: String,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: &str, index: i32) -> Partition {
        Partition { topic: topic.to_owned(), index }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.topic, self.index)
    }
}

struct Topic {
    code: Code,
    /// By partition. Negative for one without a leader.
    leaders: Vec<i32>,
}

/// An offset that a broker can be asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Earliest,
    /// Where the first transaction that is still open begins, or else the end.
    Stable,
    End,
}

type ByLeader<'a, T> = (Vec<(Address, Vec<(&'a Partition, T)>)>, Vec<(&'a Partition, Failure)>);

pub struct Cluster {
    pub access: Access,
    /// The same for every client of this cluster, whichever broker it asks.
    pub id: String,
    brokers: BTreeMap<i32, Address>,
    topics: BTreeMap<String, Topic>,
    links: Vec<Link>,
    /// Addresses that are not dialled before a time, and why.
    resting: Vec<(Address, Duration, Failure)>,
    /// Counts failed attempts, so that the next one begins at another broker.
    turn: usize,
}

impl Cluster {
    pub fn new(access: Access) -> Cluster {
        let (brokers, topics) = Default::default();
        Cluster { access, id: String::new(), brokers, topics, links: Vec::new(), resting: Vec::new(), turn: 0 }
    }

    /// A connection that can take a request.
    pub fn link(&mut self, address: &Address) -> Result<&mut Link, Failure> {
        let link = self.lend(address)?;
        self.links.push(link);
        Ok(self.links.last_mut().expect("it was just added"))
    }

    /// As [`link`](Self::link), for a request that others must not wait behind.
    pub fn lend(&mut self, address: &Address) -> Result<Link, Failure> {
        self.links.retain_mut(Link::is_ready);
        match self.links.iter().position(|link| link.address == *address) {
            Some(index) => Ok(self.links.remove(index)),
            None => self.open(address),
        }
    }

    fn open(&mut self, address: &Address) -> Result<Link, Failure> {
        let began = monotonic();
        self.resting.retain(|(_, until, _)| *until > began);
        if let Some((.., failure)) = self.resting.iter().find(|(resting, ..)| resting == address) {
            return Err(failure.clone());
        }
        Link::open(&self.access, address).inspect_err(|failure| {
            let now = monotonic();
            self.resting.push((address.clone(), now + (now - began) * REST_FACTOR, failure.clone()));
        })
    }

    pub fn give_back(&mut self, link: Link) {
        self.links.push(link);
    }

    /// Asks a broker that is connected already, or else each that is known, until one answers.
    pub fn ask_any<T>(&mut self, mut ask: impl FnMut(&mut Link) -> Result<T, Failure>) -> Result<T, Failure> {
        let mut known: Vec<_> = self.access.servers.iter().chain(self.brokers.values()).cloned().collect();
        let turn = self.turn % known.len();
        known.rotate_left(turn);
        known.sort_by_key(|address| !self.links.iter().any(|link| link.address == *address));
        let (mut tried, mut first_failure) = (Vec::new(), None);
        for address in known {
            if tried.contains(&address) {
                continue;
            }
            match self.link(&address).and_then(&mut ask) {
                Err(failure) if !failure.is_lasting && failure.code == Code::NONE => {
                    first_failure.get_or_insert(failure)
                }
                answer => return answer,
            };
            tried.push(address);
            self.turn += 1;
        }
        // With no broker left to serve, a rest would only put off the recovery.
        self.resting.clear();
        Err(first_failure.expect("the settings name a server"))
    }

    /// Learns the brokers and the leaders of `topics`. With `create`, a broker that is set to create
    /// missing topics does so.
    pub fn refresh(&mut self, topics: &[String], create: bool) -> Result<(), Failure> {
        let all_exist = topics.iter().all(|topic| self.partition_count(topic).is_ok());
        let may_lack_login = self.access.login.is_none() && self.brokers.is_empty();
        (self.id, self.brokers, self.topics) = self.ask_any(|link| {
            let response = link.call(Api::Metadata, |out, version| {
                // An older broker creates whatever is named, so it is asked for all that it has.
                match version >= 4 || create || all_exist {
                    true => out.array(topics.iter(), |out, topic| _ = out.string(topic)),
                    false => out.i32(-1),
                };
                out.extend((version >= 4).then_some(u8::from(create)));
            });
            let mut response = response.map_err(|failure| match may_lack_login && !failure.is_lasting {
                true => failure.advising("if this port asks for SASL, set `security_protocol`"),
                false => failure,
            })?;
            response.skip_since(3, 4)?;
            let brokers = response.array(|broker| {
                let (node, host, port, _rack) = (broker.i32()?, broker.string()?, broker.i32()?, broker.string()?);
                Ok((node, Address { host, port: port as u16 }))
            })?;
            let (id, _controller) = (response.string()?, response.i32()?);
            let mut found = BTreeMap::new();
            for _ in 0..response.count()? {
                let (name, topic) = read_topic(&mut response)?;
                found.extend(topics.contains(&name).then_some((name, topic)));
            }
            if brokers.is_empty() {
                return Err(Failure::passing("the cluster has no broker that is ready"));
            }
            Ok((id, brokers.into_iter().collect(), found))
        })?;
        Ok(())
    }

    /// As of the last refresh.
    pub fn partition_count(&self, topic: &str) -> Result<usize, Failure> {
        let code = match self.topics.get(topic) {
            Some(Topic { leaders, .. }) if !leaders.is_empty() => return Ok(leaders.len()),
            Some(Topic { code, .. }) if *code != Code::NONE => *code,
            _ => Code::UNKNOWN_TOPIC_OR_PARTITION,
        };
        Err(code.failure(&format_args!("topic {topic}")))
    }

    /// None for a topic that does not exist.
    pub fn partitions(&self, topics: &[String]) -> Vec<Partition> {
        let count = |topic| self.partition_count(topic).unwrap_or(0) as i32;
        topics.iter().flat_map(|topic| (0..count(topic)).map(|index| Partition::new(topic, index))).collect()
    }

    pub fn leader(&self, partition: &Partition) -> Result<&Address, Failure> {
        self.partition_count(&partition.topic)?;
        let node = self.topics[&partition.topic].leaders.get(partition.index as usize);
        node.and_then(|node| self.brokers.get(node)).ok_or_else(|| Code::LEADER_NOT_AVAILABLE.failure(partition))
    }

    /// Sorts `items` by leader, and keeps their order. Also gives the partitions that have none.
    pub fn by_leader<'a, T>(&self, items: impl Iterator<Item = (&'a Partition, T)>) -> ByLeader<'a, T> {
        let (mut led, mut leaderless) = (Vec::<(Address, Vec<_>)>::new(), Vec::new());
        for (partition, item) in items {
            match self.leader(partition) {
                Ok(leader) => match led.iter_mut().find(|(other, _)| other == leader) {
                    Some((_, items)) => items.push((partition, item)),
                    None => led.push((leader.clone(), vec![(partition, item)])),
                },
                Err(failure) => leaderless.push((partition, failure)),
            }
        }
        (led, leaderless)
    }

    /// One answer for each of `partitions`, in their order.
    pub fn offsets(&mut self, partitions: &[Partition], edge: Edge) -> Vec<Result<i64, Failure>> {
        let (led, mut failed) = self.by_leader(partitions.iter().map(|partition| (partition, ())));
        let mut answers = BTreeMap::new();
        for (leader, asked) in led {
            match self.link(&leader).and_then(|link| list_offsets(link, &asked, edge)) {
                Ok(listed) => answers.extend(listed.into_iter().map(|(partition, (code, offset))| {
                    let answer = code.check(&partition).map(|()| offset);
                    (partition, answer)
                })),
                Err(failure) => failed.extend(asked.iter().map(|&(partition, ())| (partition, failure.clone()))),
            }
        }
        answers.extend(failed.into_iter().map(|(partition, failure)| (partition.clone(), Err(failure))));
        let answer = |partition| answers.remove(partition).unwrap_or_else(|| Err(Failure::malformed()));
        partitions.iter().map(answer).collect()
    }

    /// For `edgebus server`: connects to each broker that leads a part of `topics`.
    pub fn check(&mut self, topics: &[String]) -> Result<Vec<Finding>, Failure> {
        self.refresh(topics, false)?;
        let mut findings = vec![Ok(format!("Kafka answers; brokers in the cluster: {}", self.brokers.len()))];
        for topic in topics {
            let count = self.partition_count(topic);
            findings.push(count.map(|count| format!("partitions of topic {topic}: {count}")).map_err(String::from));
        }
        let partitions = self.partitions(topics);
        let (led, leaderless) = self.by_leader(partitions.iter().map(|partition| (partition, ())));
        for (leader, _) in led {
            let advice = "the cluster advertises this address, and `hosts` can map its name to another";
            let reached = self.link(&leader).map_err(|failure| failure.advising(advice).message);
            findings.push(reached.map(|_| format!("broker {leader} can be reached")));
        }
        findings.extend(leaderless.into_iter().map(|(_, failure)| Err(failure.message)));
        Ok(findings)
    }
}

fn read_topic(response: &mut impl Get) -> Result<(String, Topic), Failure> {
    let (code, name, [_is_internal]) = (response.code()?, response.string()?, response.fixed()?);
    let mut partitions = response.array(|partition| {
        let (_code, index, leader) = (partition.code()?, partition.i32()?, partition.i32()?);
        let (_replicas, _in_sync) = (partition.array(Get::i32)?, partition.array(Get::i32)?);
        Ok((index, leader))
    })?;
    partitions.sort_unstable();
    Ok((name, Topic { code, leaders: partitions.into_iter().map(|(_, leader)| leader).collect() }))
}

type Listed = Vec<(Partition, (Code, i64))>;

fn list_offsets(link: &mut Link, partitions: &[(&Partition, ())], edge: Edge) -> Result<Listed, Failure> {
    let mut response = link.call(Api::ListOffsets, |out, version| {
        out.i32(-1).extend((version >= 2).then_some(u8::from(edge == Edge::Stable)));
        out.partitions(partitions, |out, ()| _ = out.i64(if edge == Edge::Earliest { -2 } else { -1 }));
    })?;
    response.skip_since(2, 4)?;
    response.partitions(|partition| {
        let (code, _time, offset) = (partition.code()?, partition.i64()?, partition.i64()?);
        Ok((code, offset))
    })
}
