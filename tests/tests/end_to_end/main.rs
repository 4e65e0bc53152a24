//! The built binary, as its users run it. Names that start with `f` and a number are the field
//! cases listed in `docs/testing.md`. Those with `unix_` cannot run on the Windows build.

mod buffer;
mod config;
mod crashes;
mod files;
mod interop;
mod parsers;
mod plugins;
mod records;
mod text;
mod upload;
mod windows;
