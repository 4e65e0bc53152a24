//! Running Java programs with the libraries that `cargo xtask` installs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;

/// What `cargo xtask` has put in the variable `EDGEBUS_name`.
pub fn installed(name: &str) -> String {
    std::env::var(format!("EDGEBUS_{name}")).expect("run this through `cargo xtask test --interop`")
}

/// Compiles `source`, a path in `tests/`, into `folder`.
pub fn compile(source: &str, classpath: &str, folder: &Path) {
    let mut javac = Command::new("javac");
    // Some jars name others in their manifests that they do not need.
    javac.args(["-Xlint:all,-path", "-Werror", "-proc:none", "-cp", classpath, "-d"]).arg(folder);
    assert!(javac.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(source)).status().unwrap().success());
}

/// A small JVM that starts fast. It runs in `folder`, which is on its class path.
pub fn java(program: &str, classpath: &str, folder: &Path) -> Command {
    let mut java = Command::new(program);
    java.args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"])
        .args(["-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=.", "-Dfile.encoding=UTF-8"])
        .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", &format!(".:{classpath}")])
        .env("LC_ALL", "C.UTF-8")
        .current_dir(folder);
    java
}

/// A program that answers each line with lines, up to an empty one. Ended when it is dropped.
pub struct Dialogue {
    child: Child,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    log: PathBuf,
}

impl Dialogue {
    pub fn start(command: &mut Command, log: PathBuf) -> Dialogue {
        let errors = File::create(&log).unwrap();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        let pipes = Mutex::new((child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap())));
        Dialogue { child, pipes, log }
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
        panic!("the program ends at `{command}`:\n{}", fs::read_to_string(&self.log).unwrap());
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
