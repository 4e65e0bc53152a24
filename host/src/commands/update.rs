//! `update`. A release is the program itself, with a minisign signature beside it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use minisign_verify::{PublicKey, Signature};
use semver::Version;
use tempfile::TempPath;

use super::background::{ensure_can_launch, launch, ping, stop};
use super::{FromOption, Paths};
use crate::control::{self, Request, Setup};
use crate::net::{self, Address, Route};
use crate::output::say;

const RELEASE_BYTES_MAX: usize = 128 << 20;
const SIGNATURE_BYTES_MAX: usize = 16 << 10;
/// A new release compiles its plugins first.
const START_WAIT: Duration = Duration::from_secs(120);
/// A release that dies this soon has not started.
const PROBATION: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Update {
    /// Take the release from this file, and its signature from FILE.minisig
    #[arg(long, value_name = "FILE", conflicts_with = "url")]
    file: Option<PathBuf>,
    /// Take it from this address [default: UPDATE_URL, or url in the config's update table]
    #[arg(long)]
    url: Option<String>,
    /// Install it even if it is older than this version
    #[arg(long)]
    allow_older: bool,
}

impl Update {
    pub fn execute(self, paths: &Paths) -> Result<()> {
        let crate::config::UpdateConfig { key, mut route } = paths.config()?.settings.update;
        if let Some(url) = &self.url {
            route.granted = Some(Address::parse(url).map_err(|why| anyhow!("not a usable URL: {why}"))?);
        }
        ensure!(
            self.file.is_some() || route.granted.is_some(),
            "no source of releases is configured; set UPDATE_URL (in TOML, url under [update]), or give --file or --url"
        );
        let key = key.context(
            "no key to verify a release with is configured; set UPDATE_KEY (in TOML, public_key under [update])",
        )?;
        let program = std::env::current_exe()?;
        let release = stage(&self.fetch(&route, &key)?, &program)?;
        if crate::plugins::checksum(&release)? == crate::plugins::checksum(&program)? {
            say("edgebus is up to date");
            return Ok(());
        }
        let (own, new) =
            (Version::parse(env!("CARGO_PKG_VERSION"))?, try_out(&release, paths).context("nothing was changed")?);
        // An old release's signature stays valid, so whoever controls the source could bring its faults back.
        ensure!(
            new >= own || self.allow_older,
            "the release is version {new}, older than {own}; --allow-older installs it"
        );
        install(release, &program, paths)?;
        say(format_args!("updated from {own} to {new}"));
        Ok(())
    }

    /// Gives the release only if it is verified.
    fn fetch(&self, route: &Route, key: &PublicKey) -> Result<Vec<u8>> {
        let get = |ending: &str, bytes_max| match (&self.file, &route.granted) {
            (Some(file), _) => {
                let path = PathBuf::from([file.as_os_str(), ending.as_ref()].join("".as_ref()));
                let read = || match path.metadata()?.len() {
                    bytes if bytes > bytes_max as u64 => bail!("it is larger than {bytes_max} bytes"),
                    _ => Ok(fs::read(&path)?),
                };
                read().with_context(|| format!("cannot read {}", path.display()))
            }
            (None, address) => {
                net::download(address.clone().context("there is a source")?.with_ending(ending), route, bytes_max)
            }
        };
        let signature = Signature::decode(&String::from_utf8_lossy(&get(".minisig", SIGNATURE_BYTES_MAX)?));
        let signature =
            signature.map_err(|error| anyhow!("the release's .minisig is no minisign signature ({error})"))?;
        let release = get("", RELEASE_BYTES_MAX)?;
        key.verify(&release, &signature, false).map_err(|error| {
            anyhow!(
                "the release is not signed with the configured key, or has been changed ({error}); nothing was changed"
            )
        })?;
        Ok(release)
    }
}

/// Beside the program, so that a rename can put it in place.
fn stage(release: &[u8], program: &Path) -> Result<TempPath> {
    let folder = program.with_file_name("");
    let write = || {
        let mut file =
            tempfile::Builder::new().prefix("edgebus-").suffix(std::env::consts::EXE_SUFFIX).tempfile_in(&folder)?;
        file.write_all(release)?;
        file.as_file().set_permissions(program.metadata()?.permissions())?;
        file.as_file().sync_all().map(|()| file.into_temp_path())
    };
    write().with_context(|| format!("cannot write in {}", folder.display()))
}

/// Gives the release's version, if it runs here and takes the config.
fn try_out(release: &Path, paths: &Paths) -> Result<Version> {
    let ask = |command: &str| {
        let mut process = smol::process::Command::new(release);
        process.arg(command).args(paths.arguments(FromOption::default())?).stdin(Stdio::null()).kill_on_drop(true);
        let output = smol::block_on(net::within(START_WAIT, "no answer", process.output()));
        let output = output.context("the release does not run on this machine")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "the release fails `{command}` with {}: {}", output.status, complaint.trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let version = ask("version")?.trim().strip_prefix("edgebus ").and_then(|version| Version::parse(version).ok());
    let version = version.context("the release is not an edgebus program")?;
    ask("check-config").map(|_| version)
}

fn install(release: TempPath, program: &Path, paths: &Paths) -> Result<()> {
    let (data_dir, previous) = (paths.data_dir()?, program.with_added_extension("old"));
    let running = control::ask::<Setup>(&data_dir, &Request::Setup)?;
    let restarts = running.is_some_and(|setup| !setup.is_in_foreground);
    if restarts {
        ensure_can_launch(&data_dir)?;
    }
    replace(program, &release, &previous).with_context(|| format!("cannot replace {}", program.display()))?;
    if !restarts {
        running.inspect(|_| say("the collector was started with `run`, and keeps its version until you restart it"));
        return Ok(());
    }
    let restart = || {
        stop(paths, false)?;
        launch(program, paths, FromOption::default(), START_WAIT)?;
        let pid = ping(&data_dir)?;
        std::thread::sleep(PROBATION);
        ensure!(pid.is_some() && ping(&data_dir)? == pid, "it ended just after its start");
        Ok(())
    };
    let Err(error) = restart() else { return Ok(()) };
    replace(program, &previous, &release)
        .with_context(|| format!("the release does not start, and {} cannot be put back", previous.display()))?;
    stop(paths, true)
        .and_then(|()| launch(program, paths, FromOption::default(), START_WAIT))
        .context("the earlier version is back, and does not start either")?;
    bail!("the release does not start ({error:#}), so the earlier version is back and running")
}

/// Puts `new` at `program`, and keeps what was there at `old`.
fn replace(program: &Path, new: &Path, old: &Path) -> std::io::Result<()> {
    let _ = fs::remove_file(old);
    if cfg!(windows) {
        // A running program can be renamed there, but not replaced.
        fs::rename(program, old)?;
        return fs::rename(new, program).inspect_err(|_| _ = fs::rename(old, program));
    }
    fs::copy(program, old)?;
    fs::File::open(old)?.sync_all()?;
    fs::rename(new, program)
}
