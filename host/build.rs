//! Builds the built-in plugins and writes the table that embeds them.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use edgebus_plugin_build::{BUILT_INS, Toolchain, build_built_ins};
use sha2::{Digest, Sha256};

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?);
    for input in ["plugins", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    // xtask names one folder, so that every profile and target shares the plugins' build.
    let target_dir = env::var_os("EDGEBUS_PLUGIN_TARGET_DIR").map_or_else(|| out.join("plugins"), PathBuf::from);
    build_built_ins(&Toolchain::find()?, &root, &target_dir)?;

    let mut table = String::from("&[");
    for name in BUILT_INS {
        let file = format!("{}.wasm", name.replace('-', "_"));
        let (wasm, embedded) = (fs::read(target_dir.join(&file))?, out.join(&file));
        fs::write(&embedded, &wasm)?;
        let digest = Sha256::digest(&wasm);
        write!(table, "BuiltIn {{ name: {name:?}, sha256: {:?}, wasm: include_bytes!({embedded:?}) }},", &digest[..])?;
    }
    Ok(fs::write(out.join("built_ins.rs"), table + "]")?)
}
