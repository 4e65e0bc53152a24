//! `plugin inspect` and `plugin list`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::Subject;
use super::rig::Rig;
use crate::commands::Paths;
use crate::config::{App, Component};
use crate::output::{Findings, say, size};
use crate::plugins::{Outline, StartError, built_in_names};

/// The imports that give a plugin something, by the start of their names.
const ACCESS: [(&[&str], &str); 9] = [
    (&["http", "parts"], "HTTP, to the addresses that its config names or allows"),
    (&["tcp"], "TCP, to the addresses that its config names or allows, and at its `listen`"),
    (&["credentials"], "AWS credentials, if its config asks for them"),
    (&["bodies", "objects"], "room on disk for a batch, within the quota"),
    (&["intake"], "the buffer, to add records"),
    (&["pipeline", "wasi:cli/stdout", "wasi:cli/stderr"], "the log"),
    (&["pipeline"], "the APPID and the machine's name"),
    (&["clock", "system", "wasi:clocks"], "the time"),
    (&["system", "wasi:random"], "random numbers"),
];
const REFUSED: [(&[&str], &str); 3] = [
    (&["wasi:filesystem"], "files"),
    (&["wasi:sockets", "wasi:http"], "sockets"),
    (&["wasi:cli/environment"], "environment"),
];

pub fn inspect(subject: &Subject, paths: &Paths) -> Result<()> {
    let (component, mut findings) = (subject.component()?, Findings::default());
    // The contract has no schema. Refusing an unknown key, serde names the known ones.
    let rig = Rig::new(&component, &["'?'=0".to_owned()])?;
    let mut show = |label: &str, text: &str| findings.add(label, Ok(text.to_owned()));
    let Outline { kind, version, imports, bytes, sha256 } = &rig.outline;
    show("plugin", &format!("{component}, {}", size(*bytes)));
    show("kind", kind);
    show("contract", &format!("edgebus:plugin@{version}"));
    show("sha256", sha256);
    let is_asked =
        |(names, _): &&(&[&str], &str)| imports.iter().any(|import| names.iter().any(|name| import.starts_with(name)));
    ACCESS.iter().filter(is_asked).for_each(|(_, text)| show("access", text));
    let refused: Vec<_> = REFUSED.iter().filter(is_asked).map(|(_, text)| *text).collect();
    if !refused.is_empty() {
        show("refused", &format!("{}: it imports these from WASI, and gets none", refused.join(", ")));
    }
    let settings = match rig.start(&mut paths.runtime()?) {
        Err(StartError::Other(reason)) => bail!("{reason}"),
        Err(StartError::Settings { message, .. }) => known_keys(&message),
        Ok(()) => None,
    };
    show("settings", settings.as_deref().unwrap_or("the plugin does not list them"));
    Ok(())
}

fn known_keys(message: &str) -> Option<String> {
    match message.strip_prefix("unknown field `?`, ")? {
        "there are no fields" => Some("none".to_owned()),
        expected => Some(expected.split('`').skip(1).step_by(2).collect::<Vec<_>>().join(", ")),
    }
}

pub fn list(paths: &Paths) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let mut show = |component: &Component, users: &str| match Outline::of(component) {
        Ok(Outline { kind, version, .. }) => say(format_args!("{kind:9} {version:7} {component}{users}")),
        Err(error) => findings.problem(format_args!("{error:#}")),
    };
    built_in_names().for_each(|name| show(&Component::BuiltIn(name), ""));
    if paths.config.is_some() || paths.config_path().is_ok() {
        let apps = paths.config()?.apps;
        for file in apps.iter().flat_map(files).collect::<BTreeSet<_>>() {
            let users: Vec<_> =
                apps.iter().filter(|app| files(app).any(|own| own == file)).map(|app| &*app.id).collect();
            show(file, &format!(", in APPID {}", users.join(", ")));
        }
    }
    Ok(findings.exit_code())
}

fn files(app: &App) -> impl Iterator<Item = &Component> {
    app.plugins().map(|plugin| &plugin.component).filter(|component| matches!(component, Component::File(_)))
}
