//! The network, as far as a sink's config grants it.

mod address;
mod body;
mod connect;
mod download;
mod exchange;
mod http;
mod pace;
mod proxy;
mod tls;

use std::time::Duration;

pub use address::Address;
pub use body::{Body, Compression, Spill};
pub use download::download;
pub use exchange::within;
pub use http::{Client, Request};
pub use pace::Pace;
pub use proxy::ProxyChoice;
pub use tls::Trust;

const TIMEOUT: Duration = Duration::from_secs(30);
const RESPONSE_BYTES_MAX: usize = 256 << 10;

/// Where a sink may go, and how it gets there.
#[derive(Clone)]
pub struct Route {
    /// The one origin that it may reach.
    pub granted: Option<Address>,
    pub proxy: ProxyChoice,
    pub trust: Trust,
    /// For connecting, for each block that is sent, and for the whole response.
    pub timeout: Duration,
    pub limits: Vec<Pace>,
    /// A longer body is cut there.
    pub response_bytes_max: usize,
}

impl Route {
    pub fn to(granted: Option<Address>) -> Route {
        let (proxy, trust) = (ProxyChoice::Environment, Trust::System);
        Route { granted, proxy, trust, timeout: TIMEOUT, limits: Vec::new(), response_bytes_max: RESPONSE_BYTES_MAX }
    }
}
