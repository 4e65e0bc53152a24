//! A real MinIO.

use std::collections::BTreeMap;
use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ACCESS_KEY, Engine, SECRET_KEY, text_of};
use crate::collector::Process;
use crate::dialogue::installed;
use crate::eventually;
use crate::server::free_port;

/// Buckets are also served as subdomains of this.
const DOMAIN: &str = "store.test";
/// A name and 32 bytes in base64, which turn on encryption at rest.
const KMS_KEY: &str = "test-key:MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";

pub struct Minio {
    process: Option<Process>,
    pub address: SocketAddr,
    bucket: String,
    client: Engine,
    folder: TempDir,
}

impl Minio {
    pub fn with_bucket(bucket: &str) -> Minio {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let (client, folder) = (Engine::start("store", &format!("http://{address}")), TempDir::new().unwrap());
        let mut minio = Minio { process: None, address, bucket: bucket.to_owned(), client, folder };
        minio.start();
        minio.call("create_bucket", json!({}));
        minio
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn start(&mut self) {
        let mut minio = Command::new(format!("{}/bin/minio", installed("EDGEBUS_LAKE_TOOLS")));
        minio.args(["server", "--address", &self.address.to_string(), "--console-address", "127.0.0.1:0", "data"]);
        minio.current_dir(self.folder.path()).env_clear().env("HOME", self.folder.path()).envs([
            ("MINIO_ROOT_USER", ACCESS_KEY),
            ("MINIO_ROOT_PASSWORD", SECRET_KEY),
            ("MINIO_DOMAIN", DOMAIN),
            ("MINIO_KMS_SECRET_KEY", KMS_KEY),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        self.process = Some(Process::start(&mut minio, &self.folder.path().join("log")));
        let serves = || self.client.try_run(json!(["list_buckets", {}])).is_ok();
        assert!(eventually(|| TcpStream::connect(self.address).is_ok() && serves()), "MinIO does not start");
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// One of boto3's operations, on the bucket.
    #[track_caller]
    pub fn call(&self, operation: &str, mut arguments: Value) -> Value {
        arguments["Bucket"] = self.bucket.as_str().into();
        self.client.run(json!([operation, arguments]))
    }

    /// Copies the bucket to a folder. Gives that, and the keys.
    pub fn mirror(&self) -> (PathBuf, Vec<String>) {
        let folder = self.folder.path().join("mirror");
        let keys = self.call("mirror", json!({ "Folder": folder }));
        (folder, serde_json::from_value(keys).unwrap())
    }

    /// Each object's text, by its key.
    pub fn texts(&self) -> BTreeMap<String, String> {
        let (folder, keys) = self.mirror();
        keys.into_iter().map(|key| (key.clone(), text_of(&key, &fs::read(folder.join(&key)).unwrap()))).collect()
    }

    pub fn unfinished_uploads(&self) -> usize {
        self.call("list_multipart_uploads", json!({}))[0]["Uploads"].as_array().map_or(0, Vec::len)
    }
}
