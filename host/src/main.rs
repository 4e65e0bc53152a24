//! The `edgebus` command. It gives `edgebus-core` a real disk, clock, network and plugins.

mod clock;
mod commands;
mod config;
mod data_dir;
mod logging;
mod net;
mod os;
mod pipeline;
mod plugins;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{Config, ConfigError};

/// Tails log files, buffers them on disk and uploads them.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// A logBus.conf or .toml file [default: the first found of edgebus.toml and logBus.conf in ., in
    /// ./conf and in ../conf beside the program]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where positions, the buffer and dead letters are kept [default: edgebus-data beside the config file]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Collect in the foreground, until Ctrl-C or SIGTERM
    Run,
    /// Let a source go on that was paused because its first 1,000 records all fail
    Resume {
        /// Only this APPID's sources
        appid: Option<String>,
    },
    /// Compile a plugin to standard output: a built-in, or the component on standard input
    #[command(hide = true)]
    CompilePlugin { built_in: Option<String> },
}

fn main() -> ExitCode {
    os::tune_allocator();
    logging::init();
    let Err(error) = execute(Cli::parse()) else { return ExitCode::SUCCESS };
    match error.downcast_ref::<ConfigError>() {
        Some(error) => eprintln!("{error}"),
        None => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}

fn execute(Cli { command, config, data_dir }: Cli) -> anyhow::Result<()> {
    let load = || {
        let config = Config::load(config.as_deref())?;
        let data_dir = std::path::absolute(data_dir.unwrap_or_else(|| config.default_data_dir()))?;
        anyhow::Ok((config, data_dir))
    };
    match command {
        Command::Run => load().and_then(|(config, data_dir)| commands::run(config, &data_dir)),
        Command::Resume { appid } => {
            load().and_then(|(config, data_dir)| commands::resume(&config, &data_dir, appid.as_deref()))
        }
        Command::CompilePlugin { built_in } => plugins::compile_to_stdout(built_in.as_deref()),
    }
}
