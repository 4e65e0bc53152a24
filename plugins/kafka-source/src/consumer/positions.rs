//! Where each partition is read from.

use std::collections::BTreeMap;
use std::time::Duration;

use edgebus_kafka::{Cluster, Code, Edge, Failure, Partition};
use edgebus_sdk::intake::{self, State};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::{Mode, pipeline};

use super::Consumer;
use crate::offsets::{self, as_outsider};
use crate::progress::Progress;
use crate::{KafkaSource, StartAt};

/// How long `status` shows that messages were lost.
const LOSS_SHOWN: Duration = Duration::from_secs(24 * 3600);

/// What is settled when a run begins, and the losses since.
#[derive(Default)]
pub struct Starts {
    /// The offsets of `inherit_group`.
    inherited: BTreeMap<Partition, i64>,
    /// The partitions to which `latest` applies. All of a newer one was written after the group began.
    from_latest: Vec<Partition>,
    /// Where a run that has an end stops.
    goals: BTreeMap<Partition, i64>,
    losses: BTreeMap<String, Duration>,
}

impl Starts {
    pub fn learn(source: &KafkaSource, cluster: &mut Cluster, mode: Mode) -> Result<Starts, Failure> {
        let (mut starts, partitions) = (Starts::default(), cluster.partitions(&source.topics));
        let mut committed = |group| as_outsider(cluster, group, |link| offsets::committed(link, group, &partitions));
        // Even where its answer is not needed, this waits until there is a coordinator.
        let own = committed(&source.group)?;
        if let Some(group) = &source.inherit_group {
            starts.inherited = committed(group)?;
        }
        if source.start_at == StartAt::Latest {
            for topic in partitions.chunk_by(|one, next| one.topic == next.topic) {
                let last_known =
                    topic.iter().rposition(|one| own.contains_key(one) || starts.inherited.contains_key(one));
                starts.from_latest.extend_from_slice(&topic[..last_known.unwrap_or(topic.len())]);
            }
        }
        if mode != Mode::Follow {
            let ends = cluster.offsets(&partitions, Edge::Stable).into_iter().collect::<Result<Vec<_>, _>>()?;
            starts.goals = partitions.into_iter().zip(ends).collect();
        }
        Ok(starts)
    }

    pub fn goal(&self, partition: &Partition) -> i64 {
        self.goals.get(partition).copied().unwrap_or(0)
    }

    pub fn forget_old_losses(&mut self) {
        for (name, _) in self.losses.extract_if(.., |_, time| *time + LOSS_SHOWN < monotonic()) {
            intake::set_problem(&name, None);
        }
    }
}

impl Consumer<'_> {
    /// Makes a new assignment its own.
    pub(super) fn take_up_offer(&mut self) -> Result<(), Failure> {
        let Some(offered) = &self.offered else { return Ok(()) };
        let (cluster, group) = (&mut self.cluster, &self.source.group);
        let committed = match &mut self.member {
            Some(member) => member.ask(cluster, |link, group, _| offsets::committed(link, group, offered)),
            None => as_outsider(cluster, group, |link| offsets::committed(link, group, offered)),
        }?;
        let mut before = std::mem::take(&mut self.owned);
        for name in before.keys().map(Partition::to_string) {
            intake::set_lag(&name, None);
            intake::set_problem(&name, None);
        }
        for partition in self.offered.take().into_iter().flatten() {
            let mut progress = Progress::resume(before.remove(&partition), committed.get(&partition).copied());
            if let (None, Some(&offset)) = (progress.position(), self.starts.inherited.get(&partition)) {
                progress.advance(offset, None);
            }
            self.owned.insert(partition, progress);
        }
        if self.member.is_some() {
            let names: Vec<_> = self.owned.keys().map(Partition::to_string).collect();
            let names = if names.is_empty() { "no partition".to_owned() } else { names.join(" ") };
            pipeline::info(&format!("group {group} assigns it {names}"));
        }
        self.refresh_due = Duration::ZERO;
        Ok(())
    }

    /// For the partitions that have no committed offset.
    pub(super) fn find_positions(&mut self) {
        let now = monotonic();
        let lacks_one = |progress: &Progress| progress.position().is_none() && progress.rests_until <= now;
        let lacking = self.select(lacks_one).into_iter();
        let (late, early): (Vec<_>, Vec<_>) = lacking.partition(|one| self.starts.from_latest.contains(one));
        for (partitions, edge) in [(late, Edge::Stable), (early, Edge::Earliest)] {
            for (partition, offset) in partitions.iter().zip(self.cluster.offsets(&partitions, edge)) {
                match offset {
                    Ok(offset) => self.progress(partition).advance(offset, None),
                    Err(failure) => self.set_back(partition, &failure),
                }
                // Or else a restart would take a later start for the first.
                self.commit_due = Duration::ZERO;
            }
        }
    }

    /// After a broker has said that the position is outside its log.
    pub fn recover_position(&mut self, partition: &Partition) -> Result<(), Failure> {
        let mut offset = |edge| self.cluster.offsets(std::slice::from_ref(partition), edge).remove(0);
        let (earliest, end) = (offset(Edge::Earliest)?, offset(Edge::End)?);
        let position = self.progress(partition).position().unwrap_or(earliest);
        if position < earliest {
            let (name, lost) = (format!("{partition} lost messages"), earliest - position);
            let report = format!(
                "Kafka deleted offsets {position} to {} before they were read, which is up to {lost} messages; \
                 reading goes on at {earliest}. Raise the topic's retention",
                earliest - 1
            );
            intake::set_problem(&name, Some(&report));
            pipeline::count("Kafka messages deleted before they were read", lost as u64);
            self.starts.losses.insert(name, monotonic());
        } else if position > end {
            pipeline::warning(&format!(
                "{partition} ends at offset {end}, but was read up to {position}, so it was made anew or cut back; \
                 it is read again from {earliest}"
            ));
        } else {
            return Err(Code::OFFSET_OUT_OF_RANGE.failure(partition));
        }
        self.progress(partition).advance(earliest, None);
        Ok(())
    }

    /// For the partitions of which no fetch tells.
    pub(super) fn refresh_lag(&mut self) {
        let is_held_back = intake::state() == State::HeldBack;
        let idle = self.select(|progress| progress.pause.is_some() || (is_held_back && progress.setbacks == 0));
        for (partition, end) in idle.iter().zip(self.cluster.offsets(&idle, Edge::Stable)) {
            let progress = self.progress(partition);
            progress.end = end.ok().or(progress.end);
            intake::set_lag(&partition.to_string(), progress.lag());
        }
    }

    fn select(&self, test: impl Fn(&Progress) -> bool) -> Vec<Partition> {
        self.owned.iter().filter(|(_, progress)| test(progress)).map(|(partition, _)| partition.clone()).collect()
    }

    pub fn progress(&mut self, partition: &Partition) -> &mut Progress {
        self.owned.get_mut(partition).expect("fetches end before the assignment changes")
    }
}
