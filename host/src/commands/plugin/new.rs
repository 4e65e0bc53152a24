//! `plugin new`. The project gets the SDK's sources, so it needs nothing of edgebus from a registry.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::output::say;

static SDK_FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk_files.rs"));
static TEMPLATES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));
static MANIFEST: &str = include_str!("../../../../plugins/templates/project.toml");
/// Cargo keeps the versions that the SDK was tested with, and drops the other entries.
static LOCK: &str = include_str!("../../../../Cargo.lock");

#[derive(Args)]
pub struct New {
    /// The folder to make. Its last part names the plugin.
    name: PathBuf,
    #[arg(long, default_value = "parser", value_parser = ["parser", "enricher", "sink", "source"])]
    kind: String,
}

impl New {
    pub fn execute(self) -> Result<()> {
        let (folder, kind) = (&self.name, self.kind.as_str());
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_plain = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '_');
        ensure!(
            name.starts_with(|first: char| first.is_ascii_lowercase()) && name.chars().all(is_plain),
            "`{name}` cannot name a plugin; use a small letter followed by small letters, digits, - and _"
        );
        ensure!(
            !["edgebus-sdk", "edgebus-record", "serde", "serde-json"].contains(&&*name.replace('_', "-")),
            "`{name}` is a library that the plugin uses; pick another name"
        );
        ensure!(
            !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()),
            "{} exists already; pick another name",
            folder.display()
        );

        let manifest = MANIFEST.replace("NAME", &name);
        let own = TEMPLATES.iter().filter_map(|(path, text)| match path.strip_prefix(kind)?.strip_prefix('/')? {
            "lib.rs" => Some(("src/lib.rs", *text)),
            path => Some((path, *text)),
        });
        let project = own.chain([("Cargo.toml", &*manifest), ("Cargo.lock", LOCK), (".gitignore", "/target\n")]);
        let sdk = SDK_FILES.iter().map(|(path, text)| (folder.join("edgebus-sdk").join(path), *text));
        for (path, text) in project.map(|(path, text)| (folder.join(path), text)).chain(sdk) {
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&path, text))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }

        let settings = match kind {
            "sink" => " --set url=http://localhost/logs",
            "source" => " --set servers=HOST:PORT",
            _ => "",
        };
        say(format_args!("made the {kind} {name}; its code is in {}", folder.join("src").join("lib.rs").display()));
        say(format_args!("next: cd {}, then `cargo test` and `edgebus plugin test{settings}`", folder.display()));
        Ok(())
    }
}
