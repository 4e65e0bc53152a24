//! `cargo xtask`: the project's chores. It does not depend on the host, so it starts fast.

mod brokers;
mod build;
mod dist;
mod examples;
mod interop;
mod lake;
mod maven;
mod planted_faults;
mod test;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the release binary, with the built-in plugins embedded
    Build {
        /// For example x86_64-pc-windows-gnu or aarch64-unknown-linux-gnu
        #[arg(long)]
        target: Option<String>,
    },
    /// Make the packages: a .tar.gz and a .deb, or a .zip for Windows
    Dist(dist::Dist),
    /// Build plugin components: the built-ins, or the project at PATH
    BuildPlugins { path: Option<PathBuf> },
    /// Build the tests' plugins and the examples in Rust, Python and C, into target/plugins
    BuildExamples,
    /// Check formatting, and run clippy for this machine, WebAssembly and Windows
    Lint,
    /// Run the tests
    Test {
        /// Add the tests with other people's programs: servers, query engines, logrotate, Wine
        #[arg(long)]
        interop: bool,
        /// Add those and the long runs: kill loops, packages, 100,000 simulations, planted faults
        #[arg(long)]
        full: bool,
    },
    /// Measure the release binary; `cargo xtask bench --help` lists the options
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        options: Vec<String>,
    },
    /// Watch a collector deliver sample events through a bad line, a rotation and a kill
    Demo,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Build { target } => println!("{}", build::binary(target.as_deref())?.display()),
        Task::Dist(dist) => println!("{}", dist.make()?.display()),
        Task::BuildPlugins { path } => {
            build::plugins(path.as_deref())?.iter().for_each(|path| println!("{}", path.display()))
        }
        Task::BuildExamples => examples::build(&build::test_plugins()?)?,
        Task::Lint => test::lint()?,
        Task::Test { interop, full } => test::test(interop || full, full)?,
        Task::Bench { options } => run_against_binary("bench", &options)?,
        Task::Demo => run_against_binary("demo", &[])?,
    }
    Ok(())
}

fn run_against_binary(program: &str, options: &[String]) -> Result<()> {
    let binary = build::binary(None)?;
    let has_servers = options.iter().any(|word| word == "--all" || word.contains("kafka") || word.contains("flume"));
    run(build::cargo()?
        .envs(if has_servers { [brokers::install()?, lake::install()?].concat() } else { Vec::new() })
        .args(["run", "--quiet", "--package=edgebus-tests", "--bin", program, "--"])
        .args(options)
        .env("EDGEBUS_BIN", binary))
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

fn run(command: &mut Command) -> Result<()> {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let status = command.status().with_context(|| format!("cannot start {}", words[0]))?;
    ensure!(status.success(), "`{}` ended with {status}", words.join(" "));
    Ok(())
}
