//! The folder that users unpack.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{build, root, target_dir};

pub fn lay_out(target: Option<&str>) -> Result<PathBuf> {
    let (binary, folder) = (build::binary(target)?, target_dir().join("dist").join(target.unwrap_or("edgebus")));
    let script = if binary.extension().is_some() { ".bat" } else { "" };
    let scripts = ["logbus", "check_java"].map(|name| ("bin", root().join(format!("package/bin/{name}{script}"))));
    for (part, file) in
        scripts.into_iter().chain([("bin", binary), ("conf", root().join("package/conf/logBus.conf.Template"))])
    {
        fs::create_dir_all(folder.join(part))?;
        fs::copy(&file, folder.join(part).join(file.file_name().context("it names a file")?))?;
    }
    Ok(folder)
}
