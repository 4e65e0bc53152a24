//! The same parser as a native program, for `cargo xtask bench plugins`. It prints its speed on a file in MB/s,
//! timed as `edgebus plugin bench` does it.

#[path = "src/lib.rs"]
pub mod logfmt;

use std::time::{Duration, Instant};

use edgebus_sdk::testing::time_parser;

const CHUNK_BYTES: usize = 128 << 10;

fn main() -> std::io::Result<()> {
    let text = std::fs::read_to_string(std::env::args().nth(1).unwrap_or_default())?;
    let lines: Vec<_> = text.lines().collect();
    let chunks: Vec<_> = lines.chunks(lines.len().div_ceil(text.len().div_ceil(CHUNK_BYTES))).collect();
    let (began, mut best) = (Instant::now(), vec![Duration::MAX; chunks.len()]);
    while began.elapsed() < Duration::from_secs(2) {
        for (chunk, best) in chunks.iter().zip(&mut best) {
            *best = time_parser(&mut logfmt::Logfmt, chunk).min(*best);
        }
    }
    println!("{}", (text.len() - lines.len()) as f64 / 1e6 / best.iter().sum::<Duration>().as_secs_f64());
    Ok(())
}
