//! Installing the stores and query engines that the lake sinks are tested against.

use anyhow::Result;

use crate::maven;

const HADOOP: [&str; 6] = [
    "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
    "org.apache.hadoop:hadoop-client-api:3.5.0",
    "org.apache.hadoop:hadoop-client-runtime:3.5.0",
    "org.junit.jupiter:junit-jupiter-api:5.13.3",
    "org.mockito:mockito-core:4.11.0",
    "org.slf4j:slf4j-simple:1.7.36",
];

/// Gives the variables through which the tests find them.
pub fn install() -> Result<Vec<(&'static str, String)>> {
    Ok(vec![("EDGEBUS_HADOOP_CLASSPATH", maven::classpath("hadoop", &HADOOP)?)])
}
