//! Tests the way to the receiver. Its health check says nothing about the path, so an empty batch
//! is posted there too.

use edgebus_sdk::http::{self, Body, Compression, Response};
use edgebus_sdk::{Finding, Outcome};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::reply;

pub fn check(url: &str, appid: &str) -> Vec<Finding> {
    let without_query = url.split('?').next().unwrap_or(url).trim_end_matches('/');
    let base = without_query
        .rsplit_once('/')
        .map(|(base, _)| base)
        .filter(|base| !base.ends_with('/'))
        .unwrap_or(without_query);
    let health = match http::send("GET", &format!("{base}/health-check"), &[], None) {
        Ok(Response { status: 200, body, .. }) if body.trim_ascii() == b"ok" => "its health check says ok".to_owned(),
        Ok(Response { status, .. }) => format!("it has no TE health check (status {status})"),
        Err(reason) => return vec![Err(reason)],
    };
    let mut findings = vec![Ok(format!("the server answers, and {health}")), empty_batch(url, appid)];
    if !appid.is_empty() && findings.iter().all(Result::is_ok) {
        let url = format!("{base}/check_appid?appid={}", utf8_percent_encode(appid, NON_ALPHANUMERIC));
        findings.push(http::send("GET", &url, &[], None).and_then(|response| {
            match reply::code(response.status, &response.body) {
                Some(0) => Ok("the receiver knows this APPID".to_owned()),
                Some(code) => Err(format!("the receiver does not know this APPID (code {code})")),
                None => Err(format!(
                    "the APPID cannot be confirmed: /check_appid answers {} without a code",
                    response.status
                )),
            }
        }));
    }
    findings
}

fn empty_batch(url: &str, appid: &str) -> Finding {
    let mut body = Body::new(Compression::None);
    body.buffer().extend_from_slice(b"[]");
    let headers = [("compress", "none"), ("appid", appid)];
    let Response { status, body, .. } =
        http::send("POST", url, &headers[..1 + usize::from(!appid.is_empty())], Some(body))?;
    match (reply::code(status, &body), reply::outcome(status, &body, Compression::None)) {
        (Some(-2), _) if appid.is_empty() => {}
        (None, Outcome::Retry(reason) | Outcome::TooLarge(reason)) | (_, Outcome::Blocked(reason)) => {
            return Err(reason);
        }
        // What TE says to a batch without records is not documented, but any code shows a receiver.
        _ => {}
    }
    Ok("a receiver takes uploads at this path".to_owned())
}
