//! Opening an APPID's stored state, whatever happened to it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::probation::Probation;
use super::room::Room;
use super::{Crashes, Intake, IntakeSettings, NetworkSource};
use crate::clock::{Now, Tick};
use crate::outbox::SinkState;
use crate::store::dead_letters::DeadLetters;
use crate::store::journal::{Absence, Journal, JournalFile};
use crate::store::state::{Change, SourceState, Span};
use crate::store::wal::{Header, Wal};
use crate::store::{Place, Store, positions};
use crate::tail::{Tailer, TailerSettings};
use crate::throttle::Throttle;

/// The state that the checkpoint and the WAL add up to.
struct Replay {
    tailer: Tailer,
    sources: BTreeMap<String, SourceState>,
    sinks: Option<Vec<String>>,
    dead_letter_bytes: u64,
    /// Entries were passed over, and may have held all that was known of a log.
    met_damage: bool,
}

impl Replay {
    /// Starts from the checkpoint, and gives the place in the WAL to go on from.
    fn load(store: &Store, tailer: TailerSettings) -> io::Result<(Replay, Place)> {
        let tailer = Tailer::new(store.disk.clone(), tailer);
        let mut replay =
            Replay { tailer, sources: BTreeMap::new(), sinks: None, dead_letter_bytes: 0, met_damage: false };
        let checkpoint = positions::load(store, |change| replay.apply(change))?;
        replay.dead_letter_bytes = checkpoint.dead_letter_bytes;
        Ok((replay, checkpoint.place))
    }

    /// Tells the tailer when each source first ran.
    fn start_sources(&mut self, names: Vec<String>, has_run: bool, now: Now) -> Vec<Probation> {
        // A source that was only renamed must not skip what it has yet to read.
        let earliest_ns = self.sources.values().map(|state| state.started_ns).min();
        // Nor may one whose state is lost. None of its rotated files is then too old.
        let lost_ns = (has_run && self.sinks.is_none()).then_some(0);
        let start = |(index, name)| {
            let stored = self.sources.remove(&name);
            let renamed_ns = earliest_ns.filter(|_| self.tailer.has_tracks_of(index));
            let started_ns = stored.map(|state| state.started_ns).or(renamed_ns).or(lost_ns);
            self.tailer.start_source(index, started_ns.map(|ns| if self.met_damage { 0 } else { ns }), now);
            let state =
                stored.unwrap_or(SourceState { started_ns: started_ns.unwrap_or(now.unix_ns()), failures: Some(0) });
            Probation { name, state, foreseen: 0, paused: false }
        };
        names.into_iter().enumerate().map(start).collect()
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::File(generation, state) => self.tailer.restore(generation, Some(*state)),
            Change::ForgetFile(generation) => self.tailer.restore(generation, None),
            Change::Source(name, state) => drop(self.sources.insert(name, state)),
            Change::Sinks(sinks) => self.sinks = Some(sinks),
            Change::OnlyFor(_) => {}
        }
    }

    /// Gives the spans that must have been in damaged entries before this one.
    fn entry(&mut self, header: Header, follows_damage: bool) -> Vec<Span> {
        self.met_damage |= follows_damage;
        self.dead_letter_bytes = header.dead_letter_bytes;
        let mut gaps = Vec::new();
        for change in header.changes {
            if let Change::File(generation, state) = &change {
                let from = self.tailer.read_offset(*generation).unwrap_or(state.start.offset);
                let to = header.span.map_or(state.progress.read.offset, |span| span.from);
                gaps.extend((from < to).then_some(Span { generation: *generation, from, to }));
            }
            self.apply(change);
        }
        gaps
    }
}

impl Intake {
    /// Gives a tailer with the stored positions, and readies [`Store::report`]. Writes nothing.
    pub fn peek(store: &Store, tailer: TailerSettings, now: Now) -> io::Result<Tailer> {
        let source_names = tailer.sources.iter().map(|source| source.name.clone()).collect();
        let has_run = store.has_run()?;
        if has_run {
            Wal::discover(store).and_then(|()| JournalFile::peek_all(store))?;
        }
        let (mut replay, checkpoint) = Replay::load(store, tailer)?;
        Wal::peek(store, checkpoint, |header| drop(replay.entry(header, false)))?;
        replay.start_sources(source_names, has_run, now);
        Ok(replay.tailer)
    }

    /// Also gives the state of each sink in `settings`, in that order.
    pub fn open(store: &Arc<Store>, settings: IntakeSettings, now: Now) -> io::Result<(Intake, Vec<SinkState>)> {
        let IntakeSettings { tailer, network_sources, sinks, quota_bytes } = settings;
        Wal::discover(store)?;
        let has_run = store.has_run()?;
        let mut journals = BTreeMap::new();
        let had_files = JournalFile::sinks(store)?;
        for sink in had_files.iter().chain(&sinks).collect::<BTreeSet<_>>() {
            journals.insert(sink.clone(), JournalFile::open(store, sink)?);
        }
        let reached = journals.values().filter_map(|(_, journal)| journal.as_ref()).map(Journal::furthest);
        let floor = reached.fold(Place::default(), |one, other| Place {
            offset: one.offset.max(other.offset),
            record: one.record.max(other.record),
        });

        let source_names: Vec<_> = tailer.sources.iter().map(|source| source.name.clone()).collect();
        let (mut replay, checkpoint) = Replay::load(store, tailer)?;
        let wal =
            Wal::recover(store, checkpoint, floor, |header, follows_damage| replay.entry(header, follows_damage))?;
        let end = Place { offset: wal.end().offset.max(floor.offset), ..wal.end() };

        let all_sinks: Vec<_> = journals.keys().cloned().collect();
        let mut states = Vec::new();
        for (name, (mut file, stored)) in journals {
            let is_new = replay.sinks.as_ref().is_some_and(|known| !known.contains(&name));
            let mut journal = stored.clone().unwrap_or_else(|| fresh_journal(store, &name, is_new, end));
            note_presence(&mut journal, &name, sinks.contains(&name), end);
            if stored.as_ref() != Some(&journal) {
                file.save(&journal)?;
            }
            if sinks.contains(&name) {
                let dead_letters = DeadLetters::open(store, &format!("sink-{name}"), journal.dead_letter_bytes)?;
                states.push(SinkState { name, store: store.clone(), file, journal, dead_letters });
            }
        }
        states.sort_by_key(|state| sinks.iter().position(|sink| *sink == state.name));

        let mut sources = replay.start_sources(source_names, has_run, now);
        sources.extend(network_sources.iter().map(|NetworkSource { name, .. }| {
            let state =
                replay.sources.remove(name).unwrap_or(SourceState { started_ns: now.unix_ns(), failures: Some(0) });
            Probation { name: name.clone(), state, foreseen: 0, paused: false }
        }));
        store.shared().damage_noted = true;
        let intake = Intake {
            store: store.clone(),
            tailer: replay.tailer,
            dead_letters: DeadLetters::open(store, "intake", replay.dead_letter_bytes)?,
            checkpoint: checkpoint.offset,
            tidied_end: wal.end().offset,
            checkpoint_due: None,
            wal,
            sources,
            network_sources,
            crashes: Crashes::default(),
            failed_syncs: 0,
            has_read_files: false,
            sinks: all_sinks,
            others_unsaved: true,
            room: Room::new(quota_bytes),
            survey_at: Tick::default(),
            retry_at: None,
            errors: Throttle::new(4, "errors and recoveries of the buffer"),
            is_paused: false,
        };
        Ok((intake, states))
    }
}

/// A new sink gets what is read from now on. One whose journal is lost gets all that is left.
fn fresh_journal(store: &Store, sink: &str, is_new: bool, end: Place) -> Journal {
    let oldest = store.shared().segments.keys().next().copied().unwrap_or(end.offset);
    if !is_new && end.record > 0 {
        log::warn!("the journal of sink {sink} is damaged or missing; sending it all that the buffer still holds");
    }
    Journal { next: if is_new { end } else { Place { offset: oldest, record: 0 } }, ..Journal::default() }
}

/// A sink that leaves the config keeps its backlog, but that backlog stops growing.
fn note_presence(journal: &mut Journal, sink: &str, is_configured: bool, end: Place) {
    let absence = journal.absences.last_mut().filter(|absence| absence.to.is_none());
    match (absence, is_configured) {
        (Some(absence), true) => absence.to = Some(end),
        (None, false) => journal.absences.push(Absence { from: end, to: None }),
        _ => {}
    }
    let backlog = journal.backlog(end);
    if !is_configured && backlog > 0 {
        log::warn!("sink {sink} is not in the config; keeping its {backlog} undelivered records until it is back");
    }
}
