//! What a component says about itself: its kind, its version of the contract, and what it asks for.

use anyhow::{Context, Result, ensure};
use wasmparser::Payload;
use wasmtime::component::{Component, ComponentExportIndex};

use super::cache;
use crate::config;

pub const VERSION: &str = "0.1.1";
const PACKAGE: &str = "edgebus:plugin/";
/// Each kind's name, and the interface that makes a plugin one.
pub const KINDS: [(&str, &str); 4] =
    [("parser", "parse"), ("enricher", "enrich"), ("sink", "deliver"), ("source", "receive")];

/// A function of the contract that a component exports, whichever 0.1 version it was built for.
pub fn export(component: &Component, interface: &str, function: &str) -> Option<ComponentExportIndex> {
    let interface = component.get_export_index(None, format!("{PACKAGE}{interface}@{VERSION}").as_str())?;
    component.get_export_index(Some(&interface), function)
}

/// The contract's interfaces that it exports, each with its version.
pub fn exports(component: &Component) -> Vec<(String, String)> {
    component.component_type().exports(component.engine()).filter_map(|(name, _)| own(name)).collect()
}

fn own(name: &str) -> Option<(String, String)> {
    name.strip_prefix(PACKAGE)?.split_once('@').map(|(name, version)| (name.to_owned(), version.to_owned()))
}

fn bare(name: &str) -> String {
    name.trim_start_matches(PACKAGE).split('@').next().unwrap_or_default().to_owned()
}

fn kind_of(exports: &[(String, String)]) -> Option<(&'static str, &str)> {
    KINDS.iter().find_map(|(kind, interface)| Some((*kind, &*exports.iter().find(|(name, _)| name == interface)?.1)))
}

/// Without versions, and the contract's own without its package.
pub fn imports(component: &Component) -> Vec<String> {
    component.component_type().imports(component.engine()).map(|(name, _)| bare(name)).collect()
}

/// Says why a component cannot serve as `a_kind`, which takes `interface`.
pub fn check(component: &Component, (a_kind, interface): (&str, &str)) -> Result<(), String> {
    let exports = exports(component);
    let Some((_, version)) = exports.iter().find(|(name, _)| name == interface) else {
        return Err(match kind_of(&exports) {
            Some((kind, _)) => format!("this plugin is not {a_kind}: its kind is {kind}"),
            None => format!(
                "this component is not {a_kind}, nor any edgebus plugin: it does not export {PACKAGE}{interface}"
            ),
        });
    };
    let supported = semver::VersionReq::parse(&format!(">=0.1.0, <={VERSION}")).expect("it is a range");
    match semver::Version::parse(version).is_ok_and(|version| supported.matches(&version)) {
        true => Ok(()),
        false => Err(format!(
            "this plugin is built for version {version} of the contract, and this edgebus takes 0.1.0 to {VERSION}; \
             update edgebus, or build the plugin for one of those"
        )),
    }
}

pub fn check_layer(wasm: &[u8]) -> Result<()> {
    ensure!(
        !wasmparser::Parser::is_core_wasm(wasm),
        "not a usable WebAssembly component: it is a core module, which `edgebus plugin build` or \
         `wasm-tools component new` makes one of"
    );
    ensure!(wasm.starts_with(b"\0asm"), "not a usable WebAssembly component: it is no WebAssembly at all");
    Ok(())
}

/// What can be told without compiling a component.
pub struct Outline {
    /// One of [`KINDS`].
    pub kind: &'static str,
    pub version: String,
    /// As [`imports`] gives them.
    pub imports: Vec<String>,
    pub bytes: u64,
    pub sha256: String,
}

impl Outline {
    pub fn of(component: &config::Component) -> Result<Outline> {
        let wasm = cache::read(component)?;
        Outline::read(&wasm).with_context(|| component.to_string())
    }

    fn read(wasm: &[u8]) -> Result<Outline> {
        check_layer(wasm)?;
        let (mut depth, mut imports, mut exports) = (0, Vec::new(), Vec::new());
        for payload in wasmparser::Parser::new(0).parse_all(wasm) {
            match payload.context("not a usable WebAssembly component")? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                Payload::ComponentImportSection(section) if depth == 1 => {
                    imports.extend(section.into_iter().map_while(Result::ok).map(|import| bare(import.name.name)))
                }
                Payload::ComponentExportSection(section) if depth == 1 => {
                    exports.extend(section.into_iter().map_while(Result::ok).filter_map(|export| own(export.name.name)))
                }
                _ => {}
            }
        }
        let (kind, version) = kind_of(&exports).context("this component is no edgebus plugin")?;
        let (version, bytes) = (version.to_owned(), wasm.len() as u64);
        Ok(Outline { kind, version, imports, bytes, sha256: cache::sha256_hex(wasm) })
    }
}
