//! A sink instance's HTTP client: the grant, the proxy and one connection that is kept alive.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use smol::io::AsyncReadExt;
use ureq_proto::http::{self, HeaderName, header};

use super::connect::{Stream, connect};
use super::exchange::{Reply, exchange};
use super::{Address, Body, Route};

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

pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Body>,
}

pub struct Client {
    route: Route,
    idle: Option<(Box<dyn Stream>, Instant)>,
}

impl Client {
    pub fn new(route: Route) -> Client {
        Client { route, idle: None }
    }

    pub async fn send(&mut self, request: Request) -> Result<Reply> {
        let target =
            Address::parse(&request.url).map_err(anyhow::Error::msg).context("the plugin's URL is not usable")?;
        let granted = self.route.granted.as_ref().filter(|granted| granted.is_same_origin(&target));
        let granted =
            granted.with_context(|| format!("the plugin may not reach {target}; only the sink's `url` is granted"))?;
        let target = Address { basic_auth: granted.basic_auth.clone(), ..target };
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

        let payload = body.map(Body::finish).transpose().context("cannot store the request's body")?;
        let mut stream = match self.take_idle().await {
            Some(stream) => stream,
            None => connect(target, proxy.as_ref(), &self.route).await?,
        };
        let reply = exchange(&mut stream, request, forwarding_proxy.is_some(), payload.as_ref(), &self.route).await?;
        self.idle = reply.reusable.then(|| (stream, Instant::now()));
        Ok(reply)
    }

    /// An idle connection has nothing to read, unless the server has closed it.
    async fn take_idle(&mut self) -> Option<Box<dyn Stream>> {
        let (mut stream, _) = self.idle.take().filter(|(_, since)| since.elapsed() < IDLE_MAX)?;
        smol::future::poll_once(stream.read(&mut [0])).await.is_none().then_some(stream)
    }
}
