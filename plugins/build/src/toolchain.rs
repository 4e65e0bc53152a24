//! Finds, or installs, a Rust toolchain that can build for a given target.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// The release taken from conda-forge where rustup cannot add a target.
const CONDA_RUST: &str = "1.96.0";

pub struct Toolchain {
    /// The conda-forge environment, or `None` for the toolchain in use.
    prefix: Option<PathBuf>,
}

/// Where edgebus keeps downloaded build and test tools for this user.
pub fn cache_dir() -> PathBuf {
    let configured = env::var_os("XDG_CACHE_HOME").or_else(|| env::var_os("LOCALAPPDATA")).map(PathBuf::from);
    configured.unwrap_or_else(|| env::home_dir().unwrap_or_else(env::temp_dir).join(".cache")).join("edgebus")
}

/// Installs conda-forge's `packages` into `prefix`. Says whether that worked.
pub fn conda_create(prefix: &Path, packages: &[impl AsRef<std::ffi::OsStr>]) -> bool {
    let created = ["micromamba", "mamba", "conda"].into_iter().find_map(|program| {
        let mut create = Command::new(program);
        create.args(["create", "--yes", "--channel", "conda-forge", "--prefix"]).arg(prefix);
        create.args(packages).status().ok()
    });
    created.is_some_and(|status| status.success())
}

impl Toolchain {
    pub fn current() -> Toolchain {
        Toolchain { prefix: None }
    }

    fn conda() -> Toolchain {
        Toolchain { prefix: Some(cache_dir().join(format!("rust-{CONDA_RUST}"))) }
    }

    /// A toolchain for WebAssembly that is already here. Downloads nothing.
    pub fn find() -> Result<Toolchain> {
        [Toolchain::current(), Toolchain::conda()].into_iter().find(|found| found.has_std(WASM_TARGET)).with_context(
            || {
                format!(
                    "no Rust toolchain here can build the plugins; run `rustup target add {WASM_TARGET}` \
                     (Rust and rustup come from https://rustup.rs), or `cargo xtask build-plugins` in a checkout \
                     of edgebus, which installs one"
                )
            },
        )
    }

    /// The toolchain in use if it has `target` or rustup can add it, and otherwise conda-forge's.
    /// That one has the standard library for WebAssembly, and its source for other targets.
    pub fn install(target: &str) -> Result<Toolchain> {
        let (current, conda) = (Toolchain::current(), Toolchain::conda());
        if current.has_std(target) {
            return Ok(current);
        }
        if conda.has_std(WASM_TARGET) {
            return Ok(conda);
        }
        let added = Command::new("rustup").args(["target", "add", target]).status();
        if added.is_ok_and(|status| status.success()) && current.has_std(target) {
            return Ok(current);
        }
        let packages =
            ["rust", &format!("rust-std-{WASM_TARGET}"), "rust-src"].map(|name| format!("{name}={CONDA_RUST}"));
        let created = conda.prefix.as_ref().is_some_and(|prefix| conda_create(prefix, &packages));
        ensure!(
            created && conda.has_std(WASM_TARGET),
            "rustup cannot add the target {target}, and Rust cannot be had from conda-forge instead; \
             install micromamba, or add the target to your toolchain"
        );
        Ok(conda)
    }

    pub fn has_std(&self, target: &str) -> bool {
        let output =
            Command::new(self.program("RUSTC", "rustc")).args(["--print=target-libdir", "--target", target]).output();
        output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
    }

    pub fn cargo(&self) -> Command {
        let mut cargo = Command::new(self.program("CARGO", "cargo"));
        if let Some(prefix) = &self.prefix {
            let inherited = env::var_os("PATH").unwrap_or_default();
            let path = std::iter::once(prefix.join("bin")).chain(env::split_paths(&inherited));
            cargo.env("PATH", env::join_paths(path).unwrap_or(inherited.clone()));
            cargo.env("RUSTC", self.program("RUSTC", "rustc")).env_remove("LD_LIBRARY_PATH");
        }
        cargo
    }

    fn program(&self, variable: &str, name: &str) -> PathBuf {
        match &self.prefix {
            Some(prefix) => prefix.join("bin").join(name),
            None => env::var_os(variable).unwrap_or_else(|| name.into()).into(),
        }
    }
}
