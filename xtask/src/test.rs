//! The lints and the test suites.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use edgebus_plugin_build::{BUILT_INS, WASM_TARGET};

use crate::build::{self, WINDOWS_TARGET, cargo};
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

    // The end-to-end tests mostly wait, so more of them run at once than there are cores.
    let suite = |threads: &str| -> Result<Command> {
        let mut suite = cargo()?;
        suite.args(["test", "--workspace", "--exclude=edgebus", "--no-fail-fast"]).env("RUST_TEST_THREADS", threads);
        suite
            .env("EDGEBUS_BIN", &binary)
            .env("EDGEBUS_TEST_PLUGINS", &plugins)
            .envs(full.then_some(("EDGEBUS_FULL", "1")));
        Ok(suite)
    };
    run(&mut suite("4")?)?;
    if interop {
        examples::build(&plugins)?;
        interop::require("logrotate", &["logrotate"])?;
        interop::require("systemd-analyze", &["systemd"])?;
        run(suite("1")?
            .args(["--test=end_to_end", "--", "--ignored", "--nocapture", "--skip=windows", "--skip=packages::"])
            .envs(lake::install()?)
            .envs(brokers::install()?)
            .env("PYTHONPATH", interop::te_sdk()?))?;
        let wine = Wine::prepare()?;
        if full {
            let packages = make_packages()?;
            let words = ["--test=end_to_end", "--", "--ignored", "packages::"];
            wine.with_server(|| run(wine.configure(&mut suite("1")?).args(words).env("EDGEBUS_PACKAGES", packages)))?;
        }
        wine.with_server(|| {
            run(wine
                .configure(&mut suite("2")?)
                .args(["--test=end_to_end", "--", "--include-ignored", "--skip=unix_"])
                .args(WINE_SUITES))
        })?;
    }
    if full {
        run(suite("1")?.args(["--test=simulation", "--", "--nocapture"]).env("EDGEBUS_SEEDS", FULL_SEEDS))?;
        planted_faults::check()?;
    }
    Ok(())
}

/// Gives the folder that they are in, with the key that they are signed with.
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
    Ok(folder)
}
