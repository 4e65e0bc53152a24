//! The settings that say how to reach a cluster.

use std::fmt;
use std::time::Duration;

use edgebus_sdk::SettingsError;
use serde::Deserialize;

use crate::sasl::{Login, Mechanism};

const DEFAULT_PORT: u16 = 9092;
const OPEN_TIMEOUT: Duration = Duration::from_secs(15);

/// Declares a plugin's settings: its own keys, and those for [`Access`]. Serde's `flatten` would lose
/// the list of expected keys, from which the host suggests one for a typo.
#[macro_export]
macro_rules! settings {
    (pub struct Settings { $($own:tt)* }) => {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Settings {
            servers: $crate::Names,
            #[serde(default)]
            security_protocol: $crate::SecurityProtocol,
            sasl_mechanism: Option<$crate::Mechanism>,
            username: Option<String>,
            password: Option<$crate::Password>,
            $($own)*
        }

        impl Settings {
            fn access(&self) -> Result<$crate::Access, edgebus_sdk::SettingsError> {
                let login = [self.username.as_deref(), self.password.as_ref().map(|$crate::Password::Text(text)| text.as_str())];
                $crate::Access::new(&self.servers, self.security_protocol, self.sasl_mechanism, login)
            }
        }
    };
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a list of texts, or one text with commas")]
pub enum Names {
    Text(String),
    List(Vec<String>),
}

impl Names {
    pub fn each(&self) -> impl Iterator<Item = &str> {
        let texts = match self {
            Names::Text(text) => std::slice::from_ref(text),
            Names::List(list) => list,
        };
        texts.iter().flat_map(|text| text.split([',', ' '])).filter(|name| !name.is_empty())
    }
}

/// Serde's error for a plain `String` would quote a value of another type.
#[derive(Deserialize)]
#[serde(untagged, expecting = "put the password in quotes")]
pub enum Password {
    Text(String),
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecurityProtocol {
    #[default]
    #[serde(alias = "PLAINTEXT")]
    Plaintext,
    #[serde(alias = "SSL")]
    Ssl,
    #[serde(alias = "SASL_PLAINTEXT")]
    SaslPlaintext,
    #[serde(alias = "SASL_SSL")]
    SaslSsl,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// As Java's client, this passes over a listener's name before `://`.
    fn parse(text: &str) -> Option<Address> {
        let text = text.split_once("://").map_or(text, |(_, rest)| rest);
        let (host, port) = match text.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?,
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        let port = if port.is_empty() { DEFAULT_PORT } else { port.strip_prefix(':')?.parse().ok()? };
        (!host.is_empty() && !host.contains(['/', '@']) && port > 0).then(|| Address { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(out, "[{host}]:{port}") } else { write!(out, "{host}:{port}") }
    }
}

#[derive(Clone)]
pub struct Access {
    pub(crate) servers: Vec<Address>,
    pub(crate) tls: bool,
    pub(crate) login: Option<Login>,
    /// Asked while a response is awaited. True ends the wait.
    pub gives_up: fn() -> bool,
    /// For connecting and logging in.
    pub open_timeout: Duration,
}

impl Access {
    pub fn new(
        servers: &Names,
        protocol: SecurityProtocol,
        mechanism: Option<Mechanism>,
        [username, password]: [Option<&str>; 2],
    ) -> Result<Access, SettingsError> {
        use SecurityProtocol::{SaslPlaintext, SaslSsl, Ssl};
        let servers = servers.each().map(Address::parse).collect::<Option<Vec<_>>>();
        let servers = servers.filter(|servers| !servers.is_empty()).ok_or_else(|| {
            SettingsError::new("servers", "write each broker like kafka1.example.com:9092 or [2001:db8::1]:9092")
        })?;
        let needed = |key: &str, value: Option<&str>| {
            let value = value.filter(|value| !value.is_empty()).map(str::to_owned);
            value.ok_or_else(|| SettingsError::new("security_protocol", format!("SASL needs `{key}`")))
        };
        let login = if matches!(protocol, SaslPlaintext | SaslSsl) {
            let (username, password) = (needed("username", username)?, needed("password", password)?);
            Some(Login { mechanism: mechanism.unwrap_or(Mechanism::Plain), username, password })
        } else if mechanism.is_some() || username.or(password).is_some() {
            let key = username.map(|_| "username").or(password.map(|_| "password")).unwrap_or("sasl_mechanism");
            return Err(SettingsError::new(key, "this needs `security_protocol` to be sasl_ssl or sasl_plaintext"));
        } else {
            None
        };
        Ok(Access {
            servers,
            tls: matches!(protocol, Ssl | SaslSsl),
            login,
            gives_up: || false,
            open_timeout: OPEN_TIMEOUT,
        })
    }
}

/// Checks the value of the setting `key` against Kafka's rule.
pub fn topic_name(key: &str, name: &str) -> Result<String, SettingsError> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && !matches!(name, "." | "..") {
        return Ok(name.to_owned());
    }
    Err(SettingsError::new(key, format!("{name:?} is no topic's name, which has 1 to 249 of a-z A-Z 0-9 . _ -")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_a_host_and_perhaps_a_port() {
        for (text, expected) in [
            ("a.example:1", Some("a.example:1")),
            ("a", Some("a:9092")),
            ("SASL_SSL://a:9093", Some("a:9093")),
            ("[::1]:7", Some("[::1]:7")),
            ("[::1]", Some("[::1]:9092")),
            ("::1", None),
            ("a:0", None),
            ("a:70000", None),
            ("me@a:1", None),
        ] {
            assert_eq!(Address::parse(text).map(|address| address.to_string()).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_password_is_never_left_unused() {
        let servers = Names::Text("a:1, b:2".to_owned());
        let error = |protocol, login| Access::new(&servers, protocol, None, login).err().map(|error| error.key);
        assert_eq!(error(SecurityProtocol::Ssl, [None, Some("p")]).unwrap(), "password");
        assert_eq!(error(SecurityProtocol::SaslSsl, [Some("u"), None]).unwrap(), "security_protocol");
        assert_eq!(error(SecurityProtocol::SaslSsl, [Some("u"), Some("p")]), None);
    }
}
