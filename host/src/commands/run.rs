//! `run`, which is also what `start` and the service managers launch.

use std::io::Write;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::{FromOption, Paths};
use crate::collector::{self, Event, Events, Options};
use crate::os::{self, Signal};
use crate::{logging, service};

/// The last line on a background collector's standard error. No log line can be like it.
pub const UP: &str = "\0up";

#[derive(Args, Clone)]
pub struct Run {
    #[command(flatten)]
    from: FromOption,
    /// Import what the files hold, then exit: with 1 if anything was set aside or is not delivered
    #[arg(long)]
    once: bool,
    /// With --once, give up after this long without progress
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = humantime::parse_duration, requires = "once")]
    patience: Duration,
    #[arg(long, hide = true)]
    background: bool,
    #[arg(long, hide = true, value_name = "NAME")]
    service: Option<String>,
}

impl Run {
    pub fn execute(self, paths: &Paths) -> Result<ExitCode> {
        let (events, paths) = (mpsc::channel(), paths.clone());
        match self.service.clone() {
            Some(name) => service::host(&name, events, move |events| self.collect(&paths, events)),
            None => forward_signals(&events).and_then(|()| self.collect(&paths, events)),
        }
    }

    fn collect(&self, paths: &Paths, events: Events) -> Result<ExitCode> {
        // systemd keeps what goes to standard error. Windows has no such thing.
        let logs_to_file = self.background || (cfg!(windows) && self.service.is_some());
        let (once, is_in_foreground) = (self.once.then_some(self.patience), !self.background && self.service.is_none());
        let options = Options { from: self.from.from, once, logs_to_file, is_in_foreground };
        let data_dir = paths.data_dir()?;
        if cfg!(unix) && self.service.is_some() {
            forward_signals(&events)?;
        }
        let on_up = || {
            self.service.iter().for_each(|name| service::report_up(name, &data_dir));
            if self.background {
                logging::leave_stderr();
                let _ = writeln!(std::io::stderr(), "{UP}");
            }
        };
        let outcome = paths.config().and_then(|config| collector::run(config, &data_dir, options, events, on_up));
        if let Some(error) = outcome.as_ref().err().filter(|_| logs_to_file) {
            logging::last_words(&data_dir, &crate::describe(error));
        }
        outcome
    }
}

fn forward_signals((sender, _): &Events) -> Result<()> {
    let (sender, mut is_stopping) = (sender.clone(), false);
    let forward = move |signal| {
        if signal == Signal::Stop && std::mem::replace(&mut is_stopping, true) {
            std::process::exit(130);
        }
        let _ = sender.send(if signal == Signal::Stop { Event::Stop } else { Event::Reload(None) });
    };
    os::on_signals(forward).context("cannot handle signals")
}
