//! Building the binary and the plugins, with whatever toolchain that takes.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use edgebus_plugin_build::{Toolchain, WASM_TARGET};

use crate::{root, run, target_dir};

pub const WINDOWS_TARGET: &str = "x86_64-pc-windows-gnu";
pub const ARM_TARGET: &str = "aarch64-unknown-linux-gnu";

/// Cargo, in the workspace, with a toolchain for the plugins at hand.
pub fn cargo() -> Result<Command> {
    Toolchain::install(WASM_TARGET)?;
    Ok(in_workspace(&Toolchain::current()))
}

fn in_workspace(toolchain: &Toolchain) -> Command {
    let mut cargo = toolchain.cargo();
    cargo.current_dir(root()).env("EDGEBUS_PLUGIN_TARGET_DIR", target_dir().join("plugins"));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again and again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// `cargo SUBCOMMAND` for another target, whose standard library is built if it cannot be installed.
pub fn cargo_for(target: &str, subcommand: &str) -> Result<Command> {
    Toolchain::install(WASM_TARGET)?;
    if target == WINDOWS_TARGET && !cfg!(windows) {
        crate::interop::require("x86_64-w64-mingw32-gcc", &["gcc-mingw-w64-x86-64"])?;
    }
    let toolchain = Toolchain::install(target)?;
    let mut cargo = in_workspace(&toolchain);
    cargo.args([subcommand, "--target", target]);
    if target == ARM_TARGET && !cfg!(target_arch = "aarch64") {
        crate::interop::require("aarch64-linux-gnu-gcc", &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    }
    // A panic ends the process anyway, and the code for unwinding takes 2 MB.
    cargo.arg("--config=profile.release.panic='abort'");
    if !toolchain.has_std(target) {
        cargo.args(["-Zbuild-std=std,panic_abort", "--config=profile.dev.panic='abort'"]).env("RUSTC_BOOTSTRAP", "1");
    }
    Ok(cargo)
}

pub fn binary(target: Option<&str>) -> Result<PathBuf> {
    binary_with(target, true)
}

pub fn binary_with(target: Option<&str>, has_compiler: bool) -> Result<PathBuf> {
    let mut cargo = match target {
        Some(target) => cargo_for(target, "build")?,
        None => cargo()?,
    };
    run(cargo
        .args(target.is_none().then_some("build"))
        .args(["--release", "--locked", "--package=edgebus"])
        .args((!has_compiler).then_some("--no-default-features")))?;
    let is_windows = target.map_or(cfg!(windows), |target| target.contains("windows"));
    Ok(target_dir().join(target.unwrap_or_default()).join("release").join(if is_windows {
        "edgebus.exe"
    } else {
        "edgebus"
    }))
}

/// Installs the checkout's last commit under `folder`, as a user of Cargo would.
pub fn install_from_git(folder: &Path) -> Result<()> {
    // Cargo takes what it has built from an earlier commit of the same repository to be fresh.
    run(cargo()?.args(["clean", "--release", "--workspace", "--target-dir"]).arg(target_dir().join("install")))?;
    let mut install = cargo()?;
    install.args([
        "install",
        "--locked",
        "--force",
        "--git",
        &format!("file://{}", root().display()),
        "edgebus",
        "--root",
    ]);
    install.arg(folder).arg("--target-dir").arg(target_dir().join("install"));
    run(install.current_dir(std::env::temp_dir()).env_remove("EDGEBUS_PLUGIN_TARGET_DIR"))
}

pub fn plugins(project: Option<&Path>) -> Result<Vec<PathBuf>> {
    let toolchain = Toolchain::install(WASM_TARGET)?;
    match project {
        Some(project) => edgebus_plugin_build::build_project(&toolchain, project),
        None => edgebus_plugin_build::build_built_ins(&toolchain, root(), &target_dir().join("plugins")),
    }
}

/// Cargo's options for the plugins that misbehave on purpose, and the example in Rust.
pub const TEST_PLUGINS: [&[&str]; 2] =
    [&["--package=edgebus-unruly", "--lib", "--examples"], &["--package=edgebus-logfmt"]];

/// Gives their folder.
pub fn test_plugins() -> Result<PathBuf> {
    let folder = target_dir().join("plugins");
    for plugins in TEST_PLUGINS {
        let selection: Vec<_> = ["--profile=plugin"].iter().chain(plugins).map(|word| word.to_string()).collect();
        edgebus_plugin_build::build(&Toolchain::install(WASM_TARGET)?, root(), &selection, &folder)?;
    }
    Ok(folder)
}
