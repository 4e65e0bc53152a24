//! Unix: signals, running in the background, and the socket of the control channel.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use signal_hook::consts::{SIGHUP, SIGINT, SIGIO, SIGTERM};

use super::Signal;

pub fn on_signals(mut handle: impl FnMut(Signal) + Send + 'static) -> io::Result<()> {
    // SIGIO comes if a file is opened just while `has_writer` asks about it, and would end the process.
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP, SIGIO])?;
    let listen = move || {
        for signal in signals.forever().filter(|&signal| signal != SIGIO) {
            handle(if signal == SIGHUP { Signal::Reload } else { Signal::Stop });
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop)
}

/// This very build, even after an update has replaced its file.
pub fn own_program() -> io::Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() { Ok(link.to_owned()) } else { std::env::current_exe() }
}

/// Makes the child outlive the terminal.
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: `setsid` may be called between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// A socket's path may have only about 100 bytes, so a longer one goes through the open folder.
fn with_socket<T>(folder: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (path, open) = (folder.join("control"), File::open(folder)?);
    match SocketAddr::from_pathname(&path) {
        Ok(_) => work(&path),
        Err(_) => work(Path::new(&format!("/proc/self/fd/{}/control", open.as_raw_fd()))),
    }
}

pub struct Listener(UnixListener);

impl Listener {
    /// The folder is private, and that is what keeps others out.
    pub fn bind(folder: &Path) -> io::Result<Listener> {
        with_socket(folder, |path| {
            // The last collector's, if any. Binding says if it is in the way.
            let _ = fs::remove_file(path);
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| Listener(listener))
        })
    }

    pub fn accept(&mut self) -> io::Result<UnixStream> {
        Ok(self.0.accept()?.0)
    }
}

pub fn connect(folder: &Path) -> io::Result<UnixStream> {
    with_socket(folder, |path| UnixStream::connect(path))
}
