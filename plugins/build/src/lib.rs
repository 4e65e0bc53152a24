//! Builds plugin crates into WebAssembly components. `cargo xtask` and the host's build script
//! share it.

mod toolchain;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
pub use toolchain::{Toolchain, WASM_TARGET, cache_dir, conda_create};

/// The plugins that the host embeds. Each is the crate `edgebus-NAME` in `plugins/NAME`.
pub const BUILT_INS: [&str; 15] = [
    "json",
    "raw",
    "csv",
    "splitter",
    "regex",
    "labels",
    "filter",
    "fields",
    "route",
    "receiver",
    "s3",
    "hdfs",
    "kafka-source",
    "kafka-sink",
    "flume",
];

/// Builds the built-ins of the workspace at `root`, and gives the components' paths.
pub fn build_built_ins(toolchain: &Toolchain, root: &Path, target_dir: &Path) -> Result<Vec<PathBuf>> {
    let mut selection = vec!["--profile=plugin".to_owned()];
    selection.extend(BUILT_INS.map(|name| format!("--package=edgebus-{name}")));
    build(toolchain, root, &selection, target_dir)
}

/// Builds the `cdylib` crates that `selection`, a list of Cargo's options, picks in `project`.
/// Gives the components' paths: `NAME.wasm` in `target_dir`, without any `edgebus_` prefix.
pub fn build(toolchain: &Toolchain, project: &Path, selection: &[String], target_dir: &Path) -> Result<Vec<PathBuf>> {
    let output = toolchain
        .cargo()
        .current_dir(project)
        .args(["build", "--target", WASM_TARGET, "--message-format=json-render-diagnostics"])
        .args(selection)
        .arg("--target-dir")
        .arg(target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        // Set when a build script runs under `cargo clippy`.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "cannot build the plugins in {}", project.display());

    let mut components = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message?;
        let files = message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for module in files.filter(|file| file.ends_with(".wasm")) {
            components.push(make_component(Path::new(module), target_dir)?);
        }
    }
    ensure!(!components.is_empty(), "{} has no crate with crate-type = [\"cdylib\"]", project.display());
    Ok(components)
}

fn make_component(module: &Path, folder: &Path) -> Result<PathBuf> {
    let component = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&std::fs::read(module)?)
        .and_then(|encoder| encoder.encode())
        .with_context(|| format!("cannot make a component of {}", module.display()))?;
    let name = module.file_name().unwrap_or_default().to_string_lossy();
    let path = folder.join(name.trim_start_matches("edgebus_"));
    std::fs::write(&path, component).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
