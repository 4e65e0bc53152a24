//! What sinks and sources import to reach the network: HTTP with its bodies, TCP, and credentials.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use smol::Timer;
use ureq_proto::http::{HeaderName, HeaderValue};
use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{Result, ensure, format_err};

use super::bindings::{bodies, credentials, http, parts, system, tcp};
use super::feed::Feed;
use super::objects::Objects;
use super::sandbox::Sandbox;
use crate::clock;
use crate::net::{Body, Client, Compression, Connection, Listener, Part, Request, Route, Spill};

const BODIES_MAX: usize = 4;
const RANDOM_BYTES_MAX: u32 = 4 << 10;

/// One instance's.
pub struct Network {
    pub route: Route,
    client: Client,
    resources: ResourceTable,
    open_bodies: usize,
    open_connections: usize,
    credentials: crate::credentials::Cache,
    /// `None` while a sink reads its settings, since it has nothing to send before that.
    pub spill: Option<Arc<Spill>>,
    /// If there is a list, requests go there uncompressed, and nothing is dialled.
    pub rehearsed: Option<Vec<Rehearsal>>,
    pub objects: Objects,
    /// A source's, while it runs.
    pub feed: Option<Arc<Feed>>,
    pub listener: Option<Listener>,
}

/// What a sink would send, and where.
pub struct Rehearsal {
    pub place: String,
    pub body: Vec<u8>,
}

impl Network {
    pub fn new(route: &Route) -> Network {
        Network {
            route: route.clone(),
            client: Client::new(route.clone()),
            resources: ResourceTable::new(),
            open_bodies: 0,
            open_connections: 0,
            credentials: Default::default(),
            spill: None,
            rehearsed: None,
            objects: Objects::default(),
            feed: None,
            listener: None,
        }
    }

    fn take_body(&mut self, body: Resource<Body>) -> Result<Body> {
        let body = self.resources.delete(body)?;
        self.open_bodies -= 1;
        Ok(body)
    }

    /// An error of the disk's is for the plugin to hear, and a part that the body does not have is its fault.
    fn part(&mut self, body: &Resource<Body>, offset: u64, length: u64) -> Result<Result<Part, String>> {
        let payload = self.resources.get_mut(body)?.finish().map_err(cannot_store);
        let end = offset.saturating_add(length);
        ensure!(
            payload.as_ref().map_or(true, |payload| end <= payload.size()),
            "it asked for a part beyond the end of its body"
        );
        Ok(payload.map(|payload| (payload, offset..end)))
    }

    fn add_connection(&mut self, connection: Connection) -> Result<Resource<Connection>> {
        self.open_connections += 1;
        Ok(self.resources.push(connection)?)
    }
}

fn cannot_store(error: std::io::Error) -> String {
    format!("cannot store the request's body: {error}")
}

impl Sandbox<Network> {
    async fn send_request(&mut self, request: http::Request, body: Option<Part>) -> Result<http::Response, String> {
        let http::Request { method, url, headers } = request;
        let request = Request { method, url, headers, body };
        if let Some(rehearsed) = &mut self.world.rehearsed {
            let mut body = Vec::new();
            request
                .body
                .iter()
                .try_for_each(|(payload, part)| payload.visit(part.clone(), |block| body.extend(block)))
                .map_err(cannot_store)?;
            rehearsed.push(Rehearsal { place: request.to_string(), body });
            return Err("this is a preview".to_owned());
        }
        let reply = self.world.client.send(request).await.map_err(|error| format!("{error:#}"))?;
        // A request that fails at once is no wait, or a guest could spin on those for ever.
        self.has_waited = true;
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Ok(http::Response {
            status: reply.head.status().as_u16(),
            headers: reply.head.headers().iter().map(header).collect(),
            body: reply.body,
        })
    }
}

impl bodies::Host for Sandbox<Network> {}

impl bodies::HostBody for Sandbox<Network> {
    fn new(&mut self, compression: bodies::Compression) -> Result<Resource<Body>> {
        let Network { resources, open_bodies, spill, rehearsed, .. } = &mut self.world;
        let spill = spill.as_ref().ok_or_else(|| format_err!("it made a request body while reading its settings"))?;
        *open_bodies += 1;
        ensure!(*open_bodies <= BODIES_MAX, "it holds more than {BODIES_MAX} request bodies at once");
        let compression = match compression {
            _ if rehearsed.is_some() => Compression::None,
            bodies::Compression::None => Compression::None,
            bodies::Compression::Gzip => Compression::Gzip,
            bodies::Compression::Snappy => Compression::Snappy,
        };
        Ok(resources.push(Body::new(compression, spill))?)
    }

    fn write(&mut self, body: Resource<Body>, bytes: Vec<u8>) -> Result<Result<(), String>> {
        Ok(self.world.resources.get_mut(&body)?.write(&bytes).map_err(cannot_store))
    }

    fn drop(&mut self, body: Resource<Body>) -> Result<()> {
        self.world.take_body(body).map(drop)
    }
}

impl http::Host for Sandbox<Network> {
    async fn send(
        &mut self,
        request: http::Request,
        body: Option<Resource<Body>>,
    ) -> Result<Result<http::Response, String>> {
        let payload =
            body.map(|body| self.world.take_body(body)).transpose()?.map(|mut body| body.finish()).transpose();
        Ok(match payload {
            Ok(payload) => {
                self.send_request(request, payload.map(|payload| (payload.clone(), 0..payload.size()))).await
            }
            Err(error) => Err(cannot_store(error)),
        })
    }
}

impl parts::Host for Sandbox<Network> {
    fn size(&mut self, body: Resource<Body>) -> Result<Result<u64, String>> {
        Ok(self.world.part(&body, 0, 0)?.map(|(payload, _)| payload.size()))
    }

    fn sha256(&mut self, body: Resource<Body>, offset: u64, length: u64) -> Result<Result<Vec<u8>, String>> {
        let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
        let part = self.world.part(&body, offset, length)?;
        let hashed =
            part.and_then(|(payload, part)| payload.visit(part, |block| digest.update(block)).map_err(cannot_store));
        Ok(hashed.map(|()| digest.finish().as_ref().to_vec()))
    }

    async fn send(
        &mut self,
        request: http::Request,
        body: Resource<Body>,
        offset: u64,
        length: u64,
    ) -> Result<Result<http::Response, String>> {
        Ok(match self.world.part(&body, offset, length)? {
            Ok(part) => self.send_request(request, Some(part)).await,
            Err(reason) => Err(reason),
        })
    }
}

impl credentials::Host for Sandbox<Network> {
    async fn aws(&mut self, refresh: bool) -> Result<Result<credentials::AwsCredentials, String>> {
        let Network { route, credentials, .. } = &mut self.world;
        let Some(origin) = &route.credentials else {
            return Ok(Err("the plugin's config does not ask for credentials; set `credentials`".to_owned()));
        };
        let found = credentials.get(origin, route, refresh).await.map_err(|error| format!("{error:#}"));
        Ok(found.map(|crate::credentials::Aws { access_key, secret_key, session_token, region, .. }| {
            credentials::AwsCredentials { access_key, secret_key, session_token, region }
        }))
    }
}

fn milliseconds(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

impl tcp::Host for Sandbox<Network> {
    async fn connect(
        &mut self,
        host: String,
        port: u16,
        tls: bool,
        timeout_ms: u32,
    ) -> Result<Result<Resource<Connection>, String>> {
        let Network { route, rehearsed, open_connections, .. } = &self.world;
        if rehearsed.is_some() {
            return Ok(Err("this is a preview".to_owned()));
        } else if *open_connections >= route.connections_max {
            return Ok(Err(format!("the plugin has {open_connections} connections open, its `max_connections`")));
        }
        match Connection::open(route, &host, port, tls, milliseconds(timeout_ms)).await {
            Ok(connection) => {
                self.has_waited = true;
                self.world.add_connection(connection).map(Ok)
            }
            Err(error) => Ok(Err(format!("{error:#}"))),
        }
    }

    fn accept(&mut self) -> Result<Result<Option<Resource<Connection>>, String>> {
        let Some(listener) = &self.world.listener else {
            return Ok(Err("the source's config has no `listen`".to_owned()));
        };
        let refusal = match listener.accept() {
            Err(error) => return Ok(Err(format!("cannot accept a client: {error}"))),
            Ok(None) => return Ok(Ok(None)),
            Ok(Some(Err(peer))) => format!("{peer} is not in `allow_from`"),
            Ok(Some(Ok(client))) if self.world.open_connections >= self.world.route.connections_max => {
                format!("{} would pass `max_connections`", client.peer)
            }
            Ok(Some(Ok(client))) => return self.world.add_connection(client).map(|client| Ok(Some(client))),
        };
        self.charter.log(log::Level::Warn, &format!("turned a client away: {refusal}"));
        Ok(Ok(None))
    }

    fn connections_max(&mut self) -> Result<u32> {
        Ok(self.world.route.connections_max as u32)
    }

    async fn wait(&mut self, connections: Vec<Resource<Connection>>, timeout_ms: u32) -> Result<Vec<u32>> {
        // Even a guest that never has to wait lets its thread see to a stop.
        smol::future::yield_now().await;
        let Network { resources, feed, listener, .. } = &mut self.world;
        let mut other_news = pin!(smol::future::or(
            smol::future::or(
                maybe(feed.as_deref().map(Feed::news)),
                maybe(listener.as_ref().map(Listener::has_client))
            ),
            async { _ = Timer::after(milliseconds(timeout_ms)).await }
        ));
        let ready = smol::future::poll_fn(|context| {
            let mut ready = Vec::new();
            for (connection, index) in connections.iter().zip(0..) {
                ready.extend(resources.get_mut(connection)?.poll_ready(context).is_ready().then_some(index));
            }
            if ready.is_empty() {
                other_news.as_mut().poll(context).map(|()| Ok(ready))
            } else {
                Poll::Ready(Ok::<_, wasmtime::Error>(ready))
            }
        });
        let ready = ready.await?;
        self.epochs = 0;
        Ok(ready)
    }
}

async fn maybe(event: Option<impl Future<Output = ()>>) {
    match event {
        Some(event) => event.await,
        None => smol::future::pending().await,
    }
}

impl tcp::HostConnection for Sandbox<Network> {
    fn read(&mut self, connection: Resource<Connection>, bytes_max: u32) -> Result<Result<Option<Vec<u8>>, String>> {
        Ok(self.world.resources.get_mut(&connection)?.read(bytes_max as usize))
    }

    async fn write(
        &mut self,
        connection: Resource<Connection>,
        bytes: Vec<u8>,
        timeout_ms: u32,
    ) -> Result<Result<(), String>> {
        let Network { resources, route, .. } = &mut self.world;
        Ok(resources
            .get_mut(&connection)?
            .write(&bytes, &route.limits, milliseconds(timeout_ms))
            .await
            .map_err(|error| error.to_string()))
    }

    fn peer(&mut self, connection: Resource<Connection>) -> Result<String> {
        Ok(self.world.resources.get(&connection)?.peer.clone())
    }

    fn drop(&mut self, connection: Resource<Connection>) -> Result<()> {
        self.world.resources.delete(connection)?;
        self.world.open_connections -= 1;
        Ok(())
    }
}

impl system::Host for Sandbox<Network> {
    fn monotonic_us(&mut self) -> Result<u64> {
        Ok(clock::running().as_micros() as u64)
    }

    fn random(&mut self, bytes: u32) -> Result<Vec<u8>> {
        ensure!(bytes <= RANDOM_BYTES_MAX, "it asked for more than {RANDOM_BYTES_MAX} random bytes");
        Ok(clock::random_bytes(bytes as usize))
    }
}
