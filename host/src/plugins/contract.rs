//! What a component says about itself: its kind, its version of the contract, and what it asks for.

use wasmtime::component::{Component, ComponentExportIndex};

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
    let own = |(name, _): (&str, _)| {
        name.strip_prefix(PACKAGE)?.split_once('@').map(|(name, version)| (name.to_owned(), version.to_owned()))
    };
    component.component_type().exports(component.engine()).filter_map(own).collect()
}

/// Without versions, and the contract's own without its package.
pub fn imports(component: &Component) -> Vec<String> {
    let bare = |(name, _): (&str, _)| name.trim_start_matches(PACKAGE).split('@').next().unwrap_or_default().to_owned();
    component.component_type().imports(component.engine()).map(bare).collect()
}

/// Says why a component cannot serve as `a_kind`, which takes `interface`.
pub fn check(component: &Component, (a_kind, interface): (&str, &str)) -> Result<(), String> {
    let exports = exports(component);
    let Some((_, version)) = exports.iter().find(|(name, _)| name == interface) else {
        return Err(match KINDS.iter().find(|(_, other)| exports.iter().any(|(name, _)| name == other)) {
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
