//! The control channel between a command and the running collector: one line of JSON each way. The
//! system admits only the data folder's owner and administrators.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use edgebus_core::disk::{Disk, IoResultExt};
use edgebus_core::intake::{Choice, Fate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data_dir::{is_in_use, run_folder};
use crate::os::{self, Listener, SystemDisk};

const REQUEST_BYTES_MAX: u64 = 64 << 10;
/// A collector takes the lock just before it listens, and other commands hold it for a moment.
const LISTEN_WAIT: Duration = Duration::from_secs(2);
const ANSWER_WAIT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(20);
const OTHER_VERSION: &str = "the running collector is another version; restart it";

#[derive(Deserialize, Serialize)]
pub enum Request {
    /// Answers with the process id.
    Ping,
    Setup,
    Status {
        files_max: usize,
    },
    ShowConf,
    Stop,
    StopAtOnce,
    Reload,
    /// Pause files have come or gone.
    CheckPauses,
    SortOutLetters {
        appid: Option<String>,
        choice: Choice,
        fate: Fate,
    },
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Setup {
    /// Whoever ran it, and not `start` or a service manager, decides when it runs again.
    pub is_in_foreground: bool,
    pub metrics: Option<SocketAddr>,
}

impl Request {
    fn patience(&self) -> Duration {
        match self {
            // These wait for requests in flight.
            Request::Reload | Request::SortOutLetters { .. } => Duration::MAX,
            // It counts the dead letters.
            Request::Status { .. } => ANSWER_WAIT * 6,
            _ => ANSWER_WAIT,
        }
    }
}

/// A failure of the collector's, ready to print.
#[derive(Debug)]
pub struct Refusal(pub String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// The way back to the command.
pub struct Reply(Box<dyn Write + Send>);

impl Reply {
    pub fn send(self, answer: Result<impl Serialize>) {
        let mut out = BufWriter::new(self.0);
        // The command may have gone.
        let _ = serde_json::to_writer(&mut out, &answer.map_err(|error| crate::describe(&error)));
        let _ = out.write_all(b"\n").and_then(|()| out.flush());
    }
}

/// Calls `serve` with each request, on a thread of its own. The data folder must be locked.
pub fn listen(data_dir: &Path, serve: impl Fn(Request, Reply) + Send + Sync + 'static) -> io::Result<()> {
    let (folder, serve) = (run_folder(data_dir), Arc::new(serve));
    let bind = || {
        SystemDisk
            .create_folder(&folder)
            .and_then(|()| os::make_private(&folder))
            .and_then(|()| Listener::bind(&folder))
    };
    let mut listener = bind().at(&folder)?;
    let accept = move || loop {
        let serve = serve.clone();
        let served = listener.accept().and_then(|mut stream| {
            thread::Builder::new().spawn(move || {
                let mut line = String::new();
                let _ = BufReader::new((&mut stream).take(REQUEST_BYTES_MAX)).read_line(&mut line);
                let reply = Reply(Box::new(stream));
                match serde_json::from_str(&line) {
                    Ok(request) => serve(request, reply),
                    Err(_) => reply.send(Err::<(), _>(anyhow!(OTHER_VERSION))),
                }
            })
        });
        if served.is_err() {
            thread::sleep(RETRY);
        }
    };
    thread::Builder::new().spawn(accept).map(drop)
}

/// Gives nothing if no collector is running.
pub fn ask<T: DeserializeOwned>(data_dir: &Path, request: &Request) -> Result<Option<T>> {
    let (deadline, shown) = (Instant::now() + LISTEN_WAIT, data_dir.display());
    let mut stream = loop {
        match os::connect(&run_folder(data_dir)) {
            Ok(stream) => break stream,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("{shown} belongs to another user; only its owner can control or inspect the collector")
            }
            Err(_) if !is_in_use(data_dir)? => return Ok(None),
            Err(error) if Instant::now() >= deadline => {
                bail!(
                    "the process that is using {shown} takes no commands ({error}); wait for it, or end it with SIGTERM or Ctrl-C"
                )
            }
            Err(_) => thread::sleep(RETRY),
        }
    };
    let question = serde_json::to_string(request)? + "\n";
    let exchange =
        move || stream.write_all(question.as_bytes()).ok().and_then(|()| BufReader::new(stream).lines().next()?.ok());
    let line = crate::unless_slower(request.patience(), exchange)
        .context("the collector does not answer; it may be suspended or stuck on a disk, and killing it loses nothing")?
        .context("the collector ended before it answered")?;
    let answer: Result<T, String> = serde_json::from_str(&line).context(OTHER_VERSION)?;
    Ok(Some(answer.map_err(Refusal)?))
}
