#![doc = include_str!("../README.md")]

pub mod clock;
pub mod credentials;
pub mod http;
pub mod intake;
pub mod objects;
pub mod pipeline;
pub mod system;
pub mod tcp;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

mod bindings;
mod record;
mod settings;
mod sink;
mod source;
mod stage;
mod units;

pub use record::{Record, Reject};
pub use settings::{NoSettings, Plugin, SettingsError};
pub use sink::{Batch, Batching, Finding, Order, Outcome, Sink};
pub use source::{Mode, Source};
pub use stage::{Enricher, Output, Parser};
pub use units::Quantity;

/// What the export macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::bindings::{enricher, parser, sink, source};
    pub use crate::sink::SinkExport;
    pub use crate::source::SourceExport;
    pub use crate::stage::StageExport;
}

/// Exports a [`Parser`] from a `cdylib` crate.
#[macro_export]
macro_rules! export_parser {
    ($plugin:ty) => {
        $crate::__export!(parser, $crate::__private::StageExport<$plugin>);
    };
}

/// Exports an [`Enricher`] from a `cdylib` crate.
#[macro_export]
macro_rules! export_enricher {
    ($plugin:ty) => {
        $crate::__export!(enricher, $crate::__private::StageExport<$plugin>);
    };
}

/// Exports a [`Sink`] from a `cdylib` crate.
#[macro_export]
macro_rules! export_sink {
    ($plugin:ty) => {
        $crate::__export!(sink, $crate::__private::SinkExport<$plugin>);
    };
}

/// Exports a [`Source`] from a `cdylib` crate.
#[macro_export]
macro_rules! export_source {
    ($plugin:ty) => {
        $crate::__export!(source, $crate::__private::SourceExport<$plugin>);
    };
}

// A native linker refuses the component's symbol names, so native builds export nothing.
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($world:ident, $export:ty) => {
        #[doc(hidden)]
        pub type EdgebusExport = $export;
        #[cfg(target_arch = "wasm32")]
        $crate::__private::$world::export!(EdgebusExport with_types_in $crate::__private::$world);
    };
}
