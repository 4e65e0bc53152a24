//! Databend, Spark, DuckDB or boto3, in `tests/lake/engine.py`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{ACCESS_KEY, KEYS, SECRET_KEY};
use crate::dialogue::{Dialogue, installed};

pub struct Engine(Dialogue);

impl Engine {
    /// `endpoint` is the URL of the store that it reads.
    pub fn start(name: &str, endpoint: &str) -> Engine {
        let (tools, folder) = (installed("EDGEBUS_LAKE_TOOLS"), TempDir::new().unwrap());
        let mut python = Command::new(format!("{tools}/bin/python"));
        python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("lake/engine.py")).args([name, endpoint]);
        // Nothing of the user's, such as a proxy or a profile, may lead it away from loopback.
        let kept = ["PATH", "JAVA_HOME", "EDGEBUS_SPARK_CLASSPATH"];
        python.env_clear().envs(std::env::vars().filter(|(name, _)| kept.contains(&name.as_str()))).envs(KEYS);
        python.env("HOME", folder.path()).env("PYSPARK_PYTHON", format!("{tools}/bin/python")).envs([
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("SPARK_LOCAL_IP", "127.0.0.1"),
            ("LC_ALL", "C.UTF-8"),
            ("TZ", "UTC"),
        ]);
        Engine(Dialogue::start(&mut python, folder))
    }

    /// Gives a list of rows, or the engine's error.
    pub fn try_run(&self, command: impl Into<Value>) -> Result<Value, String> {
        let row = |line: String| {
            if line.starts_with('!') { Err(line) } else { Ok(serde_json::from_str::<Value>(&line).unwrap()) }
        };
        self.0.ask(&command.into().to_string()).into_iter().map(row).collect()
    }

    #[track_caller]
    pub fn run(&self, command: impl Into<Value> + Clone) -> Value {
        match self.try_run(command.clone()) {
            Ok(rows) => rows,
            Err(error) => panic!("{}\n{error:.3000}", command.into()),
        }
    }
}

/// A script's statements, without comments and with the test's keys put in.
pub fn statements(script: &str) -> Vec<String> {
    let script = script.replace("<access key>", ACCESS_KEY).replace("<secret key>", SECRET_KEY);
    let code: String = script.split_inclusive('\n').filter(|line| !line.starts_with("--")).collect();
    code.split(";\n").map(|statement| statement.trim().to_owned()).filter(|statement| !statement.is_empty()).collect()
}
