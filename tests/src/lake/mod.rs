//! Stores and query engines for the `s3` sink.

mod engine;
mod minio;
mod stand_in;

use std::io::Read;

pub use engine::{Engine, statements};
pub use minio::Minio;
pub use stand_in::{Fault, S3StandIn, refusal};

pub const ACCESS_KEY: &str = "edgebus-test";
pub const SECRET_KEY: &str = "not/a+real-secret";
pub const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)];

/// The text of a file, which is gzip if its name says so.
pub fn text_of(name: &str, bytes: &[u8]) -> String {
    let mut text = String::new();
    match name.ends_with(".gz") {
        true => flate2::read::GzDecoder::new(bytes).read_to_string(&mut text),
        false => { bytes }.read_to_string(&mut text),
    }
    .unwrap();
    text
}
