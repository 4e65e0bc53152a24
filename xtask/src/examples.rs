//! The example plugins in Python and C, built with those languages' own toolchains.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

use crate::interop::{python_packages, require};
use crate::{root, run, target_dir};

const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";
const MYPY: &str = "mypy==2.5.0";

/// Leaves `logfmt_python.wasm` and `logfmt_c.wasm` in `folder`.
pub fn build(folder: &Path) -> Result<()> {
    run(componentize_py()?.args(["componentize", "logfmt", "--output"]).arg(folder.join("logfmt_python.wasm")))?;
    build_c(folder)
}

pub fn check_python_types() -> Result<()> {
    let bindings = fresh_folder("python")?;
    run(componentize_py()?.arg("bindings").arg(&bindings))?;
    run(python_tool(MYPY)?
        .args(["--strict", "--follow-imports=silent", "logfmt.py", "--cache-dir"])
        .arg(target_dir().join("mypy"))
        .env("MYPYPATH", bindings))
}

fn fresh_folder(language: &str) -> Result<PathBuf> {
    let folder = target_dir().join("bindings").join(language);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn python_tool(requirement: &str) -> Result<Command> {
    let (packages, name) = (python_packages(&[requirement])?, requirement.split('=').next().unwrap_or_default());
    let mut tool = Command::new(packages.join("bin").join(name));
    tool.env("PYTHONPATH", packages).current_dir(root().join("examples/plugins/python"));
    Ok(tool)
}

fn componentize_py() -> Result<Command> {
    let mut tool = python_tool(COMPONENTIZE_PY)?;
    tool.arg("--wit-path")
        .arg(root().join("wit/0.1.1"))
        .args(["--wit-path=world.wit", "--world=example:logfmt/logfmt"]);
    Ok(tool)
}

/// With the libraries behind `wit-bindgen c` and `wasm-tools component new`, which build much faster than those.
fn build_c(folder: &Path) -> Result<()> {
    let (bindings, mut resolve, mut files) = (fresh_folder("c")?, Resolve::default(), Files::default());
    let (package, _) = resolve.push_dir(root().join("wit/0.1.0"))?;
    let world = resolve.select_world(&[package], Some("parser"))?;
    wit_bindgen_c::Opts::default().build().generate(&mut resolve, world, &mut files)?;
    files.iter().try_for_each(|(name, bytes)| fs::write(bindings.join(name), bytes))?;

    let packages = ["clang", "lld", "wasi-libc", "libclang-rt-dev-wasm32"];
    require("clang", &packages)?;
    if !Path::new("/usr/include/wasm32-wasi").is_dir() {
        crate::interop::install(&packages)?;
    }
    run(Command::new("clang")
        .current_dir(&bindings)
        .args(["--target=wasm32-wasi", "-mexec-model=reactor", "-O2", "-Wl,--strip-debug", "-I."])
        .args(["-Wall", "-Werror", "-o", "logfmt_c.wasm", "parser.c", "parser_component_type.o"])
        .arg(root().join("examples/plugins/c/logfmt.c")))?;
    edgebus_plugin_build::make_component(&bindings.join("logfmt_c.wasm"), folder).map(drop)
}
