//! `service install` and `service uninstall`.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};

use super::background::{ping, stop};
use super::{FromOption, Paths};
use crate::collector::cutover;
use crate::output::say;
use crate::service::{self, Definition};

#[derive(Subcommand)]
pub enum Service {
    /// Start it now and at each boot, and again after a crash
    Install {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        from: FromOption,
        /// The account to run as, with systemd [default: the data folder's owner, or root]
        #[arg(long)]
        user: Option<String>,
        /// Print the unit or the command line, and install nothing
        #[arg(long)]
        print: bool,
    },
    /// Stop and remove the service; the data folder stays
    Uninstall(Name),
}

#[derive(Args)]
pub struct Name {
    /// The service's name, for more than one on a machine
    #[arg(long, default_value = "edgebus", value_parser = plain_name)]
    name: String,
}

fn plain_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
    is_plain.then(|| name.to_owned()).ok_or("use a letter, then letters, digits, - and _")
}

impl Service {
    pub fn execute(self, paths: &Paths) -> Result<()> {
        let (Name { name }, from, user, print) = match self {
            Service::Install { name, from, user, print } => (name, from, user, print),
            Service::Uninstall(Name { name }) => {
                service::uninstall(&name)?;
                say(format_args!("the service {name} is removed"));
                return Ok(());
            }
        };
        let (data_dir, config) = (paths.data_dir()?, paths.config_path()?);
        let arguments = [vec!["run".into(), format!("--service={name}").into()], paths.arguments(from)?].concat();
        let definition = Definition { name, program: std::env::current_exe()?, arguments, user, config, data_dir };
        if print {
            crate::output::print(&service::describe(&definition)?);
            return Ok(());
        }
        let Definition { name, data_dir, .. } = &definition;
        cutover::insist(&paths.load_pipelines()?.0, data_dir, from.from.is_some())?;
        if let Some(other) = service::installed(data_dir).filter(|other| other != name) {
            bail!("the service {other} has this data folder already; uninstall it first");
        }
        service::install(&definition)?;
        if ping(data_dir)?.is_some() {
            stop(paths, false)?;
        }
        service::start(name)?;
        say(format_args!("the service {name} is installed and running"));
        Ok(())
    }
}
