//! An HTTP URL, with its credentials kept apart.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq_proto::http::{HeaderValue, Uri};

#[derive(Clone)]
pub struct Address {
    pub tls: bool,
    /// In lower case; an IPv6 address is in brackets.
    pub(super) host: String,
    pub port: u16,
    pub(super) path_and_query: String,
    /// From `user:password@`.
    pub basic_auth: Option<HeaderValue>,
}

impl Address {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Address, String> {
        let uri: Uri = text.parse().map_err(|error| format!("{error}"))?;
        let tls = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("http") => false,
            Some("https") => true,
            _ => return Err("it must start with http:// or https://".to_owned()),
        };
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or("it has no host")?;
        let (credentials, place) =
            authority.as_str().rsplit_once('@').map_or((None, authority.as_str()), |(user, place)| (Some(user), place));
        let port = match place[authority.host().len()..].strip_prefix(':') {
            Some(port) => {
                port.parse().ok().filter(|&port| port > 0).ok_or("its port is not a number from 1 to 65535")?
            }
            None => default_port(tls),
        };
        let basic_auth = credentials.map(|credentials| {
            let mut pair: Vec<u8> = percent_decode_str(credentials).collect();
            pair.extend((!credentials.contains(':')).then_some(b':'));
            HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).expect("base64 is plain text")
        });
        let path_and_query =
            uri.query().map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path()));
        Ok(Address { tls, host: authority.host().to_ascii_lowercase(), port, path_and_query, basic_auth })
    }

    /// Without the credentials.
    pub fn url(&self) -> String {
        format!("{self}{}", self.path_and_query)
    }

    /// Hides the query, which may hold a token, from all output.
    pub fn hide_secrets(&self) {
        if let Some((_, query)) = self.path_and_query.split_once('?') {
            crate::output::hide(&format!("?{query}"), "?***");
        }
    }

    /// As a resolver or a certificate has it.
    pub fn host_name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn host_and_port(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn is_same_origin(&self, other: &Address) -> bool {
        (self.tls, &self.host, self.port) == (other.tls, &other.host, other.port)
    }
}

fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

/// Only the origin, since a path or query may hold a token.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", if self.tls { "https" } else { "http" }, self.host)?;
        if self.port == default_port(self.tls) { Ok(()) } else { write!(out, ":{}", self.port) }
    }
}
