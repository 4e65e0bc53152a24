//! A steady clock and randomness, for sinks and sources.

use std::time::Duration;

use crate::bindings::imports::system;

/// The time since some fixed moment, on a clock that never jumps.
pub fn monotonic() -> Duration {
    Duration::from_micros(system::monotonic_us())
}

/// Fit for cryptography.
pub fn random<const N: usize>() -> [u8; N] {
    system::random(N as u32).try_into().expect("the host gives as many bytes as it is asked for")
}
