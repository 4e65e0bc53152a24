//! Code generated from the WIT contract. The three worlds share the parser world's types.

#[cfg(target_arch = "wasm32")]
pub(crate) use parser::edgebus::plugin::clock;
pub(crate) use parser::edgebus::plugin::{pipeline, types};

pub mod parser {
    wit_bindgen::generate!({
        path: "../../wit/0.1.1",
        world: "parser",
        pub_export_macro: true,
    });
}

macro_rules! world {
    ($module:ident, $world:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "../../wit/0.1.1",
                world: $world,
                pub_export_macro: true,
                with: {
                    "edgebus:plugin/types@0.1.1": crate::bindings::parser::edgebus::plugin::types,
                    "edgebus:plugin/pipeline@0.1.1": crate::bindings::parser::edgebus::plugin::pipeline,
                    "edgebus:plugin/clock@0.1.1": crate::bindings::parser::edgebus::plugin::clock,
                },
            });
        }
    };
}

world!(enricher, "enricher");
world!(sink, "sink");
