//! The network, as far as a plugin's config grants it.

mod address;
mod body;
mod connect;
mod download;
mod exchange;
mod http;
mod pace;
mod proxy;
mod reach;
mod socket;
mod tls;

use std::time::Duration;

pub use address::Address;
pub use body::{Body, Compression, Payload, Spill, SpillFile};
pub use download::download;
pub use exchange::within;
pub use http::{Client, Part, Request};
pub use pace::Pace;
pub use proxy::ProxyChoice;
pub use reach::{Place, Reach};
pub use socket::{Connection, Door, Listener};
pub use tls::{TlsFiles, Trust};

const TIMEOUT: Duration = Duration::from_secs(30);
const CONNECTIONS_MAX: usize = 128;
const RESPONSE_BYTES_MAX: usize = 256 << 10;

/// Where a plugin may go, and how it gets there.
#[derive(Clone)]
pub struct Route {
    /// The URL that its config names. Requests to that origin get its credentials.
    pub granted: Option<Address>,
    pub reach: Reach,
    pub connections_max: usize,
    pub credentials: Option<crate::credentials::Origin>,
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
        Route {
            granted,
            reach: Reach::default(),
            connections_max: CONNECTIONS_MAX,
            credentials: None,
            proxy,
            trust,
            timeout: TIMEOUT,
            limits: Vec::new(),
            response_bytes_max: RESPONSE_BYTES_MAX,
        }
    }
}
