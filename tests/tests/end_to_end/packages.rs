//! What `cargo xtask dist` makes and the other builds, each run outside the checkout.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use edgebus_tests::collector::native;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::Site;

fn built(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("EDGEBUS_PACKAGES").expect("xtask sets it")).join(name)
}

/// Gives the package, once its checksum and that one's signature are verified.
fn package(variant: &str, ending: &str) -> PathBuf {
    let platform = format!("{}-{variant}", std::env::consts::ARCH);
    let folder = built(&platform);
    for words in [&["sha256sum", "-c", "SHA256SUMS"][..], &["minisign", "-V", "-p", "../test.pub", "-m", "SHA256SUMS"]]
    {
        assert!(Command::new(words[0]).args(&words[1..]).current_dir(&folder).output().unwrap().status.success());
    }
    folder.join(format!("edgebus-{}-{platform}.{ending}", env!("CARGO_PKG_VERSION")))
}

fn unpacked(tool: &[&str], package: PathBuf) -> Site {
    let (site, mut unpack) = (Site::with(Receiver::start()), Command::new(tool[0]));
    unpack.args(&tool[1..]).arg(package).args((tool[0] == "dpkg-deb").then_some("."));
    site.run_with(unpack.current_dir(site.path(""))).says(0, &[]);
    site
}

/// `conf` is the config's folder.
fn runs_the_main_job(site: &Site, conf: &str, logs: &str, launcher: &mut Command) {
    let config = format!("APPID=game\nTAIL_FILE={logs}\nPUSH_URL={}\nLABELS=host a", site.receiver.url());
    fs::write(site.path(conf).join("logBus.conf"), config).unwrap();
    site.append("a.log", 0..1000);
    site.run_with(launcher.args(["run", "--once"]).current_dir(site.path("logs")))
        .says(0, &["delivered 1,000 records"]);
    assert_eq!(site.receiver.seqs(), Vec::from_iter(0..1000));
}

fn runs_the_main_job_without_compiling(site: &Site, conf: &str, logs: &str, launcher: &mut Command) {
    runs_the_main_job(site, conf, logs, launcher);
    assert_eq!(fs::read_dir(site.path(conf).join("edgebus-data/cache")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs the packages"]
fn the_archive() {
    let site = unpacked(&["tar", "-xzf"], package("linux", "tar.gz"));
    let mut launcher = Command::new(site.path("edgebus/bin/logbus"));
    runs_the_main_job_without_compiling(&site, "edgebus/conf", "../../logs/*", &mut launcher);
}

#[test]
#[ignore = "needs the packages"]
fn the_debian_package() {
    let site = unpacked(&["dpkg-deb", "-x"], package("linux", "deb"));
    fs::create_dir_all(site.path("var/lib/edgebus")).unwrap();
    let mut program = Command::new(site.path("usr/bin/edgebus"));
    runs_the_main_job_without_compiling(&site, "etc/edgebus", "../../logs/*", &mut program);
    assert!(site.path("var/lib/edgebus/apps/game").is_dir());
    let unit = fs::read_to_string(site.path("lib/systemd/system/edgebus.service")).unwrap();
    fs::write(site.path("edgebus.service"), unit.replace("=/usr/", &format!("={}/", site.path("usr").display())))
        .unwrap();
    site.run_with(Command::new("systemd-analyze").arg("verify").arg(site.path("edgebus.service"))).says(0, &[]);
}

#[test]
#[ignore = "needs the packages"]
fn the_zip_under_wine() {
    let site = unpacked(&["unzip", "-q"], package("windows", "zip"));
    let mut launcher = Command::new("wine");
    launcher.args(["cmd", "/c", &native(&site.path("edgebus/bin/logbus.bat"))]);
    runs_the_main_job_without_compiling(&site, "edgebus/conf", &native(&site.log("*")), &mut launcher);
}

#[test]
#[ignore = "needs the packages"]
fn the_small_build_loads_only_what_is_precompiled_and_guarded() {
    let site = unpacked(&["tar", "-xzf"], package("linux-small", "tar.gz"));
    let (small, precompiled) = (|| Command::new(site.path("edgebus/bin/logbus")), site.path("edgebus/bin/precompiled"));
    runs_the_main_job_without_compiling(&site, "edgebus/conf", "../../logs/*", &mut small());

    let plugin = Path::new(&std::env::var_os("EDGEBUS_TEST_PLUGINS").unwrap()).join("logfmt.wasm");
    let config = fs::read_to_string(site.path("edgebus/conf/logBus.conf")).unwrap();
    fs::write(site.path("edgebus/conf/logBus.conf"), format!("{config}\nPARSE_TYPE={}", plugin.display())).unwrap();
    site.run_with(small().arg("check-config")).says(1, &["has no compiler", "plugin precompile"]);
    let mut full = Command::new(package("linux", "deb").with_extension(""));
    site.run_with(full.args(["plugin", "precompile", "--out"]).args([&precompiled, &plugin])).says(0, &[]);
    site.run_with(small().arg("check-config")).says(0, &[]);

    fs::set_permissions(&precompiled, fs::Permissions::from_mode(0o777)).unwrap();
    site.run_with(small().arg("check-config")).says(1, &["has no compiler"]);
}

#[test]
#[ignore = "needs the packages"]
fn the_programs_have_at_most_25_mb() {
    for program in [package("linux", "deb").with_extension(""), package("windows", "exe")] {
        let bytes = program.metadata().unwrap().len();
        assert!(bytes <= 25_000_000, "{}: {bytes}", program.display());
    }
}

#[test]
#[ignore = "needs the packages"]
fn what_cargo_installs() {
    let site = Site::with(Receiver::start());
    runs_the_main_job(&site, "logs", "*.log", &mut Command::new(built("installed/bin/edgebus")));
}

#[test]
#[ignore = "needs the packages"]
fn the_arm_build_under_qemu() {
    let site = Site::with(Receiver::start());
    fs::copy(built("edgebus-aarch64"), site.path("edgebus")).unwrap();
    let emulated = || {
        let mut qemu = Command::new("qemu-aarch64");
        qemu.args(["-L", "/usr/aarch64-linux-gnu"]).arg(site.path("edgebus"));
        qemu
    };
    // An emulated program cannot start itself as the compiler.
    for plugin in ["json", "labels", "receiver"] {
        site.run_with(emulated().args(["plugin", "precompile", plugin, "--out"]).arg(site.path("precompiled")))
            .says(0, &[]);
    }
    runs_the_main_job_without_compiling(&site, "logs", "*.log", &mut emulated());
}
