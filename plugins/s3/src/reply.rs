//! What the store's answer means.

use edgebus_lake::{Failure, excerpt};
use edgebus_sdk::http::Response;
use roxmltree::{Document, Node};

/// Codes that pass by themselves though their status is a client error's. The last two come when an
/// upload is removed under way, or damaged on it.
const PASSING_CODES: [&str; 8] = [
    "RequestTimeout",
    "RequestTimeTooSkewed",
    "IncompleteBody",
    "OperationAborted",
    "BadDigest",
    "XAmzContentSHA256Mismatch",
    "NoSuchUpload",
    "InvalidPart",
];
/// Expired temporary credentials get a 400.
const TOKEN_CODES: [&str; 3] = ["ExpiredToken", "InvalidToken", "TokenRefreshRequired"];

/// An answer whose body may be XML.
pub struct Reply(pub Response);

impl Reply {
    fn read<T>(&self, read: impl FnOnce(Node<'_, '_>) -> Option<T>) -> Option<T> {
        // A slow request is kept alive with white space, which may come before the declaration.
        read(Document::parse(str::from_utf8(&self.0.body).ok()?.trim_start()).ok()?.root_element())
    }

    /// The text of the root's child of this name.
    pub fn field(&self, name: &str) -> Option<String> {
        self.read(|root| child_text(root, name))
    }

    pub fn is(&self, root_name: &str) -> bool {
        self.read(|root| Some(root.tag_name().name() == root_name)).unwrap_or(false)
    }

    /// The ids of the uploads to exactly this key, in a listing.
    pub fn upload_ids(&self, key: &str) -> Vec<String> {
        let ids = self.read(|root| {
            let uploads = root.children().filter(|upload| child_text(*upload, "Key").as_deref() == Some(key));
            Some(uploads.filter_map(|upload| child_text(upload, "UploadId")).collect())
        });
        ids.unwrap_or_default()
    }

    /// Completing an upload can answer 200, and then fail in the body.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.0.status) && !self.is("Error")
    }

    pub fn code(&self) -> String {
        self.field("Code").unwrap_or_default()
    }

    pub fn blames_credentials(&self) -> bool {
        matches!(self.0.status, 401 | 403) || TOKEN_CODES.contains(&self.code().as_str())
    }

    pub fn failure(&self) -> Failure {
        let (status, code) = (self.0.status, self.code());
        let remedy = match code.as_str() {
            "RequestTimeTooSkewed" => "; this machine's clock is skewed",
            "NoSuchBucket" => "; create the bucket, or correct `url`",
            "AccessDenied" => "; check the credentials and their right to s3:PutObject",
            _ if self.blames_credentials() => "; check the credentials, which are read again for each try",
            _ if (300..400).contains(&status) => "; check `region` and `endpoint`",
            _ => "",
        };
        let detail = self.field("Message").map(|message| format!(": {}", excerpt(&message))).unwrap_or_default();
        let reason = format!("the store answers {}{detail}{remedy}", format!("{status} {}", excerpt(&code)).trim_end());
        match status {
            _ if PASSING_CODES.contains(&code.as_str()) => Failure::Passing(reason),
            _ if code == "AccessDenied" => Failure::Denied(reason),
            // Not implemented, and out of space.
            501 | 507 => Failure::Lasting(reason),
            200..300 | 408 | 409 | 429 | 500.. => Failure::Passing(reason),
            _ => Failure::Lasting(reason),
        }
    }
}

fn child_text(parent: Node<'_, '_>, name: &str) -> Option<String> {
    parent.children().find(|child| child.tag_name().name() == name)?.text().map(str::to_owned)
}
