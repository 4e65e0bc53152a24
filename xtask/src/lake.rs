//! Installing the stores and query engines that the lake sinks are tested against.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use edgebus_plugin_build::{cache_dir, conda_create};

use crate::interop::download;
use crate::maven;

/// Databend's current builds need a newer Python than Debian 12 has.
const CONDA: [&str; 3] = ["minio-server=2025.01.20.14.49.07", "python=3.12", "pip"];
const PYTHON: [&str; 5] = ["databend==1.2.895", "duckdb==2.0.1", "pyspark==4.3.0", "pyarrow==27.0.0", "boto3==1.45.11"];
const HADOOP: [&str; 6] = [
    "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
    "org.apache.hadoop:hadoop-client-api:3.5.0",
    "org.apache.hadoop:hadoop-client-runtime:3.5.0",
    "org.junit.jupiter:junit-jupiter-api:5.13.3",
    "org.mockito:mockito-core:4.11.0",
    "org.slf4j:slf4j-simple:1.7.36",
];
/// What Spark lacks for Hive's JSON tables and for `s3a://`. Hadoop's own choice, AWS's whole SDK in
/// one jar, is twenty times the size of these parts.
const SPARK: [&str; 8] = [
    "org.apache.hive.hcatalog:hive-hcatalog-core:2.3.10!",
    "org.codehaus.jackson:jackson-mapper-asl:1.9.13",
    "org.apache.hadoop:hadoop-aws:3.5.0!",
    "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1!",
    "software.amazon.awssdk:s3-transfer-manager:2.35.4",
    "software.amazon.awssdk:apache-client:2.35.4",
    "software.amazon.awssdk:netty-nio-client:2.35.4!",
    "software.amazon.awssdk:sts:2.35.4",
];

/// Gives the variables through which the tests find them.
pub fn install() -> Result<Vec<(&'static str, String)>> {
    Ok(vec![
        ("EDGEBUS_LAKE_TOOLS", tools()?),
        ("EDGEBUS_HADOOP_CLASSPATH", maven::classpath("hadoop", &HADOOP)?),
        ("EDGEBUS_SPARK_CLASSPATH", maven::classpath("spark", &SPARK)?),
    ])
}

/// Gives a prefix with `bin/minio` and `bin/python`.
fn tools() -> Result<String> {
    let prefix = cache_dir().join("lake-tools");
    let (installed, wanted) = (prefix.join("installed.txt"), [CONDA.as_slice(), &PYTHON].concat().join("\n"));
    if !fs::read_to_string(&installed).is_ok_and(|installed| installed == wanted) {
        ensure!(conda_create(&prefix, &CONDA), "cannot get MinIO from conda-forge; install micromamba");
        download(Command::new(prefix.join("bin/python")).args(["-m", "pip", "install", "--quiet"]).args(PYTHON))?;
        fs::write(installed, wanted)?;
    }
    Ok(prefix.display().to_string())
}
