//! `server`. What to ask a destination is its sink plugin's to know.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;

use super::Paths;
use crate::config::{Config, SinkConfig};
use crate::logging;
use crate::net::{Address, Route};
use crate::output::{Findings, say};
use crate::plugins::{SinkPlugin, SourcePlugin, StartError};

#[derive(Args)]
pub struct Server {
    /// The receiver's address [default: each sink of the config, with its APPID]
    #[arg(long)]
    url: Option<String>,
    /// Also test that the receiver knows this APPID
    #[arg(long)]
    appid: Option<String>,
}

impl Server {
    pub fn execute(self, paths: &Paths) -> Result<ExitCode> {
        let (mut runtime, mut findings) = (paths.runtime()?, Findings::default());
        let config = self.url.is_none().then(|| paths.config()).transpose()?;
        for app in config.iter().flat_map(|config| config.apps_named(self.appid.as_deref()).unwrap_or_default()) {
            for source in &app.network_sources {
                say(format_args!("source {} of APPID {}", source.source.name, app.id));
                show(
                    SourcePlugin::load(&mut runtime, &app.id, source).and_then(|plugin| smol::block_on(plugin.check())),
                    &mut findings,
                );
            }
        }
        for (appid, sink) in self.sinks(paths, config)? {
            let address =
                sink.route.granted.as_ref().map(|address| format!(" at {}", address.url())).unwrap_or_default();
            let about = if appid.is_empty() { String::new() } else { format!(", APPID {appid}") };
            say(format_args!("sink {}{address}{about}", sink.name));
            show(
                SinkPlugin::load(&mut runtime, &appid, &sink).and_then(|plugin| smol::block_on(plugin.check())),
                &mut findings,
            );
        }
        Ok(findings.exit_code())
    }

    /// Each with its APPID, which may be empty.
    fn sinks(&self, paths: &Paths, config: Option<Config>) -> Result<Vec<(String, SinkConfig)>> {
        if let Some(config) = config {
            // An APPID that is not configured is tested at the first one's sinks.
            let apps = config.apps_named(self.appid.as_deref()).unwrap_or_else(|_| vec![&config.apps[0]]);
            let sinks = apps.into_iter().flat_map(|app| app.sinks.iter().map(move |sink| (app, sink)));
            return Ok(sinks
                .map(|(app, sink)| (self.appid.clone().unwrap_or_else(|| app.id.clone()), sink.clone()))
                .collect());
        }
        let url = self.url.as_deref().unwrap_or_default();
        let address = Address::parse(url)
            .map_err(|why| anyhow!("not a usable URL: {why}; write it like https://host:port/logbus"))?;
        address.hide_secrets();
        let mut sink = SinkConfig::receiver(address.clone());
        // The config may say which proxy and CA lead there.
        let config = logging::silently(|| paths.config()).ok();
        let mut routes =
            config.iter().flat_map(|config| &config.apps).flat_map(|app| &app.sinks).map(|sink| &sink.route);
        if let Some(route) =
            routes.find(|route| route.granted.as_ref().is_some_and(|granted| granted.is_same_origin(&address)))
        {
            sink.route = Route { granted: Some(address), ..route.clone() };
        }
        Ok(vec![(self.appid.clone().unwrap_or_default(), sink)])
    }
}

fn show(found: Result<Vec<Result<String, String>>, StartError>, findings: &mut Findings) {
    let found = found.unwrap_or_else(|error| vec![Err(error.to_string())]);
    if found.is_empty() {
        say("  its plugin has no test");
    }
    for finding in found {
        finding.map_or_else(|text| findings.problem(format_args!("  {text}")), |text| say(format_args!("  {text}")));
    }
}
