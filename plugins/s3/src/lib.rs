//! The `s3` sink: objects in Amazon S3, MinIO, Tencent COS, Alibaba OSS and their like.

mod bucket;
mod client;
mod reply;
mod sign;
mod upload;

use std::time::Duration;

use edgebus_lake::{
    Compression, Defaults, Failure, Format, Lake, Leftover, Location, Object, Remember, Root, Size, Store,
};
use edgebus_sdk::{Finding, Plugin, SettingsError};

use crate::bucket::{Addressing, Bucket};
use crate::client::Client;
use crate::upload::Uploader;

/// S3's least, for all parts but the last.
const PART_BYTES_MIN: u64 = 5 << 20;
const PART_BYTES: u64 = 16 << 20;

edgebus_lake::settings! {
    pub struct Settings {
        url: String,
        endpoint: Option<String>,
        region: Option<String>,
        addressing: Option<Addressing>,
        part_size: Option<Size>,
        checksum: Option<bool>,
        content_type: Option<String>,
        storage_class: Option<String>,
        encryption: Option<String>,
        kms_key_id: Option<String>,
    }
}

pub struct S3 {
    folder: String,
    uploader: Uploader,
}

impl Plugin for S3 {
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self, SettingsError> {
        let (bucket, folder) =
            Bucket::new(&settings.url, settings.endpoint.as_deref(), settings.region, settings.addressing)?;
        let part_bytes = settings.part_size.map_or(PART_BYTES, |size| size.0);
        if part_bytes < PART_BYTES_MIN {
            return Err(SettingsError::new("part_size", "S3 takes no part under 5MiB"));
        }
        let encryption = settings.encryption.or_else(|| settings.kms_key_id.as_ref().map(|_| "aws:kms".to_owned()));
        let mut headers = Vec::new();
        for (key, name, value) in [
            ("content_type", "content-type", settings.content_type),
            ("storage_class", "x-amz-storage-class", settings.storage_class),
            ("encryption", "x-amz-server-side-encryption", encryption),
            ("kms_key_id", "x-amz-server-side-encryption-aws-kms-key-id", settings.kms_key_id),
        ] {
            let Some(value) = value else { continue };
            if value.trim().is_empty() || !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                return Err(SettingsError::new(key, "this goes into a header, so it has to be printable ASCII"));
            }
            headers.push((name, value));
        }
        // Not every other store knows the header.
        let sends_checksum = settings.checksum.unwrap_or(settings.endpoint.is_none());
        Ok(S3 { folder, uploader: Uploader { client: Client::new(bucket), part_bytes, sends_checksum, headers } })
    }
}

impl Store for S3 {
    const DEFAULTS: Defaults = Defaults {
        format: Format::Ndjson,
        compression: Compression::Gzip,
        max_size: 250_000_000,
        interval: Duration::from_mins(5),
    };

    fn root(&self) -> Root {
        Root { space: self.uploader.client.bucket.name.clone(), folder: self.folder.clone() }
    }

    fn location(&self) -> Location {
        self.uploader.client.bucket.location()
    }

    fn put(&mut self, object: &Object<'_>, remember: Remember<'_>) -> Result<(), Failure> {
        self.uploader.put(object, remember)
    }

    fn clean_up(&mut self, leftover: &Leftover) -> Result<(), Failure> {
        self.uploader.clean_up(leftover)
    }

    fn probe(&mut self) -> Result<(), String> {
        self.uploader.client.probe()
    }

    /// An upload that is begun and given up needs the right to write, and leaves no object.
    fn check(&mut self) -> Vec<Finding> {
        let (key, uploader) = (format!("{}.edgebus-check", self.folder), &mut self.uploader);
        match uploader.begin(&key, "text/plain") {
            Ok(upload_id) => vec![
                Ok(format!("the bucket {} takes uploads with these credentials", uploader.client.bucket.name)),
                (uploader.abort(&key, &upload_id).map(|()| "an unfinished upload can be removed".to_owned()))
                    .map_err(|failure| format!("an unfinished upload cannot be removed: {}", failure.reason())),
            ],
            Err(failure) => vec![Err(failure.reason())],
        }
    }
}

edgebus_sdk::export_sink!(Lake<S3>);
