//! From an APPID's config to its plugins. Each is started once, so that a mistake in its settings
//! shows before anything is read.

use std::sync::Arc;

use anyhow::Result;
use edgebus_core::intake::Stage;
use edgebus_core::tail::FileSource;

use crate::config::{App, Config, PluginConfig, SourceConfig};
use crate::plugins::{Runtime, SinkPlugin, SourcePlugin, StageKind, StartError, WasmStage};

pub struct Pipeline {
    pub app: App,
    /// How many the config has.
    pub(super) apps: usize,
    pub sources: Vec<FileSource>,
    pub network_sources: Vec<Arc<SourcePlugin>>,
    pub stages: Vec<Box<dyn Stage>>,
    pub sinks: Vec<Sink>,
}

pub struct Sink {
    pub name: String,
    pub plugin: SinkPlugin,
    pub parallel: usize,
    pub is_limited: bool,
}

impl Pipeline {
    pub fn load(config: &Config, app: &App, runtime: &mut Runtime) -> Result<Pipeline> {
        let (sources, stages) = load_stages(config, app, runtime)?;
        let mut sinks = Vec::new();
        for sink in &app.sinks {
            let plugin =
                SinkPlugin::load(runtime, &app.id, sink).map_err(|error| locate(config, &sink.plugin, error))?;
            sinks.push(Sink {
                name: sink.name.clone(),
                plugin,
                parallel: sink.parallel,
                is_limited: !sink.route.limits.is_empty(),
            });
        }
        let mut network_sources = Vec::new();
        for source in &app.network_sources {
            let plugin =
                SourcePlugin::load(runtime, &app.id, source).map_err(|error| locate(config, &source.plugin, error))?;
            network_sources.push(Arc::new(plugin));
        }
        Ok(Pipeline { app: app.clone(), apps: config.apps.len(), sources, network_sources, stages, sinks })
    }
}

type Stages = Vec<Box<dyn Stage>>;

/// Also gives the sources, each framed as its parser asks.
pub fn load_stages(config: &Config, app: &App, runtime: &mut Runtime) -> Result<(Vec<FileSource>, Stages)> {
    let network_names = app.network_sources.iter().map(|config| config.source.name.clone());
    let names = |wanted: fn(&&SourceConfig) -> bool| -> Vec<_> {
        app.sources.iter().filter(wanted).map(|source| source.files.name.clone()).chain(network_names.clone()).collect()
    };
    let mut plan = vec![(StageKind::Parser, &app.parser, names(|source| source.routing.is_none()))];
    plan.extend(
        app.network_sources
            .first()
            .map(|config| (StageKind::Context, &config.context, network_names.clone().collect())),
    );
    for source in &app.sources {
        let stages = source
            .routing
            .iter()
            .flat_map(|routing| [(StageKind::Parser, &routing.parser), (StageKind::Route, &routing.router)]);
        plan.extend(stages.map(|(kind, plugin)| (kind, plugin, vec![source.files.name.clone()])));
    }
    plan.extend(
        app.enrichers.iter().zip(1..).map(|(plugin, number)| (StageKind::Enricher(number), plugin, names(|_| true))),
    );

    let (mut sources, mut stages) = (app.file_sources(), Stages::new());
    for (kind, plugin, names) in plan.into_iter().filter(|(.., names)| !names.is_empty()) {
        let mut stage =
            WasmStage::load(runtime, &app.id, kind, plugin).map_err(|error| locate(config, plugin, error))?;
        for source in
            sources.iter_mut().filter(|source| matches!(kind, StageKind::Parser) && names.contains(&source.name))
        {
            source.text.quoted_separator.clone_from(&stage.quoted_separator);
        }
        stage.sources = names;
        stages.push(Box::new(stage));
    }
    Ok((sources, stages))
}

fn locate(config: &Config, plugin: &PluginConfig, error: StartError) -> anyhow::Error {
    match error {
        StartError::Settings { key, message } => config.plugin_error(plugin, &key, &message).into(),
        StartError::Other(message) => config.plugin_error(plugin, "", &message).into(),
    }
}
