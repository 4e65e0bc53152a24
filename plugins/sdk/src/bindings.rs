//! Code generated from the WIT contract. The three worlds share the parser world's types.

pub(crate) use parser::edgebus::plugin::{pipeline, types};

pub mod parser {
    wit_bindgen::generate!({
        path: "../../wit/0.1.0",
        world: "parser",
        pub_export_macro: true,
    });
}

macro_rules! world {
    ($module:ident, $world:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "../../wit/0.1.0",
                world: $world,
                pub_export_macro: true,
                with: {
                    "edgebus:plugin/types@0.1.0": crate::bindings::parser::edgebus::plugin::types,
                    "edgebus:plugin/pipeline@0.1.0": crate::bindings::parser::edgebus::plugin::pipeline,
                },
            });
        }
    };
}

world!(enricher, "enricher");
world!(sink, "sink");
