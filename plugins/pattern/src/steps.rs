//! Compiles a pattern for the quick matcher.

use edgebus_record::Stops;
use regex_automata::util::look;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};

/// Counted repetitions are written out, and this bounds them.
const STEPS_MAX: usize = 2000;

/// A class is given by the bytes that are not in it.
#[derive(Clone, Copy)]
pub enum Step {
    Byte(u8),
    /// One character of a class.
    One(Stops),
    /// As many characters of a class as can be had, giving them back one by one.
    Run {
        stops: Stops,
        may_be_empty: bool,
    },
    /// As few characters of a class as will do, taking more one by one.
    LazyRun(Stops),
    /// A run, and then a byte that is not of its class, so that giving back cannot help. The run is
    /// all of `group`, unless that is 0. Most of a log's pattern is made of these.
    Field {
        stops: Stops,
        may_be_empty: bool,
        group: usize,
        then: u8,
    },
    /// Goes on at the first step, and if that fails at the second.
    Fork(usize, usize),
    Jump(usize),
    /// Notes the place in a slot.
    Save(usize),
    Start,
    End,
    /// A word boundary, or the start or end of a line.
    Look(look::Look),
    Match,
}

/// `None` if the pattern needs what only the general engine has.
pub fn compile(pattern: &Hir) -> Option<Vec<Step>> {
    let mut steps = Steps(Vec::new());
    steps.add(pattern)?;
    steps.0.push(Step::Match);
    Some(steps.0)
}

/// The bytes at which a match can go on from step `first`. `None` if it may need no more bytes.
pub fn openings(steps: &[Step], first: usize) -> Option<Stops> {
    let (mut pending, mut seen, mut opens) = (vec![first], vec![false; steps.len()], [false; 0x81]);
    while let Some(index) = pending.pop() {
        if std::mem::replace(&mut seen[index], true) {
            continue;
        }
        match steps[index] {
            Step::Byte(byte) => opens[usize::from(byte.min(0x80))] = true,
            Step::One(stops) | Step::Run { stops, .. } | Step::LazyRun(stops) | Step::Field { stops, .. } => {
                (0..=0x80).zip(&mut opens).for_each(|(byte, opens)| *opens |= !stops.contains(byte))
            }
            Step::End | Step::Match => return None,
            _ => {}
        }
        match steps[index] {
            Step::Field { may_be_empty: true, then, .. } => opens[usize::from(then.min(0x80))] = true,
            Step::Run { may_be_empty: true, .. } | Step::LazyRun(_) | Step::Save(_) | Step::Start | Step::Look(_) => {
                pending.push(index + 1)
            }
            Step::Fork(first, second) => pending.extend([first, second]),
            Step::Jump(target) => pending.push(target),
            _ => {}
        }
    }
    Some(Stops::new(|byte| opens[usize::from(byte)]))
}

struct Steps(Vec<Step>);

impl Steps {
    fn add(&mut self, node: &Hir) -> Option<()> {
        match node.kind() {
            HirKind::Empty => {}
            HirKind::Literal(literal) => self.0.extend(literal.0.iter().copied().map(Step::Byte)),
            HirKind::Class(class) => self.0.push(Step::One(stops(class)?)),
            HirKind::Look(Look::Start) => self.0.push(Step::Start),
            HirKind::Look(Look::End) => self.0.push(Step::End),
            HirKind::Look(other) => self.0.push(Step::Look(look::Look::from_repr(other.as_repr())?)),
            HirKind::Capture(group) => {
                self.0.push(Step::Save(2 * group.index as usize));
                self.add(&group.sub)?;
                self.0.push(Step::Save(2 * group.index as usize + 1));
            }
            HirKind::Concat(nodes) => self.add_sequence(nodes)?,
            HirKind::Alternation(choices) => self.add_choices(choices)?,
            HirKind::Repetition(repetition) => self.add_repetition(repetition)?,
        }
        (self.0.len() <= STEPS_MAX).then_some(())
    }

    /// Room for a step whose target is not yet known.
    fn reserve(&mut self) -> usize {
        self.0.push(Step::Match);
        self.0.len() - 1
    }

    fn add_sequence(&mut self, mut nodes: &[Hir]) -> Option<()> {
        while let [node, rest @ ..] = nodes {
            nodes = rest;
            let start = self.0.len();
            self.add(node)?;
            let (stops, may_be_empty, group) = match self.0[start..] {
                [Step::Run { stops, may_be_empty }] => (stops, may_be_empty, 0),
                [Step::Save(slot), Step::Run { stops, may_be_empty }, Step::Save(_)] => (stops, may_be_empty, slot / 2),
                _ => continue,
            };
            if let Some(HirKind::Literal(literal)) = rest.first().map(Hir::kind)
                && let [then, others @ ..] = &*literal.0
                && stops.contains(*then)
            {
                self.0.truncate(start);
                self.0.push(Step::Field { stops, may_be_empty, group, then: *then });
                self.0.extend(others.iter().copied().map(Step::Byte));
                nodes = &rest[1..];
            }
        }
        Some(())
    }

    fn add_choices(&mut self, choices: &[Hir]) -> Option<()> {
        let (last, others) = choices.split_last()?;
        let mut exits = Vec::new();
        for choice in others {
            let fork = self.reserve();
            self.add(choice)?;
            exits.push(self.reserve());
            self.0[fork] = Step::Fork(fork + 1, self.0.len());
        }
        self.add(last)?;
        let end = self.0.len();
        exits.into_iter().for_each(|exit| self.0[exit] = Step::Jump(end));
        Some(())
    }

    fn add_repetition(&mut self, &Repetition { min, max, greedy, ref sub }: &Repetition) -> Option<()> {
        // Engines differ on repeating what can be empty.
        if sub.properties().minimum_len()? == 0 && max != Some(1) {
            return None;
        }
        if let (HirKind::Class(class), None, true) = (sub.kind(), max, greedy) {
            (1..min).try_for_each(|_| self.add(sub))?;
            self.0.push(Step::Run { stops: stops(class)?, may_be_empty: min == 0 });
            return Some(());
        }
        (0..min).try_for_each(|_| self.add(sub))?;
        if let (HirKind::Class(class), None) = (sub.kind(), max) {
            self.0.push(Step::LazyRun(stops(class)?));
            return Some(());
        }
        let mut forks = Vec::new();
        for _ in 0..max.map_or(1, |max| max - min) {
            forks.push(self.reserve());
            self.add(sub)?;
        }
        if max.is_none() {
            self.0.push(Step::Jump(forks[0]));
        }
        let end = self.0.len();
        for fork in forks {
            self.0[fork] = if greedy { Step::Fork(fork + 1, end) } else { Step::Fork(end, fork + 1) };
        }
        Some(())
    }
}

/// `None` for a class that has only some of the characters outside ASCII.
fn stops(class: &Class) -> Option<Stops> {
    let class = match class {
        Class::Unicode(class) => class.clone(),
        Class::Bytes(class) => class.to_unicode_class()?,
    };
    let has = |character: char| class.iter().any(|range| (range.start()..=range.end()).contains(&character));
    let mut others = ClassUnicode::new([ClassUnicodeRange::new('\u{80}', char::MAX)]);
    others.difference(&class);
    (class.is_ascii() || others.ranges().is_empty()).then(|| Stops::new(|byte| !has(char::from(byte))))
}
