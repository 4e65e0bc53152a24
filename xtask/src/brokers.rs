//! Installing the Kafka brokers, Flume and their clients that the tests and the benchmark run.

use anyhow::Result;
use edgebus_plugin_build::{cache_dir, conda_create};

use crate::interop::require;
use crate::maven::classpath;

const LOGGER: &str = "org.slf4j:slf4j-simple:1.7.36";
const KAFKA: [&str; 2] = ["org.apache.kafka:kafka_2.13:4.4.0", LOGGER];
const OLD_KAFKA: [&str; 1] = ["org.apache.kafka:kafka_2.11:0.10.1.1"];
const FLUME: [&str; 2] = ["org.apache.flume:flume-ng-node:1.11.0", LOGGER];
const APPENDER: [&str; 2] = ["org.apache.flume.flume-ng-clients:flume-ng-log4jappender:1.11.0", "log4j:log4j:1.2.17"];

/// Gives the variables through which the tests find them.
pub fn install() -> Result<Vec<(&'static str, String)>> {
    require("kcat", &["kcat"])?;
    // The old broker runs on nothing newer.
    let jdk = cache_dir().join("openjdk-8");
    if !jdk.join("bin/java").exists() {
        anyhow::ensure!(conda_create(&jdk, &["openjdk=8"]), "cannot get JDK 8 from conda-forge; install micromamba");
    }
    Ok(vec![
        ("EDGEBUS_KAFKA_CLASSPATH", classpath("kafka", &KAFKA)?),
        ("EDGEBUS_OLD_KAFKA_CLASSPATH", classpath("old-kafka", &OLD_KAFKA)?),
        ("EDGEBUS_FLUME_CLASSPATH", classpath("flume", &FLUME)?),
        ("EDGEBUS_APPENDER_CLASSPATH", classpath("log4j-appender", &APPENDER)?),
        ("EDGEBUS_JAVA_8", jdk.join("bin/java").display().to_string()),
    ])
}
