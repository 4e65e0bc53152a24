//! What members tell each other through the coordinator, and how the leader shares out partitions.

use edgebus_kafka::wire::{Get, Put};
use edgebus_kafka::{Failure, Partition};

/// The names under which Java's and librdkafka's consumers take any assignment that a leader makes.
pub const STRATEGIES: [&str; 2] = ["range", "roundrobin"];
const MARK: &[u8] = b"edgebus:";

#[derive(Debug, PartialEq)]
pub struct Subscription {
    pub topics: Vec<String>,
    /// A hash of the APPID, if the member is an edgebus.
    pub appid: Option<[u8; 8]>,
}

impl Subscription {
    pub fn encode(&self) -> Vec<u8> {
        let (mut out, own) = (Vec::new(), self.appid.map(|appid| [MARK, &appid].concat()));
        out.i16(0).array(self.topics.iter(), |out, topic| _ = out.string(topic)).bytes(&own.unwrap_or_default());
        out
    }

    /// Later versions only add fields.
    pub fn decode(mut bytes: &[u8]) -> Result<Subscription, Failure> {
        let (_version, topics) = (bytes.i16()?, bytes.array(Get::string)?);
        Ok(Subscription { topics, appid: bytes.bytes()?.strip_prefix(MARK).and_then(|hash| hash.try_into().ok()) })
    }
}

pub fn encode(share: &[(&Partition, ())]) -> Vec<u8> {
    let mut out = Vec::new();
    out.i16(0).partitions(share, |_, ()| {}).bytes(&[]);
    out
}

pub fn decode(mut bytes: &[u8]) -> Result<Vec<Partition>, Failure> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let (_version, share) = (bytes.i16()?, bytes.partitions(|_| Ok(()))?);
    Ok(share.into_iter().map(|(partition, ())| partition).collect())
}

/// Each member's share. A topic is spread evenly over its subscribers, and what is left over goes to
/// those that have least.
pub fn share_out<'a>(partitions: &'a [Partition], members: &[Subscription]) -> Vec<Vec<(&'a Partition, ())>> {
    let mut shares = vec![Vec::new(); members.len()];
    for topic in partitions.chunk_by(|one, next| one.topic == next.topic) {
        let mut takers: Vec<_> =
            (0..members.len()).filter(|&at| members[at].topics.contains(&topic[0].topic)).collect();
        takers.sort_by_key(|&at| shares[at].len());
        for (partition, &at) in topic.iter().zip(takers.iter().cycle()) {
            shares[at].push((partition, ()));
        }
    }
    shares
}

/// A topic of which each of several APPIDs would get only a part.
pub fn split_topic(members: &[Subscription]) -> Option<&String> {
    let ours = || members.iter().filter(|member| member.appid.is_some());
    ours().find_map(|one| {
        one.topics.iter().find(|topic| ours().any(|other| other.appid != one.appid && other.topics.contains(topic)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(topics: &str, appid: u8) -> Subscription {
        let subscription = Subscription {
            topics: topics.split(' ').map(str::to_owned).collect(),
            appid: (appid > 0).then_some([appid; 8]),
        };
        Subscription::decode(&subscription.encode()).unwrap()
    }

    #[test]
    fn a_partition_goes_to_one_subscriber_and_shares_are_even() {
        let partitions = [("a", 0), ("a", 1), ("a", 2), ("b", 0), ("c", 0), ("c", 1), ("unwanted", 0)];
        let partitions = partitions.map(|(topic, index)| Partition::new(topic, index));
        let shares = share_out(&partitions, &[member("a b", 1), member("a b", 1), member("c", 2), member("gone", 0)]);
        let names = |share: &Vec<_>| decode(&encode(share)).unwrap().iter().map(|one| format!("{one} ")).collect();
        assert_eq!(shares.iter().map(names).collect::<Vec<String>>(), ["a/0 a/2 ", "a/1 b/0 ", "c/0 c/1 ", ""]);
    }

    #[test]
    fn two_appids_on_one_topic_are_noticed() {
        assert_eq!(split_topic(&[member("a", 1), member("a", 1), member("a", 0), member("b", 2)]), None);
        assert_eq!(split_topic(&[member("a b", 1), member("b", 2)]).unwrap(), "b");
    }
}
