//! Builds plugin crates into WebAssembly components. `cargo xtask`, the host's build script and
//! `edgebus plugin build` share it.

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

/// Builds an author's project. Its components go to its own `target/`, wherever Cargo is told to work.
pub fn build_project(toolchain: &Toolchain, project: &Path) -> Result<Vec<PathBuf>> {
    ensure!(
        project.join("Cargo.toml").is_file(),
        "{} has no Cargo.toml; `edgebus plugin new` makes a project",
        project.display()
    );
    let folder = std::path::absolute(project)?.join("target");
    let target_dir = std::env::var_os("CARGO_TARGET_DIR").map_or(Ok(folder.clone()), std::path::absolute)?;
    let modules = build_modules(toolchain, project, &["--release".to_owned()], &target_dir)?;
    std::fs::create_dir_all(&folder)?;
    modules.iter().map(|module| make_component(module, &folder)).collect()
}

/// Builds the `cdylib` crates that `selection`, a list of Cargo's options, picks in `project`.
/// Gives the components' paths: `NAME.wasm` in `target_dir`, without any `edgebus_` prefix.
pub fn build(toolchain: &Toolchain, project: &Path, selection: &[String], target_dir: &Path) -> Result<Vec<PathBuf>> {
    let modules = build_modules(toolchain, project, selection, target_dir)?;
    modules.iter().map(|module| make_component(module, target_dir)).collect()
}

fn build_modules(
    toolchain: &Toolchain,
    project: &Path,
    selection: &[String],
    target_dir: &Path,
) -> Result<Vec<PathBuf>> {
    let output = toolchain
        .cargo()
        .current_dir(project)
        .args(["build", "--target", WASM_TARGET, "--message-format=json-render-diagnostics"])
        .args(selection)
        .arg("--target-dir")
        .arg(target_dir)
        // LLVM's pairing of 64-bit sums into vectors makes slower machine code of them.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128\x1f-Cno-vectorize-slp")
        // Set when a build script runs under `cargo clippy`.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "cannot build the plugins in {}", project.display());

    let mut modules = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message?;
        let files = message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
        modules.extend(files.filter(|file| file.ends_with(".wasm")).map(PathBuf::from));
    }
    ensure!(!modules.is_empty(), "{} has no crate with crate-type = [\"cdylib\"]", project.display());
    Ok(modules)
}

/// Gives its path in `folder`.
pub fn make_component(module: &Path, folder: &Path) -> Result<PathBuf> {
    let component = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&std::fs::read(module)?)
        .and_then(|encoder| encoder.encode())
        .with_context(|| format!("cannot make a component of {}", module.display()))?;
    let name = module.file_name().unwrap_or_default().to_string_lossy();
    let path = folder.join(name.trim_start_matches("edgebus_"));
    // A collector that reloads meanwhile finds the old file or the new one, whole.
    let draft = path.with_extension(format!("{}.new", std::process::id()));
    std::fs::write(&draft, component)
        .and_then(|()| std::fs::rename(&draft, &path))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
