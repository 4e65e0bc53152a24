//! One seed's story: things happen at random, then all is calm and the model is checked.

use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::collector::{APP_FOLDER, Collector, Settings};
use crate::disk::{Machine, START_NS, SimDisk};
use crate::files::Files;
use crate::model::Model;
use crate::trace;
use crate::writers::{Writer, existing_lines};

const MS: i64 = 1_000_000;

struct Run {
    disk: SimDisk,
    random: Rng,
    settings: Settings,
    collector: Option<Collector>,
    model: Model,
}

pub fn run(seed: u64) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let mut files = Files::new(START_NS, random.bool());
    let writers =
        ["a", "b"][..random.usize(1..=2)].iter().map(|name| Writer::new(name, &mut files, &mut random)).collect();
    trace!("birth times {}", files.has_birth_times);
    let is_windows = random.u8(..4) == 0;
    let machine = Machine {
        files,
        writers,
        random: random.fork(),
        races: 0,
        races_left: 300,
        errors: 0,
        log_errors: 0,
        calls_left: None,
        is_windows,
    };
    let settings =
        Settings { sinks: random.usize(1..=2), quota_bytes: *random.choice(&[16 << 10, 64 << 10, 1 << 30]).unwrap() };
    let mut run = Run {
        disk: SimDisk(Arc::new(Mutex::new(machine))),
        random,
        settings,
        collector: None,
        model: Model::default(),
    };

    // The source's first run is what marks off the rotated files that are not wanted.
    run.start();
    run.collector.as_mut().unwrap().step_intake();
    let may_damage = run.random.u8(..6) == 0;
    for _ in 0..run.random.usize(50..600) {
        run.happen(may_damage)?;
    }
    run.end()
}

impl Run {
    fn start(&mut self) {
        self.collector = Collector::start(&self.disk, &self.settings, &mut self.random)
            .inspect_err(|error| trace!("no start: {error}"))
            .ok();
    }

    fn happen(&mut self, may_damage: bool) -> Result<(), String> {
        match self.random.u32(..1000) {
            0..300 => self.disk.machine().let_a_writer_act(),
            300..450 => self.pass_time(1..150),
            450..700 => _ = self.collector.as_mut().map(Collector::step_intake),
            700..900 => {
                let sink = self.random.usize(..self.settings.sinks);
                if let Some(collector) = &mut self.collector {
                    collector.step_sink(sink, &mut self.model, &mut self.random)?;
                }
            }
            900..950 if self.collector.is_none() => self.start(),
            950..965 => self.disk.machine().calls_left = Some(self.random.u32(..40)),
            965..968 => self.stop(),
            968..990 => self.change_the_weather(),
            990..993 => {
                self.rest_writers();
                self.pass_time(1000..40_000);
            }
            993..996 if self.collector.is_some() => self.calm(15_000)?,
            996..998 if self.collector.is_none() => {
                trace!("remount");
                self.disk.machine().files.device += 1;
            }
            _ if may_damage && self.collector.is_none() && self.random.u8(..8) == 0 => self.damage(),
            _ => {}
        }
        if self.disk.machine().is_dead() {
            self.die();
        }
        Ok(())
    }

    fn pass_time(&mut self, span_ms: std::ops::Range<i64>) {
        let Machine { files, writers, random, log_errors, .. } = &mut *self.disk.machine();
        // A log that stays unreadable is given up on, with a warning. These errors pass.
        *log_errors = 0;
        files.now_ns += self.random.i64(span_ms) * MS;
        let now_ns = files.now_ns;
        writers.iter_mut().filter(|writer| writer.is_overdue(now_ns)).for_each(|writer| writer.rest(files, random));
    }

    fn rest_writers(&mut self) {
        let Machine { files, writers, random, .. } = &mut *self.disk.machine();
        writers.iter_mut().for_each(|writer| writer.rest(files, random));
    }

    fn change_the_weather(&mut self) {
        let mut machine = self.disk.machine();
        let mut pick = |levels: &[u32]| *self.random.choice(levels).unwrap();
        (machine.races, machine.errors, machine.log_errors) =
            (pick(&[0, 20, 150]), pick(&[0, 0, 0, 30, 1000]), pick(&[0, 0, 20, 100]));
        self.model.faults = pick(&[0, 0, 20, 100]);
        trace!(
            "races {}, errors {}, log errors {}, sink faults {}",
            machine.races, machine.errors, machine.log_errors, self.model.faults
        );
    }

    fn stop(&mut self) {
        if let Some(collector) = self.collector.take() {
            trace!("clean stop");
            collector.stop(&mut self.model, &mut self.random);
        }
    }

    fn die(&mut self) {
        self.collector = None;
        let mut machine = self.disk.machine();
        machine.calls_left = None;
        match self.random.u8(..8) {
            0..4 => trace!("killed"),
            in_order => {
                trace!("power cut, writes in order: {}", in_order < 7);
                machine.files.cut_power(&mut self.random, in_order < 7);
                // Lines from a hole in the WAL are read again after those behind it.
                self.model.has_holes |= in_order == 7;
            }
        }
    }

    /// Damages the checkpoint, a journal or a segment. Once a run: two can wipe out each other's backup.
    fn damage(&mut self) {
        let machine = self.disk.machine();
        let is_binary = |path: &std::path::Path| {
            ["wal", "journals", "positions"].iter().any(|name| path.starts_with(format!("{APP_FOLDER}/{name}")))
        };
        let stored: Vec<_> = machine.files.names.iter().filter(|(path, _)| is_binary(path)).collect();
        if let Some((path, inode)) = self.random.choice(stored).filter(|_| !self.model.is_damaged) {
            let before = inode.content().bytes.len();
            inode.content().damage(&mut self.random);
            trace!("damaged {}, {before} to {} bytes", path.display(), inode.content().bytes.len());
            self.model.is_damaged = true;
            self.model.required.clear();
        }
    }

    /// Lets the collector work undisturbed. What it has read by then must never be lost.
    fn calm(&mut self, span_ms: i64) -> Result<(), String> {
        trace!("calm");
        self.rest_writers();
        let mut machine = self.disk.machine();
        (machine.races, machine.errors, machine.log_errors, machine.calls_left, self.model.faults) = (0, 0, 0, None, 0);
        drop(machine);
        let collector = self.collector.as_mut().unwrap();
        for _ in 0..span_ms / 500 {
            self.disk.machine().files.now_ns += 500 * MS;
            let mut steps = 0..100_000;
            while collector.step_intake() {
                steps.next().ok_or("the intake never rests")?;
            }
            for sink in 0..self.settings.sinks {
                while collector.step_sink(sink, &mut self.model, &mut self.random)? {
                    steps.next().ok_or("a sink never rests")?;
                }
            }
        }
        if collector.is_read_up() && !self.model.is_damaged {
            self.model.required.extend(existing_lines(&self.disk.machine().files));
        }
        Ok(())
    }

    fn end(mut self) -> Result<(), String> {
        if self.collector.is_some() {
            self.calm(2000)?;
        }
        self.stop();
        self.rest_writers();
        let mut machine = self.disk.machine();
        (machine.races, machine.errors, machine.log_errors, machine.calls_left) = (0, 0, 0, None);
        drop(machine);
        self.settings.quota_bytes = 1 << 30;
        self.start();
        self.collector.as_ref().ok_or("the collector does not start")?;
        self.calm(20_000)?;
        // A refused record is set aside only once another is accepted.
        for _ in 0..50 {
            if !self.collector.as_ref().unwrap().has_backlog() {
                break;
            }
            self.disk.machine().let_a_writer_act();
            self.calm(20_000)?;
        }
        let machine = self.disk.machine();
        self.model.required.extend(existing_lines(&machine.files));
        self.model.check_end(self.settings.sinks, &machine.files)
    }
}
