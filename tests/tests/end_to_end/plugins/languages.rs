//! The examples, which are one parser in three languages.

use std::fs;

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::Site;

use super::{in_repository, parser, test_plugin};

/// Its first use compiles the plugin into the site's cache, where the others find it.
pub fn check_logfmt(name: &str) -> Site {
    let (site, examples) = (Site::with(Receiver::start()), in_repository("examples/plugins"));
    site.configure("paths = ['logs/*']", &parser(name, ""));
    let line = |seq| format!("#type=track #account_id=a #time=\"2026-03-14 09:00:00\" #event_name=e n={seq}\n");
    fs::write(site.log("a.log"), String::from_iter((0..5000).map(line))).unwrap();
    super::run_in(&examples, site.command("run").arg("--once")).says(0, &[]);
    let arrived = site.receiver.values().into_iter().map(|value| value["properties"]["n"].clone());
    assert!(arrived.eq((0..5000).map(|seq: u32| seq.to_string())));

    let plugin = |action| super::run_in(&examples, site.command("plugin").arg(action).arg(test_plugin(name)));
    plugin("test").says(0, &["passed: 6 lines"]);
    plugin("inspect").says(0, &["kind            parser"]);
    site
}

#[test]
#[ignore = "needs componentize-py"]
fn the_example_in_python_loads_as_it_is() {
    let site = check_logfmt("logfmt_python");
    site.configure("paths = ['logs/*']", &parser("logfmt_python", "colour = 'red'"));
    assert!(site.refusal().contains("unknown key `colour`"));
}

#[test]
#[ignore = "needs clang"]
fn the_example_in_c_loads_as_it_is_on_the_first_contract() {
    let site = check_logfmt("logfmt_c");
    site.run_with(site.command("plugin").arg("list")).says(0, &["parser    0.1.0"]);
}
