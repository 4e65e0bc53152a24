//! The `hdfs` sink: files in HDFS, over WebHDFS or HttpFS.
//!
//! HDFS closes an upload that breaks off as a valid, short file. So each attempt writes a hidden file
//! of its own, checks its length and renames it. A request of an earlier attempt that is still under
//! way can thus touch nothing that will be published.

mod client;
mod cluster;
mod reply;

use std::time::Duration;

use edgebus_lake::{Compression, Defaults, Failure, Format, Lake, Leftover, Location, Object, Remember, Root, Store};
use edgebus_sdk::http::{Body, FinishedBody};
use edgebus_sdk::{Finding, Plugin, SettingsError, system};

use crate::client::{Client, Identity};
use crate::cluster::Cluster;

edgebus_lake::settings! {
    pub struct Settings {
        url: String,
        http_port: Option<std::num::NonZeroU16>,
        namenodes: Option<Vec<String>>,
        user: Option<String>,
        delegation_token: Option<String>,
    }
}

pub struct Hdfs {
    file_system: String,
    folder: String,
    client: Client,
}

impl Plugin for Hdfs {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let Cluster { file_system, folder, namenodes } =
            Cluster::new(&settings.url, settings.http_port.map(u16::from), settings.namenodes)?;
        let identity = match (settings.user, settings.delegation_token) {
            (Some(_), Some(_)) => return Err(SettingsError::new("user", "the delegation token says who the user is")),
            (Some(user), None) => Identity::User(user),
            (None, Some(token)) => Identity::Token(token.trim().to_owned()),
            (None, None) => Identity::Anonymous,
        };
        Ok(Hdfs { file_system, folder, client: Client::new(namenodes, identity) })
    }
}

impl Hdfs {
    fn write_whole(&mut self, path: &str, body: &FinishedBody) -> Result<(), Failure> {
        self.client.create(path, body)?;
        match self.client.length(path)? == Some(body.size()) {
            true => Ok(()),
            false => Err(Failure::Passing(format!("/{path} was not written whole"))),
        }
    }

    fn try_writing(&mut self) -> Result<(), Failure> {
        let (path, mut body) = (temporary(&format!("{}edgebus-check", self.folder)), Body::new(Default::default()));
        body.buffer().push(b'\n');
        let written = self.write_whole(&path, &body.finish()?);
        written.and(self.client.delete(&path))
    }
}

/// The dot hides it from query engines. `.tmp` alone would not.
fn temporary(path: &str) -> String {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    format!("{folder}.{name}.{:08x}.tmp", u32::from_le_bytes(system::random()))
}

impl Store for Hdfs {
    const DEFAULTS: Defaults = Defaults {
        format: Format::SequenceFile,
        compression: Compression::None,
        // With a format's own bytes, about one block of 128 MiB.
        max_size: 120_000_000,
        interval: Duration::from_secs(30),
    };

    fn root(&self) -> Root {
        Root { space: String::new(), folder: self.folder.clone() }
    }

    fn location(&self) -> Location {
        Location::Hdfs { file_system: self.file_system.clone(), http: self.client.namenodes[0].clone() }
    }

    fn put(&mut self, &Object { path, body, .. }: &Object<'_>, remember: Remember<'_>) -> Result<(), Failure> {
        let temporary = temporary(path);
        remember(Leftover { path: temporary.clone(), upload_id: None })?;
        if let Err(failure) = self.write_whole(&temporary, body) {
            // After a denial the batch may go to another folder, so nothing of it may be left in doubt here.
            if !matches!(failure, Failure::Denied(_)) {
                return Err(failure);
            }
            self.clean_up(&Leftover { path: temporary, upload_id: None })?;
            return match self.client.length(path) {
                Ok(Some(length)) if length == body.size() => Ok(()),
                Err(unknown @ Failure::Passing(_)) => Err(unknown),
                _ => Err(failure),
            };
        }
        if self.client.rename(&temporary, path)? {
            return Ok(());
        }
        // HDFS gives no reason. An earlier attempt may have got there.
        match self.client.length(path)? {
            Some(length) if length == body.size() => self.client.delete(&temporary),
            Some(_) => Err(Failure::Lasting(format!("/{path} exists with another length; move it away"))),
            None => Err(Failure::Passing(format!("HDFS does not rename /{temporary}"))),
        }
    }

    fn clean_up(&mut self, leftover: &Leftover) -> Result<(), Failure> {
        match self.client.delete(&leftover.path) {
            // Then nothing was written there either.
            Err(Failure::Denied(_)) => Ok(()),
            result => result,
        }
    }

    fn probe(&mut self) -> Result<(), String> {
        match self.client.length("") {
            Err(Failure::Passing(reason)) => Err(reason),
            _ => Ok(()),
        }
    }

    fn check(&mut self) -> Vec<Finding> {
        if let Err(failure) = self.client.length("") {
            return vec![Err(failure.reason())];
        }
        let written = self.try_writing().map(|()| format!("a file can be written to /{} and removed", self.folder));
        vec![Ok(format!("the active namenode is {}", self.client.active())), written.map_err(Failure::reason)]
    }
}

edgebus_sdk::export_sink!(Lake<Hdfs>);
