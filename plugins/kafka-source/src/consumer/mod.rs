//! The loop: keep the group's membership, know the leaders, fetch, commit.

mod fetch;
mod positions;

use std::collections::BTreeMap;
use std::time::Duration;

use edgebus_kafka::{Cluster, Code, Failure, Partition};
use edgebus_sdk::intake::{self, State};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::{Mode, tcp};

use self::fetch::Fetch;
use self::positions::Starts;
use crate::group::{Member, is_rebalance};
use crate::progress::Progress;
use crate::{KafkaSource, is_out_of_time, offsets, stopping_for};

/// The longest sleep, which is how late a timer can be.
const TICK: Duration = Duration::from_millis(250);
/// Bounds what is repeated after a crash.
const COMMIT_INTERVAL: Duration = Duration::from_millis(500);
/// Brokers before 2.1 forget an offset a day after its commit, even while the group is alive.
const RECOMMIT_INTERVAL: Duration = Duration::from_secs(600);
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
/// One or two are part of any change of leader, and not worth a report.
const SETBACKS_QUIET: u32 = 2;
/// With back-off, about half a minute. After that a run that has an end gives up.
const SETBACKS_MAX: u32 = 12;

pub struct Consumer<'a> {
    source: &'a KafkaSource,
    mode: Mode,
    cluster: Cluster,
    /// None in a preview.
    member: Option<Member<'a>>,
    owned: BTreeMap<Partition, Progress>,
    /// An assignment whose offsets are still to be learnt.
    offered: Option<Vec<Partition>>,
    starts: Starts,
    /// Connections on which a fetch is under way.
    fetches: Vec<Fetch>,
    commit_due: Duration,
    recommit_due: Duration,
    refresh_due: Duration,
    was_held_back: bool,
}

impl<'a> Consumer<'a> {
    pub fn start(source: &'a KafkaSource, mode: Mode) -> Result<Consumer<'a>, Failure> {
        let mut cluster = Cluster::new(source.access.clone());
        cluster.refresh(&source.topics, false)?;
        if mode != Mode::Follow {
            source.topics.iter().try_for_each(|topic| cluster.partition_count(topic).map(drop))?;
        }
        let starts = Starts::learn(source, &mut cluster, mode)?;
        // From here on, heartbeats wait while a connection is opened.
        cluster.access.open_timeout = cluster.access.open_timeout.min(source.session_timeout * 3 / 10);
        Ok(Consumer {
            source,
            mode,
            member: (mode != Mode::Preview).then(|| Member::new(source)),
            owned: BTreeMap::new(),
            offered: (mode == Mode::Preview).then(|| cluster.partitions(&source.topics)),
            starts,
            fetches: Vec::new(),
            commit_due: Duration::ZERO,
            recommit_due: Duration::ZERO,
            refresh_due: Duration::ZERO,
            was_held_back: false,
            cluster,
        })
    }

    pub fn run(mut self) -> Result<(), Failure> {
        let followed = self.follow();
        let settled = self.settle();
        if let Some(member) = &mut self.member {
            // If this fails, the session's timeout does the same.
            let _ = member.leave(&mut self.cluster);
        }
        self.owned.keys().for_each(|partition| intake::set_lag(&partition.to_string(), None));
        followed.and(settled)
    }

    fn follow(&mut self) -> Result<(), Failure> {
        let mut setbacks = 0;
        while stopping_for().is_none() {
            match self.step() {
                Ok(()) if self.has_read_all() => {
                    // Unless the commit meets a rebalance, and has to be made in the next generation.
                    self.settle()?;
                    if self.has_read_all() {
                        let pause = self
                            .owned
                            .iter()
                            .find_map(|(partition, progress)| Some((partition, progress.pause.as_ref()?)));
                        return pause
                            .map_or(Ok(()), |(partition, why)| Err(Failure::lasting(format!("{partition}: {why}"))));
                    }
                }
                Ok(()) if std::mem::take(&mut setbacks) > SETBACKS_QUIET => intake::set_problem("Kafka", None),
                Ok(()) => {}
                Err(failure) if is_rebalance(&failure) => {}
                Err(failure) if failure.is_lasting => return Err(failure),
                Err(failure) if self.mode != Mode::Follow && setbacks >= SETBACKS_MAX => return Err(failure),
                Err(failure) => {
                    self.fetches.clear();
                    let until = monotonic() + back_off("Kafka", &mut setbacks, &failure);
                    while monotonic() < until && stopping_for().is_none() {
                        tcp::wait(&[], TICK.min(until.saturating_sub(monotonic())));
                    }
                }
            }
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), Failure> {
        self.tend()?;
        if self.must_rejoin() {
            self.fetches.clear();
            self.settle()?;
            let member = self.member.as_mut().expect("only a member has to rejoin");
            self.offered = member.join(&mut self.cluster)?;
            if self.offered.is_none() {
                return Ok(());
            }
        }
        self.take_up_offer()?;
        if monotonic() >= self.refresh_due {
            self.refresh()?;
        }
        let is_held_back = intake::state() == State::HeldBack;
        if std::mem::replace(&mut self.was_held_back, is_held_back) && !is_held_back {
            self.find_orphans()?;
        }
        self.find_positions();
        if !is_held_back {
            self.send_fetches()?;
        }
        self.receive_fetches()
    }

    /// What must go on whatever else waits: heartbeats and commits.
    fn tend(&mut self) -> Result<(), Failure> {
        let Some(member) = &mut self.member else { return Ok(()) };
        member.heartbeat(&mut self.cluster)?;
        if monotonic() >= self.commit_due { self.commit() } else { Ok(()) }
    }

    fn must_rejoin(&self) -> bool {
        self.member.as_ref().is_some_and(Member::must_rejoin)
    }

    /// Says whether all that was submitted is synced.
    fn note_synced(&mut self) -> bool {
        let synced = intake::synced();
        self.owned.values_mut().map(|progress| progress.note_synced(synced)).filter(|is_all| !is_all).count() == 0
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.note_synced();
        // With an offer open, some of `owned` may be another member's by now.
        if !self.member.as_ref().is_some_and(Member::is_seated) || self.offered.is_some() {
            return Ok(());
        }
        let all = monotonic() >= self.recommit_due;
        let is_due = |progress: &Progress| !progress.is_orphaned && (all || progress.synced() != progress.committed);
        if self.owned.values().any(is_due) {
            // A commit would hide that an offset was gone.
            self.find_orphans()?;
        }
        let due = self.owned.iter().filter(|(_, progress)| is_due(progress));
        let due: Vec<_> = due.filter_map(|(partition, progress)| Some((partition, progress.synced()?))).collect();
        if let Some(member) = self.member.as_mut().filter(|_| !due.is_empty()) {
            match member.ask(&mut self.cluster, |link, group, seat| offsets::commit(link, group, seat, &due)) {
                Ok(()) => {
                    self.owned.values_mut().for_each(|progress| progress.committed = progress.synced());
                    self.starts.forget(|one| self.owned.get(one).is_some_and(|progress| progress.committed.is_some()));
                }
                Err(failure) if is_rebalance(&failure) => {}
                Err(failure) => return Err(failure),
            }
        }
        self.commit_due = monotonic() + COMMIT_INTERVAL;
        if all {
            self.recommit_due = monotonic() + RECOMMIT_INTERVAL;
        }
        Ok(())
    }

    /// Commits all that was submitted, so that whoever reads on repeats nothing.
    fn settle(&mut self) -> Result<(), Failure> {
        // A full disk can put off a sync for long, and the group must not wait for that.
        let deadline = monotonic() + Duration::from_secs(if stopping_for().is_some() { 3 } else { 20 });
        while self.member.is_some() && !self.note_synced() && monotonic() < deadline && !is_out_of_time() {
            tcp::wait(&[], TICK);
            self.tend()?;
        }
        self.commit()
    }

    fn refresh(&mut self) -> Result<(), Failure> {
        self.cluster.refresh(self.member.as_ref().map_or(&self.source.topics, Member::topics), false)?;
        self.find_orphans()?;
        self.refresh_due = monotonic() + REFRESH_INTERVAL;
        self.member.iter_mut().for_each(|member| member.notice_changes(&self.cluster));
        for topic in &self.source.topics {
            let missing = self.cluster.partition_count(topic).err();
            if missing.as_ref().is_some_and(|failure| failure.code == Code::UNKNOWN_TOPIC_OR_PARTITION) {
                self.starts.forget(|partition| partition.topic == *topic);
            }
            intake::set_problem(topic, missing.map(String::from).as_deref());
        }
        self.starts.forget_old_losses();
        self.refresh_lag();
        Ok(())
    }

    /// Whether `partition` has nothing more for this run.
    fn is_finished(&self, partition: &Partition, progress: &Progress) -> bool {
        // A log that has shrunk since the start may never reach the goal.
        let goal = || self.starts.goal(partition).min(progress.end.unwrap_or(i64::MAX));
        let is_in_doubt = progress.may_be_past_end || progress.is_orphaned || progress.expected.is_some();
        let has_arrived = || !is_in_doubt && progress.position() >= Some(goal());
        self.mode != Mode::Follow && (progress.pause.is_some() || has_arrived())
    }

    fn has_read_all(&self) -> bool {
        let is_finished = |(partition, progress)| self.is_finished(partition, progress);
        self.mode != Mode::Follow && !self.must_rejoin() && self.owned.iter().all(is_finished)
    }

    /// Leaves `partition` alone for a while, and has its leader looked up again.
    fn set_back(&mut self, partition: &Partition, failure: &Failure) {
        let Some(progress) = self.owned.get_mut(partition) else { return };
        progress.rests_until = monotonic() + back_off(&partition.to_string(), &mut progress.setbacks, failure);
        self.refresh_due = self.refresh_due.min(progress.rests_until);
        if self.mode != Mode::Follow && (failure.is_lasting || progress.setbacks > SETBACKS_MAX) {
            progress.pause = Some(failure.message.clone());
        }
    }
}

/// Counts a setback, reports it if it is lasting or past the quiet ones, and gives the time to wait.
fn back_off(name: &str, setbacks: &mut u32, failure: &Failure) -> Duration {
    *setbacks = setbacks.saturating_add(1);
    if *setbacks > SETBACKS_QUIET || failure.is_lasting {
        intake::set_problem(name, Some(failure.message.trim_start_matches(&format!("{name}: "))));
    }
    Duration::from_millis(50 << (*setbacks).min(6))
}
