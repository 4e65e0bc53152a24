//! From the tree to the model: where a sink or source may go, how it gets there, and where it listens.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;

use super::Component;
use super::error::Problem;
use super::tree::{Node, Table, Value};
use crate::net::{Address, Door, Place, ProxyChoice, Reach, Route, TlsFiles};
use crate::{credentials, output};

const AWS_HOSTS: [&str; 2] = ["*.amazonaws.com", "*.amazonaws.com.cn"];
const FLUME_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 41414);

pub fn address(node: &Node) -> Result<Address, Problem> {
    let address = Address::parse(node.text()?)
        .map_err(|why| node.problem(format!("not a usable URL: {why}"), "write it like https://host:port/path"))?;
    address.hide_secrets();
    // A reference that gave the whole URL also stands for it without its credentials.
    if let Some(shown) = Some(output::mask(node.text()?)).filter(|shown| !shown.contains("://")) {
        output::hide(&address.url(), &shown);
    }
    Ok(address)
}

/// Bytes a second, with or without `/s`.
pub fn upload_limit(node: &Node) -> Result<u64, Problem> {
    let bare = node.text().ok().and_then(|text| text.strip_suffix("/s"));
    let bare = bare.map(|text| Node { value: Value::Plain(text.into()), span: node.span.clone() });
    bare.as_ref().unwrap_or(node).size(1000..=u64::MAX)
}

/// A port alone is one on loopback.
pub fn listen_address(node: &Node) -> Result<SocketAddr, Problem> {
    if node.is_number() {
        return Ok((Ipv4Addr::LOCALHOST, node.count(1..=65535)? as u16).into());
    }
    let remedy = "give a port, which listens on loopback, or an address like 0.0.0.0:9598";
    let address = node.text().ok().and_then(|text| text.replace("localhost:", "127.0.0.1:").parse().ok());
    address.ok_or_else(|| node.problem("not an address to listen on", remedy))
}

/// The keys that say how to reach `granted`.
pub fn route(table: &mut Table, base: &Path, granted: Option<Address>) -> Result<(Route, TlsFiles), Problem> {
    let proxy = table.read("proxy", |node| match node.text()? {
        "none" | "" => Ok(ProxyChoice::Direct),
        text => ProxyChoice::parse(text).map_err(|why| {
            node.problem(format!("not a usable proxy: {why}"), "write it like http://host:3128, or \"none\"")
        }),
    })?;
    let mut file = |key| table.read(key, |node| Ok((node.clone(), base.join(node.text()?))));
    let (ca, certificate, key) = (file("ca_file")?, file("cert_file")?, file("key_file")?);
    let unusable = |(node, path): &(Node, PathBuf), why| {
        node.problem(format!("cannot use {}: {why:#}", path.display()), "name a PEM file")
    };
    let mut files = TlsFiles::default();
    ca.iter().try_for_each(|ca| files.read_cas(&ca.1).map_err(|why| unusable(ca, why)))?;
    match (&certificate, &key) {
        // One file may hold both.
        (Some(certificate), key) => {
            let key = key.as_ref().unwrap_or(certificate);
            files.read_chain(&certificate.1).map_err(|why| unusable(certificate, why))?;
            files.read_key(&key.1).map_err(|why| unusable(key, why))?;
        }
        (None, Some((node, _))) => {
            return Err(node.problem("`cert_file` is missing", "name the certificate of this key"));
        }
        (None, None) => {}
    }
    let span = certificate.or(ca).map_or(0..0, |(node, _)| node.span);
    let trust = files.trust().map_err(|why| Problem::new(span, format!("cannot use these TLS files: {why:#}"), ""))?;
    let timeout = table.read("timeout", |node| node.duration(Duration::from_millis(100)))?;
    let plain = Route::to(granted);
    Ok((
        Route { proxy: proxy.unwrap_or(plain.proxy), trust, timeout: timeout.unwrap_or(plain.timeout), ..plain },
        files,
    ))
}

/// As [`route`], for all that a plugin's config names or allows.
pub fn plugin_route(table: &mut Table, base: &Path, component: &Component) -> Result<(Route, TlsFiles), Problem> {
    let (granted, mut allowed) = named_places(table, component)?;
    match component {
        Component::BuiltIn("s3") => match &granted {
            Some(endpoint) => allowed.push(Place::new(&format!("*.{}", endpoint.host_name()), Some(endpoint.port))),
            None => allowed.extend(AWS_HOSTS.map(|host| Place::new(host, Some(443)))),
        },
        // These dial what their servers advertise.
        Component::BuiltIn("hdfs" | "kafka-source" | "kafka-sink") => allowed.push(Place::new("*", None)),
        _ => {}
    }
    for node in table.take_list("allow") {
        allowed.push(place(&node, node.text()?)?);
    }
    let entries = table.take("hosts").map(Node::table).transpose()?.map(|hosts| hosts.entries).unwrap_or_default();
    let hosts =
        entries.iter().map(|entry| Ok((place(&entry.node, &entry.key)?, place(&entry.node, entry.node.text()?)?)));
    let reach = Reach { allowed, hosts: hosts.collect::<Result<_, _>>()? };
    let connections_max = table.read("max_connections", |node| node.count(1..=5000))?;
    let credentials = credentials::read_config(table, *component == Component::BuiltIn("s3"))?;
    let (route, files) = route(table, base, granted)?;
    let connections_max = connections_max.map_or(route.connections_max, |count| count as usize);
    Ok((Route { reach, connections_max, credentials, ..route }, files))
}

/// The keys `url`, `endpoint` and `servers` are the plugin's, and also grant what they name.
fn named_places(table: &mut Table, component: &Component) -> Result<(Option<Address>, Vec<Place>), Problem> {
    let (mut granted, mut allowed) = (None, Vec::new());
    for entry in &mut table.entries {
        let is_http =
            |text: &str| ["http://", "https://"].iter().any(|scheme| text.to_ascii_lowercase().starts_with(scheme));
        match (entry.key.as_str(), entry.node.text()) {
            ("url" | "endpoint", text)
                if text.as_ref().is_ok_and(|text| is_http(text)) || *component == Component::BuiltIn("receiver") =>
            {
                // The host adds the credentials to each request. The plugin never sees them.
                let address = address(&entry.node)?;
                allowed.extend(
                    granted
                        .replace(address.clone())
                        .map(|first: Address| Place::new(first.host_name(), Some(first.port))),
                );
                if entry.key == "url" || address.basic_auth.is_some() {
                    entry.node.value = Value::Plain(address.url().into());
                }
            }
            ("url" | "endpoint" | "servers", _) => {
                let nodes = entry.node.clone().list();
                let texts = nodes.iter().filter_map(|node| node.text().ok()).flat_map(|text| text.split([',', ' ']));
                let authorities = texts.filter_map(|text| text.rsplit("://").next()?.split('/').next());
                // The plugin says what is wrong with any other.
                allowed.extend(
                    authorities.filter_map(|text| Place::parse(text).ok()).filter(|place| place.port.is_some()),
                );
            }
            _ => {}
        }
    }
    Ok((granted, allowed))
}

fn place(node: &Node, text: &str) -> Result<Place, Problem> {
    Place::parse(text).map_err(|why| {
        node.problem(format!("not a usable address: {why}"), "write it like host:port, or *.example.com:443")
    })
}

pub fn door(table: &mut Table, component: &Component, files: TlsFiles) -> Result<Option<Door>, Problem> {
    let given = table.read("listen", |node| Ok((listen_address(node)?, node.span.clone())))?;
    let range = |node: Node| {
        let range =
            node.text()?.parse().or_else(|_| node.text().unwrap_or_default().parse::<IpAddr>().map(IpNet::from));
        range.map_err(|_| node.problem("not an address or a range", "write it like 192.0.2.7 or 10.0.0.0/8"))
    };
    let allow_from = table.take_list("allow_from").into_iter().map(range).collect::<Result<Vec<_>, _>>()?;
    let default = (*component == Component::BuiltIn("flume")).then(|| (FLUME_ADDRESS, table.span.clone()));
    let Some((address, span)) = given.or(default) else { return Ok(None) };
    if !address.ip().is_loopback() && allow_from.is_empty() {
        return Err(Problem::new(
            span,
            "any machine could send records here",
            "say which may, as in allow_from = [\"10.0.0.0/8\"]",
        ));
    }
    let tls = files.server().map_err(|why| Problem::new(span, format!("cannot listen with TLS: {why:#}"), ""))?;
    Ok(Some(Door { address, allow_from, tls }))
}
