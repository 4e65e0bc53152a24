//! Code generated from the WIT contract, and conversions to and from its types.

use std::mem::take;

use edgebus_core::chunk::{Chunk, Packed, Reject};

// The parser and enricher worlds use a subset of these types, and are called through them.
wasmtime::component::bindgen!({
    path: "../wit/0.1.1",
    inline: "
        package edgebus:host;
        // Every import, and what each sink of any 0.1 contract exports. Other exports are looked up by name.
        world sink {
            import edgebus:plugin/pipeline@0.1.1;
            import edgebus:plugin/clock@0.1.1;
            import edgebus:plugin/bodies@0.1.1;
            import edgebus:plugin/http@0.1.1;
            import edgebus:plugin/parts@0.1.1;
            import edgebus:plugin/objects@0.1.1;
            import edgebus:plugin/credentials@0.1.1;
            import edgebus:plugin/tcp@0.1.1;
            import edgebus:plugin/system@0.1.1;
            import edgebus:plugin/intake@0.1.1;
            export edgebus:plugin/deliver@0.1.1;
        }",
    world: "edgebus:host/sink",
    imports: {
        "edgebus:plugin/http.send": async | trappable,
        "edgebus:plugin/parts.send": async | trappable,
        "edgebus:plugin/credentials.aws": async | trappable,
        "edgebus:plugin/tcp.connect": async | trappable,
        "edgebus:plugin/tcp.wait": async | trappable,
        "edgebus:plugin/tcp.[method]connection.write": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    with: { "edgebus:plugin/bodies.body": crate::net::Body, "edgebus:plugin/tcp.connection": crate::net::Connection },
});

pub use edgebus::plugin::{bodies, clock, credentials, http, intake, objects, parts, pipeline, system, tcp, types};
pub use exports::edgebus::plugin::deliver;

/// Moves the chunk's columns into the contract's type without copying them. [`give_back`] undoes it.
pub fn lend(chunk: &mut Chunk) -> types::Chunk {
    types::Chunk {
        origin: types::Origin { source: take(&mut chunk.origin.source), name: take(&mut chunk.origin.name) },
        records: types::Packed { data: take(&mut chunk.records.data), ends: take(&mut chunk.records.ends) },
        offsets: take(&mut chunk.offsets),
        ids: chunk.ids.as_flattened().to_vec(),
        times: take(&mut chunk.times),
        context: types::Packed { data: take(&mut chunk.context.data), ends: take(&mut chunk.context.ends) },
    }
}

pub fn give_back(lent: types::Chunk, chunk: &mut Chunk) {
    (chunk.origin.source, chunk.origin.name) = (lent.origin.source, lent.origin.name);
    (chunk.records, chunk.offsets, chunk.times) = (packed(lent.records), lent.offsets, lent.times);
    chunk.context = packed(lent.context);
}

pub fn packed(types::Packed { data, ends }: types::Packed) -> Packed {
    Packed { data, ends }
}

pub fn rejects(rejects: Vec<types::Reject>) -> Vec<Reject> {
    rejects.into_iter().map(|types::Reject { index, reason }| Reject { index, reason }).collect()
}

impl From<types::SettingsError> for super::StartError {
    fn from(types::SettingsError { key, message }: types::SettingsError) -> Self {
        super::StartError::Settings { key, message }
    }
}
