//! `edgebus reset` and `edgebus server`. Neither joins the group.

use edgebus_kafka::{Cluster, Edge, Failure, Partition};
use edgebus_sdk::Finding;

use crate::group::is_rebalance;
use crate::offsets::{self, Seat, as_outsider};
use crate::{KafkaSource, StartAt};

pub fn reset(source: &KafkaSource) -> Result<String, Failure> {
    let (mut cluster, group) = (Cluster::new(source.access.clone()), &source.group);
    cluster.refresh(&source.topics, false)?;
    source.topics.iter().try_for_each(|topic| cluster.partition_count(topic).map(drop))?;
    let partitions = cluster.partitions(&source.topics);
    let earliest = cluster.offsets(&partitions, Edge::Earliest).into_iter().collect::<Result<Vec<_>, _>>()?;
    let earliest: Vec<_> = partitions.iter().zip(earliest).collect();
    move_offsets(&mut cluster, group, &earliest)?;
    // Or else its offsets would undo the reset at the next start.
    if let Some(former) = &source.former_group
        && !offsets::former(&mut cluster, Some(former), &partitions)?.is_empty()
    {
        move_offsets(&mut cluster, former, &earliest)?;
    }
    Ok(format!("group {group} is back at the earliest offset of {}", source.topics.join(", ")))
}

fn move_offsets(cluster: &mut Cluster, group: &str, to: &[(&Partition, i64)]) -> Result<(), Failure> {
    // The coordinator itself refuses unless the group is empty, so no member can slip in between.
    match as_outsider(cluster, group, |link| offsets::commit(link, group, &Seat::default(), to)) {
        Err(failure) if is_rebalance(&failure) => Err(Failure::lasting(format!(
            "group {group} has members, so its offsets stay; stop them all, and give any that was killed its \
             `session_timeout` to drop out"
        ))),
        moved => moved,
    }
}

pub fn check(source: &KafkaSource) -> Result<Vec<Finding>, Failure> {
    let (mut cluster, group) = (Cluster::new(source.access.clone()), &source.group);
    let mut findings = cluster.check(&source.topics)?;
    let partitions = cluster.partitions(&source.topics);
    let committed = as_outsider(&mut cluster, group, |link| offsets::committed(link, group, &partitions));
    let start = match (&source.inherit_group, source.start_at) {
        (Some(inherited), _) => format!("where group {inherited} is"),
        (None, StartAt::Earliest) => "at the earliest offset".to_owned(),
        (None, StartAt::Latest) => "at the latest offset".to_owned(),
    };
    findings.push(committed.map_err(String::from).map(|committed| match committed.len() {
        0 => format!("group {group} has no offsets yet, and starts {start}"),
        count => format!("group {group} has offsets for {count} of {} partitions", partitions.len()),
    }));
    Ok(findings)
}
