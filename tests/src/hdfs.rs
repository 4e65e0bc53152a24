//! A real HDFS with WebHDFS, in one JVM: `tests/lake/MiniHdfs.java`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

/// Ended when it is dropped.
pub struct Hdfs {
    child: Child,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    folder: TempDir,
    pub namenodes: Vec<Ports>,
}

#[derive(Clone, Copy)]
pub struct Ports {
    pub rpc: u16,
    pub http: u16,
}

impl Hdfs {
    pub fn start() -> Hdfs {
        Hdfs::with_namenodes(1)
    }

    /// With two, the first is active and the second stands by.
    pub fn with_namenodes(count: usize) -> Hdfs {
        let jars = std::env::var("EDGEBUS_HADOOP_CLASSPATH").expect("run this through `cargo xtask test --interop`");
        let (folder, source) =
            (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("lake/MiniHdfs.java"));
        let mut javac = Command::new("javac");
        javac.args(["-Xlint:all", "-Werror", "-proc:none", "-cp", &jars, "-d"]).arg(folder.path()).arg(source);
        assert!(javac.status().unwrap().success());
        let mut child = Command::new("java")
            .args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"])
            .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=.", "-Dfile.encoding=UTF-8"])
            .args(["-cp", &format!(".:{jars}"), "MiniHdfs", "data", &count.to_string()])
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let pipes = Mutex::new((child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap())));
        let mut hdfs = Hdfs { child, pipes, folder, namenodes: Vec::new() };
        for line in hdfs.ask("ports") {
            let (rpc, http) = line.split_once(' ').unwrap();
            hdfs.namenodes.push(Ports { rpc: rpc.parse().unwrap(), http: http.parse().unwrap() });
        }
        hdfs
    }

    /// For the `hdfs` sink. `path` starts with a slash.
    pub fn url(&self, path: &str) -> String {
        let namenodes: Vec<_> = self.namenodes.iter().map(|ports| format!("127.0.0.1:{}", ports.http)).collect();
        format!("webhdfs://{}{path}", namenodes.join(","))
    }

    /// The paths of all files below `folder`, hidden ones too.
    pub fn files(&self, folder: &str) -> Vec<String> {
        self.ask(&format!("list {folder}"))
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.ask(&format!("bytes {path}"))[0][1..]).unwrap()
    }

    /// The keys and values in all finished SequenceFiles below `folder`, as Hadoop's own reader gives them.
    pub fn records(&self, folder: &str) -> Vec<(i64, Vec<u8>)> {
        let finished = self.files(folder).into_iter().filter(|path| !path.contains("/."));
        let lines = finished.flat_map(|path| self.ask(&format!("records {path}")));
        let record = |line: String| {
            let (key, value) = line.split_once(' ').unwrap();
            (key.parse().unwrap(), BASE64_STANDARD.decode(value).unwrap())
        };
        lines.map(record).collect()
    }

    /// Gives the lines that answer one of the program's commands.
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
        panic!("HDFS ends at `{command}`:\n{}", fs::read_to_string(self.folder.path().join("log")).unwrap());
    }
}

impl Drop for Hdfs {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
