//! `ddl`. The statements are the sink plugin's to write.

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::Paths;
use crate::output::{self, mask};
use crate::pipeline::Pipeline;
use crate::trial::Trial;

const RECORDS_SAMPLED: u64 = 10_000;

#[derive(Args)]
pub struct Ddl {
    /// The query engine
    #[arg(long, ignore_case = true, value_parser = ["hive", "spark", "databend", "duckdb", "trino"])]
    dialect: String,
    /// The APPID, if several write objects
    #[arg(long)]
    appid: Option<String>,
    /// The sink, if several write objects
    #[arg(long, value_name = "NAME")]
    sink: Option<String>,
    /// The table's name
    #[arg(long, default_value = "logs")]
    table: String,
}

impl Ddl {
    pub fn execute(self, paths: &Paths) -> Result<()> {
        let (config, data_dir, mut runtime) = (paths.config()?, paths.data_dir()?, paths.runtime()?);
        let mut scripts = Vec::new();
        for app in config.apps_named(self.appid.as_deref())? {
            let mut pipeline = Pipeline::load(&config, app, &mut runtime)?;
            pipeline
                .sinks
                .retain(|sink| self.sink.as_ref().map_or(sink.plugin.makes_objects, |name| *name == sink.name));
            if pipeline.sinks.is_empty() {
                continue;
            }
            let mut trial = Trial::new(pipeline)?;
            for source in trial.sources() {
                trial.sample(&source, &data_dir, RECORDS_SAMPLED)?;
            }
            for (name, instance) in trial.sinks() {
                let script = smol::block_on(instance.ddl(&self.dialect.to_lowercase(), &self.table)).transpose();
                scripts.extend(script.map_err(|reason| anyhow!("APPID {}, sink {name}: {reason}", app.id))?);
            }
        }
        ensure!(!scripts.is_empty(), "no such sink writes objects that a query engine reads, as `s3` and `hdfs` do");
        ensure!(scripts.len() == 1, "several sinks would get the same table; pick one with --appid and --sink");
        output::print(&(mask(scripts[0].trim_end()) + "\n"));
        Ok(())
    }
}
