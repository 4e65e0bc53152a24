//! One connection to one broker. It has one request under way at a time.

use std::ops::RangeInclusive;
use std::time::Duration;

use edgebus_sdk::system::{monotonic, random};
use edgebus_sdk::tcp::{self, Connection};

use crate::sasl::Login;
use crate::wire::{Get, Put};
use crate::{Access, Address, Code, Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Short enough that one silent broker does not cost a consumer its place in the group.
const SILENCE_MAX: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const BLOCK_BYTES: usize = 128 << 10;
/// How a TLS alert begins, which is what a TLS port answers to plain text.
const TLS_ALERT: [u8; 2] = [0x15, 0x03];
/// No opening exchange comes near this, and the first bytes of other protocols are far above it.
const OPENING_BYTES_MAX: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    ListOffsets = 2,
    Metadata = 3,
    OffsetCommit = 8,
    OffsetFetch = 9,
    FindCoordinator = 10,
    JoinGroup = 11,
    Heartbeat = 12,
    LeaveGroup = 13,
    SyncGroup = 14,
    SaslHandshake = 17,
    ApiVersions = 18,
    InitProducerId = 22,
    SaslAuthenticate = 36,
}

impl Api {
    /// The versions that are implemented, best first.
    fn versions(self) -> &'static [i16] {
        match self {
            Api::Produce => &[7, 3, 2],
            Api::Fetch => &[10, 4, 3],
            Api::ListOffsets | Api::JoinGroup => &[2, 1],
            Api::Metadata => &[4, 2],
            Api::OffsetCommit => &[2],
            Api::OffsetFetch => &[1],
            Api::SaslHandshake => &[1, 0],
            _ => &[0],
        }
    }
}

pub struct Link {
    pub address: Address,
    connection: Connection,
    offered: Vec<(i16, RangeInclusive<i16>)>,
    gives_up: fn() -> bool,
    /// Until it is open.
    open_by: Option<Duration>,
    correlation: i32,
    /// Received bytes, of which `taken` are used up.
    inbox: Vec<u8>,
    taken: usize,
    /// A response is due, or was not read to its end.
    is_engaged: bool,
}

impl Link {
    /// Connects, learns the broker's versions, and logs in.
    pub fn open(access: &Access, address: &Address) -> Result<Link, Failure> {
        if (access.gives_up)() {
            return Err(Failure::passing(format!("broker {address}: no time is left to connect")));
        }
        let (open_by, timeout) = (Some(monotonic() + access.open_timeout), CONNECT_TIMEOUT.min(access.open_timeout));
        let connection = Connection::open(&address.host, address.port, access.tls, timeout);
        let mut link = Link {
            address: address.clone(),
            connection: connection.map_err(Failure::passing)?,
            offered: vec![(Api::ApiVersions as i16, 0..=0)],
            gives_up: access.gives_up,
            open_by,
            correlation: 0,
            inbox: Vec::new(),
            taken: 0,
            is_engaged: false,
        };
        link.learn_versions().map_err(|failure| match (failure.is_lasting, access.tls) {
            (true, _) => failure,
            (_, true) => failure.advising("if it asks for a client certificate, check `cert_file` and `key_file`"),
            (_, false) => failure.advising("check the port and `security_protocol`"),
        })?;
        access.login.iter().try_for_each(|login| link.log_in(login))?;
        Ok(Link { open_by: None, ..link })
    }

    fn learn_versions(&mut self) -> Result<(), Failure> {
        self.send(Api::ApiVersions, |_, _| {})?;
        let packet = self.opening_packet()?;
        let mut response = &packet[..];
        response.i32()?;
        response.code()?.check(&self.address)?;
        self.offered = response.array(|api| Ok((api.i16()?, api.i16()?..=api.i16()?)))?;
        Ok(())
    }

    fn log_in(&mut self, login: &Login) -> Result<(), Failure> {
        let (name, address) = (login.mechanism.name(), self.address.clone());
        let mut response = self.call(Api::SaslHandshake, |out, _| _ = out.string(name))?;
        let (code, offered, is_wrapped) = (response.code()?, response.array(Get::string)?, response.version > 0);
        drop(response);
        if code == Code::UNSUPPORTED_SASL_MECHANISM {
            let offered = offered.join(", ");
            return Err(Failure::lasting(format!("broker {address} has no {name}; `sasl_mechanism` can be {offered}")));
        }
        code.check(format_args!("broker {address}"))?;
        let refusal = |how: &str| format!("broker {address} refuses the `username` or `password` for {name}{how}");
        login.perform(&random::<24>(), &mut |token| {
            let answer = if is_wrapped {
                let mut response = self.call(Api::SaslAuthenticate, |out, _| _ = out.bytes(token.as_bytes()))?;
                match (response.code()?, response.string()?) {
                    (Code::SASL_AUTHENTICATION_FAILED, _) => return Err(Failure::lasting(refusal(""))),
                    (code, _) => code.check(format_args!("broker {address}"))?,
                }
                response.bytes()?.to_vec()
            } else {
                // Before 1.0 a broker has no other way to say no.
                self.write(Vec::new().bytes(token.as_bytes()))?;
                self.opening_packet().map_err(|_| Failure::lasting(refusal(", or has just gone down")))?
            };
            Ok(String::from_utf8_lossy(&answer).into_owned())
        })
    }

    fn opening_packet(&mut self) -> Result<Vec<u8>, Failure> {
        let length: [u8; 4] = self.take(4)?.fixed()?;
        let why = match u32::from_be_bytes(length) as usize {
            length @ ..=OPENING_BYTES_MAX => {
                self.is_engaged = false;
                return Ok(self.take(length)?.to_vec());
            }
            _ if length.starts_with(&TLS_ALERT) => "uses TLS, so `security_protocol` must be ssl or sasl_ssl",
            _ => "does not speak Kafka's protocol",
        };
        Err(Failure::lasting(format!("{} {why}", self.address)))
    }

    /// The best version of `api` that both sides have.
    pub fn version(&self, api: Api) -> Result<i16, Failure> {
        let offered = self.offered.iter().find(|(key, _)| *key == api as i16);
        let version = offered.and_then(|(_, offered)| api.versions().iter().find(|version| offered.contains(version)));
        version.copied().ok_or_else(|| {
            let address = &self.address;
            Failure::lasting(format!("broker {address} has no known version of {api:?}; Kafka 0.10.1 to 4.x have"))
        })
    }

    /// `body` is given the version to write.
    pub fn send(&mut self, api: Api, body: impl FnOnce(&mut Vec<u8>, i16)) -> Result<(), Failure> {
        let (version, mut request) = (self.version(api)?, vec![0; 4]);
        (self.correlation, self.is_engaged) = (self.correlation.wrapping_add(1), true);
        body(request.i16(api as i16).i16(version).i32(self.correlation).string("edgebus"), version);
        let length = request.len() as u32 - 4;
        request[..4].copy_from_slice(&length.to_be_bytes());
        self.write(&request)
    }

    /// The response to what was sent last.
    pub fn receive(&mut self, api: Api) -> Result<Response<'_>, Failure> {
        let mut head = self.take(8)?;
        let (left, correlation) = (head.count()?.checked_sub(4), head.i32()?);
        let left = left.filter(|_| correlation == self.correlation).ok_or_else(Failure::malformed)?;
        Ok(Response { version: self.version(api)?, left, link: self })
    }

    pub fn call(&mut self, api: Api, body: impl FnOnce(&mut Vec<u8>, i16)) -> Result<Response<'_>, Failure> {
        self.send(api, body)?;
        self.receive(api)
    }

    /// For a response that a broker may hold back for long. Says whether it has begun to arrive.
    pub fn wait(&self, timeout: Duration) -> bool {
        !tcp::wait(&[&self.connection], timeout).is_empty()
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Whether it can take a request. A broker closes connections that are idle.
    pub fn is_ready(&mut self) -> bool {
        !self.is_engaged && self.connection.read(1) == Ok(None)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let written = bytes.chunks(BLOCK_BYTES).try_for_each(|block| self.connection.write(block, SILENCE_MAX));
        written.map_err(|why| self.broken(&why))
    }

    fn take(&mut self, count: usize) -> Result<&[u8], Failure> {
        if self.inbox.len() - self.taken < count {
            self.inbox.drain(..std::mem::take(&mut self.taken));
            self.inbox.reserve_exact(count + BLOCK_BYTES - self.inbox.len());
            while self.inbox.len() < count {
                let block = self.read_block()?;
                self.inbox.extend_from_slice(&block);
            }
        }
        self.taken += count;
        Ok(&self.inbox[self.taken - count..self.taken])
    }

    fn read_block(&mut self) -> Result<Vec<u8>, Failure> {
        let mut deadline = self.open_by;
        loop {
            match self.connection.read(BLOCK_BYTES).map_err(|why| self.broken(&why))? {
                Some(block) if block.is_empty() => return Err(self.broken("it has closed the connection")),
                Some(block) => return Ok(block),
                None if (self.gives_up)() || monotonic() > *deadline.get_or_insert(monotonic() + SILENCE_MAX) => {
                    return Err(self.broken("it does not answer"));
                }
                None => self.wait(POLL_INTERVAL),
            };
        }
    }

    fn broken(&self, why: &str) -> Failure {
        Failure::passing(format!("broker {}: {why}", self.address))
    }
}

/// A response that is read as it arrives, so that it takes only the memory of its largest field.
pub struct Response<'a> {
    link: &'a mut Link,
    pub version: i16,
    left: usize,
}

impl Response<'_> {
    /// For a source, this is also the largest batch that a setting can allow.
    pub const FIELD_BYTES_MAX: usize = 256 << 20;

    pub fn skip(&mut self, count: usize) -> Result<(), Failure> {
        (0..count).step_by(BLOCK_BYTES).try_for_each(|done| self.raw(BLOCK_BYTES.min(count - done)).map(drop))
    }

    /// Passes over a field of `bytes` that was added in `version`.
    pub fn skip_since(&mut self, version: i16, bytes: usize) -> Result<(), Failure> {
        self.skip(if self.version >= version { bytes } else { 0 })
    }
}

impl Get for Response<'_> {
    fn raw(&mut self, count: usize) -> Result<&[u8], Failure> {
        let left = self.left.checked_sub(count).filter(|_| count <= Response::FIELD_BYTES_MAX);
        // Until the bytes are there, so that a failure leaves the link engaged.
        self.left = usize::MAX;
        let bytes = self.link.take(left.map(|_| count).ok_or_else(Failure::malformed)?)?;
        self.left = left.unwrap_or_default();
        Ok(bytes)
    }
}

impl Drop for Response<'_> {
    /// Fields that nobody has asked for are passed over if they have arrived. Otherwise the link stays
    /// engaged, and so is replaced.
    fn drop(&mut self) {
        if self.left == self.link.inbox.len() - self.link.taken {
            (self.link.inbox, self.link.taken, self.link.is_engaged) = (Vec::new(), 0, false);
        }
    }
}
