//! Takes the compiler's place in the build that only loads precompiled plugins.

use std::path::Path;

use anyhow::{Result, bail};

use super::contract;
use crate::config;

const ABSENT: &str = "this build of edgebus has no compiler; run `edgebus plugin precompile` with the full build of \
                      the same version, and put what it writes into the folder `precompiled` beside this program, \
                      which only the program's owner may be able to change";

pub(super) fn fingerprint(_: &wasmtime::Engine) -> u64 {
    0
}

pub(super) fn compile_in_child(built_in: Option<&str>, wasm: &[u8]) -> Result<Vec<u8>> {
    if built_in.is_none() {
        contract::check_layer(wasm)?;
    }
    bail!(ABSENT)
}

pub fn compile_to_stdout(_: Option<&str>) -> Result<()> {
    bail!(ABSENT)
}

pub fn precompile(_: &config::Component, _: bool, _: &Path) -> Result<()> {
    bail!(ABSENT)
}
