//! Refusals at the start. `host/src/config/tests.rs` has the config's own cases.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::Site;

#[test]
fn a_mistake_in_a_plugins_settings_is_shown_at_its_line() {
    let cases = [
        ("compresion = 'gzip'", "edgebus.toml:8:1", "did you mean `compression`?"),
        ("intervall = 3", "edgebus.toml:8:1", "did you mean `interval`?"),
        ("compression = 'gz'", "edgebus.toml:8:15", "did you mean `gzip`?"),
        ("add_uuid = 'yes'", "edgebus.toml:8:12", "expected a boolean"),
        ("[[app.game.enricher]]\nuse = 'labels'", "edgebus.toml:9:7", "missing key `labels`"),
        ("[app.game.parser]\nuse = 'labels'", "edgebus.toml:9:7", "not a parser"),
        ("[app.game.parser]\nuse = 'none.wasm'", "edgebus.toml:9:7", "cannot read"),
        ("[app.game.parser]\nuse = 'text.wasm'", "edgebus.toml:9:7", "not a usable WebAssembly component"),
    ];
    let site = Site::with(Receiver::start());
    fs::write(site.path("text.wasm"), "text").unwrap();
    for (added, place, remedy) in cases {
        site.configure("paths = ['logs/*']", added);
        let refusal = site.refusal();
        assert!(refusal.contains(place) && refusal.contains(remedy), "{refusal}");
    }
    site.write_config(
        "logBus.conf",
        "APPID=game\nTAIL_FILE=logs/*\nPUSH_URL=http://127.0.0.1:1\nCOMPRESS_FORMAT=lzo\n",
    );
    let refusal = site.refusal();
    assert!(refusal.contains("logBus.conf:4:17") && refusal.contains("none, gzip, snappy"), "{refusal}");
}

#[test]
fn the_data_folder_is_its_owners_and_one_processs() {
    let site = Site::tailing("*");
    site.write("a.log", "bad\n".to_owned() + &edgebus_tests::site::event(0));
    let collector = site.start();
    assert!(site.refusal().contains("another edgebus is using the data folder"));
    site.expect(collector, 0..1);
    let mut paths = vec![site.path("edgebus-data")];
    while let Some(path) = paths.pop() {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
        paths.extend(fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path()));
    }
}

#[test]
fn a_data_folder_from_a_newer_version_is_left_alone() {
    let site = Site::tailing("*");
    site.start().stop();
    fs::write(site.path("edgebus-data/format"), "3\n").unwrap();
    assert!(site.refusal().contains("written by a newer edgebus"));
}
