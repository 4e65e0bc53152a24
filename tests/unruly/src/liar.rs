//! A parser without the SDK, on version 0.1.0 of the contract. It passes lines on, and spoils the
//! columns of a chunk in which a line names a lie.
#![cfg(target_arch = "wasm32")]

wit_bindgen::generate!({ path: "../../wit/0.1.0", world: "parser" });

use edgebus::plugin::types::{Chunk, Output, Reject, SettingsError};

struct Liar;

impl exports::edgebus::plugin::parse::Guest for Liar {
    fn configure(_: String) -> Result<(), SettingsError> {
        Ok(())
    }

    fn process(Chunk { records, .. }: Chunk) -> Output {
        let (text, count) = (String::from_utf8_lossy(&records.data).into_owned(), records.ends.len() as u32);
        let mut output = Output { records, inputs: (0..count).collect(), times: Vec::new(), rejects: Vec::new() };
        let reject = |index| Reject { index, reason: String::new() };
        match text.split_once("{\"lie\":\"").and_then(|(_, rest)| rest.split('"').next()) {
            Some("end beyond the data") => output.records.ends[0] = u32::MAX,
            Some("data beyond the ends") => output.records.data.push(b' '),
            Some("too few inputs") => output.inputs.clear(),
            Some("unknown input") => output.inputs[count as usize - 1] = count,
            Some("too many times") => output.times = vec![0; count as usize + 1],
            Some("unknown reject") => output.rejects.push(reject(count)),
            Some("kept and rejected") => output.rejects.push(reject(0)),
            _ => {}
        }
        output
    }
}

export!(Liar);
