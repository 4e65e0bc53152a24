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
    /// The offsets of `former_group`.
    former: BTreeMap<Partition, i64>,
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
        starts.former = offsets::former(cluster, source.former_group.as_deref(), &partitions)?;
        if source.start_at == StartAt::Latest {
            for topic in partitions.chunk_by(|one, next| one.topic == next.topic) {
                let last_known = topic.iter().rposition(|one| {
                    [&own, &starts.inherited, &starts.former].iter().any(|known| known.contains_key(one))
                });
                starts.from_latest.extend_from_slice(&topic[..last_known.unwrap_or(topic.len())]);
            }
        }
        starts.from_latest.retain(|partition| !own.contains_key(partition));
        starts.inherited.retain(|partition, _| !own.contains_key(partition));
        if mode != Mode::Follow {
            let ends = cluster.offsets(&partitions, Edge::Stable).into_iter().collect::<Result<Vec<_>, _>>()?;
            starts.goals = partitions.into_iter().zip(ends).collect();
        }
        Ok(starts)
    }

    pub fn goal(&self, partition: &Partition) -> i64 {
        self.goals.get(partition).copied().unwrap_or(0)
    }

    /// For partitions that have begun or are gone. A later one of the same name is read from its start.
    pub fn forget(&mut self, is_over: impl Fn(&Partition) -> bool) {
        self.from_latest.retain(|partition| !is_over(partition));
        self.inherited.retain(|partition, _| !is_over(partition));
        self.former.retain(|partition, _| !is_over(partition));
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
            if let Some(&offset) =
                self.starts.former.get(&partition).filter(|offset| Some(**offset) > progress.position())
            {
                progress.advance(offset, None);
            }
            progress.may_be_past_end =
                self.mode != Mode::Follow && progress.position() > Some(self.starts.goal(&partition));
            self.owned.insert(partition, progress);
        }
        self.starts.forget(|partition| committed.contains_key(partition));
        if self.member.is_some() {
            let names: Vec<_> = self.owned.keys().map(Partition::to_string).collect();
            let names = if names.is_empty() { "no partition".to_owned() } else { names.join(" ") };
            pipeline::info(&format!("group {group} assigns it {names}"));
        }
        self.refresh_due = Duration::ZERO;
        Ok(())
    }

    /// A broker drops a deleted topic's offsets. Nothing else shows that a topic was made anew, once it has
    /// grown past the position.
    pub(super) fn find_orphans(&mut self) -> Result<(), Failure> {
        let known = self.select(|progress| progress.committed.is_some() && !progress.is_orphaned);
        let Some(member) = self.member.as_mut().filter(|_| !known.is_empty()) else { return Ok(()) };
        let kept = member.ask(&mut self.cluster, |link, group, _| offsets::committed(link, group, &known))?;
        for partition in known.iter().filter(|partition| !kept.contains_key(partition)) {
            pipeline::warning(&format!(
                "group {} no longer has an offset for {partition}, as when a topic is deleted; it is read from its start",
                self.source.group
            ));
            self.progress(partition).is_orphaned = true;
            self.starts.forget(|other| other.topic == partition.topic);
        }
        Ok(())
    }

    /// For the partitions that have no committed offset, or one that is in doubt.
    pub(super) fn find_positions(&mut self) {
        let now = monotonic();
        for partition in self.select(|progress| progress.is_orphaned) {
            // One that is under way asks for the old position.
            self.fetches.clear();
            *self.progress(&partition) = Progress::default();
        }
        for partition in self.select(|progress| progress.may_be_past_end && progress.rests_until <= now) {
            match self.recover_position(&partition) {
                Err(failure) if failure.code != Code::OFFSET_OUT_OF_RANGE => self.set_back(&partition, &failure),
                _ => self.progress(&partition).may_be_past_end = false,
            }
        }
        let lacks_one = |progress: &Progress| progress.position().is_none() && progress.rests_until <= now;
        let lacking = self.select(lacks_one);
        for (partition, earliest) in lacking.iter().zip(self.cluster.offsets(&lacking, Edge::Earliest)) {
            match earliest.and_then(|earliest| self.first_position(partition, earliest)) {
                Ok(offset) => self.progress(partition).advance(offset, None),
                Err(failure) => self.set_back(partition, &failure),
            }
            // Or else a restart would take a later start for the first.
            self.commit_due = Duration::ZERO;
        }
    }

    fn first_position(&mut self, partition: &Partition, earliest: i64) -> Result<i64, Failure> {
        if !self.starts.from_latest.contains(partition) {
            return Ok(earliest);
        }
        let latest = self.edge(partition, Edge::Stable)?;
        if latest > earliest {
            pipeline::warning(&format!(
                "group {} has no offset for {partition}, so `start_at = \"latest\"` passes over offsets {earliest} to {}",
                self.source.group,
                latest - 1
            ));
        }
        Ok(latest)
    }

    fn edge(&mut self, partition: &Partition, edge: Edge) -> Result<i64, Failure> {
        self.cluster.offsets(std::slice::from_ref(partition), edge).remove(0)
    }

    /// After a fetch has not begun with the batch that was at `offset` before.
    pub(super) fn rewind_further(&mut self, partition: &Partition, offset: i64) -> Result<(), Failure> {
        let earliest = self.edge(partition, Edge::Earliest)?;
        let again = self.progress(partition).rewind(earliest..offset);
        pipeline::warning(&format!(
            "{partition} has other messages at offset {offset} now; it is read again from {again}"
        ));
        Ok(())
    }

    /// After a broker has said that the position is outside its log.
    pub fn recover_position(&mut self, partition: &Partition) -> Result<(), Failure> {
        let (earliest, end) = (self.edge(partition, Edge::Earliest)?, self.edge(partition, Edge::End)?);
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
            self.progress(partition).start_over(earliest);
        } else if position > end {
            let again = self.progress(partition).rewind(earliest..end);
            pipeline::warning(&format!(
                "{partition} ends at offset {end}, but was read up to {position}, so it was made anew or cut back; \
                 it is read again from {again}"
            ));
        } else {
            return Err(Code::OFFSET_OUT_OF_RANGE.failure(partition));
        }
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
