//! The compiler. It needs several times the collector's memory, so the collector runs it in a child.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use edgebus_core::disk::IoResultExt;
use wasmtime::Engine;

use super::{cache, contract, engine_config};
use crate::{config, os};

/// Changes with wasmtime's version, its settings and the CPU's features.
pub(super) fn fingerprint(engine: &Engine) -> u64 {
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    hasher.finish()
}

pub(super) fn compile_in_child(built_in: Option<&str>, wasm: &[u8]) -> Result<Vec<u8>> {
    let mut command = Command::new(os::own_program()?);
    command.arg("compile-plugin").args(built_in).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot start the plugin compiler")?;
    // The child reads all of its input before it writes. If it fails first, its status says why.
    let _ = child.stdin.take().map(|mut input| input.write_all(wasm));
    let output = child.wait_with_output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} (the plugin compiler ended with {})",
        complaint.trim().trim_start_matches("error: "),
        output.status
    );
    Ok(output.stdout)
}

/// The child's side.
pub fn compile_to_stdout(name: Option<&str>) -> Result<()> {
    let wasm = match name {
        Some(name) => cache::read_built_in(name)?,
        None => {
            let mut wasm = Vec::new();
            io::stdin().read_to_end(&mut wasm)?;
            wasm
        }
    };
    let (code, mut output) = (compile(&engine_config(cfg!(windows)), &wasm)?, io::stdout().lock());
    Ok(output.write_all(&code).and_then(|()| output.flush())?)
}

/// Writes code for other machines of this architecture, once for each class of CPU.
pub fn precompile(component: &config::Component, is_for_windows: bool, folder: &Path) -> Result<()> {
    let (wasm, system) = (cache::read(component)?, if is_for_windows { "pc-windows-gnu" } else { "unknown-linux-gnu" });
    for (class, features) in cache::CPU_CLASSES {
        let mut config = engine_config(is_for_windows);
        config.target(&format!("{}-{system}", std::env::consts::ARCH)).map_err(|error| anyhow!("{error:#}"))?;
        for feature in *features {
            // SAFETY: the code is not run here, and wasmtime loads it only on a CPU that has the features.
            unsafe { config.cranelift_flag_enable(feature) };
        }
        let (key, code) = (format!("{}-{class}", cache::sha256_hex(&wasm)), compile(&config, &wasm)?);
        // The name stands for the content, and a collector may have the file mapped.
        let path = folder.join(cache::file_name(&key, crc32fast::hash(&code)));
        if !fs::read(&path).is_ok_and(|stored| stored == code) {
            fs::create_dir_all(folder).and_then(|()| fs::write(&path, code)).at(&path)?;
        }
    }
    Ok(())
}

fn compile(config: &wasmtime::Config, wasm: &[u8]) -> Result<Vec<u8>> {
    contract::check_layer(wasm)?;
    Engine::new(config).and_then(|engine| engine.precompile_component(wasm)).map_err(|error| {
        let cause = error.root_cause().to_string();
        anyhow!("not a usable WebAssembly component: {}", cause.lines().next().unwrap_or_default())
    })
}
