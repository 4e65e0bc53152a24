//! Times, as every parser reads them: the five `time_*` settings, formats and zones.

mod event;
mod format;
mod reading;
mod scan;
mod spellings;
#[cfg(test)]
mod tests;
mod zone;

pub use event::{EventTime, Fallback, TimeSettings};
pub use format::EpochUnit;
pub use reading::{Reading, Unreadable, push_te_time};
pub use zone::{Zone, offset_of_hours};

const SECOND_US: i64 = 1_000_000;
const DAY_SECONDS: i64 = 86_400;

/// Declares a parser's settings: its own keys, and those about time. Serde's `flatten` would lose
/// the list of expected keys, from which the host suggests one for a typo.
#[macro_export]
macro_rules! settings {
    (pub struct $name:ident { $($key:ident: $kind:ty),* $(,)? }) => {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($key: $kind,)*
            time_field: Option<String>,
            time_pattern: Option<String>,
            time_format: Option<String>,
            time_zone: Option<String>,
            time_fallback: Option<$crate::Fallback>,
        }

        impl $name {
            fn time(&self) -> $crate::TimeSettings<'_> {
                $crate::TimeSettings {
                    field: self.time_field.as_deref(),
                    pattern: self.time_pattern.as_deref(),
                    format: self.time_format.as_deref(),
                    zone: self.time_zone.as_deref(),
                    fallback: self.time_fallback,
                }
            }
        }
    };
}
