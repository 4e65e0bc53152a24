//! What the receiver's reply means for a batch.

use edgebus_sdk::Outcome;
use edgebus_sdk::http::Compression;
use serde_json::Value;

const MESSAGE_CHARS_MAX: usize = 200;

/// The reply's `code`, if it is a receiver's reply.
pub fn code(status: u16, body: &[u8]) -> Option<i64> {
    serde_json::from_slice::<Value>(body).ok().filter(|_| status == 200)?["code"].as_i64()
}

pub fn outcome(status: u16, body: &[u8], compression: Compression) -> Outcome {
    match status {
        200 => {}
        413 => {
            return Outcome::TooLarge("the receiver answered 413: the request is too large".to_owned());
        }
        300..400 | 404 | 405 => {
            return Outcome::Retry(format!("the receiver answered {status}; check the URL, which ends in /logbus"));
        }
        _ => return Outcome::Retry(format!("the receiver answered {status}")),
    }
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let Some(code) = reply["code"].as_i64() else {
        return Outcome::Retry("the reply has no JSON `code`, so it acknowledges nothing; check the URL".to_owned());
    };
    let because = |meaning: &str| match reply["msg"].as_str() {
        Some(message) => {
            let message: String = message.chars().take(MESSAGE_CHARS_MAX).collect();
            format!("the receiver answered code {code} ({message:?}): {meaning}")
        }
        None => format!("the receiver answered code {code}: {meaning}"),
    };
    match code {
        0 => Outcome::Delivered,
        -1 if compression == Compression::Snappy => {
            Outcome::Rejected(because("malformed data, or a snappy framing that it does not know"))
        }
        -1 => Outcome::Rejected(because("malformed data")),
        -2 => Outcome::Blocked(because("it does not know this APPID")),
        -3 => Outcome::Blocked(because("this machine's IP address is not on the project's allow list")),
        _ => Outcome::Retry(because("an undocumented code")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_status_200_with_code_0_acknowledges() {
        let cases = [
            (200, r#"{"code":0}"#, "Delivered"),
            (200, r#"{"code":-1,"msg":"bad\nline"}"#, r#"Rejected("the receiver answered code -1 (\"bad\\nline\")"#),
            (200, r#"{"code":-2}"#, "Blocked"),
            (200, r#"{"code":-3}"#, "Blocked"),
            (200, r#"{"code":7}"#, "Retry"),
            (200, "<html>ok</html>", "Retry"),
            (200, "[0]", "Retry"),
            (204, "", "Retry"),
            (302, r#"{"code":0}"#, "Retry"),
            (400, r#"{"code":-1}"#, "Retry"),
            (413, "", "TooLarge"),
            (503, r#"{"code":0}"#, "Retry"),
        ];
        for (status, body, expected) in cases {
            let outcome = format!("{:?}", outcome(status, body.as_bytes(), Compression::None));
            assert!(outcome.starts_with(expected), "{status} {body}: {outcome}");
        }
    }
}
