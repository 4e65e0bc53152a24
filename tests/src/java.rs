//! Running Java programs with the libraries that `cargo xtask` installs.

use std::path::Path;
use std::process::Command;

/// Compiles `source`, a path in `tests/`, into `folder`.
pub fn compile(source: &str, classpath: &str, folder: &Path) {
    let mut javac = Command::new("javac");
    // Some jars name others in their manifests that they do not need.
    javac.args(["-Xlint:all,-path", "-Werror", "-proc:none", "-cp", classpath, "-d"]).arg(folder);
    assert!(javac.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(source)).status().unwrap().success());
}

/// A small JVM that starts fast. It runs in `folder`, which is on its class path.
pub fn java(program: &str, classpath: &str, folder: &Path) -> Command {
    let mut java = Command::new(program);
    java.args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"])
        .args(["-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=.", "-Dfile.encoding=UTF-8"])
        .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", &format!(".:{classpath}")])
        .env("LC_ALL", "C.UTF-8")
        .current_dir(folder);
    java
}
