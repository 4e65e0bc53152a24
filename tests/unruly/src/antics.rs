//! Ways to misbehave that any kind of plugin has.

use std::hint::black_box;

use edgebus_sdk::pipeline;

/// Says whether it was an order.
pub fn obey(order: &[u8]) -> bool {
    match order {
        b"trap" => trap(),
        b"spin" => while black_box(true) {},
        b"hoard" => loop {
            black_box(vec![1u8; 1 << 20].leak());
        },
        b"recurse" => _ = black_box(recurse(0)),
        b"recurse with buffers" => recurse_with_buffers(&[0; 4096]),
        b"flood" => (0..10_000).for_each(|_| pipeline::warning("flood")),
        _ => return false,
    }
    true
}

#[inline(never)]
fn trap() {
    panic!("asked to")
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) ^ depth } else { depth }
}

/// Its frames are in the guest's memory, which has a smaller stack than the engine's.
#[inline(never)]
fn recurse_with_buffers(outer: &[u8; 4096]) {
    if black_box(true) {
        recurse_with_buffers(black_box(&{ *outer }));
    }
    black_box(outer);
}
