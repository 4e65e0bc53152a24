//! Leaves out aborted transactions. A broker sends them all the same, and only lists where they begin.

use std::cmp::Reverse;

use edgebus_kafka::batch::{Batch, Fault, Role};

pub struct Aborted {
    /// Producers and first offsets, the earliest last.
    ahead: Vec<(i64, i64)>,
    producers: Vec<i64>,
}

impl Aborted {
    pub fn new(mut listed: Vec<(i64, i64)>) -> Aborted {
        listed.sort_unstable_by_key(|&(_, first_offset)| Reverse(first_offset));
        Aborted { ahead: listed, producers: Vec::new() }
    }

    /// Whether `batch` is for readers. It must be shown each batch, in order.
    pub fn admits(&mut self, batch: &mut Batch<'_>) -> Result<bool, Fault> {
        while let Some((producer, _)) = self.ahead.pop_if(|(_, first_offset)| *first_offset <= batch.last_offset) {
            self.producers.push(producer);
        }
        Ok(match batch.role {
            Role::Plain => true,
            Role::Transactional(producer) => !self.producers.contains(&producer),
            Role::Marker(producer) => {
                if batch.aborts()? {
                    self.producers.retain(|other| *other != producer);
                }
                false
            }
        })
    }
}
