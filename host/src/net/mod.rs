//! The network, as far as a sink's config grants it.

mod address;
mod body;
mod connect;
mod exchange;
mod http;
mod proxy;
mod tls;

use std::time::Duration;

pub use address::Address;
pub use body::{Body, Compression, Spill};
pub use http::{Client, Request};
pub use proxy::ProxyChoice;
pub use tls::Trust;

/// Where a sink may go, and how it gets there.
#[derive(Clone)]
pub struct Route {
    /// The one origin that it may reach.
    pub granted: Option<Address>,
    pub proxy: ProxyChoice,
    pub trust: Trust,
    /// For connecting, for each block that is sent, and for the whole response.
    pub timeout: Duration,
}
