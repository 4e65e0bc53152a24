//! Membership of a consumer group, by the protocol that every broker since 0.9 has.

use std::time::Duration;

use edgebus_kafka::wire::{Get, Put};
use edgebus_kafka::{Api, Cluster, Code, Failure, Link, Partition};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::{intake, pipeline};

use crate::assignment::{self, STRATEGIES, Subscription};
use crate::offsets::{self, Seat};
use crate::{KafkaSource, stopping_for};

/// Also how soon a rebalance is noticed.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How long the others wait for this member to rejoin.
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long it waits for them. Java's consumers ask for five minutes.
const JOIN_TIMEOUT: Duration = Duration::from_secs(305);

pub struct Member<'a> {
    source: &'a KafkaSource,
    /// A connection answers in order, so heartbeats get one that no fetch holds up.
    link: Option<Link>,
    seat: Seat,
    must_rejoin: bool,
    heartbeat_due: Duration,
    /// Those of all members. Empty unless it is the leader.
    led_topics: Vec<String>,
    /// What it has shared out as the leader.
    led_partitions: Vec<Partition>,
}

impl<'a> Member<'a> {
    pub fn new(source: &'a KafkaSource) -> Member<'a> {
        let (seat, heartbeat_due, led_topics, led_partitions) = Default::default();
        Member { source, link: None, seat, must_rejoin: true, heartbeat_due, led_topics, led_partitions }
    }

    pub fn must_rejoin(&self) -> bool {
        self.must_rejoin
    }

    /// Whether the coordinator may still take its commits.
    pub fn is_seated(&self) -> bool {
        self.seat.generation >= 0
    }

    /// The topics whose partitions it has to know.
    pub fn topics(&self) -> &[String] {
        if self.led_topics.is_empty() { &self.source.topics } else { &self.led_topics }
    }

    /// A leader starts a rebalance when partitions come or go.
    pub fn notice_changes(&mut self, cluster: &Cluster) {
        self.must_rejoin |= cluster.partitions(&self.led_topics) != self.led_partitions;
    }

    /// Runs `request` on the coordinator's connection, and draws the consequences of its failure.
    pub fn ask<T>(
        &mut self,
        cluster: &mut Cluster,
        request: impl FnOnce(&mut Link, &str, &Seat) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let group = &self.source.group;
        let kept = self.link.take().and_then(|mut link| link.is_ready().then_some(link));
        let mut link = kept.map_or_else(|| offsets::coordinator(cluster, group), Ok)?;
        let answer = request(&mut link, group, &self.seat);
        match answer.as_ref().map_err(|failure| failure.code) {
            Ok(_) => {}
            Err(Code::REBALANCE_IN_PROGRESS) => self.must_rejoin = true,
            Err(Code::ILLEGAL_GENERATION) => (self.must_rejoin, self.seat.generation) = (true, -1),
            Err(Code::UNKNOWN_MEMBER_ID) => (self.must_rejoin, self.seat) = (true, Seat::default()),
            Err(_) => return answer,
        }
        self.link = Some(link);
        answer
    }

    /// Sends one if it is due.
    pub fn heartbeat(&mut self, cluster: &mut Cluster) -> Result<(), Failure> {
        if self.is_seated() && monotonic() >= self.heartbeat_due {
            self.ask(cluster, |link, group, seat| {
                let body = |out: &mut Vec<u8>, _| _ = out.string(group).i32(seat.generation).string(&seat.member);
                link.call(Api::Heartbeat, body)?.code()?.check(format_args!("group {group}"))
            })
            .or_else(|failure| if is_rebalance(&failure) { Ok(()) } else { Err(failure) })?;
            self.heartbeat_due = monotonic() + HEARTBEAT_INTERVAL;
        }
        Ok(())
    }

    /// Gives its share of the partitions, or nothing if a stop ends the wait for the others.
    pub fn join(&mut self, cluster: &mut Cluster) -> Result<Option<Vec<Partition>>, Failure> {
        let (source, appid) = (self.source, xxhash_rust::xxh3::xxh3_64(pipeline::appid().as_bytes()));
        let subscription = Subscription { topics: source.topics.clone(), appid: Some(appid.to_be_bytes()) }.encode();
        self.seat.generation = -1;
        let joined = self.ask(cluster, |link, group, seat| {
            link.send(Api::JoinGroup, |out, _| {
                let timeouts = [source.session_timeout, REBALANCE_TIMEOUT.max(source.session_timeout)];
                let [session, rebalance] = timeouts.map(|time| time.as_millis() as i32);
                out.string(group).i32(session).i32(rebalance).string(&seat.member).string("consumer");
                out.array(STRATEGIES.into_iter(), |out, name| _ = out.string(name).bytes(&subscription));
            })?;
            if !others_arrive(link) {
                return Ok(None);
            }
            let mut response = link.receive(Api::JoinGroup)?;
            response.skip_since(2, 4)?;
            response.code()?.check(format_args!("group {group}"))?;
            let (generation, _strategy, _leader) = (response.i32()?, response.string()?, response.string()?);
            let seat = Seat { generation, member: response.string()? };
            Ok(Some((seat, response.array(|other| Ok((other.string()?, Subscription::decode(other.bytes()?)?)))?)))
        })?;
        let Some((seat, members)) = joined else { return Ok(None) };
        self.seat.member.clone_from(&seat.member);
        // Only the leader is told of the members.
        let (names, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let shares = self.lead(cluster, &members)?;
        let share = self.ask(cluster, |link, group, _| {
            link.send(Api::SyncGroup, |out, _| {
                out.string(group).i32(seat.generation).string(&seat.member);
                out.array(names.iter().zip(&shares), |out, (name, share)| _ = out.string(name).bytes(share));
            })?;
            if !others_arrive(link) {
                return Ok(None);
            }
            let mut response = link.receive(Api::SyncGroup)?;
            response.code()?.check(format_args!("group {group}"))?;
            assignment::decode(response.bytes()?).map(Some)
        })?;
        if share.is_some() {
            (self.seat, self.must_rejoin) = (seat, false);
        }
        Ok(share)
    }

    fn lead(&mut self, cluster: &mut Cluster, members: &[Subscription]) -> Result<Vec<Vec<u8>>, Failure> {
        let mut topics: Vec<_> = members.iter().flat_map(|member| member.topics.clone()).collect();
        topics.sort();
        topics.dedup();
        self.led_topics = topics;
        cluster.refresh(self.topics(), false)?;
        self.led_partitions = cluster.partitions(&self.led_topics);
        let split = assignment::split_topic(members).map(|topic| {
            format!(
                "several APPIDs read topic {topic} in this group, so each gets only a part; give each its own `group`"
            )
        });
        intake::set_problem(&format!("group {}", self.source.group), split.as_deref());
        Ok(assignment::share_out(&self.led_partitions, members).iter().map(|share| assignment::encode(share)).collect())
    }

    /// Spares the others the wait for its session to time out.
    pub fn leave(&mut self, cluster: &mut Cluster) -> Result<(), Failure> {
        if self.seat.member.is_empty() {
            return Ok(());
        }
        self.ask(cluster, |link, group, seat| {
            link.call(Api::LeaveGroup, |out, _| _ = out.string(group).string(&seat.member)).map(drop)
        })
    }
}

/// Such a failure is the group's ordinary way to ask for a rejoin.
pub fn is_rebalance(failure: &Failure) -> bool {
    [Code::REBALANCE_IN_PROGRESS, Code::ILLEGAL_GENERATION, Code::UNKNOWN_MEMBER_ID].contains(&failure.code)
}

/// Waits for a response that is held until every member is there. False at a stop. A coordinator that
/// stays silent is left to the link's own timeout.
fn others_arrive(link: &Link) -> bool {
    let deadline = monotonic() + JOIN_TIMEOUT;
    while !link.wait(Duration::from_millis(250)) && monotonic() < deadline {
        // A first join takes three seconds, and only its answer gives the id with which to leave.
        if stopping_for().is_some_and(|time| time > Duration::from_millis(3200)) {
            return false;
        }
    }
    true
}
