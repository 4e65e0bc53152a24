//! What a sink supplies: a place that takes whole files.

use edgebus_sdk::http::FinishedBody;
use edgebus_sdk::{Finding, Plugin};
use serde::{Deserialize, Serialize};

use crate::Defaults;

const EXCERPT_CHARS_MAX: usize = 300;

pub trait Store: Plugin {
    const DEFAULTS: Defaults;

    fn root(&self) -> Root;
    fn location(&self) -> Location;

    /// Makes the object appear whole or not at all. It may be there already, with the same bytes.
    /// Whatever a crash would leave behind has to be given to `remember` before it is made.
    fn put(&mut self, object: &Object<'_>, remember: Remember<'_>) -> Result<(), Failure>;
    /// Removes what an earlier attempt may have left.
    fn clean_up(&mut self, leftover: &Leftover) -> Result<(), Failure>;

    /// A cheap test of whether another attempt is worth its work.
    fn probe(&mut self) -> Result<(), String>;
    /// For `edgebus server`.
    fn check(&mut self) -> Vec<Finding>;
}

pub type Remember<'a> = &'a mut dyn FnMut(Leftover) -> Result<(), String>;

/// The table's folder.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Root {
    /// What paths are relative to, such as a bucket.
    pub space: String,
    /// Empty, or with a slash at its end and none at its start.
    pub folder: String,
}

/// How query engines reach the root. It holds no secret.
pub enum Location {
    S3 {
        endpoint: Option<String>,
        region: Option<String>,
        is_virtual_host: bool,
    },
    /// Both are a scheme and an authority: as the config has them, and of a namenode's HTTP server.
    Hdfs {
        file_system: String,
        http: String,
    },
}

pub struct Object<'a> {
    /// With the root's folder.
    pub path: &'a str,
    pub content_type: &'a str,
    pub body: &'a FinishedBody,
}

/// A temporary file, or a multipart upload.
#[derive(Clone, Deserialize, Serialize)]
pub struct Leftover {
    pub path: String,
    pub upload_id: Option<String>,
}

/// Each reason goes to the log, so it holds no secret.
#[derive(Debug, PartialEq)]
pub enum Failure {
    /// It may pass by itself.
    Passing(String),
    /// A person has to act.
    Lasting(String),
    /// As `Lasting`, but another folder might do.
    Denied(String),
}

impl Failure {
    pub fn reason(self) -> String {
        let (Failure::Passing(reason) | Failure::Lasting(reason) | Failure::Denied(reason)) = self;
        reason
    }
}

/// What the host reports is about the network or its own disk.
impl From<String> for Failure {
    fn from(reason: String) -> Failure {
        Failure::Passing(reason)
    }
}

/// The start of a server's message, fit for the log.
pub fn excerpt(message: &str) -> String {
    let line = message.trim().lines().next().unwrap_or_default();
    line.chars().filter(|letter| !letter.is_control()).take(EXCERPT_CHARS_MAX).collect()
}
