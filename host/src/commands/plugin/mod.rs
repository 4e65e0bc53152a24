//! `plugin`: the commands for a plugin's author.

mod bench;
mod check;
mod inspect;
mod new;
mod rig;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use edgebus_plugin_build::{Toolchain, build_project};

use super::Paths;
use crate::config::Component;
use crate::output::say;
use crate::plugins::{built_in_names, precompile};

#[derive(Subcommand)]
pub enum Plugin {
    /// Write a working Rust project, with a copy of the SDK
    New(new::New),
    /// Build a Rust project into a component, and print its path
    Build {
        #[arg(default_value = ".")]
        project: PathBuf,
    },
    /// Run a plugin over a sample file, and compare the output with what is expected
    Test(check::Test),
    /// Measure a plugin's speed and memory on a sample file
    Bench(rig::Options),
    /// Show a plugin's kind, contract version, settings and the access that it asks for
    Inspect(Subject),
    /// List the built-in plugins, and the files that the config names
    List,
    /// Compile plugins ahead, for the folder `precompiled` beside an installed program
    Precompile {
        /// .wasm files, built-ins' names or projects' folders [default: every built-in]
        plugins: Vec<PathBuf>,
        #[arg(long, value_name = "DIR", default_value = "precompiled")]
        out: PathBuf,
        /// For Windows, even if this is Linux
        #[arg(long)]
        windows: bool,
    },
}

#[derive(Args)]
pub struct Subject {
    /// A .wasm file, a built-in's name, or a project's folder, which is built first
    #[arg(default_value = ".")]
    plugin: PathBuf,
}

impl Plugin {
    pub fn execute(self, paths: &Paths) -> Result<ExitCode> {
        match self {
            Plugin::New(new) => new.execute()?,
            Plugin::Build { project } => build(&project)?.iter().for_each(|path| say(path.display())),
            Plugin::Test(test) => return test.execute(paths),
            Plugin::Bench(options) => bench::bench(&options)?,
            Plugin::Inspect(subject) => inspect::inspect(&subject, paths)?,
            Plugin::Precompile { plugins, out, windows } => {
                let all = built_in_names().filter(|_| plugins.is_empty()).map(|name| Ok(Component::BuiltIn(name)));
                for component in all.chain(plugins.iter().cloned().map(|plugin| Subject { plugin }.component())) {
                    let component = component?;
                    precompile(&component, windows || cfg!(windows), &out).with_context(|| component.to_string())?;
                }
            }
            Plugin::List => return inspect::list(paths),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn build(project: &Path) -> Result<Vec<PathBuf>> {
    build_project(&Toolchain::find()?, project)
}

impl Subject {
    fn component(&self) -> Result<Component> {
        let path = &self.plugin;
        match built_in_names().find(|name| path.as_os_str() == *name) {
            Some(name) if !path.join("Cargo.toml").exists() => Ok(Component::BuiltIn(name)),
            _ if path.is_dir() => match &build(path)?[..] {
                [only] => Ok(Component::File(only.clone())),
                several => bail!("the project has {} plugins; name one's .wasm file", several.len()),
            },
            _ if path.extension().is_none() && !path.exists() => {
                let names = Vec::from_iter(built_in_names()).join(", ");
                bail!("{} is no file, project or built-in; the built-ins are {names}", path.display())
            }
            _ => Ok(Component::File(std::path::absolute(path)?)),
        }
    }

    /// A file in the project's folder, or else in the working folder.
    fn file(&self, name: &str) -> PathBuf {
        if self.plugin.is_dir() { self.plugin.join(name) } else { name.into() }
    }
}
