//! The Kafka client that the `kafka` source and sink share, for brokers from 0.10.1 to 4.x.
//!
//! It speaks only request versions without tagged fields, which all those brokers accept. The
//! `kafka-protocol` crate has neither 0.10's versions nor its message format, and decodes a response
//! only once all of it is in memory.

pub mod batch;
pub mod headers;
pub mod wire;

mod access;
mod cluster;
mod failure;
mod link;
mod sasl;

pub use access::{Access, Address, Names, Password, SecurityProtocol, topic_name};
pub use cluster::{Cluster, Edge, Partition};
pub use failure::{Code, Failure};
pub use link::{Api, Link, Response};
pub use sasl::Mechanism;
