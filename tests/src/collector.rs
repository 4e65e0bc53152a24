//! A running collector process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use crate::eventually;

/// The binary under test.
pub fn binary() -> PathBuf {
    std::env::var_os("EDGEBUS_BIN").expect("run this through `cargo xtask`, which builds the binary").into()
}

pub fn under_wine() -> bool {
    binary().extension().is_some_and(|extension| extension == "exe")
}

/// A command for a program that was built along with the binary.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(if under_wine() { Path::new("wine") } else { program });
    command.args(under_wine().then_some(program));
    for proxy in ["http_proxy", "https_proxy", "no_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    command
}

/// A path as the binary must be given it.
pub fn native(path: &Path) -> String {
    if under_wine() { format!("Z:{}", path.display()).replace('/', "\\") } else { path.display().to_string() }
}

/// Nothing once the process has ended.
pub fn status_kib(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field)?.trim_matches([':', '\t', ' ', 'k', 'B']).parse().ok())
}

/// Killed when it is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Its output goes to a new file at `log`.
    pub fn start(command: &mut Command, log: &Path) -> Process {
        let file = File::create(log).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Process {
            child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")),
            log: log.to_owned(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        assert!(eventually(|| self.log().contains(text)), "the log never says {text:?}");
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: it takes two integers. The child is not reaped yet, so the id is still its own.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn await_end(&mut self) -> ExitStatus {
        assert!(eventually(|| self.has_ended()), "the process does not end");
        self.child.wait().unwrap()
    }

    /// Stops it cleanly, and gives its log.
    #[track_caller]
    pub fn stop(mut self) -> String {
        // Wine turns SIGINT into Ctrl-C.
        self.signal(if under_wine() { libc::SIGINT } else { libc::SIGTERM });
        assert!(self.await_end().success());
        self.log()
    }

    /// With SIGKILL.
    pub fn kill(self) {}

    fn proc(&self, name: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/{name}", self.pid()))
    }

    pub fn rss_kib(&self) -> u64 {
        status_kib(self.pid(), "VmRSS").unwrap()
    }

    pub fn peak_rss_kib(&self) -> u64 {
        status_kib(self.pid(), "VmHWM").unwrap()
    }

    /// User and system time of all its threads, past ones included.
    pub fn cpu_time(&self) -> Duration {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both calls write only to the variables that they are given.
        let failed = unsafe {
            libc::clock_getcpuclockid(self.pid() as i32, &mut clock) != 0 || libc::clock_gettime(clock, &mut time) != 0
        };
        assert!(!failed, "cannot read the process's CPU time");
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    pub fn open_files(&self) -> Vec<String> {
        let links =
            fs::read_dir(self.proc("fd")).unwrap().flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
        links.map(|target| target.display().to_string()).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- {}\n{:.20000}", self.log.display(), self.log());
        }
    }
}
