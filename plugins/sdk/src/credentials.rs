//! Credentials that the host finds, for a sink whose config asks for them.

use crate::bindings::sink::edgebus::plugin::credentials;

pub struct Aws {
    pub access_key: String,
    pub secret_key: String,
    pub session_token: Option<String>,
    /// From the environment or the profile, if either names one.
    pub region: Option<String>,
}

/// Ask before each request: the host keeps them until they near their end. `refresh` has them read
/// again, for when the server has refused them.
pub fn aws(refresh: bool) -> Result<Aws, String> {
    let credentials::AwsCredentials { access_key, secret_key, session_token, region } = credentials::aws(refresh)?;
    Ok(Aws { access_key, secret_key, session_token, region })
}
