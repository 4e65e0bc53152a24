//! Opening a connection: TCP, a proxy's tunnel, TLS.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_rustls::TlsConnector;
use rustls::pki_types::ServerName;
use smol::io::{AsyncRead, AsyncWrite};
use smol::net::TcpStream;
use ureq_proto::http::{Request, header};

use super::exchange::{exchange, within};
use super::reach::Permit;
use super::{Address, Route};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub async fn connect(target: &Address, proxy: Option<&Address>, route: &Route) -> Result<Box<dyn Stream>> {
    let permit = route.permit(target.host_name(), target.port)?;
    let mut stream = match proxy {
        Some(proxy) => {
            let permit = Permit { host: proxy.host_name().to_owned(), port: proxy.port, is_named: true };
            open(&permit, route.timeout).await.with_context(|| format!("cannot connect to the proxy {proxy}"))?
        }
        None => open(&permit, route.timeout).await.context("cannot connect")?,
    };
    if !target.tls {
        return Ok(Box::new(stream));
    }
    if let Some(proxy) = proxy {
        let mut request =
            Request::connect(target.host_and_port()).header(header::HOST, target.host_and_port()).body(())?;
        request.headers_mut().extend(proxy.basic_auth.clone().map(|auth| (header::PROXY_AUTHORIZATION, auth)));
        let tunnel =
            exchange(&mut stream, request, false, None, route).await.with_context(|| format!("the proxy {proxy}"))?;
        ensure!(tunnel.head.status().is_success(), "the proxy {proxy} refuses a tunnel with {}", tunnel.head.status());
    }
    secure(stream, target.host_name(), route, route.timeout).await
}

pub async fn secure(stream: TcpStream, host: &str, route: &Route, timeout: Duration) -> Result<Box<dyn Stream>> {
    let connector =
        TlsConnector::from(route.trust.config().context("cannot load the system's CA certificates; set `ca_file`")?);
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    match within(timeout, "no TLS handshake", connector.connect(name, stream)).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                Err(error).context("its certificate is not trusted (for a private CA, set `ca_file` or SSL_CERT_FILE)")
            }
            _ => Err(error).context("TLS failed (does this port speak TLS?)"),
        },
    }
}

/// Tries each of the host's addresses, with an equal share of the time.
pub async fn open(permit: &Permit, timeout: Duration) -> io::Result<TcpStream> {
    let mut candidates =
        within(timeout, "no answer from DNS", smol::net::resolve((permit.host.as_str(), permit.port))).await?;
    candidates.retain(|candidate| permit.admits(candidate.ip()));
    let mut opened = Err(io::Error::other("the host has no address that may be reached"));
    for candidate in &candidates {
        opened = within(timeout / candidates.len().min(4) as u32, "no connection", TcpStream::connect(candidate)).await;
        if opened.is_ok() {
            break;
        }
    }
    let stream = opened?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
