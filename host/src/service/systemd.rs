//! systemd.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use sd_notify::NotifyState;

use super::Definition;
use crate::collector::Events;

/// A unit without this first line is someone else's, and is left alone.
const MARK: &str = "# Written by `edgebus service install`, which replaces it. Put changes in a drop-in.";

fn unit_path(name: &str) -> PathBuf {
    Path::new("/etc/systemd/system").join(format!("{name}.service"))
}

fn own_unit(name: &str) -> Option<String> {
    fs::read_to_string(unit_path(name)).ok().filter(|unit| unit.starts_with(MARK))
}

pub fn runs_in(name: &str, data_dir: &Path) -> bool {
    own_unit(name).zip(argument(data_dir.as_os_str()).ok()).is_some_and(|(unit, data_dir)| unit.contains(&data_dir))
}

/// With `%` doubled, since it starts a specifier in every setting.
fn literal(text: &OsStr) -> Result<String> {
    let plain = text.to_str().filter(|text| !text.contains(char::is_control));
    Ok(plain.with_context(|| format!("a unit cannot hold {text:?}"))?.replace('%', "%%"))
}

fn quoted(text: &OsStr) -> Result<String> {
    Ok(format!("\"{}\"", literal(text)?.replace('\\', r"\\").replace('"', "\\\"")))
}

/// Variables are expanded in a command's arguments, though not in its program.
fn argument(text: &OsStr) -> Result<String> {
    Ok(quoted(text)?.replace('$', "$$"))
}

pub fn describe(Definition { program, arguments, user, config, data_dir, .. }: &Definition) -> Result<String> {
    let words = [quoted(program.as_os_str())].into_iter().chain(arguments.iter().map(|word| argument(word)));
    let command = words.collect::<Result<Vec<_>>>()?.join(" ");
    let user = user.clone().unwrap_or_else(|| data_dir.metadata().map_or(0, |folder| folder.uid()).to_string());
    let (user, environment) = (literal(user.as_ref())?, literal(config.with_file_name("edgebus.env").as_os_str())?);
    Ok(format!(
        "{MARK}
[Unit]
Description=edgebus log collector
After=network.target remote-fs.target
StartLimitIntervalSec=0

[Service]
Type=notify
User={user}
EnvironmentFile=-{environment}
ExecStart={command}
ExecReload=/bin/kill -HUP $MAINPID
TimeoutStartSec=10min
Restart=on-failure
RestartSec=5
NoNewPrivileges=true

[Install]
WantedBy=multi-user.target
"
    ))
}

fn run(program: &str, words: &[&OsStr]) -> Result<()> {
    let output = Command::new(program).args(words).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} says: {}",
        String::from_utf8_lossy(&output.stderr).trim().replace('\n', " ")
    );
    Ok(())
}

fn systemctl<const N: usize>(words: [&str; N]) -> Result<()> {
    run("systemctl", &words.map(OsStr::new))
}

pub fn install(definition: &Definition) -> Result<()> {
    let (Definition { name, user, data_dir, .. }, unit) = (definition, describe(definition)?);
    let path = unit_path(name);
    ensure!(
        !path.exists() || runs_in(name, data_dir),
        "{} is another service; pick a name with --name",
        path.display()
    );
    // It fails where systemd is not running or this user may not manage it, before anything is written.
    systemctl(["daemon-reload"])?;
    if let Some(user) = user.as_ref().filter(|_| !data_dir.exists()) {
        run("install", &["-d".as_ref(), "-m700".as_ref(), "-o".as_ref(), user.as_ref(), data_dir.as_ref()])?;
    }
    fs::write(&path, unit).with_context(|| format!("cannot write {}; run this as root", path.display()))?;
    systemctl(["daemon-reload"]).and_then(|()| systemctl(["enable", name]))
}

pub fn uninstall(name: &str) -> Result<()> {
    let path = unit_path(name);
    own_unit(name).with_context(|| format!("{} is no service that edgebus has installed", path.display()))?;
    systemctl(["disable", "--now", name])?;
    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    systemctl(["daemon-reload"])
}

/// systemd may not have noticed yet that the last process has ended, and `start` would then do nothing.
pub fn start(name: &str) -> Result<()> {
    systemctl(["restart", name])
        .with_context(|| format!("the service has not started; `journalctl -u {name}` says why"))
}

pub fn host(_: &str, events: Events, collect: impl FnOnce(Events) -> Result<ExitCode>) -> Result<ExitCode> {
    collect(events)
}

pub(super) fn report_up() {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        log::warn!("cannot tell systemd that the collector is up: {error}");
    }
}

/// systemd goes by the exit code.
pub fn report_stopped(_: bool) {}
