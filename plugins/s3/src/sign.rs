//! AWS Signature Version 4, in the `Authorization` header.

use edgebus_sdk::credentials::Aws;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use jiff::tz::Offset;
use sha2::{Digest, Sha256};

use crate::bucket::Target;

pub type Headers = Vec<(&'static str, String)>;

pub struct Unsigned<'a> {
    pub method: &'a str,
    pub target: &'a Target,
    /// Encoded, and sorted by name.
    pub query: &'a str,
    /// Names are in lower case.
    pub headers: Headers,
    /// The store checks the body against it.
    pub sha256: &'a [u8],
}

/// Gives all the headers to send.
pub fn sign(request: Unsigned<'_>, credentials: &Aws, region: &str, time: Timestamp) -> Headers {
    let Unsigned { method, target, query, mut headers, sha256 } = request;
    let (time, payload) = (Offset::UTC.to_datetime(time), hex::encode(sha256));
    let date = format!("{:04}{:02}{:02}", time.year(), time.month(), time.day());
    let stamp = format!("{date}T{:02}{:02}{:02}Z", time.hour(), time.minute(), time.second());
    headers.extend([
        ("host", target.host.clone()),
        ("x-amz-content-sha256", payload.clone()),
        ("x-amz-date", stamp.clone()),
    ]);
    headers.extend(credentials.session_token.clone().map(|token| ("x-amz-security-token", token)));
    headers.sort_unstable();

    let line =
        |(name, value): &(&str, String)| format!("{name}:{}\n", Vec::from_iter(value.split_whitespace()).join(" "));
    let lines: String = headers.iter().map(line).collect();
    let names = Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(";");
    let canonical = [method, &target.path, query, &lines, &names, &payload].join("\n");
    let scope = [&date, region, "s3", "aws4_request"];
    let text = format!("AWS4-HMAC-SHA256\n{stamp}\n{}\n{}", scope.join("/"), hex::encode(Sha256::digest(canonical)));
    let key = format!("AWS4{}", credentials.secret_key).into_bytes();
    let signature = hex::encode(scope.into_iter().chain([text.as_str()]).fold(key, hmac));
    let credential = format!("{}/{}", credentials.access_key, scope.join("/"));
    headers.push((
        "authorization",
        format!("AWS4-HMAC-SHA256 Credential={credential},SignedHeaders={names},Signature={signature}"),
    ));
    headers
}

fn hmac(key: Vec<u8>, message: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().to_vec()
}
