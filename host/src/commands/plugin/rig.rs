//! One plugin in a made-up config, so that it gets the settings, sandbox and errors of a real one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use edgebus_core::chunk::Raw;
use edgebus_core::tail::{FileSource, Pattern};
use serde_json::Value;

use super::Subject;
use crate::commands::readable_file;
use crate::config::{App, Component, Config, PluginConfig};
use crate::pipeline::Pipeline;
use crate::plugins::{Outline, Runtime, SinkPlugin, SourcePlugin, StageKind, StartError, WasmStage};
use crate::trial;

/// An author who prints to find a fault wants to see more than a collector's log would take.
const MESSAGES_PER_MINUTE: u32 = 200;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub subject: Subject,
    /// Lines for a parser, or JSON objects for an enricher or sink [default: sample.txt]
    #[arg(long, value_name = "FILE")]
    sample: Option<PathBuf>,
    /// A key of the plugin's table in a config. The value is TOML, or else text.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

pub struct Rig {
    pub outline: Outline,
    pub app: App,
    config: Config,
}

impl Options {
    pub fn rig(&self) -> Result<Rig> {
        Rig::new(&self.subject.component()?, &self.settings)
    }

    /// The sample's records, cut as the pipeline's parser asks.
    pub fn readings(&self, pipeline: &Pipeline) -> Result<impl Iterator<Item = Raw> + use<>> {
        let path = self.sample.clone().unwrap_or_else(|| self.subject.file("sample.txt"));
        let file = readable_file(&path).context("name a sample with --sample FILE")?;
        let source = FileSource { patterns: vec![Pattern::exactly(&file)], ..pipeline.sources[0].clone() };
        // The tailer passes over the data folder, and nothing can be inside a file.
        Ok(trial::readings(source, &file.join("none")))
    }
}

impl Rig {
    pub fn new(component: &Component, settings: &[String]) -> Result<Rig> {
        let outline = Outline::of(component)?;
        let name = match component {
            Component::BuiltIn(name) => name.split('-').next().unwrap_or(name).to_owned(),
            Component::File(path) => path.display().to_string(),
        };
        let heading = match outline.kind {
            "parser" => "[app.test.parser]",
            "enricher" => "[[app.test.enricher]]",
            "sink" => "[app.test.sink.test]",
            _ => "[app.test.source.test]",
        };
        let mut text = format!("{heading}\nuse = {}\n", Value::from(name));
        for setting in settings {
            text += &toml_line(setting)?;
        }
        if !settings.iter().any(|setting| setting.starts_with("log_limit")) {
            text += &format!("log_limit = {MESSAGES_PER_MINUTE}\n");
        }
        // A config must have a source and a sink. This source is given its file later, and this sink is left out.
        if outline.kind != "source" {
            text += &format!("[app.test.source.sample]\npaths = {}\n", Value::from(anywhere().to_string_lossy()));
        }
        if outline.kind != "sink" {
            text += "[app.test.sink.none]\nuse = 'receiver'\n";
        }
        let config = Config::made_up(text)?;
        let mut app = config.apps[0].clone();
        app.sinks.retain(|sink| sink.name == "test");
        Ok(Rig { outline, app, config })
    }

    pub fn pipeline(&self, runtime: &mut Runtime) -> Result<Pipeline> {
        Pipeline::load(&self.config, &self.app, runtime)
    }

    /// For a parser or enricher.
    pub fn stage(&self, runtime: &mut Runtime) -> Result<WasmStage, StartError> {
        let (kind, plugin): (_, &PluginConfig) = self
            .app
            .enrichers
            .first()
            .map_or((StageKind::Parser, &self.app.parser), |own| (StageKind::Enricher(1), own));
        WasmStage::load(runtime, &self.app.id, kind, plugin)
    }

    /// Compiles and configures the plugin alone.
    pub fn start(&self, runtime: &mut Runtime) -> Result<(), StartError> {
        match (self.app.sinks.first(), self.app.network_sources.first()) {
            (Some(sink), _) => SinkPlugin::load(runtime, &self.app.id, sink).map(drop),
            (_, Some(source)) => SourcePlugin::load(runtime, &self.app.id, source).map(drop),
            _ => self.stage(runtime).map(drop),
        }
    }
}

fn anywhere() -> &'static Path {
    Path::new(if cfg!(windows) { r"C:\sample" } else { "/sample" })
}

fn toml_line(setting: &str) -> Result<String> {
    let (key, value) = setting.split_once('=').context("write each --set like KEY=VALUE")?;
    ensure!(!key.contains('\n'), "write each --set like KEY=VALUE");
    Ok(match toml::de::DeValue::parse(value) {
        Ok(_) => format!("{key} = {value}\n"),
        Err(_) => format!("{key} = {}\n", Value::from(value)),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_toml_or_else_text() {
        let cases = [
            ("n=3", "n = 3\n"),
            ("a=['x']", "a = ['x']\n"),
            ("u=h:1/?a=\"", "u = \"h:1/?a=\\\"\"\n"),
            ("e=", "e = \"\"\n"),
        ];
        for (setting, line) in cases {
            assert_eq!(super::toml_line(setting).unwrap(), line);
        }
    }
}
