//! Typed columns, for the parsers that cut a line into cells. A line becomes one flat JSON object.

mod header;
mod rows;
mod schema;
mod table;
mod value;

#[doc(hidden)]
pub use edgebus_time as time;
pub use rows::{Rows, Separator, check_line_ends};
pub use schema::{Column, Kind, Schema};
pub use table::{Cell, Table, TableSettings, utf8};

/// Declares a parser's settings: its own keys, and those about columns and time.
#[macro_export]
macro_rules! settings {
    (pub struct $name:ident { $($key:ident: $kind:ty),* $(,)? }) => {
        $crate::time::settings! {
            pub struct $name {
                $($key: $kind,)*
                schema: Option<$crate::Schema>,
                list_separator: Option<String>,
            }
        }

        impl $name {
            fn table(&self) -> $crate::TableSettings<'_> {
                $crate::TableSettings {
                    schema: self.schema.as_ref(),
                    list_separator: self.list_separator.as_deref(),
                    time: self.time(),
                }
            }
        }
    };
}
