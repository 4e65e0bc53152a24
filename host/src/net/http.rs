//! A sink instance's HTTP client: the grant, the proxy and one connection that is kept alive.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use smol::io::AsyncReadExt;
use ureq_proto::http::{self, HeaderName, header};

use super::connect::{Stream, connect};
use super::exchange::{Reply, exchange};
use super::{Address, Payload, Route};
use crate::config::{SECRET_WORDS, mask_secrets};

/// Firewalls drop idle connections without a word, which would cost a whole timeout.
const IDLE_MAX: Duration = Duration::from_secs(30);
/// These decide where a request goes and where it ends, so they are the host's alone.
const HOST_HEADERS: [HeaderName; 7] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::EXPECT,
    header::UPGRADE,
    header::PROXY_AUTHORIZATION,
];
/// Beside those that make a setting secret.
const SECRET_HEADER_WORDS: [&str; 5] = ["auth", "cookie", "credential", "key", "signature"];

/// A body, and which of its bytes to send.
pub type Part = (Arc<Payload>, Range<u64>);

pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Part>,
}

/// For people, without the values of headers that may be secret.
impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = |(name, value): &(String, String)| {
            let is_secret =
                SECRET_WORDS.iter().chain(&SECRET_HEADER_WORDS).any(|word| name.to_lowercase().contains(word));
            format!("{name}: {}", if is_secret { "***" } else { value })
        };
        let headers: Vec<_> = self.headers.iter().map(header).collect();
        write!(out, "{} {} ({})", self.method, mask_secrets(&crate::output::mask(&self.url)), headers.join(", "))
    }
}

pub struct Client {
    route: Route,
    /// With where it leads.
    idle: Option<(Box<dyn Stream>, Address, Instant)>,
}

impl Client {
    pub fn new(route: Route) -> Client {
        Client { route, idle: None }
    }

    pub async fn send(&mut self, request: Request) -> Result<Reply> {
        let target =
            Address::parse(&request.url).map_err(anyhow::Error::msg).context("the plugin's URL is not usable")?;
        let own = self.route.granted.as_ref().filter(|granted| granted.is_same_origin(&target));
        let target = Address { basic_auth: own.and_then(|own| own.basic_auth.clone()), ..target };
        self.send_to(&target, request).await.with_context(|| target.to_string())
    }

    async fn send_to(&mut self, target: &Address, Request { method, headers, body, .. }: Request) -> Result<Reply> {
        ensure!(!method.eq_ignore_ascii_case("CONNECT"), "a plugin may not open a tunnel");
        let proxy = self.route.proxy.resolve(target, |name| std::env::var(name).ok()).map_err(anyhow::Error::msg)?;
        let forwarding_proxy = proxy.as_ref().filter(|_| !target.tls);
        let builder = http::Request::builder().method(method.as_str()).uri(target.url());
        let mut request =
            headers.into_iter().fold(builder, |builder, (name, value)| builder.header(name, value)).body(())?;
        let headers = request.headers_mut();
        HOST_HEADERS.iter().for_each(|name| drop(headers.remove(name)));
        headers.extend(target.basic_auth.clone().map(|auth| (header::AUTHORIZATION, auth)));
        headers.extend(
            forwarding_proxy.and_then(|proxy| proxy.basic_auth.clone()).map(|auth| (header::PROXY_AUTHORIZATION, auth)),
        );

        let mut stream = match self.take_idle(target).await {
            Some(stream) => stream,
            None => connect(target, proxy.as_ref(), &self.route).await?,
        };
        let reply = exchange(
            &mut stream,
            request,
            forwarding_proxy.is_some(),
            body.as_ref().map(|(payload, part)| (&**payload, part.clone())),
            &self.route,
        )
        .await?;
        self.idle = reply.reusable.then(|| (stream, target.clone(), Instant::now()));
        Ok(reply)
    }

    /// An idle connection has nothing to read, unless the server has closed it.
    async fn take_idle(&mut self, target: &Address) -> Option<Box<dyn Stream>> {
        let (mut stream, ..) = self
            .idle
            .take()
            .filter(|(_, origin, since)| origin.is_same_origin(target) && since.elapsed() < IDLE_MAX)?;
        smol::future::poll_once(stream.read(&mut [0])).await.is_none().then_some(stream)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_shown_without_its_secrets() {
        let names = ["Authorization", "X-Password", "x-api-key", "X-Signature", "accept"];
        let headers = names.map(|name| (name.to_owned(), "text".to_owned())).into();
        let request = Request { method: "PUT".to_owned(), url: "http://host/".to_owned(), headers, body: None };
        assert_eq!(
            request.to_string(),
            "PUT http://host/ (Authorization: ***, X-Password: ***, x-api-key: ***, X-Signature: ***, accept: text)"
        );
    }
}
