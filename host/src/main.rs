//! The `edgebus` command. It gives `edgebus-core` a real disk, clock, network and plugins.

mod cli;
mod clock;
mod collector;
mod commands;
mod config;
mod control;
mod credentials;
mod data_dir;
mod logging;
mod net;
mod os;
mod output;
mod pipeline;
mod plugins;
mod service;
mod status;
mod trial;

use std::io::Write;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

fn main() -> ExitCode {
    os::tune_allocator();
    logging::init();
    cli::execute().unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{}", describe(&error));
        ExitCode::FAILURE
    })
}

/// An error in full, with secrets masked.
fn describe(error: &anyhow::Error) -> String {
    match error.is::<config::ConfigError>() || error.is::<control::Refusal>() {
        true => output::mask(&error.root_cause().to_string()),
        false => output::one_line(format_args!("error: {error:#}")),
    }
}

/// For a wait that cannot be cut short. The work may go on until the process ends.
fn unless_slower<T: Send + 'static>(patience: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, result) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    result.recv_timeout(patience).ok()
}

/// A panic ends the process, so no lock stays poisoned for long.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
