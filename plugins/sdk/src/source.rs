//! Sources.

use std::marker::PhantomData;

use crate::bindings::source::exports::edgebus::plugin::receive;
use crate::bindings::types;
use crate::settings::{configure, install, with_instance};
use crate::{Finding, Plugin};

/// Gets records over [`crate::tcp`] and hands them to the [`crate::intake`].
pub trait Source: Plugin {
    /// After an error the host shows it, waits, and runs a new instance.
    fn run(&mut self, mode: Mode) -> Result<(), String>;

    /// For `edgebus reset`: the next run is to read everything again. Gives a line for people.
    fn reset(&mut self) -> Result<String, String> {
        Ok("it keeps no position".to_owned())
    }

    /// Tests the way to the server for `edgebus server`, without moving a record.
    fn check(&mut self) -> Vec<Finding> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Go on until the intake is stopping.
    Follow,
    /// Return once all that was there at the start is synced and acknowledged.
    Once,
    /// Submit what `Follow` would begin with, acknowledge nothing and disturb no other reader.
    /// Return at the end of what is there, or when the intake is stopping.
    Preview,
}

pub struct SourceExport<S>(PhantomData<S>);

impl<S: Source> receive::Guest for SourceExport<S> {
    fn configure(settings: String) -> Result<(), types::SettingsError> {
        Ok(configure::<S>(&settings).map(install)?)
    }

    fn run(mode: receive::Mode) -> Result<(), String> {
        let mode = match mode {
            receive::Mode::Follow => Mode::Follow,
            receive::Mode::Once => Mode::Once,
            receive::Mode::Preview => Mode::Preview,
        };
        with_instance(|source: &mut S| source.run(mode))
    }

    fn reset() -> Result<String, String> {
        with_instance(|source: &mut S| source.reset())
    }

    fn check() -> Vec<Finding> {
        with_instance(|source: &mut S| source.check())
    }
}
