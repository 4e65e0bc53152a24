//! The built binary, as its users run it. Names that start with `f` and a number are the field
//! cases listed in `docs/testing.md`. Those with `unix_` cannot run on the Windows build.

mod buffer;
mod commands;
mod config;
mod crashes;
mod cutover;
mod diagnosis;
mod files;
mod flume;
mod interop;
mod kafka;
mod lake;
mod letters;
mod operating;
mod packages;
mod parsers;
mod plugins;
mod records;
mod removal;
mod routing;
mod service;
mod text;
mod update;
mod upload;
mod windows;
