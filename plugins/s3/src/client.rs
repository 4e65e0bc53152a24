//! Signed requests, and what a refusal teaches: the store's time, the bucket's region, or that the
//! credentials have to be read again.

use std::ops::Range;

use edgebus_lake::{Failure, encode_value};
use edgebus_sdk::credentials::{self, Aws};
use edgebus_sdk::http::{self, FinishedBody};
use edgebus_sdk::{clock, pipeline};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use sha2::{Digest, Sha256};

use crate::bucket::{Bucket, Target, is_region};
use crate::reply::Reply;
use crate::sign::{Headers, Unsigned, sign};

/// What a store that has no regions expects.
const DEFAULT_REGION: &str = "us-east-1";
/// One each for the time, the region and the credentials.
const CORRECTIONS_MAX: usize = 3;
/// Stores allow 15 minutes, so a change smaller than this explains no refusal.
const SKEW_SECONDS_MIN: i64 = 60;

#[derive(Default)]
pub struct Request<'a> {
    pub method: &'a str,
    pub key: &'a str,
    /// Sorted by name.
    pub query: &'a [(&'a str, &'a str)],
    pub headers: Headers,
    pub body: Option<Payload<'a>>,
}

pub struct Payload<'a> {
    body: &'a FinishedBody,
    part: Range<u64>,
    pub sha256: Vec<u8>,
}

impl<'a> Payload<'a> {
    pub fn new(body: &'a FinishedBody, part: Range<u64>) -> Result<Self, String> {
        Ok(Payload { body, sha256: body.sha256(part.clone())?, part })
    }
}

pub struct Client {
    pub bucket: Bucket,
    /// How far the store's clock is ahead of this machine's.
    skew_seconds: i64,
}

impl Client {
    pub fn new(bucket: Bucket) -> Client {
        Client { bucket, skew_seconds: 0 }
    }

    /// Any refusal is an error.
    pub fn send(&mut self, request: &Request<'_>) -> Result<Reply, Failure> {
        let reply = self.exchange(request)?;
        if reply.is_success() { Ok(reply) } else { Err(reply.failure()) }
    }

    pub fn exchange(&mut self, request: &Request<'_>) -> Result<Reply, Failure> {
        let mut corrections = 0;
        loop {
            let credentials = credentials::aws(false).map_err(Failure::Lasting)?;
            let reply = self.send_once(request, &credentials)?;
            if reply.is_success() || corrections == CORRECTIONS_MAX || !self.learn(&reply, &credentials)? {
                return Ok(reply);
            }
            corrections += 1;
        }
    }

    /// Any answer will do, since the right to write does not bring the right to look at the bucket.
    pub fn probe(&self) -> Result<(), String> {
        self.send_once(&Request { method: "HEAD", ..Request::default() }, &credentials::aws(false)?).map(drop)
    }

    fn region<'a>(&'a self, credentials: &'a Aws) -> &'a str {
        let known = self.bucket.region.as_deref().or(credentials.region.as_deref());
        known.filter(|region| is_region(region)).unwrap_or(DEFAULT_REGION)
    }

    fn send_once(&self, request: &Request<'_>, credentials: &Aws) -> Result<Reply, String> {
        let Request { method, key, query, headers, body } = request;
        let region = self.region(credentials);
        let target = self.bucket.target(region, key);
        let query =
            Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={}", encode_value(value)))).join("&");
        let sha256 = body.as_ref().map_or_else(|| Sha256::digest([]).to_vec(), |payload| payload.sha256.clone());
        let time = Timestamp::from_second(now_seconds() + self.skew_seconds).unwrap_or_default();
        let unsigned = Unsigned { method, target: &target, query: &query, headers: headers.clone(), sha256: &sha256 };
        let headers = sign(unsigned, credentials, region, time);

        let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let Target { scheme, host, path } = target;
        let url = format!("{scheme}://{host}{path}{}{query}", if query.is_empty() { "" } else { "?" });
        let response = match body {
            Some(Payload { body, part, .. }) => body.send(method, &url, &headers, part.clone()),
            None => http::send(method, &url, &headers, None),
        };
        response.map(Reply)
    }

    /// Says whether the same request would now be another.
    fn learn(&mut self, reply: &Reply, used: &Aws) -> Result<bool, Failure> {
        if reply.code() == "RequestTimeTooSkewed" {
            return Ok(self.learn_time(reply));
        }
        let region = reply.0.header("x-amz-bucket-region").map(str::to_owned).or_else(|| reply.field("Region"));
        if let Some(region) = region.filter(|region| is_region(region) && region != self.region(used)) {
            pipeline::info(&format!("the bucket is in the region {region}; setting `region` saves a request"));
            self.bucket.region = Some(region);
            return Ok(true);
        }
        if !reply.blames_credentials() {
            return Ok(false);
        }
        let new = credentials::aws(true).map_err(Failure::Lasting)?;
        Ok((new.access_key, new.secret_key, new.session_token)
            != (used.access_key.clone(), used.secret_key.clone(), used.session_token.clone()))
    }

    fn learn_time(&mut self, reply: &Reply) -> bool {
        let stated = reply.0.header("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let skew = stated.map(|time| time.as_second() - now_seconds());
        let Some(skew) = skew.filter(|skew| (skew - self.skew_seconds).abs() >= SKEW_SECONDS_MIN) else { return false };
        self.skew_seconds = skew;
        if skew.abs() >= SKEW_SECONDS_MIN {
            pipeline::warning(&format!(
                "clock skew: this machine is {} minutes {} the store, which refused the signature; signing with the \
                 store's time until the clock is corrected",
                (skew.abs() + 30) / 60,
                if skew > 0 { "behind" } else { "ahead of" }
            ));
        }
        true
    }
}

fn now_seconds() -> i64 {
    clock::now_us() / 1_000_000
}
