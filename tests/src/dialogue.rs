//! A program that takes one command a line, and ends each answer with an empty line.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use tempfile::TempDir;

/// Killed when it is dropped, with all that it has started.
pub struct Dialogue {
    child: Child,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    folder: TempDir,
}

impl Dialogue {
    /// It runs in `folder`.
    pub fn start(command: &mut Command, folder: TempDir) -> Dialogue {
        let log = File::create(folder.path().join("log")).unwrap();
        command.current_dir(folder.path()).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let pipes = Mutex::new((child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap())));
        Dialogue { child, pipes, folder }
    }

    pub fn ask(&self, command: &str) -> Vec<String> {
        let (input, output) = &mut *self.pipes.lock().unwrap();
        // If the program has ended, the read below says why.
        let _ = writeln!(input, "{command}");
        let mut lines = Vec::new();
        for line in output.lines() {
            match line.unwrap() {
                line if line.is_empty() => return lines,
                line => lines.push(line),
            }
        }
        panic!("the program ends at `{command}`:\n{}", fs::read_to_string(self.folder.path().join("log")).unwrap());
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        // SAFETY: it takes two integers. The child is not reaped yet, so the group is still its own.
        unsafe { libc::killpg(self.child.id() as i32, libc::SIGKILL) };
        let _ = self.child.wait();
    }
}

/// What `cargo xtask test --interop` has installed.
pub fn installed(variable: &str) -> String {
    std::env::var(variable).expect("run this through `cargo xtask test --interop`")
}
