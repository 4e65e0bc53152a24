//! `status` and `show_conf`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::Paths;
use crate::control::{self, Request};
use crate::output::{self, say};
use crate::{logging, status};

const FILES_SHOWN: usize = 10;
const WATCH_PERIOD: Duration = Duration::from_secs(1);
/// As init scripts have it.
const NOT_RUNNING: u8 = 3;

#[derive(Args)]
pub struct Status {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Print it again each second, until Ctrl-C
    #[arg(long)]
    watch: bool,
    /// List every file, not only the ten that are furthest behind
    #[arg(long)]
    all: bool,
}

impl Status {
    pub fn execute(self, paths: &Paths) -> Result<ExitCode> {
        let (data_dir, files_max) = (paths.data_dir()?, if self.all { usize::MAX } else { FILES_SHOWN });
        loop {
            let status = match control::ask(&data_dir, &Request::Status { files_max }) {
                Ok(Some(status)) => status,
                // The collector may end while it is asked.
                Err(error) if !self.watch => return Err(error),
                Err(error) => {
                    log::warn!("{error:#}");
                    std::thread::sleep(WATCH_PERIOD);
                    continue;
                }
                Ok(None) => status::Status::of_stored(&logging::silently(|| paths.config())?, &data_dir, files_max)?,
            };
            if self.json {
                output::print(&(serde_json::to_string(&status)? + "\n"));
            } else {
                if self.watch {
                    output::print(if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "\n" });
                }
                status::print(&status);
            }
            if !self.watch {
                return Ok(status.process.map_or(NOT_RUNNING.into(), |_| ExitCode::SUCCESS));
            }
            std::thread::sleep(WATCH_PERIOD);
        }
    }
}

pub fn show_conf(paths: &Paths) -> Result<()> {
    let in_file = paths.config().map(|config| config.lines.iter().map(|line| output::mask(line)).collect());
    let lines: Vec<String> = match control::ask(&paths.data_dir()?, &Request::ShowConf)? {
        Some(in_force) if in_file.as_ref().is_ok_and(|in_file| *in_file == in_force) => in_force,
        Some(in_force) => {
            [vec!["# The file differs from what the collector is running with, which is this.".to_owned()], in_force]
                .concat()
        }
        None => in_file?,
    };
    lines.iter().for_each(say);
    Ok(())
}
