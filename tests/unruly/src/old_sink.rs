//! A sink without the SDK, on version 0.1.0 of the contract. It posts a JSON array to `url`.
#![cfg(target_arch = "wasm32")]

wit_bindgen::generate!({ path: "../../wit/0.1.0", world: "sink" });

use std::cell::RefCell;

use edgebus::plugin::bodies::{Body, Compression};
use edgebus::plugin::http::{Request, send};
use exports::edgebus::plugin::deliver::{Batch, Batching, Chunk, Guest, Outcome, SettingsError, Written};

thread_local! {
    static URL: RefCell<String> = RefCell::default();
    static RECORDS: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

struct OldSink;

impl Guest for OldSink {
    fn configure(settings: String) -> Result<Batching, SettingsError> {
        // Its only setting: {"url":"..."}
        URL.set(settings.split('"').nth(3).unwrap_or_default().to_owned());
        Ok(Batching { records_max: 100, bytes_max: 1 << 20, record_overhead_bytes: 1, interval_ms: 50 })
    }

    fn plan(_: Batch) -> Vec<u8> {
        Vec::new()
    }

    fn begin(_: Vec<u8>, _: (u64, u64)) -> Result<(), String> {
        RECORDS.take();
        Ok(())
    }

    fn write(Chunk { records, .. }: Chunk) -> Result<Written, String> {
        for (&start, &end) in [0].iter().chain(&records.ends).zip(&records.ends) {
            RECORDS.with_borrow_mut(|all| all.push(records.data[start as usize..end as usize].to_vec()));
        }
        Ok(Written { rejects: Vec::new(), ordered: false })
    }

    fn finish() -> Outcome {
        let (body, url) = (Body::new(Compression::None), URL.with_borrow(String::clone));
        let written = body.write(&[b"[", &RECORDS.take().join(&b',')[..], b"]"].concat());
        let request = Request { method: "POST".to_owned(), url, headers: Vec::new() };
        written.and_then(|()| send(&request, Some(body))).map_or_else(Outcome::Retry, |_| Outcome::Delivered)
    }
}

export!(OldSink);
