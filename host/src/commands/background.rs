//! `start`, `stop`, `stop_atOnce` and `restart`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::run::UP;
use super::{FromOption, Paths};
use crate::collector::cutover;
use crate::config::Config;
use crate::control::{self, Refusal, Request, Setup};
use crate::data_dir::{self, DataDir};
use crate::output::say;
use crate::{logging, os, service};

const POLL: Duration = Duration::from_millis(20);
const SLOW_STOP: Duration = Duration::from_secs(3);

/// The collector's process id, if it is running.
pub fn ping(data_dir: &Path) -> Result<Option<u32>> {
    control::ask(data_dir, &Request::Ping)
}

pub fn start(paths: &Paths, from: FromOption) -> Result<()> {
    match ping(&paths.data_dir()?)? {
        Some(pid) => say(format_args!(
            "edgebus is running already, as process {pid}; `restart` or `reload` applies a changed config"
        )),
        None => launch(&std::env::current_exe()?, paths, from, Duration::MAX)?,
    }
    Ok(())
}

/// Starts `program`, through the service manager if that has it, and waits until it is up.
pub fn launch(program: &Path, paths: &Paths, from: FromOption, patience: Duration) -> Result<()> {
    let data_dir = paths.data_dir()?;
    if let Some(name) = service::installed(&data_dir) {
        if let Some(from) = from.from {
            cutover::apply(&paths.config()?, &DataDir::open(&data_dir)?, &mut paths.runtime()?, from)?;
        }
        service::start(&name)?;
        say(format_args!("edgebus is running as the service {name}"));
        return Ok(());
    }
    let mut command = Command::new(program);
    command
        .args(["run", "--background"])
        .args(paths.arguments(from)?)
        .current_dir(paths.config_path()?.with_file_name(""));
    os::detach(&mut command).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
    let mut lines = BufReader::new(child.stderr.take().context("it has a pipe")?).lines().map_while(Result::ok);
    let pass_on = |line: String| {
        if line != UP {
            // The collector has masked it.
            let _ = writeln!(std::io::stderr(), "{line}");
        }
        line == UP
    };
    match crate::unless_slower(patience, move || lines.any(pass_on)) {
        Some(true) => {
            let log = logging::path(&data_dir);
            say(format_args!("edgebus is running as process {}; its log is {}", child.id(), log.display()));
            Ok(())
        }
        Some(false) => Err(anyhow!(Refusal(format!("edgebus has not started ({})", child.wait()?)))),
        None => {
            child.kill().and_then(|()| child.wait())?;
            bail!("edgebus has not come up within {}", humantime::format_duration(patience))
        }
    }
}

pub fn stop(paths: &Paths, at_once: bool) -> Result<()> {
    let data_dir = paths.data_dir()?;
    let Some(pid) = control::ask::<u32>(&data_dir, if at_once { &Request::StopAtOnce } else { &Request::Stop })? else {
        say("edgebus is not running");
        return Ok(());
    };
    let mut slow_at = Some(Instant::now() + SLOW_STOP);
    while data_dir::is_in_use(&data_dir)? {
        if slow_at.take_if(|slow_at| Instant::now() >= *slow_at).is_some() {
            // A supervisor may have started another meanwhile.
            if ping(&data_dir).is_ok_and(|running| running != Some(pid)) {
                break;
            }
            say("waiting for the requests in flight; `stop_atOnce` does not wait, and loses nothing");
        }
        std::thread::sleep(POLL);
    }
    say("edgebus has stopped");
    Ok(())
}

/// Fails if a collector that is stopped now could not be started again by this user.
pub fn ensure_can_launch(data_dir: &Path) -> Result<()> {
    let can_launch = !data_dir.join("cache").exists()
        || data_dir::cache(data_dir).is_some()
        || service::installed(data_dir).is_some();
    ensure!(can_launch, "{} belongs to another user; run this as that user", data_dir.display());
    Ok(())
}

pub fn ensure_can_serve_metrics(config: &Config, data_dir: &Path) -> Result<()> {
    let Some(address) = config.settings.metrics else { return Ok(()) };
    let in_force = control::ask::<Setup>(data_dir, &Request::Setup)?.and_then(|setup| setup.metrics);
    if in_force.is_none_or(|in_force| in_force.port() != address.port()) {
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address} for metrics"))?;
    }
    Ok(())
}

pub fn restart(paths: &Paths, from: FromOption) -> Result<()> {
    let data_dir = paths.data_dir()?;
    if ping(&data_dir)?.is_some() {
        let check = || {
            ensure_can_launch(&data_dir)?;
            let (config, _) = logging::silently(|| paths.load_pipelines())?;
            ensure_can_serve_metrics(&config, &data_dir)?;
            from.from.map_or_else(
                || cutover::insist(&config, &data_dir, false),
                |from| cutover::check(&config, &data_dir, from),
            )
        };
        check().inspect_err(|_| say("edgebus goes on running with the config that it has"))?;
        stop(paths, false)?;
    }
    launch(&std::env::current_exe()?, paths, from, Duration::MAX)
}
