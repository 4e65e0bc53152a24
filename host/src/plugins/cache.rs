//! Compiled plugins. The compiler needs several times the collector's memory, so it runs once, in a
//! child process, and the collector only maps what that leaves in the private cache.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{BUILT_INS, BuiltIn};
use crate::config;
use crate::os::{self, CAN_MAP_CODE};

pub struct Cache {
    folder: Option<PathBuf>,
    /// Changes with wasmtime's version, its settings and the CPU's features.
    engine_hash: u64,
    used: BTreeSet<PathBuf>,
}

fn built_in(name: &str) -> Result<&'static BuiltIn> {
    BUILT_INS
        .iter()
        .find(|built_in| built_in.name == name)
        .with_context(|| format!("there is no built-in plugin {name}"))
}

impl Cache {
    pub fn new(folder: Option<PathBuf>, engine: &Engine) -> Cache {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Cache { folder, engine_hash: hasher.finish(), used: BTreeSet::new() }
    }

    /// Also gives its SHA-256 in hex, which must be `pin` if there is one.
    pub fn load(
        &mut self,
        engine: &Engine,
        component: &config::Component,
        pin: Option<&str>,
    ) -> Result<(Component, String)> {
        let (name, wasm, sha256) = match component {
            config::Component::BuiltIn(name) => (Some(*name), Vec::new(), built_in(name)?.sha256.to_vec()),
            config::Component::File(path) => {
                let wasm = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
                let sha256 = ring::digest::digest(&ring::digest::SHA256, &wasm).as_ref().to_vec();
                (None, wasm, sha256)
            }
        };
        let sha256: String = sha256.iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(
            pin.is_none_or(|pin| pin == sha256),
            "{component} is not the file that `sha256` pins: its own is {sha256}"
        );
        let key = format!("{sha256}-{:016x}", self.engine_hash);
        Ok((self.load_or_compile(engine, &key, name, &wasm)?, sha256))
    }

    fn load_or_compile(&mut self, engine: &Engine, key: &str, name: Option<&str>, wasm: &[u8]) -> Result<Component> {
        if let Some(component) = self.load_stored(engine, key) {
            return Ok(component);
        }
        let code = compile_in_child(name, wasm)?;
        if let Some(component) = self.store(key, &code).ok().and_then(|()| self.load_stored(engine, key)) {
            return Ok(component);
        }
        // The disk is full, read-only or mounted without the right to execute.
        // SAFETY: this program's own compiler has just made the code.
        unsafe { Component::deserialize(engine, code) }
            .map_err(|error| anyhow!("cannot load the compiled plugin: {error:#}"))
    }

    fn files(&self) -> Vec<PathBuf> {
        let in_folder =
            |folder: &PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        self.folder.iter().flat_map(in_folder).collect()
    }

    fn load_stored(&mut self, engine: &Engine, key: &str) -> Option<Component> {
        let is_intact = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(key) && checksum(path).is_ok_and(|crc| name == file_name(key, crc))
        };
        let path = self.files().into_iter().find(is_intact)?;
        // SAFETY: only `store` writes to this folder, which is private, and the file is intact.
        let component = unsafe {
            if CAN_MAP_CODE {
                Component::deserialize_file(engine, &path)
            } else {
                Component::deserialize(engine, fs::read(&path).ok()?)
            }
        };
        self.used.insert(path);
        component.ok()
    }

    fn store(&self, key: &str, code: &[u8]) -> io::Result<()> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(code)?;
        file.persist(folder.join(file_name(key, crc32fast::hash(code)))).map(drop).map_err(|error| error.error)
    }

    pub fn prune(&self) {
        for path in self.files().iter().filter(|&path| !self.used.contains(path)) {
            // What stays only takes a little room.
            let _ = fs::remove_file(path);
        }
    }
}

/// It ends in the file's checksum, since damaged code would be run all the same.
fn file_name(key: &str, crc: u32) -> String {
    format!("{key}-{crc:08x}.cwasm")
}

pub fn checksum(path: &Path) -> io::Result<u32> {
    let mut reader = flate2::CrcReader::new(File::open(path)?);
    io::copy(&mut reader, &mut io::sink())?;
    Ok(reader.crc().sum())
}

fn compile_in_child(built_in: Option<&str>, wasm: &[u8]) -> Result<Vec<u8>> {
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
        Some(name) => Cow::Borrowed(built_in(name)?.wasm),
        None => {
            let mut wasm = Vec::new();
            io::stdin().read_to_end(&mut wasm)?;
            Cow::Owned(wasm)
        }
    };
    // The two bytes after the version tell the layer.
    ensure!(
        !wasm.starts_with(b"\0asm\x01\0\0\0"),
        "not a usable WebAssembly component: it is a core module, which `edgebus plugin build` or `wasm-tools component new` makes one of"
    );
    ensure!(wasm.starts_with(b"\0asm"), "not a usable WebAssembly component: it is no WebAssembly at all");
    let code = super::engine().and_then(|engine| engine.precompile_component(&wasm));
    let code = code.map_err(|error| {
        anyhow!(
            "not a usable WebAssembly component: {}",
            error.root_cause().to_string().lines().next().unwrap_or_default()
        )
    })?;
    let mut output = io::stdout().lock();
    Ok(output.write_all(&code).and_then(|()| output.flush())?)
}
