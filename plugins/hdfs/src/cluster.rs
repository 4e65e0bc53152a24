//! From the settings to the namenodes' HTTP servers.

use edgebus_lake::{Authority, split_url};
use edgebus_sdk::SettingsError;

const HTTP_PORT: u16 = 9870;
const HTTPS_PORT: u16 = 9871;

pub struct Cluster {
    /// The URL without its path.
    pub file_system: String,
    pub folder: String,
    /// Each is a scheme and an authority.
    pub namenodes: Vec<String>,
}

impl Cluster {
    pub fn new(url: &str, http_port: Option<u16>, namenodes: Option<Vec<String>>) -> Result<Cluster, SettingsError> {
        let unusable = |why| {
            SettingsError::new("url", format!("not usable: {why}; write it like hdfs://namenode:9000/flume/events/"))
        };
        let (scheme, authority, folder) = split_url(url).map_err(unusable)?;
        let named = Authority::parse(authority).map_err(unusable)?;
        // The port of an hdfs:// URL is for RPC.
        let (is_tls, port) = match scheme.as_str() {
            "hdfs" => (false, None),
            "webhdfs" => (false, named.port),
            "swebhdfs" => (true, named.port),
            _ => return Err(unusable("it must start with hdfs://, webhdfs:// or swebhdfs://")),
        };
        if folder.contains(':') {
            return Err(unusable("HDFS allows no `:` in a path"));
        }
        let origin = |is_tls: bool, Authority { host, port }| {
            let (scheme, usual_port) = if is_tls { ("https", HTTPS_PORT) } else { ("http", HTTP_PORT) };
            format!("{scheme}://{host}:{}", port.or(http_port).unwrap_or(usual_port))
        };
        let listed = |text: &String| {
            let (is_tls, authority) = match text.trim_end_matches('/').split_once("://") {
                Some((scheme, authority)) if scheme == "http" || scheme == "https" => (scheme == "https", authority),
                _ => (is_tls, text.as_str()),
            };
            Authority::parse(authority).map(|authority| origin(is_tls, authority))
        };
        let namenodes = match namenodes.filter(|list| !list.is_empty()) {
            Some(list) => list.iter().map(listed).collect::<Result<_, _>>().map_err(|why| {
                SettingsError::new("namenodes", format!("one is not usable: {why}; give HTTP addresses like nn1:9870"))
            })?,
            None => vec![origin(is_tls, Authority { host: named.host, port: http_port.or(port) })],
        };
        Ok(Cluster { file_system: format!("{scheme}://{authority}"), folder, namenodes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_http_port_is_never_the_rpc_port() {
        for (url, http_port, listed, expected) in [
            ("hdfs://localhost:9000/flume/events/", None, "", "http://localhost:9870"),
            ("hdfs://nn:9000/flume/events", Some(50070), "", "http://nn:50070"),
            ("webhdfs://[::1]:14000/flume/events", None, "", "http://[::1]:14000"),
            ("swebhdfs://nn/flume//events", None, "", "https://nn:9871"),
            ("hdfs://prod/flume/events", None, "a b:1 https://c/", "http://a:9870 http://b:1 https://c:9871"),
        ] {
            let listed = listed.split_whitespace().map(str::to_owned).collect();
            let cluster = Cluster::new(url, http_port, Some(listed)).unwrap();
            assert_eq!((cluster.namenodes.join(" ").as_str(), cluster.folder.as_str()), (expected, "flume/events/"));
        }
        for url in ["http://nn:9870/a", "hdfs:///a", "hdfs://nn:x/a", "hdfs://nn/%Y", "hdfs://nn/a:b"] {
            assert_eq!(Cluster::new(url, None, None).err().unwrap().key, "url", "{url}");
        }
    }
}
