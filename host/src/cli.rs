//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{self, Paths};
use crate::{output, plugins};

/// Tails log files, buffers them on disk and uploads them.
#[derive(Parser)]
#[command(
    name = "edgebus",
    version,
    after_help = "Options may have one dash, as in LogBus. `-path FILE` alone is a preview."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    paths: Paths,
    #[arg(long, hide = true)]
    path: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Collect in the background; returns once the collector is up
    Start(commands::FromOption),
    /// Stop once the requests in flight are answered
    Stop,
    /// Stop without waiting; nothing is lost
    #[command(name = "stop_atOnce", aliases = ["stop_atonce", "stop-at-once"])]
    StopAtOnce,
    /// Check the config, then stop and start
    Restart(commands::FromOption),
    /// Collect in the foreground, until Ctrl-C or SIGTERM
    Run(commands::Run),
    /// Apply a changed config to the APPIDs that it changes
    Reload,
    /// Show progress, backlogs, dead letters and errors
    #[command(alias = "progress")]
    Status(commands::Status),
    /// Check the config, plugins, files, permissions and disk space
    Env,
    /// Test the way to the receiver, and the APPID
    Server(commands::Server),
    /// Show what would be sent for the first records, and why a line would be set aside
    Preview(commands::Preview),
    /// Print the statements with which a query engine reads what a sink writes
    Ddl(commands::Ddl),
    /// Print the config in force
    #[command(name = "show_conf", alias = "show-conf")]
    ShowConf,
    /// Stop reading and sending until `resume`, also across restarts
    Pause(commands::AppOption),
    /// End a pause, or let a source go on whose first 1,000 records all fail
    Resume(commands::AppOption),
    /// List, replay or purge the records that were set aside
    #[command(subcommand)]
    DeadLetters(commands::DeadLetters),
    /// Move or purge what a removed or renamed APPID or sink has left
    #[command(subcommand)]
    Backlog(commands::Backlog),
    /// Forget the read positions, so that the next start uploads everything again
    Reset(commands::AppOption),
    /// Make, build, test and look into plugins
    #[command(subcommand)]
    Plugin(commands::Plugin),
    /// Run under systemd or the Windows service manager
    #[command(subcommand)]
    Service(commands::Service),
    /// Install a signed release, and go back if it does not start
    Update(commands::Update),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the version
    Version,
    /// Load the config and its plugins, and nothing more. Every later version keeps this, for `update`.
    #[command(hide = true)]
    CheckConfig,
    /// Compile a plugin to standard output: a built-in, or the component on standard input
    #[command(hide = true)]
    CompilePlugin { built_in: Option<String> },
}

pub fn execute() -> Result<ExitCode> {
    let Cli { command, paths, path } = Cli::parse_from(with_two_dashes(std::env::args_os()));
    let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
    let printed = |text: String| {
        output::print(&text);
        Ok(ExitCode::SUCCESS)
    };
    let command = match (command, path) {
        (Some(Command::Preview(preview)), path @ Some(_)) => Command::Preview(commands::Preview { path, ..preview }),
        (Some(command), _) => command,
        (None, None) => return printed(Cli::command().render_help().to_string()),
        (None, path) => Command::Preview(commands::Preview { path, ..Default::default() }),
    };
    match command {
        Command::Start(from) => done(commands::start(&paths, from)),
        Command::Stop => done(commands::stop(&paths, false)),
        Command::StopAtOnce => done(commands::stop(&paths, true)),
        Command::Restart(from) => done(commands::restart(&paths, from)),
        Command::Run(run) => run.execute(&paths),
        Command::Reload => done(commands::reload(&paths)),
        Command::Status(status) => status.execute(&paths),
        Command::Env => Ok(commands::env(&paths)),
        Command::Server(server) => server.execute(&paths),
        Command::Preview(preview) => preview.execute(&paths),
        Command::Ddl(ddl) => done(ddl.execute(&paths)),
        Command::ShowConf => done(commands::show_conf(&paths)),
        Command::Pause(app) => done(commands::pause(&paths, app)),
        Command::Resume(app) => done(commands::resume(&paths, app)),
        Command::DeadLetters(action) => action.execute(&paths),
        Command::Backlog(action) => done(action.execute(&paths)),
        Command::Reset(app) => done(commands::reset(&paths, app)),
        Command::Plugin(action) => action.execute(&paths),
        Command::Service(action) => done(action.execute(&paths)),
        Command::Update(update) => done(update.execute(&paths)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            let name = if std::env::var_os("EDGEBUS_HOME").is_some() { "logbus" } else { "edgebus" };
            clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
            printed(String::from_utf8(script)?)
        }
        Command::Version => printed(Cli::command().render_version()),
        Command::CheckConfig => done(paths.load_pipelines().map(drop)),
        Command::CompilePlugin { built_in } => done(plugins::compile_to_stdout(built_in.as_deref())),
    }
}

/// LogBus's options have one dash.
fn with_two_dashes(words: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    fn has_option(command: &clap::Command, name: &str) -> bool {
        command.get_arguments().any(|option| option.get_long() == Some(name))
            || command.get_subcommands().any(|inner| has_option(inner, name))
    }
    words.map(|word| {
        let name = word.to_str().and_then(|word| word.strip_prefix('-')?.split('=').next());
        let is_long = |name: &str| {
            !name.starts_with('-') && (name == "help" || name == "version" || has_option(&Cli::command(), name))
        };
        if name.is_some_and(is_long) { [OsString::from("-"), word].into_iter().collect() } else { word }
    })
}
