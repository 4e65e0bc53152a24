//! One file for each command.

mod resume;
mod run;

pub use resume::resume;
pub use run::run;
