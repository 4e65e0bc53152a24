//! A quick way to rule out that a record has some key, anywhere in it.

use crate::lanes::{Lanes, WIDTH};

/// False only if no key of `record`, at any depth, equals `name` when ASCII case is ignored.
#[inline]
pub fn may_have_key(record: &[u8], name: &[u8]) -> bool {
    let Some(&first) = name.first() else { return true };
    // Other characters have other spellings than the one escape that is looked for below.
    let is_plain = |byte: &u8| matches!(byte, b'!'..=b'~') && !matches!(byte, b'"' | b'\\' | b'/');
    if !name.iter().all(is_plain) {
        return true;
    }
    let is_found = |at: usize, mut candidates: u32| {
        while candidates != 0 {
            if is_candidate_real(&record[at + candidates.trailing_zeros() as usize..], name) {
                return true;
            }
            candidates &= candidates - 1;
        }
        false
    };
    let (closing, mut at) = (name.len() + 1, 0);
    let candidates = |bytes: &[u8], at: usize| {
        Lanes::load(bytes, at).may_open_key(Lanes::load(bytes, at + 1), Lanes::load(bytes, at + closing), first)
    };
    // Two blocks a turn, and within a window whose one check of bounds covers all six loads.
    while let Some(window) = record.get(at..at + 2 * WIDTH + closing) {
        let found = candidates(window, 0) | candidates(window, WIDTH) << WIDTH;
        if found != 0 && is_found(at, found) {
            return true;
        }
        at += 2 * WIDTH;
    }
    (at..record.len()).step_by(WIDTH).any(|at| is_found(at, candidates(record, at)))
}

/// `rest` starts with a quote or a backslash.
#[inline(never)]
fn is_candidate_real(rest: &[u8], name: &[u8]) -> bool {
    match rest {
        [b'"', key @ ..] => key[..name.len()].eq_ignore_ascii_case(name),
        _ => matches!(rest, [_, b'u', b'0', b'0', b'2'..=b'7', ..]),
    }
}
