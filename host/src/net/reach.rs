//! Which hosts a plugin may dial, besides its `url`.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Result, bail};

use super::Route;

/// Where AWS has its metadata service in IPv6, outside the link-local range.
const AWS_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

/// A host, perhaps with a port. The host may be `*.DOMAIN`, or `*`.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Place {
    /// In lower case, and without brackets.
    pub host: String,
    pub port: Option<u16>,
}

#[derive(Clone, Default)]
pub struct Reach {
    pub allowed: Vec<Place>,
    /// What to dial in place of a name.
    pub hosts: BTreeMap<Place, Place>,
}

/// What to dial.
pub struct Permit {
    pub host: String,
    pub port: u16,
    /// The config names it. Otherwise a server may have, and that must not lead to the machine's
    /// own metadata service.
    pub is_named: bool,
}

impl Place {
    pub fn new(host: &str, port: Option<u16>) -> Place {
        Place { host: host.trim_matches(['[', ']']).to_ascii_lowercase(), port }
    }

    pub fn parse(text: &str) -> Result<Place, &'static str> {
        let text = text.trim();
        let split = text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
        let port = split.map(|(_, port)| {
            port.parse().ok().filter(|&port| port > 0).ok_or("its port is not a number from 1 to 65535")
        });
        let place = Place::new(split.map_or(text, |(host, _)| host), port.transpose()?);
        let name = place.host.strip_prefix("*.").unwrap_or(&place.host);
        let is_name = !name.is_empty()
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "-._".contains(character));
        if is_name || place.host == "*" || place.host.parse::<IpAddr>().is_ok() {
            Ok(place)
        } else {
            Err("it is no host name or address")
        }
    }

    fn covers(&self, Place { host, port }: &Place) -> bool {
        self.host.strip_prefix('*').map_or(self.host == *host, |ending| host.ends_with(ending))
            && (self.port.is_none() || self.port == *port)
    }
}

impl Route {
    pub fn permit(&self, host: &str, port: u16) -> Result<Permit> {
        let (wanted, own) = (
            Place::new(host, Some(port)),
            self.granted.as_ref().map(|url| Place::new(url.host_name(), Some(url.port))),
        );
        let grants: Vec<_> = own.iter().chain(&self.reach.allowed).filter(|place| place.covers(&wanted)).collect();
        if grants.is_empty() {
            bail!("the plugin may not reach {host}:{port}; its config neither names that nor has it in `allow`");
        }
        let mapped = self.reach.hosts.get(&wanted).or_else(|| self.reach.hosts.get(&Place::new(host, None)));
        let is_named = mapped.is_some() || grants.iter().any(|place| place.host == wanted.host);
        let Place { host, port: own_port } = mapped.cloned().unwrap_or(wanted);
        let permit = Permit { host, port: own_port.unwrap_or(port), is_named };
        // Here too, since a proxy would do the resolving.
        if permit.host.parse().is_ok_and(|address| !permit.admits(address)) {
            bail!("{} is a link-local address, which is reached only if the config names it", permit.host);
        }
        Ok(permit)
    }
}

impl Permit {
    pub fn admits(&self, address: IpAddr) -> bool {
        self.is_named
            || match address.to_canonical() {
                IpAddr::V4(address) => !address.is_link_local(),
                IpAddr::V6(address) => !address.is_unicast_link_local() && address != AWS_METADATA,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::Address;

    fn route(allowed: &[&str]) -> Route {
        let place = |text: &&str| Place::parse(text).unwrap();
        let hosts = [("a.lan", "127.0.0.1"), ("a.lan:2", "[::1]:3")]
            .iter()
            .map(|(from, to)| (place(from), place(to)))
            .collect();
        Route {
            reach: Reach { allowed: allowed.iter().map(place).collect(), hosts },
            ..Route::to(Address::parse("https://own.lan").ok())
        }
    }

    #[test]
    fn only_what_the_config_names_or_allows_is_permitted() {
        let route = route(&["*.example.com:443", "B.lan", "[::1]:9"]);
        for (host, port) in [("own.lan", 443), ("x.y.example.com", 443), ("b.LAN", 7), ("[::1]", 9)] {
            assert!(route.permit(host, port).is_ok(), "{host}");
        }
        for (host, port) in [("own.lan", 80), ("badexample.com", 443), ("x.example.com", 80), ("::1", 8), ("a.lan", 1)]
        {
            assert!(route.permit(host, port).is_err(), "{host}");
        }
    }

    #[test]
    fn a_wildcard_never_covers_a_link_local_address() {
        for host in ["169.254.0.9", "fe80::1", "::ffff:169.254.0.9"] {
            assert!(route(&["*"]).permit(host, 80).is_err() && route(&[host]).permit(host, 80).is_ok(), "{host}");
        }
        assert!(!route(&["*"]).permit("name.lan", 80).unwrap().admits([169, 254, 0, 9].into()));
    }

    #[test]
    fn a_mapping_with_a_port_comes_before_one_without() {
        let dialled =
            [1, 2].map(|port| route(&["*"]).permit("a.lan", port).map(|permit| (permit.host, permit.port)).unwrap());
        assert_eq!(dialled, [("127.0.0.1".to_owned(), 1), ("::1".to_owned(), 3)]);
    }
}
