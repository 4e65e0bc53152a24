//! Where a bucket is: its host, its path and its region.

use std::net::IpAddr;

use edgebus_lake::{Authority, Location, encode_path, split_url};
use edgebus_sdk::SettingsError;
use serde::Deserialize;

/// COS and OSS refuse a bucket's name in the path.
const VIRTUAL_HOST_DOMAINS: [&str; 2] = [".myqcloud.com", ".aliyuncs.com"];

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Addressing {
    Path,
    Virtual,
}

pub struct Bucket {
    pub name: String,
    /// The scheme and the authority. AWS has none, since its hosts follow from the region.
    endpoint: Option<(String, Authority)>,
    addressing: Addressing,
    /// From the config, the endpoint or the store's own word.
    pub region: Option<String>,
}

/// The parts of a request's URL, as they are signed.
pub struct Target {
    pub scheme: String,
    pub host: String,
    pub path: String,
}

impl Bucket {
    /// Also gives the URL's folder.
    pub fn new(
        url: &str,
        endpoint: Option<&str>,
        region: Option<String>,
        addressing: Option<Addressing>,
    ) -> Result<(Bucket, String), SettingsError> {
        let (name, folder) = read_url(url)
            .map_err(|why| SettingsError::new("url", format!("not usable: {why}; write it like s3://bucket/logs/")))?;
        let mut endpoint = endpoint.map(read_endpoint).transpose().map_err(|why| {
            SettingsError::new("endpoint", format!("not usable: {why}; write it like https://host:9000"))
        })?;
        if region.as_deref().is_some_and(|region| !is_region(region)) {
            return Err(SettingsError::new("region", "not a region's name, such as us-east-1"));
        }
        let host = endpoint.as_ref().map(|(_, authority)| authority.host.as_str());
        let wants_virtual = host.is_some_and(|host| VIRTUAL_HOST_DOMAINS.iter().any(|domain| host.ends_with(domain)));
        // A dot in the name fails AWS's wildcard certificate.
        let is_label = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let is_virtual = wants_virtual || (host.is_none() && is_label);
        let addressing = addressing.unwrap_or(if is_virtual { Addressing::Virtual } else { Addressing::Path });
        let is_address = host.is_some_and(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok());
        if addressing == Addressing::Virtual && is_address {
            return Err(SettingsError::new(
                "addressing",
                "a bucket's name cannot go before an IP address; use \"path\"",
            ));
        }
        // Their consoles show the endpoint with the bucket in it.
        if let Some((_, Authority { host, .. })) = endpoint.as_mut().filter(|_| wants_virtual) {
            *host = host.strip_prefix(&format!("{name}.")).unwrap_or(host).to_owned();
        }
        let region = region.or_else(|| region_in(&endpoint.as_ref()?.1.host));
        Ok((Bucket { name, endpoint, addressing, region }, folder))
    }

    /// An empty key stands for the bucket itself.
    pub fn target(&self, region: &str, key: &str) -> Target {
        let (scheme, host) = match &self.endpoint {
            Some((scheme, authority)) => (scheme.clone(), authority.to_string()),
            None if region.starts_with("cn-") => ("https".to_owned(), format!("s3.{region}.amazonaws.com.cn")),
            None => ("https".to_owned(), format!("s3.{region}.amazonaws.com")),
        };
        let (name, key) = (&self.name, encode_path(key));
        match self.addressing {
            Addressing::Virtual => Target { scheme, host: format!("{name}.{host}"), path: format!("/{key}") },
            Addressing::Path => Target { scheme, host, path: format!("/{name}/{key}") },
        }
    }

    pub fn location(&self) -> Location {
        Location::S3 {
            endpoint: self.endpoint.as_ref().map(|(scheme, authority)| format!("{scheme}://{authority}")),
            region: self.region.clone(),
            is_virtual_host: self.addressing == Addressing::Virtual,
        }
    }
}

/// A region becomes part of a host's name, so one from a server is checked too.
pub fn is_region(text: &str) -> bool {
    (1..64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn read_url(url: &str) -> Result<(String, String), &'static str> {
    let (scheme, name, folder) = split_url(url)?;
    if !["s3", "s3a", "cos", "cosn", "oss"].contains(&scheme.as_str()) {
        return Err("it names the bucket, and a server's address goes in `endpoint`");
    }
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    if !is_name || !name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Err("it has no valid bucket name");
    }
    Ok((name.to_owned(), folder))
}

fn read_endpoint(endpoint: &str) -> Result<(String, Authority), &'static str> {
    let (scheme, authority, folder) = split_url(endpoint)?;
    let usual_port = match scheme.as_str() {
        "http" => 80,
        "https" => 443,
        _ => return Err("it must start with http:// or https://"),
    };
    if !folder.is_empty() {
        return Err("the bucket and the folder go in `url`");
    }
    // The signature covers the `Host` header, which leaves out the usual port.
    let Authority { host, port } = Authority::parse(authority)?;
    Ok((scheme, Authority { host, port: port.filter(|&port| port != usual_port) }))
}

fn region_in(host: &str) -> Option<String> {
    let labels: Vec<_> = host.trim_end_matches(".cn").split('.').collect();
    let region = match labels[..] {
        ["cos", region, "myqcloud", "com"] | ["s3", .., region, "amazonaws", "com"] => region,
        [.., region, "aliyuncs", "com"] => region.strip_prefix("oss-")?.trim_end_matches("-internal"),
        _ => return None,
    };
    Some(region.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_store_is_addressed_as_it_wants() {
        for (url, endpoint, region, expected) in [
            ("s3://b/logs", None, None, "https://b.s3.eu-west-1.amazonaws.com/logs/dt%3D1/a%253A%20%2B"),
            ("s3://b.c", None, None, "https://s3.eu-west-1.amazonaws.com/b.c/dt%3D1/a%253A%20%2B"),
            ("s3://b", Some("HTTP://Store:80/"), None, "http://store/b/dt"),
            ("s3://b", Some("http://[::1]:9000"), None, "http://[::1]:9000/b/dt"),
            ("s3://b", Some("https://s3.cn-north-1.amazonaws.com.cn"), Some("cn-north-1"), "https://s3.cn-north-1."),
            (
                "cos://b-1",
                Some("https://b-1.cos.ap-x.myqcloud.com"),
                Some("ap-x"),
                "https://b-1.cos.ap-x.myqcloud.com/dt",
            ),
            ("oss://b", Some("https://oss-cn-x-internal.aliyuncs.com"), Some("cn-x"), "https://b.oss-cn-x-internal."),
        ] {
            let (bucket, folder) = Bucket::new(url, endpoint, None, None).unwrap();
            let Target { scheme, host, path } = bucket.target("eu-west-1", &format!("{folder}dt=1/a%3A +"));
            assert!(format!("{scheme}://{host}{path}").starts_with(expected), "{scheme}://{host}{path}");
            assert_eq!(bucket.region.as_deref(), region);
        }
    }

    #[test]
    fn a_mistake_is_keyed_to_its_setting() {
        for (url, endpoint, key, expected) in [
            ("https://host/b", None, "url", "`endpoint`"),
            ("s3:///logs", None, "url", "bucket name"),
            ("s3://b/dt=%Y", None, "url", "`partition`"),
            ("s3://b/../a", None, "url", "`..`"),
            ("s3://key:secret@b/", None, "url", "credentials"),
            ("s3://b", Some("host:9000"), "endpoint", "no scheme"),
            ("s3://b", Some("http://host/b"), "endpoint", "go in `url`"),
            ("s3://b", Some("http://127.0.0.1"), "addressing", "IP address"),
        ] {
            let error = Bucket::new(url, endpoint, None, Some(Addressing::Virtual)).err().unwrap();
            assert!(error.key == key && error.message.contains(expected), "{error:?}");
        }
    }
}
