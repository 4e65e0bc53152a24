//! The lints and the test suites.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use edgebus_plugin_build::{BUILT_INS, WASM_TARGET};

use crate::build::{self, ARM_TARGET, WINDOWS_TARGET, cargo};
use crate::interop::{self, Wine};
use crate::{brokers, dist, examples, lake, planted_faults, root, run, target_dir};

/// The end-to-end tests that also run on the Windows build.
const WINE_SUITES: [&str; 11] = [
    "commands::",
    "cutover::",
    "letters::",
    "removal::",
    "service::",
    "update::",
    "files::",
    "text::",
    "buffer::",
    "crashes::",
    "windows::",
];
/// Those that start brokers, stores, engines and compilers.
const SERVER_SUITES: [&str; 4] = ["flume::", "kafka::", "lake::", "plugins::"];
const FULL_SEEDS: &str = "0..100000";

pub fn lint() -> Result<()> {
    const DENY: [&str; 3] = ["--", "--deny", "warnings"];
    run(cargo()?.args(["fmt", "--all", "--check"]))?;
    run(cargo()?.args(["clippy", "--locked", "--workspace", "--all-targets"]).args(DENY))?;
    let built_ins = BUILT_INS.map(|name| format!("--package=edgebus-{name}"));
    for plugins in [&built_ins.each_ref().map(String::as_str)[..]].into_iter().chain(build::TEST_PLUGINS) {
        run(build::cargo_for(WASM_TARGET, "clippy")?
            .args(plugins)
            .args(DENY)
            .env("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS", "-Ctarget-feature=+simd128"))?;
    }
    run(build::cargo_for(WINDOWS_TARGET, "clippy")?.args(["--package=edgebus", "--package=edgebus-wine"]).args(DENY))?;
    let ruff = interop::ruff()?;
    for words in [&["check"][..], &["format", "--check"]] {
        run(Command::new(&ruff).args(words).args(["--no-cache", "tests", "examples"]).current_dir(root()))?;
    }
    examples::check_python_types()
}

pub fn test(interop: bool, full: bool) -> Result<()> {
    let (binary, plugins) = (build::binary(None)?, build::test_plugins()?);
    // In the release profile, which has wasmtime built already.
    run(cargo()?.args(["test", "--release", "--package=edgebus"]))?;

    let suites = Suites { binary, plugins, full };
    // The end-to-end tests mostly wait, so more of them run at once than there are cores.
    run(&mut suites.command("4")?)?;
    if !interop {
        return Ok(());
    }
    // These take long, so one that fails does not keep the others from running.
    let outcomes = std::thread::scope(|scope| {
        let simulation = full.then(|| scope.spawn(|| suites.simulation()));
        let mut outcomes = vec![suites.with_servers(), suites.with_system_tools(), suites.under_wine()];
        outcomes.extend(full.then(|| suites.packages()));
        outcomes.extend(simulation.map(|thread| thread.join().expect("it does not panic")));
        outcomes
    });
    let failures: Vec<_> = outcomes.into_iter().filter_map(|outcome| Some(format!("{:#}", outcome.err()?))).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

struct Suites {
    binary: PathBuf,
    plugins: PathBuf,
    full: bool,
}

impl Suites {
    fn command(&self, threads: &str) -> Result<Command> {
        let mut suite = cargo()?;
        suite.args(["test", "--workspace", "--exclude=edgebus", "--no-fail-fast"]).env("RUST_TEST_THREADS", threads);
        suite.env("EDGEBUS_BIN", &self.binary).env("EDGEBUS_TEST_PLUGINS", &self.plugins);
        suite.envs(self.full.then_some(("EDGEBUS_FULL", "1")));
        Ok(suite)
    }

    /// The end-to-end tests that need other programs.
    fn ignored(&self, threads: &str) -> Result<Command> {
        let mut suite = self.command(threads)?;
        suite.args(["--test=end_to_end", "--", "--ignored"]);
        Ok(suite)
    }

    fn with_servers(&self) -> Result<()> {
        examples::build(&self.plugins)?;
        run(self.ignored("3")?.args(SERVER_SUITES).envs(lake::install()?).envs(brokers::install()?))
    }

    fn with_system_tools(&self) -> Result<()> {
        interop::require("logrotate", &["logrotate"])?;
        interop::require("systemd-analyze", &["systemd"])?;
        let skips = SERVER_SUITES.into_iter().chain(["windows", "packages::"]).map(|name| format!("--skip={name}"));
        run(self.ignored("1")?.arg("--nocapture").args(skips).env("PYTHONPATH", interop::te_sdk()?))
    }

    fn under_wine(&self) -> Result<()> {
        let (wine, mut suite) = (Wine::prepare()?, self.command("2")?);
        suite.args(["--test=end_to_end", "--", "--include-ignored", "--skip=unix_"]).args(WINE_SUITES);
        // Some of their modules have the same names as those.
        suite.args(SERVER_SUITES.map(|name| format!("--skip={name}")));
        wine.with_server(|| run(wine.configure(&mut suite)))
    }

    fn packages(&self) -> Result<()> {
        let (wine, packages) = (Wine::prepare()?, make_packages()?);
        wine.with_server(|| {
            run(wine.configure(&mut self.ignored("2")?).arg("packages::").env("EDGEBUS_PACKAGES", packages))
        })
    }

    fn simulation(&self) -> Result<()> {
        run(self.command("1")?.args(["--test=simulation", "--", "--nocapture"]).env("EDGEBUS_SEEDS", FULL_SEEDS))?;
        planted_faults::check()
    }
}

/// Gives the folder that they are in, with the key that they are signed with and the other builds.
fn make_packages() -> Result<PathBuf> {
    let folder = target_dir().join("dist");
    std::fs::create_dir_all(&folder)?;
    interop::require("unzip", &["unzip"])?;
    dist::require_minisign()?;
    run(Command::new("minisign").args(["-G", "-W", "-f", "-p", "test.pub", "-s", "test.key"]).current_dir(&folder))?;
    // The small build comes first, since it takes the usual binary's place until that is built again.
    for (windows, no_compiler) in [(false, true), (false, false), (true, false)] {
        dist::Dist { windows, no_compiler, key: Some(folder.join("test.key")) }.make()?;
    }
    interop::require("qemu-aarch64", &["qemu-user"])?;
    std::fs::copy(build::binary(Some(ARM_TARGET))?, folder.join("edgebus-aarch64"))?;
    build::install_from_git(&folder.join("installed"))?;
    Ok(folder)
}
