//! A real HDFS with WebHDFS, in one JVM: `tests/lake/MiniHdfs.java`.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::dialogue::{Dialogue, installed};

/// Ended when it is dropped.
pub struct Hdfs {
    program: Dialogue,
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
        let jars = installed("EDGEBUS_HADOOP_CLASSPATH");
        let (folder, source) =
            (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("lake/MiniHdfs.java"));
        let mut javac = Command::new("javac");
        javac.args(["-Xlint:all", "-Werror", "-proc:none", "-cp", &jars, "-d"]).arg(folder.path()).arg(source);
        assert!(javac.status().unwrap().success());
        let mut java = Command::new("java");
        java.args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"])
            .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=.", "-Dfile.encoding=UTF-8"])
            .args(["-cp", &format!(".:{jars}"), "MiniHdfs", "data", &count.to_string()]);
        let mut hdfs = Hdfs { program: Dialogue::start(&mut java, folder), namenodes: Vec::new() };
        for line in hdfs.ask("ports") {
            let (rpc, http) = line.split_once(' ').unwrap();
            hdfs.namenodes.push(Ports { rpc: rpc.parse().unwrap(), http: http.parse().unwrap() });
        }
        hdfs
    }

    /// For the `hdfs` sink. `path` starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("webhdfs://127.0.0.1:{}{path}", self.namenodes[0].http)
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
        self.program.ask(command)
    }
}
