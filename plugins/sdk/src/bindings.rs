//! Code generated from the WIT contract. The worlds share the parser world's types.

#[cfg(target_arch = "wasm32")]
pub(crate) use parser::edgebus::plugin::clock;
pub(crate) use parser::edgebus::plugin::{pipeline, types};

#[cfg(target_arch = "wasm32")]
pub(crate) mod imports {
    pub use super::sink::edgebus::plugin::{bodies, http, parts, system, tcp};
    pub use super::source::edgebus::plugin::intake;
}

#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::host as imports;

pub mod parser {
    wit_bindgen::generate!({
        path: "../../wit/0.1.1",
        world: "parser",
        pub_export_macro: true,
    });
}

pub mod enricher {
    wit_bindgen::generate!({
        path: "../../wit/0.1.1",
        world: "enricher",
        pub_export_macro: true,
        with: {
            "edgebus:plugin/types@0.1.1": crate::bindings::parser::edgebus::plugin::types,
            "edgebus:plugin/pipeline@0.1.1": crate::bindings::parser::edgebus::plugin::pipeline,
            "edgebus:plugin/clock@0.1.1": crate::bindings::parser::edgebus::plugin::clock,
        },
    });
}

pub mod sink {
    wit_bindgen::generate!({
        path: "../../wit/0.1.1",
        world: "sink",
        pub_export_macro: true,
        with: {
            "edgebus:plugin/types@0.1.1": crate::bindings::parser::edgebus::plugin::types,
            "edgebus:plugin/pipeline@0.1.1": crate::bindings::parser::edgebus::plugin::pipeline,
            "edgebus:plugin/clock@0.1.1": crate::bindings::parser::edgebus::plugin::clock,
        },
    });
}

pub mod source {
    wit_bindgen::generate!({
        path: "../../wit/0.1.1",
        world: "source",
        pub_export_macro: true,
        with: {
            "edgebus:plugin/types@0.1.1": crate::bindings::parser::edgebus::plugin::types,
            "edgebus:plugin/pipeline@0.1.1": crate::bindings::parser::edgebus::plugin::pipeline,
            "edgebus:plugin/clock@0.1.1": crate::bindings::parser::edgebus::plugin::clock,
            "edgebus:plugin/tcp@0.1.1": crate::bindings::sink::edgebus::plugin::tcp,
            "edgebus:plugin/system@0.1.1": crate::bindings::sink::edgebus::plugin::system,
        },
    });
}
