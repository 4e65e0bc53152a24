//! A quick way to rule out that a record has some key, anywhere in it.

use crate::lanes::{Lanes, WIDTH};

/// False only if no key of `record`, at any depth, equals `name` when ASCII case is ignored.
#[inline]
pub fn may_have_key(record: &[u8], name: &[u8]) -> bool {
    let Some(&first) = name.first() else { return true };
    // Other characters have other spellings than the one escape that is looked for below.
    if !name.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\/".contains(byte)) {
        return true;
    }
    (0..record.len()).step_by(WIDTH).any(|at| {
        let (here, next) = (Lanes::load(record, at), Lanes::load(record, at + 1));
        let mut spelt =
            here.equal(b'"') & next.equal_folded(first | 0x20) & Lanes::load(record, at + name.len() + 1).equal(b'"');
        let mut escapes = here.equal(b'\\') & next.equal(b'u');
        while spelt | escapes != 0 {
            let lane = (spelt | escapes).trailing_zeros();
            let rest = &record[at + lane as usize + 1..];
            if (spelt >> lane & 1 == 1 && rest[..name.len()].eq_ignore_ascii_case(name))
                || matches!(rest, [b'u', b'0', b'0', b'2'..=b'7', ..])
            {
                return true;
            }
            (spelt, escapes) = (spelt & !(1 << lane), escapes & !(1 << lane));
        }
        false
    })
}
