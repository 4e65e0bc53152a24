//! The sink that the host sees.

use std::ops::Range;

use edgebus_sdk::{Batch, Batching, Finding, Order, Outcome, Plugin, Record, Reject, SettingsError, Sink, clock};

use crate::advice::Census;
use crate::batch::{Attempt, Plan, Progress, Sorter};
use crate::ddl::{self, Inference, Table};
use crate::layout::{Layout, LayoutSettings};
use crate::store::{Failure, Store};

pub struct Lake<S> {
    store: S,
    layout: Layout,
    sorter: Sorter,
    has_failed: bool,
    census: Census,
    inference: Inference,
}

impl<S: Store> Plugin for Lake<S>
where
    for<'a> &'a mut S::Settings: Into<LayoutSettings>,
{
    type Settings = S::Settings;

    fn new(mut settings: S::Settings) -> Result<Self, SettingsError> {
        let layout = Layout::new((&mut settings).into(), &S::DEFAULTS)?;
        let (store, sorter) = (S::new(settings)?, Sorter::new(&layout)?);
        Ok(Lake {
            store,
            layout,
            sorter,
            has_failed: false,
            census: Census::default(),
            inference: Inference::default(),
        })
    }
}

impl<S: Store> Sink for Lake<S>
where
    Self: Plugin,
{
    type Plan = Plan;
    type Request = Result<Attempt, String>;

    fn batching(&self) -> Batching {
        Batching {
            records_max: self.layout.max_records,
            bytes_max: self.layout.max_size,
            record_overhead_bytes: self.sorter.shape.overhead_bytes(),
            interval: S::DEFAULTS.interval,
        }
    }

    fn plan(&mut self, batch: &Batch) -> Plan {
        Plan {
            nonce: [(batch.nonce >> 64) as u64, batch.nonce as u64],
            closed_ms: batch.closed_ms,
            // A retry can run in another zone, as a service may after a shell, and must still make the same objects.
            layout: Layout {
                time_zone: self.layout.time_zone.clone().or_else(clock::machine_zone),
                ..self.layout.clone()
            },
            machine_offset: crate::batch::machine_offset(batch.closed_ms),
            root: self.store.root(),
            progress: Progress::default(),
        }
    }

    fn ready(&mut self) -> Result<(), String> {
        if self.has_failed { self.store.probe() } else { Ok(()) }
    }

    fn begin(&mut self, plan: Plan, records: Range<u64>) -> Self::Request {
        Attempt::new(plan, records)
    }

    fn add(&mut self, attempt: &mut Self::Request, record: Record<'_>) -> Result<Order, Reject> {
        attempt.iter_mut().try_for_each(|attempt| attempt.add(record)).map(|()| Order::Free)
    }

    fn finish(&mut self, attempt: Self::Request) -> Outcome {
        let result = attempt.map_err(Failure::Lasting).and_then(|attempt| attempt.upload(&mut self.store));
        self.has_failed = result.is_err();
        match result {
            Ok(()) => Outcome::Delivered,
            Err(Failure::Passing(reason)) => Outcome::Retry(reason),
            Err(Failure::Lasting(reason) | Failure::Denied(reason)) => Outcome::Blocked(reason),
        }
    }

    fn preview(&mut self, attempt: &mut Self::Request) -> Option<Vec<(String, Vec<u8>)>> {
        let base = ddl::base_url(&self.store.root(), &self.store.location());
        // Never `None`, at which the host would go on to `finish`.
        Some(match attempt.as_mut().map_err(|reason| reason.clone()).and_then(Attempt::preview) {
            Ok(objects) => objects.into_iter().map(|(path, text)| (format!("{base}/{path}"), text)).collect(),
            Err(reason) => vec![(reason, Vec::new())],
        })
    }

    fn sample(&mut self, record: Record<'_>) {
        let now_us = clock::now_us();
        self.census.count(&mut self.sorter, record.bytes(), record.time_us(), now_us);
        if self.layout.field.is_none() {
            let mut line = Vec::new();
            self.sorter.shape.write(record.bytes().trim_ascii(), record.origin(), now_us, &mut line);
            self.inference.add(&line);
        }
    }

    fn advice(&mut self) -> Vec<Finding> {
        self.census.advice(&self.layout, &self.sorter)
    }

    fn ddl(&mut self, dialect: &str, name: &str) -> Option<Result<String, String>> {
        let table = Table {
            name,
            layout: &self.layout,
            folders: &self.sorter.partitioner.folders,
            partitions: &self.census.partitions,
            sampled: &self.inference,
            root: self.store.root(),
            location: self.store.location(),
        };
        Some(ddl::statements(dialect, &table))
    }

    fn check(&mut self) -> Vec<Finding> {
        self.store.check()
    }
}
