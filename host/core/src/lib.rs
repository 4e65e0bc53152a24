//! Everything that edgebus decides, apart from the system it runs on.
//!
//! ```text
//! tail ──▶ intake ──▶ store (WAL) ──▶ outbox, one for each sink
//! ```
//!
//! The disk ([`disk::Disk`]), the time ([`clock::Now`]) and the plugins ([`intake::Stage`],
//! [`outbox::Attempt`]) are all passed in. The host passes real ones; `tests/simulation` passes
//! ones that crash at any point. Nothing here knows a record format or a protocol.

pub mod chunk;
pub mod clock;
pub mod disk;
pub mod intake;
pub mod outbox;
pub mod report;
pub mod store;
pub mod tail;
pub mod throttle;

mod activity;
