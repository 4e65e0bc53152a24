//! What a WebHDFS refusal means. Nearly all have status 403, so the exception's name decides.

use edgebus_lake::{Failure, excerpt};
use edgebus_sdk::http::Response;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Exception {
    exception: String,
    message: String,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "RemoteException")]
    exception: Exception,
}

impl Exception {
    pub fn of(response: &Response) -> Exception {
        serde_json::from_slice(&response.body).map_or_else(|_| Exception::default(), |found: Envelope| found.exception)
    }

    /// A standby that is shown a token wraps its refusal in a `SecurityException`.
    pub fn is_standby(&self) -> bool {
        self.exception == "StandbyException" || self.message.contains("StandbyException")
    }

    /// As from a namenode that is starting.
    pub fn is_retriable(&self) -> bool {
        self.exception == "RetriableException"
    }

    pub fn is_missing_file(&self) -> bool {
        self.exception == "FileNotFoundException"
    }

    /// `hide` takes secrets out of the server's words, before they are cut short.
    pub fn failure(&self, status: u16, hide: impl Fn(&str) -> String) -> Failure {
        let name = self.exception.as_str();
        let reason = |remedy: &str| match name {
            "" => format!("the server answers {status}, not as WebHDFS does{remedy}"),
            _ => format!("HDFS answers {status} {}: {}{remedy}", excerpt(name), excerpt(&hide(&self.message))),
        };
        match name {
            _ if self.is_standby() => Failure::Passing(reason("")),
            "AccessControlException" => Failure::Denied(reason("; set `user` to one who may write there")),
            "ParentNotDirectoryException" | "InvalidPathException" => Failure::Denied(reason("")),
            "SecurityException" | "InvalidToken" | "AuthorizationException" => {
                Failure::Lasting(reason("; check `user`, or get a new `delegation_token`"))
            }
            _ if name.ends_with("QuotaExceededException") => Failure::Denied(reason("")),
            _ if status == 401 => Failure::Lasting(reason("; set `user`, or with Kerberos a `delegation_token`")),
            "" if status < 500 && status != 429 => Failure::Lasting(reason("; is this the namenode's HTTP port?")),
            // Safe mode, a held lease, a lack of datanodes and the like.
            _ => Failure::Passing(reason("")),
        }
    }
}
