//! Putting an object, in one request or in parts.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use edgebus_lake::{Failure, Leftover, Object, Remember};
use edgebus_sdk::http::{Body, Compression, FinishedBody};
use edgebus_sdk::pipeline;

use crate::client::{Client, Payload, Request};
use crate::sign::Headers;

const PARTS_MAX: u64 = 10_000;

pub struct Uploader {
    pub client: Client,
    pub part_bytes: u64,
    pub sends_checksum: bool,
    /// From the settings, for each new object.
    pub headers: Headers,
}

/// What the store and the sink know a body by.
struct Receipt {
    etag: String,
    checksum: Option<String>,
}

impl Uploader {
    pub fn put(&mut self, object: &Object<'_>, remember: Remember<'_>) -> Result<(), Failure> {
        let &Object { path: key, content_type, body } = object;
        if body.size() <= self.part_bytes {
            let request = Request { key, headers: self.object_headers(content_type), ..Request::default() };
            return self.put_bytes(request, body, 0..body.size()).map(drop);
        }
        // The store may begin the upload and its answer never come.
        remember(Leftover { path: key.to_owned(), upload_id: None })?;
        let upload_id = self.begin(key, content_type)?;
        remember(Leftover { path: key.to_owned(), upload_id: Some(upload_id.clone()) })?;
        let parts = self.put_parts(key, &upload_id, body)?;
        self.complete(key, &upload_id, &parts)
    }

    fn object_headers(&self, content_type: &str) -> Headers {
        let is_set = self.headers.iter().any(|(name, _)| *name == "content-type");
        self.headers.iter().cloned().chain((!is_set).then(|| ("content-type", content_type.to_owned()))).collect()
    }

    fn put_bytes(
        &mut self,
        mut request: Request<'_>,
        body: &FinishedBody,
        part: Range<u64>,
    ) -> Result<Receipt, Failure> {
        let payload = Payload::new(body, part)?;
        let checksum = self.sends_checksum.then(|| BASE64_STANDARD.encode(&payload.sha256));
        request.headers.extend(checksum.clone().map(|checksum| ("x-amz-checksum-sha256", checksum)));
        let reply = self.client.send(&Request { method: "PUT", body: Some(payload), ..request })?;
        Ok(Receipt { etag: reply.0.header("etag").ok_or_else(|| not_s3("an ETag"))?.to_owned(), checksum })
    }

    /// Gives the upload's id.
    pub fn begin(&mut self, key: &str, content_type: &str) -> Result<String, Failure> {
        let mut headers = self.object_headers(content_type);
        headers.extend(self.sends_checksum.then(|| ("x-amz-checksum-algorithm", "SHA256".to_owned())));
        let reply =
            self.client.send(&Request { method: "POST", key, query: &[("uploads", "")], headers, body: None })?;
        reply.field("UploadId").ok_or_else(|| not_s3("an upload id"))
    }

    /// Gives the list that completes the upload.
    fn put_parts(&mut self, key: &str, upload_id: &str, body: &FinishedBody) -> Result<FinishedBody, Failure> {
        let (part_bytes, mut list) =
            (self.part_bytes.max(body.size().div_ceil(PARTS_MAX)), Body::new(Compression::None));
        list.buffer().extend(b"<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
        for index in 0..body.size().div_ceil(part_bytes) {
            let (number, start) = ((index + 1).to_string(), index * part_bytes);
            let request =
                Request { key, query: &[("partNumber", &number), ("uploadId", upload_id)], ..Request::default() };
            let Receipt { etag, checksum } =
                self.put_bytes(request, body, start..body.size().min(start + part_bytes))?;
            let etag = etag.replace('&', "&amp;").replace('<', "&lt;");
            let checksum = checksum.map(|sum| format!("<ChecksumSHA256>{sum}</ChecksumSHA256>")).unwrap_or_default();
            list.buffer()
                .extend(format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag>{checksum}</Part>").bytes());
        }
        list.buffer().extend(b"</CompleteMultipartUpload>");
        Ok(list.finish()?)
    }

    fn complete(&mut self, key: &str, upload_id: &str, parts: &FinishedBody) -> Result<(), Failure> {
        let (headers, body) =
            (vec![("content-type", "application/xml".to_owned())], Payload::new(parts, 0..parts.size())?);
        let request = Request { method: "POST", key, query: &[("uploadId", upload_id)], headers, body: Some(body) };
        match self.client.send(&request)?.is("CompleteMultipartUploadResult") {
            true => Ok(()),
            false => {
                Err(Failure::Passing("the store's answer ends before it says that the upload is complete".to_owned()))
            }
        }
    }

    pub fn abort(&mut self, key: &str, upload_id: &str) -> Result<(), Failure> {
        let request = Request { method: "DELETE", key, query: &[("uploadId", upload_id)], ..Request::default() };
        let reply = self.client.exchange(&request)?;
        if reply.is_success() || reply.0.status == 404 { Ok(()) } else { Err(reply.failure()) }
    }

    /// A key that may write but not clean up must not stop delivery.
    pub fn clean_up(&mut self, leftover: &Leftover) -> Result<(), Failure> {
        match self.abort_all(leftover) {
            Err(Failure::Denied(reason) | Failure::Lasting(reason)) => {
                pipeline::warning(&format!(
                    "an unfinished upload to {} may stay until a lifecycle rule removes it: {reason}",
                    leftover.path
                ));
                Ok(())
            }
            result => result,
        }
    }

    fn abort_all(&mut self, Leftover { path: key, upload_id }: &Leftover) -> Result<(), Failure> {
        let ids = match upload_id {
            Some(id) => vec![id.clone()],
            None => {
                let request =
                    Request { method: "GET", query: &[("prefix", key), ("uploads", "")], ..Request::default() };
                self.client.send(&request)?.upload_ids(key)
            }
        };
        ids.iter().try_for_each(|id| self.abort(key, id))
    }
}

/// Taking a web page's 200 for a stored object would lose it.
fn not_s3(missing: &str) -> Failure {
    Failure::Lasting(format!("the server answers without {missing}, so it is no S3 store; check `endpoint`"))
}
