//! Compiled plugins. They come from the private cache, from the installation, or from the compiler.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{BUILT_INS, BuiltIn, compiler};
use crate::config;
use crate::os::{self, CAN_MAP_CODE};

/// What precompiled code is made for, best first, with Cranelift's names for the features.
pub const CPU_CLASSES: &[(&str, &[&str])] = if cfg!(target_arch = "x86_64") {
    &[("v3", &["x86-64-v3", "has_avx"]), ("v2", &["x86-64-v2"])]
} else {
    &[("v1", &[])]
};

pub struct Cache {
    folder: Option<PathBuf>,
    engine_hash: u64,
    used: BTreeSet<PathBuf>,
}

fn built_in(name: &str) -> Result<&'static BuiltIn> {
    BUILT_INS
        .iter()
        .find(|built_in| built_in.name == name)
        .with_context(|| format!("there is no built-in plugin {name}"))
}

pub fn read(component: &config::Component) -> Result<Vec<u8>> {
    match component {
        config::Component::BuiltIn(name) => read_built_in(name),
        config::Component::File(path) => fs::read(path).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn read_built_in(name: &str) -> Result<Vec<u8>> {
    let mut wasm = Vec::new();
    flate2::read::DeflateDecoder::new(built_in(name)?.deflated).read_to_end(&mut wasm)?;
    Ok(wasm)
}

pub fn sha256_hex(wasm: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, wasm).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Cache {
    pub fn new(folder: Option<PathBuf>, engine: &Engine) -> Cache {
        Cache { folder, engine_hash: compiler::fingerprint(engine), used: BTreeSet::new() }
    }

    /// Also gives its SHA-256 in hex, which must be `pin` if there is one.
    pub fn load(
        &mut self,
        engine: &Engine,
        component: &config::Component,
        pin: Option<&str>,
    ) -> Result<(Component, String)> {
        let (name, wasm, sha256) = match component {
            config::Component::BuiltIn(name) => (Some(*name), Vec::new(), hex(&built_in(name)?.sha256)),
            config::Component::File(_) => {
                let wasm = read(component)?;
                let sha256 = sha256_hex(&wasm);
                (None, wasm, sha256)
            }
        };
        ensure!(
            pin.is_none_or(|pin| pin == sha256),
            "{component} is not the file that `sha256` pins: its own is {sha256}"
        );
        let installed = |(class, _): &(&str, _)| load_from(&installed_folder()?, engine, &format!("{sha256}-{class}"));
        if let Some((component, _)) = CPU_CLASSES.iter().find_map(installed) {
            return Ok((component, sha256));
        }
        let key = format!("{sha256}-{:016x}", self.engine_hash);
        Ok((self.load_or_compile(engine, &key, name, &wasm)?, sha256))
    }

    fn load_or_compile(&mut self, engine: &Engine, key: &str, name: Option<&str>, wasm: &[u8]) -> Result<Component> {
        if let Some(component) = self.load_stored(engine, key) {
            return Ok(component);
        }
        let code = compiler::compile_in_child(name, wasm)?;
        if let Some(component) = self.store(key, &code).ok().and_then(|()| self.load_stored(engine, key)) {
            return Ok(component);
        }
        // The disk is full, read-only or mounted without the right to execute.
        // SAFETY: this program's own compiler has just made the code.
        unsafe { Component::deserialize(engine, code) }
            .map_err(|error| anyhow!("cannot load the compiled plugin: {error:#}"))
    }

    fn load_stored(&mut self, engine: &Engine, key: &str) -> Option<Component> {
        let (component, path) = load_from(self.folder.as_ref()?, engine, key)?;
        self.used.insert(path);
        Some(component)
    }

    fn store(&self, key: &str, code: &[u8]) -> io::Result<()> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(code)?;
        file.persist(folder.join(file_name(key, crc32fast::hash(code)))).map(drop).map_err(|error| error.error)
    }

    pub fn prune(&self) {
        for path in self.folder.iter().flat_map(|folder| files(folder)).filter(|path| !self.used.contains(path)) {
            // What stays only takes a little room.
            let _ = fs::remove_file(path);
        }
    }
}

/// Beside the program, if it is as safe from others as the program is.
fn installed_folder() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    Some(program.with_file_name("precompiled")).filter(|folder| os::is_guarded_like_program(folder))
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Nothing if the code is damaged, or is for another version or CPU.
fn load_from(folder: &Path, engine: &Engine, key: &str) -> Option<(Component, PathBuf)> {
    let is_intact = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(key) && checksum(path).is_ok_and(|crc| name == file_name(key, crc))
    };
    files(folder).filter(is_intact).find_map(|path| {
        // SAFETY: the folder is private or part of the installation, and the file is intact.
        let component = unsafe {
            if CAN_MAP_CODE {
                Component::deserialize_file(engine, &path)
            } else {
                Component::deserialize(engine, fs::read(&path).ok()?)
            }
        };
        Some((component.ok()?, path))
    })
}

/// It ends in the file's checksum, since damaged code would be run all the same.
pub fn file_name(key: &str, crc: u32) -> String {
    format!("{key}-{crc:08x}.cwasm")
}

pub fn checksum(path: &Path) -> io::Result<u32> {
    let mut reader = flate2::CrcReader::new(File::open(path)?);
    io::copy(&mut reader, &mut io::sink())?;
    Ok(reader.crc().sum())
}
