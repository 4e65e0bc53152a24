//! Finding the config file, and reading it or a file that it refers to.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

const BYTES_MAX: u64 = 1 << 20;

/// UTF-8, unless a byte order mark says otherwise.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if fs::File::open(path)?.take(BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 > BYTES_MAX {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The config file's full path. It is not read, so that a collector can be stopped whatever is in it.
pub fn locate(given: Option<&Path>) -> Result<PathBuf> {
    let path = given.map_or_else(find, |path| Ok(path.to_owned()))?;
    resolve_folder(&path).with_context(|| format!("cannot read the config file {}", path.display()))
}

fn find() -> Result<PathBuf> {
    let installed = env::current_exe().ok().and_then(|program| Some(program.parent()?.parent()?.join("conf")));
    // The launchers set it, so that a script gets its own installation from any working folder.
    let folders: Vec<_> = match env::var_os("EDGEBUS_HOME") {
        Some(home) => vec![Path::new(&home).join("conf")],
        None => [PathBuf::new(), PathBuf::from("conf")].into_iter().chain(installed).collect(),
    };
    let first = |names: &[&str]| {
        folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|path| path.is_file())
    };
    first(&["edgebus.toml", "logBus.conf"]).with_context(|| match first(&["logBus.conf.txt", "logBus.conf.Template"]) {
        Some(path) => format!("there is no logBus.conf; save {} under that name, and fill it in", path.display()),
        None => "there is no edgebus.toml or logBus.conf here or in conf/; name one with --config FILE".to_owned(),
    })
}

/// One spelling of the file's folder, however it was reached.
pub fn resolve_folder(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.parent(), path.file_name()) {
        // On Windows `absolute` has done that, and `canonicalize` would add a prefix.
        (Some(folder), Some(name)) if cfg!(unix) => Ok(folder.canonicalize()?.join(name)),
        _ => Ok(path),
    }
}
