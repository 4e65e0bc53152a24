//! Fetching a file for `update`. Redirects may lead anywhere, since the signature is what is trusted.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq_proto::http::header;

use super::{Address, Client, Request, Route};

const REDIRECTS_MAX: usize = 5;
/// For the whole file, on a slow line.
const TIMEOUT_MIN: Duration = Duration::from_mins(10);
/// A file up to this size is expected within the route's own timeout.
const SMALL_BYTES: usize = 1 << 20;

pub fn download(mut address: Address, route: &Route, bytes_max: usize) -> Result<Vec<u8>> {
    let timeout = if bytes_max > SMALL_BYTES { route.timeout.max(TIMEOUT_MIN) } else { route.timeout };
    for _ in 0..=REDIRECTS_MAX {
        address.hide_secrets();
        let (url, response_bytes_max) = (address.url(), bytes_max + 1);
        let mut client =
            Client::new(Route { granted: Some(address.clone()), timeout, response_bytes_max, ..route.clone() });
        let request = Request { method: "GET".to_owned(), url: url.clone(), headers: Vec::new(), body: None };
        let reply = smol::block_on(client.send(request))?;
        let (status, location) = (reply.head.status(), reply.head.headers().get(header::LOCATION));
        let Some(location) = location.filter(|_| status.is_redirection()) else {
            ensure!(status.is_success(), "{url} answers {status}");
            ensure!(reply.body.len() <= bytes_max, "{url} is larger than {bytes_max} bytes");
            return Ok(reply.body);
        };
        address = location
            .to_str()
            .ok()
            .and_then(|location| address.follow(location))
            .with_context(|| format!("{url} redirects to no usable address"))?;
    }
    bail!("{address} redirects more than {REDIRECTS_MAX} times")
}

impl Address {
    /// With `ending` added to the path.
    pub fn with_ending(mut self, ending: &str) -> Address {
        self.path_and_query.insert_str(self.path_and_query.find('?').unwrap_or(self.path_and_query.len()), ending);
        self
    }

    /// The credentials go only to the same origin.
    fn follow(&self, location: &str) -> Option<Address> {
        let path = self.path_and_query.split('?').next()?;
        let next = Address::parse(&match location {
            _ if location.starts_with("http://") || location.starts_with("https://") => location.to_owned(),
            _ if location.starts_with("//") => format!("{}:{location}", if self.tls { "https" } else { "http" }),
            _ if location.starts_with('/') => format!("{self}{location}"),
            _ => format!("{self}{}/{location}", path.rsplit_once('/')?.0),
        });
        next.ok()
            .map(|next| Address { basic_auth: self.basic_auth.clone().filter(|_| self.is_same_origin(&next)), ..next })
    }
}
