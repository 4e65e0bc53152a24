//! The temporary credentials of an EC2 instance (IMDSv2), or of an ECS or EKS container. These
//! services are asked only if the config says so.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use super::{Aws, variable};
use crate::net::{Address, Client, ProxyChoice, Request, Route};

const INSTANCE_SERVICE: &str = "http://169.254.169.254";
const CONTAINER_SERVICE: &str = "http://169.254.170.2";
/// Besides loopback, where AWS's own clients send the container's token without TLS.
const CONTAINER_HOSTS: [&str; 4] = ["169.254.170.2", "169.254.170.23", "fd00:ec2::23", "localhost"];
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    access_key_id: String,
    secret_access_key: String,
    token: Option<String>,
    expiration: Option<String>,
}

pub async fn of_instance(route: &Route) -> Result<Aws> {
    let is_disabled = variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    ensure!(!is_disabled, "AWS_EC2_METADATA_DISABLED forbids it");
    let service = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| INSTANCE_SERVICE.to_owned());
    let base = format!("{}/latest", service.trim_end_matches('/'));
    let lifetime = ("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let token = ask(route, "PUT", &format!("{base}/api/token"), Some(lifetime)).await?;
    let (roles, token) = (format!("{base}/meta-data/iam/security-credentials/"), ("x-aws-ec2-metadata-token", &*token));
    let names = ask(route, "GET", &roles, Some(token)).await?;
    let name = names.lines().next().context("the instance has no role")?;
    read(&ask(route, "GET", &format!("{roles}{name}"), Some(token)).await?)
}

pub async fn of_container(route: &Route) -> Result<Aws> {
    let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{CONTAINER_SERVICE}{path}"));
    let url = relative.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    let url = url.context("neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor _FULL_URI is set")?;
    ensure!(is_container_service(&address(&url)?), "its URL has to be https://, on loopback, or ECS's or EKS's own");
    let token = match variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(path) => Some(std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?),
        None => variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    read(&ask(route, "GET", &url, token.as_deref().map(|token| ("authorization", token.trim()))).await?)
}

fn is_container_service(address: &Address) -> bool {
    let host = address.host_name();
    address.tls || CONTAINER_HOSTS.contains(&host) || host.parse().is_ok_and(|host: IpAddr| host.is_loopback())
}

fn address(url: &str) -> Result<Address> {
    Address::parse(url).map_err(|why| anyhow!("the service's URL is not usable: {why}"))
}

/// Never through a proxy, which would see the credentials.
async fn ask(route: &Route, method: &str, url: &str, header: Option<(&str, &str)>) -> Result<String> {
    let service = address(url)?;
    let direct = Route { proxy: ProxyChoice::Direct, timeout: TIMEOUT, ..Route::to(Some(service.clone())) };
    let headers = header.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let request = Request { method: method.to_owned(), url: url.to_owned(), headers, body: None };
    let reply = Client::new(Route { trust: route.trust.clone(), ..direct }).send(request).await?;
    ensure!(reply.head.status().is_success(), "{service} answers {}", reply.head.status());
    Ok(String::from_utf8_lossy(&reply.body).trim().to_owned())
}

fn read(answer: &str) -> Result<Aws> {
    // Serde's message could quote a secret.
    let issued: Issued = serde_json::from_str(answer).ok().context("the answer holds no credentials")?;
    let end = issued.expiration.and_then(|end| end.parse::<jiff::Timestamp>().ok());
    let lifetime = end.map(|end| end.as_microsecond() - edgebus_zones::now_us());
    let lifetime = lifetime.map(|lifetime| Duration::from_micros(lifetime.try_into().unwrap_or(0)));
    Ok(Aws { lifetime, ..Aws::new(issued.access_key_id, issued.secret_access_key, issued.token) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_containers_token_goes_nowhere_else_in_the_clear() {
        for (url, expected) in [("http://127.0.0.2:1/a", true), ("https://a.test", true), ("http://a.test", false)] {
            assert_eq!(is_container_service(&address(url).unwrap()), expected, "{url}");
        }
    }
}
