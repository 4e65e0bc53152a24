//! What a sample of records says about the partitions, for `edgebus env`.

use std::collections::BTreeSet;

use edgebus_sdk::Finding;
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::Sorter;
use crate::layout::Layout;

/// Past this many, listing partitions comes to dominate a query.
const PARTITIONS_MAX: u64 = 10_000;
/// A layout that takes longer than this to get there is left to the table's retention.
const HORIZON_DAYS: u64 = 730;
/// In fewer records, even a field with few values may never repeat.
const TELLING_RECORDS: u64 = 50;
/// As many as `ddl` prints a statement for.
const EXAMPLES_MAX: usize = 20;

#[derive(Default)]
pub struct Census {
    records: u64,
    without_time: u64,
    refused: u64,
    first_refusal: Option<String>,
    /// A hash for each combination of the fields' values.
    combinations: BTreeSet<u64>,
    /// The last few in order.
    pub partitions: BTreeSet<String>,
}

impl Census {
    pub fn count(&mut self, sorter: &mut Sorter, record: &[u8], event_us: Option<i64>, now_us: i64) {
        self.records += 1;
        self.without_time += u64::from(event_us.is_none());
        let time_us = event_us.filter(|_| !sorter.by_arrival).unwrap_or(now_us);
        match sorter.shape.select(record).and_then(|_| Ok(sorter.partitioner.path(record, time_us)?)) {
            Ok(path) => self.partitions.extend((!path.is_empty()).then(|| path.to_owned())),
            Err(reason) => {
                self.refused += 1;
                self.first_refusal.get_or_insert(reason);
            }
        }
        if self.partitions.len() > EXAMPLES_MAX {
            self.partitions.pop_first();
        }
        if self.combinations.len() as u64 <= PARTITIONS_MAX {
            self.combinations.extend(sorter.partitioner.path(record, 0).map(|path| xxh3_64(path.as_bytes())));
        }
    }

    pub fn advice(&self, layout: &Layout, sorter: &Sorter) -> Vec<Finding> {
        let (Census { records, refused, without_time, .. }, partitioner) = (self, &sorter.partitioner);
        let mut findings = Vec::new();
        if let Some(reason) = &self.first_refusal {
            findings.push(Err(format!("{refused} of {records} sampled records would be set aside: {reason}")));
        }
        if partitioner.period_seconds.is_some() {
            let zone = layout.time_zone.as_deref().unwrap_or("this machine's zone, since `time_zone` is not set");
            let time = if sorter.by_arrival { "arrival" } else { "event" };
            findings.push(Ok(format!("partitions follow the {time} time in {zone}")));
            if !sorter.by_arrival && *without_time > 0 {
                findings.push(Err(format!(
                    "{without_time} of {records} sampled records have no event time, and go by their arrival; set the \
                     parser's `time_field`, or partition_time = \"arrival\""
                )));
            }
        }
        let keys = partitioner.folders.iter().filter_map(|folder| folder.key.as_ref());
        findings.extend(
            keys.filter(|key| key.contains(char::is_uppercase))
                .map(|key| Err(format!("Hive does not find partitions under `{key}=`; write the key in lower case"))),
        );
        findings.extend(self.growth(partitioner.period_seconds));
        findings
    }

    fn growth(&self, period_seconds: Option<u64>) -> Option<Finding> {
        let (values, records) = ((self.combinations.len() as u64).max(1), self.records);
        if values > PARTITIONS_MAX || (records >= TELLING_RECORDS && values * 2 > records) {
            return Some(Err(format!(
                "`partition` heads past 10,000 partitions: its fields have {values} values in {records} sampled \
                 records; use a field with few values"
            )));
        }
        let days = (PARTITIONS_MAX * period_seconds? / values).div_ceil(86_400);
        Some(match days <= HORIZON_DAYS {
            true => Err(format!(
                "`partition` heads past 10,000 partitions within {days} days, which slows queries; use a coarser time \
                 or fewer fields, or drop old partitions"
            )),
            false => Ok(format!("`partition` stays under 10,000 partitions for about {} years", days / 365)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::tests::layout;

    fn problems(partition: &str, event_us: Option<i64>) -> String {
        let layout = layout(&format!("{{'partition':'{partition}'}}"));
        let (mut sorter, mut census) = (Sorter::new(&layout).unwrap(), Census::default());
        for user in 0..200 {
            let record = format!(r#"{{"user":{user},"shop":{},"os":{}}}"#, user % 40, user % 3);
            census.count(&mut sorter, record.as_bytes(), event_us, 0);
        }
        census.advice(&layout, &sorter).into_iter().filter_map(Result::err).collect()
    }

    #[test]
    fn a_layout_that_heads_past_the_limit_is_a_problem() {
        for partition in ["", "dt=%F", "dt=%F/os=%{os}", "shop=%{shop}", "m=%Y%m/shop=%{shop}"] {
            assert_eq!(problems(partition, Some(0)), "", "{partition}");
        }
        for (partition, expected) in [
            ("dt=%F/h=%H", "within 417 days"),
            ("%Y%m%d%H%M", "within 7 days"),
            ("dt=%F/shop=%{shop}", "within 250 days"),
            ("user=%{user}", "200 values in 200"),
            ("DT=%F", "lower case"),
        ] {
            assert!(problems(partition, Some(0)).contains(expected), "{partition}");
        }
        assert!(problems("dt=%F", None).contains("200 of 200 sampled records have no event time"));
    }
}
