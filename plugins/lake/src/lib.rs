//! All that the `s3` and `hdfs` sinks share. Each supplies a [`Store`], and exports [`Lake`] of it.
//!
//! The host closes a batch by size, count or time. Each record is shaped, and goes either straight into
//! the batch's first object or into the host's spool under its partition, so memory depends neither on
//! the batch nor on the number of partitions. Each partition in the spool then becomes one object, or
//! several of about equal size.
//!
//! An object's name and bytes follow from the stored plan and the records alone. The plan also counts
//! the objects that are done, so a retry repeats only the one that was in flight, and replaces it.

mod advice;
mod batch;
mod ddl;
mod encode;
mod layout;
mod lead;
mod partition;
mod rolling;
mod shape;
mod sink;
mod spooled;
mod store;
mod url;

pub use layout::{Compression, Defaults, Format, LayoutSettings, Metadata, PartitionTime, Size};
pub use sink::Lake;
pub use store::{Failure, Leftover, Location, Object, Remember, Root, Store, excerpt};
pub use url::{Authority, encode_path, encode_value, split_url};

#[doc(hidden)]
pub use edgebus_columns::Schema;

/// Declares a sink's settings: its own keys, and those of the layout. Serde's `flatten` would lose
/// the list of expected keys, from which the host suggests one for a typo.
#[macro_export]
macro_rules! settings {
    (pub struct $name:ident { $($key:ident: $kind:ty),* $(,)? }) => {
        $crate::layout_keys!(declare_settings { $name { $($key: $kind,)* } });
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! declare_settings {
    ({ $name:ident { $($key:ident: $kind:ty,)* } } $($shared:ident: $shared_kind:ty,)*) => {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($key: $kind,)*
            $($shared: Option<$shared_kind>,)*
        }

        impl From<&mut $name> for $crate::LayoutSettings {
            fn from(settings: &mut $name) -> Self {
                $crate::LayoutSettings { $($shared: settings.$shared.take(),)* }
            }
        }
    };
}

/// Hands the layout's keys to another macro.
#[doc(hidden)]
#[macro_export]
macro_rules! layout_keys {
    ($declare:ident $context:tt) => {
        $crate::$declare! {
            $context
            format: $crate::Format,
            compression: $crate::Compression,
            partition: String,
            partition_time: $crate::PartitionTime,
            time_zone: String,
            prefix: String,
            extension: String,
            max_size: $crate::Size,
            max_records: std::num::NonZeroU32,
            wrap: String,
            field: String,
            metadata: Vec<$crate::Metadata>,
            schema: $crate::Schema,
            extra_column: String,
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! declare_layout_settings {
    ({} $($key:ident: $kind:ty,)*) => {
        /// The keys that both sinks have.
        #[derive(Default)]
        #[cfg_attr(test, derive(serde::Deserialize))]
        pub struct LayoutSettings {
            $(pub $key: Option<$kind>,)*
        }
    };
}
