//! The little that the sinks need of URLs. The `url` crate would double their size with its tables
//! for international host names, and it resolves the `..` that a key must keep.

use std::fmt;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');
/// With the partition and the name, this keeps a key under S3's 1,024 bytes.
const FOLDER_BYTES_MAX: usize = 256;

pub fn encode_path(path: &str) -> impl fmt::Display {
    utf8_percent_encode(path, RESERVED_IN_PATH)
}

pub fn encode_value(value: &str) -> impl fmt::Display {
    utf8_percent_encode(value, RESERVED)
}

/// The scheme in lower case, the authority, and the folder as [`Root`](crate::Root) has it.
pub fn split_url(url: &str) -> Result<(String, &str, String), &'static str> {
    let (scheme, rest) = url.trim().split_once("://").ok_or("it has no scheme")?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let names = path.split('/').filter(|name| !name.is_empty());
    if authority.contains('@') {
        Err("credentials have settings of their own")
    } else if path.contains('%') {
        Err("its path is taken as written, without `%`; dates and fields go in `partition`")
    } else if path.contains(|letter: char| letter.is_control() || "?#\\".contains(letter)) {
        Err("its path cannot hold `?`, `#` or `\\`")
    } else if names.clone().any(|name| name == "." || name == "..") {
        Err("its path cannot hold `.` or `..`")
    } else if path.len() >= FOLDER_BYTES_MAX {
        Err("its path is longer than 255 bytes")
    } else {
        Ok((scheme.to_ascii_lowercase(), authority, names.flat_map(|name| [name, "/"]).collect()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Authority {
    /// In lower case. An IPv6 address has its brackets.
    pub host: String,
    pub port: Option<u16>,
}

impl Authority {
    pub fn parse(text: &str) -> Result<Authority, &'static str> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().or(Err("its port is not a number up to 65535"))?)),
            None => (text, None),
        };
        let is_valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None => !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
        };
        is_valid.then(|| Authority { host: host.to_ascii_lowercase(), port }).ok_or("it has no valid host name")
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}
