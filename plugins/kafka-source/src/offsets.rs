//! A group's coordinator, and the offsets that it keeps.

use std::collections::BTreeMap;
use std::time::Duration;

use edgebus_kafka::wire::{Get, Put};
use edgebus_kafka::{Api, Cluster, Code, Failure, Link, Partition};
use edgebus_sdk::system::monotonic;
use edgebus_sdk::tcp;

/// A new cluster sets up its coordinators when the first client asks for one.
const COORDINATOR_PATIENCE: Duration = Duration::from_secs(10);

/// Who commits. The default stands for somebody outside the group, whom only an empty group obeys.
#[derive(Clone)]
pub struct Seat {
    pub generation: i32,
    pub member: String,
}

impl Default for Seat {
    fn default() -> Seat {
        Seat { generation: -1, member: String::new() }
    }
}

pub fn coordinator(cluster: &mut Cluster, group: &str) -> Result<Link, Failure> {
    let address = cluster.ask_any(|link| {
        let mut response = link.call(Api::FindCoordinator, |out, _| _ = out.string(group))?;
        response.code()?.check(format_args!("group {group}"))?;
        let (_node, host, port) = (response.i32()?, response.string()?, response.i32()?);
        Ok(edgebus_kafka::Address { host, port: port as u16 })
    })?;
    cluster.lend(&address)
}

/// Asks the coordinator on behalf of somebody who is no member, and waits while it is not ready.
pub fn as_outsider<T>(
    cluster: &mut Cluster,
    group: &str,
    mut ask: impl FnMut(&mut Link) -> Result<T, Failure>,
) -> Result<T, Failure> {
    const NOT_READY: [Code; 3] =
        [Code::COORDINATOR_LOAD_IN_PROGRESS, Code::COORDINATOR_NOT_AVAILABLE, Code::NOT_COORDINATOR];
    let deadline = monotonic() + COORDINATOR_PATIENCE;
    loop {
        let answer = coordinator(cluster, group).and_then(|mut link| {
            let answer = ask(&mut link);
            cluster.give_back(link);
            answer
        });
        match answer {
            Err(failure) if NOT_READY.contains(&failure.code) && monotonic() < deadline => {}
            answer => return answer,
        }
        if (cluster.access.gives_up)() {
            return Err(Failure::passing(format!("group {group}: its coordinator is not ready")));
        }
        tcp::wait(&[], Duration::from_millis(200));
    }
}

/// Of those `partitions` that have one.
pub fn committed(link: &mut Link, group: &str, partitions: &[Partition]) -> Result<BTreeMap<Partition, i64>, Failure> {
    let asked: Vec<_> = partitions.iter().map(|partition| (partition, ())).collect();
    let mut response = link.call(Api::OffsetFetch, |out, _| _ = out.string(group).partitions(&asked, |_, ()| {}))?;
    let offsets = response.partitions(|partition| {
        let (offset, _note, code) = (partition.i64()?, partition.string()?, partition.code()?);
        code.check(format_args!("group {group}")).map(|()| offset)
    })?;
    Ok(offsets.into_iter().filter(|(_, offset)| *offset >= 0).collect())
}

/// The offsets of `former_group`. A logBus.conf names one unasked, so ACLs need not allow it.
pub fn former(
    cluster: &mut Cluster,
    group: Option<&str>,
    partitions: &[Partition],
) -> Result<BTreeMap<Partition, i64>, Failure> {
    match group.map(|group| as_outsider(cluster, group, |link| committed(link, group, partitions))) {
        Some(Err(Failure { code: Code::GROUP_AUTHORIZATION_FAILED, .. })) | None => Ok(BTreeMap::new()),
        Some(answer) => answer,
    }
}

pub fn commit(link: &mut Link, group: &str, seat: &Seat, offsets: &[(&Partition, i64)]) -> Result<(), Failure> {
    // The broker's own is a day or a week, which an outage can outlast.
    const RETENTION_MS: i64 = 365 * 24 * 3600 * 1000;
    let mut response = link.call(Api::OffsetCommit, |out, _| {
        out.string(group).i32(seat.generation).string(&seat.member).i64(RETENTION_MS);
        out.partitions(offsets, |out, offset| _ = out.i64(*offset).string(""));
    })?;
    // A deleted topic needs no offset, and must not keep the others from being read.
    let mut codes =
        response.partitions(Get::code)?.into_iter().filter(|(_, code)| *code != Code::UNKNOWN_TOPIC_OR_PARTITION);
    codes.try_for_each(|(partition, code)| code.check(format_args!("group {group}, offset of {partition}")))
}
