//! Builds the built-in plugins and writes the tables that embed them, the SDK's sources and the templates.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use edgebus_plugin_build::{BUILT_INS, Toolchain, build_built_ins};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use sha2::{Digest, Sha256};

/// The SDK and all that it is built from, which `edgebus plugin new` writes into a project.
const SDK_PATHS: [&str; 11] = [
    "Cargo.toml",
    "LICENSE",
    "host/zones/Cargo.toml",
    "host/zones/src",
    "plugins/record/Cargo.toml",
    "plugins/record/src",
    "plugins/sdk/Cargo.toml",
    "plugins/sdk/README.md",
    "plugins/sdk/src",
    "wit/0.1.1",
    "wit/README.md",
];
const TEMPLATE_PATHS: [&str; 4] = ["parser", "enricher", "sink", "source"];

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?);
    for input in ["plugins", "wit", "host/zones", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    // xtask names one folder, so that every profile and target shares the plugins' build.
    let target_dir = env::var_os("EDGEBUS_PLUGIN_TARGET_DIR").map_or_else(|| out.join("plugins"), PathBuf::from);
    build_built_ins(&Toolchain::find()?, &root, &target_dir)?;

    let mut table = String::from("&[");
    for name in BUILT_INS {
        let file = format!("{}.wasm", name.replace('-', "_"));
        let (wasm, embedded) = (fs::read(target_dir.join(&file))?, out.join(&file));
        let mut deflated = DeflateEncoder::new(fs::File::create(&embedded)?, Compression::default());
        std::io::copy(&mut &wasm[..], &mut deflated).and_then(|_| deflated.finish())?;
        let digest = Sha256::digest(&wasm);
        write!(
            table,
            "BuiltIn {{ name: {name:?}, sha256: {:?}, deflated: include_bytes!({embedded:?}) }},",
            &digest[..]
        )?;
    }
    fs::write(out.join("built_ins.rs"), table + "]")?;

    fs::write(out.join("sdk_files.rs"), file_table(&root, &SDK_PATHS)?)?;
    Ok(fs::write(out.join("templates.rs"), file_table(&root.join("plugins/templates"), &TEMPLATE_PATHS)?)?)
}

/// The path and text of each file at or under `paths`.
fn file_table(root: &Path, paths: &[&str]) -> Result<String> {
    let (mut table, mut pending) = (String::from("&["), Vec::from_iter(paths.iter().map(|path| path.to_string())));
    while let Some(path) = pending.pop() {
        let full = root.join(&path);
        if full.is_dir() {
            for entry in fs::read_dir(full)? {
                pending.push(format!("{path}/{}", entry?.file_name().display()));
            }
            pending.sort();
        } else {
            write!(table, "({path:?}, include_str!({full:?})),")?;
        }
    }
    Ok(table + "]")
}
