//! Which HTTP proxy, if any, a request goes through.

use std::net::IpAddr;

use super::Address;

#[derive(Clone)]
pub enum ProxyChoice {
    /// By `https_proxy`, `http_proxy` and `no_proxy`, in either letter case.
    Environment,
    Direct,
    Through(Address),
}

impl ProxyChoice {
    pub fn parse(text: &str) -> Result<ProxyChoice, String> {
        let address =
            if text.contains("://") { Address::parse(text) } else { Address::parse(&format!("http://{text}")) };
        address
            .ok()
            .filter(|address| !address.tls)
            .map(ProxyChoice::Through)
            .ok_or_else(|| "it must be an http:// address".to_owned())
    }

    pub(super) fn resolve(
        &self,
        target: &Address,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Address>, String> {
        let variable = |name: &str| {
            [name.to_owned(), name.to_uppercase()]
                .iter()
                .find_map(|name| environment(name).filter(|value| !value.is_empty()))
        };
        let name = if target.tls { "https_proxy" } else { "http_proxy" };
        match self {
            ProxyChoice::Direct => Ok(None),
            ProxyChoice::Through(proxy) => Ok(Some(proxy.clone())),
            ProxyChoice::Environment => {
                let is_exempt =
                    variable("no_proxy").is_some_and(|list| list.split(',').any(|entry| exempts(entry.trim(), target)));
                let Some(text) = variable(name).filter(|_| !is_exempt) else { return Ok(None) };
                ProxyChoice::parse(&text)
                    .map_err(|why| format!("the proxy in {name} cannot be used: {why}"))?
                    .resolve(target, environment)
            }
        }
    }
}

/// An entry of `no_proxy` is `*`, a domain with all under it, an address or a network, as for curl.
fn exempts(entry: &str, target: &Address) -> bool {
    let host = target.host_name();
    let (network, length) =
        entry.split_once('/').map_or((entry, None), |(network, length)| (network, length.parse::<u32>().ok()));
    let differing_bits = match (network.trim_matches(['[', ']']).parse(), host.parse()) {
        (Ok(IpAddr::V4(network)), Ok(IpAddr::V4(host))) => u128::from(network.to_bits() ^ host.to_bits()) << 96,
        (Ok(IpAddr::V6(network)), Ok(IpAddr::V6(host))) => network.to_bits() ^ host.to_bits(),
        _ => {
            let domain = entry.trim_start_matches(['*', '.']).to_ascii_lowercase();
            return entry == "*"
                || domain == host
                || domain == target.host_and_port()
                || host.ends_with(&format!(".{domain}"));
        }
    };
    differing_bits.leading_zeros() >= length.unwrap_or(128)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_picks_the_proxy() {
        let environment = |name: &str| match name {
            "HTTPS_PROXY" => Some("secure.test:1".to_owned()),
            "http_proxy" => Some("http://plain.test:2".to_owned()),
            "no_proxy" => Some("localhost, .inner.test,127.1.0.0/16,::1".to_owned()),
            _ => None,
        };
        let cases = [
            ("https://a.test", Some("http://secure.test:1")),
            ("http://winner.test", Some("http://plain.test:2")),
            ("http://127.2.0.1", Some("http://plain.test:2")),
            ("http://LOCALHOST:8", None),
            ("https://a.inner.test", None),
            ("http://127.1.2.3", None),
            ("http://[::1]:8", None),
        ];
        for (url, expected) in cases {
            let proxy = ProxyChoice::Environment.resolve(&Address::parse(url).unwrap(), environment).unwrap();
            assert_eq!(proxy.map(|proxy| proxy.to_string()).as_deref(), expected, "{url}");
        }
    }
}
