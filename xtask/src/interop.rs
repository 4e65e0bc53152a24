//! Installing the other people's programs that the interop tests run against.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use edgebus_plugin_build::cache_dir;

use crate::build::{self, WINDOWS_TARGET};
use crate::{run, target_dir};

const TE_SDK: &str = "ThinkingDataSdk==3.0.0";
const RUFF: &str = "ruff==0.14.0";

/// Installs Debian `packages` if `program` is missing.
pub fn require(program: &str, packages: &[&str]) -> Result<()> {
    if Command::new(program).arg("--version").stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok() {
        return Ok(());
    }
    install(packages).with_context(|| format!("{program} is needed"))
}

/// Runs a command that fetches from a registry, which can fail now and then.
pub fn download(command: &mut Command) -> Result<()> {
    run(command).or_else(|_| run(command)).or_else(|_| run(command))
}

pub fn install(packages: &[&str]) -> Result<()> {
    let apt = |words: &[&str]| download(Command::new("apt-get").args(words).env("DEBIAN_FRONTEND", "noninteractive"));
    apt(&["update"])
        .and_then(|()| apt(&[&["install", "--yes", "--no-install-recommends"], packages].concat()))
        .with_context(|| format!("on Debian, install {} as root", packages.join(" ")))
}

/// Gives the folder that the packages are in, which is named after the first.
pub fn python_packages(requirements: &[&str]) -> Result<PathBuf> {
    require("pip3", &["python3-pip"])?;
    let folder = cache_dir().join(requirements[0].replace("==", "-"));
    if !folder.is_dir() {
        download(Command::new("pip3").args(["install", "--quiet"]).args(requirements).arg("--target").arg(&folder))?;
    }
    Ok(folder)
}

/// Gives a `PYTHONPATH` with ThinkingData's SDK and what it imports.
pub fn te_sdk() -> Result<PathBuf> {
    python_packages(&[TE_SDK, "requests"])
}

pub fn ruff() -> Result<PathBuf> {
    Ok(python_packages(&[RUFF])?.join("bin/ruff"))
}

/// A Wine prefix that Rust programs run in, and the Windows builds of edgebus and of the test writer.
pub struct Wine {
    prefix: PathBuf,
    binary: PathBuf,
}

impl Wine {
    pub fn prepare() -> Result<Wine> {
        require("wine", &["wine", "wine64"])?;
        // Without it, one start in some thousands fails: Linux may put the heap where Windows has a fixed page.
        require("/usr/lib/wine/wine64-preloader", &["wine64-preloader"])?;
        let wine = Wine { binary: build::binary(Some(WINDOWS_TARGET))?, prefix: target_dir().join("wine") };
        run(build::cargo_for(WINDOWS_TARGET, "build")?.args(["--release", "--package=edgebus-wine"]))?;
        let shim = wine.prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
        if !shim.exists() {
            run(wine.configure(&mut Command::new("wine")).args(["wineboot", "--init"]))?;
            run(wine.configure(&mut Command::new("wineserver")).arg("--wait"))?;
        }
        if !shim.exists() {
            std::fs::copy(wine.binary.with_file_name("bcryptprimitives.dll"), &shim)?;
        }
        Ok(wine)
    }

    /// Makes the end-to-end tests run the Windows build.
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("EDGEBUS_BIN", &self.binary).env("WINEPREFIX", &self.prefix).env("LC_ALL", "C.UTF-8");
        // Without the second, Wine offers to download .NET and a browser engine.
        command.env("WINEDEBUG", "-all").env("WINEDLLOVERRIDES", "mscoree=;mshtml=")
    }

    /// Keeps Wine's server up meanwhile, so that each program does not wait for it to start.
    pub fn with_server(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let server = |option: &str| self.configure(&mut Command::new("wineserver")).arg(option).status();
        server("--persistent")?;
        let quiet = |command: &mut Command| run(command.stdout(Stdio::null()).stderr(Stdio::null()));
        let result = quiet(self.configure(&mut Command::new("wine")).arg("wineboot")).and_then(|()| work());
        // This prefix's server, which is the one started above.
        server("--kill")?;
        result
    }
}
