//! The packages that users install.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;

use crate::interop::require;
use crate::{build, root, run, target_dir};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Args, Default)]
pub struct Dist {
    /// Make the Windows package
    #[arg(long)]
    pub windows: bool,
    /// Leave the compiler out, so that only precompiled plugins load
    #[arg(long)]
    pub no_compiler: bool,
    /// Sign the program and the checksums with this minisign key
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
}

impl Dist {
    /// Gives the folder that they are in.
    pub fn make(&self) -> Result<PathBuf> {
        let (system, variant) =
            (if self.windows { "windows" } else { "linux" }, if self.no_compiler { "-small" } else { "" });
        let platform = format!("{}-{system}{variant}", std::env::consts::ARCH);
        let (out, name) = (target_dir().join("dist").join(&platform), format!("edgebus-{VERSION}-{platform}"));
        if out.exists() {
            fs::remove_dir_all(&out)?;
        }
        let program = self.lay_out(&out.join("edgebus"))?;
        let tool = |program: &str| {
            let mut command = Command::new(program);
            command.current_dir(&out);
            command
        };
        // By itself it is what `update` takes.
        let mut files = vec![format!("{name}{}", if self.windows { ".exe" } else { "" })];
        fs::copy(program, out.join(&files[0]))?;
        run(tool("chmod").args(["-R", "u=rwX,go=rX", "edgebus"]))?;
        files.push(format!("{name}.{}", if self.windows { "zip" } else { "tar.gz" }));
        if self.windows {
            require("zip", &["zip"])?;
            run(tool("zip").args(["-qr", &files[1], "edgebus"]))?;
        } else {
            run(tool("tar").args(["--owner=0", "--group=0", "-czf", &files[1], "edgebus"]))?;
            files.push(format!("{name}.deb"));
            lay_out_deb(&out.join("edgebus"), &out.join("deb"))?;
            run(tool("dpkg-deb").args(["--root-owner-group", "-Zgzip", "--build", "deb", &files[2]]))?;
            fs::remove_dir_all(out.join("deb"))?;
        }
        run(tool("sha256sum").args(&files).stdout(fs::File::create(out.join("SHA256SUMS"))?))?;
        if let Some(key) = &self.key {
            require_minisign()?;
            run(tool("minisign").args(["-S", "-s"]).arg(std::path::absolute(key)?).args([
                "-m",
                &files[0],
                "SHA256SUMS",
            ]))?;
        }
        Ok(out)
    }

    /// In `bin/` and `conf/`, as LogBus is. Gives the program.
    fn lay_out(&self, folder: &Path) -> Result<PathBuf> {
        let (bin, script) = (folder.join("bin"), if self.windows { ".bat" } else { "" });
        let mut precompile = Command::new(build::binary(None)?);
        run(precompile
            .args(["plugin", "precompile", "--out"])
            .arg(bin.join("precompiled"))
            .args(self.windows.then_some("--windows")))?;
        for name in ["logbus", "check_java"] {
            copy(&root().join(format!("package/bin/{name}{script}")), &bin)?;
        }
        copy(&root().join("package/conf/logBus.conf.Template"), &folder.join("conf"))?;
        copy(&root().join("LICENSE"), folder)?;
        copy(&build::binary_with(self.windows.then_some(build::WINDOWS_TARGET), !self.no_compiler)?, &bin)
    }
}

pub fn require_minisign() -> Result<()> {
    require("minisign", &["minisign"])
}

fn copy(file: &Path, folder: &Path) -> Result<PathBuf> {
    let copy = folder.join(file.file_name().context("it names a file")?);
    fs::create_dir_all(folder).and_then(|()| fs::copy(file, &copy))?;
    Ok(copy)
}

/// Links lead from the usual layout to Debian's, so that commands find the config and the data by default.
fn lay_out_deb(unpacked: &Path, deb: &Path) -> Result<()> {
    let debian = root().join("package/debian");
    copy(&unpacked.join("conf/logBus.conf.Template"), &deb.join("etc/edgebus"))?;
    copy(&unpacked.join("LICENSE"), &deb.join("usr/share/doc/edgebus"))?;
    copy(&debian.join("edgebus.service"), &deb.join("lib/systemd/system"))?;
    for script in ["postinst", "prerm"] {
        copy(&debian.join(script), &deb.join("DEBIAN"))?;
    }
    let architecture = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
    let control = fs::read_to_string(debian.join("control"))?;
    fs::write(
        deb.join("DEBIAN/control"),
        control.replace("@VERSION@", VERSION).replace("@ARCHITECTURE@", architecture),
    )?;
    for folder in ["usr/bin", "usr/lib/edgebus"] {
        fs::create_dir_all(deb.join(folder))?;
    }
    run(Command::new("cp").arg("-R").arg(unpacked.join("bin")).arg(deb.join("usr/lib/edgebus")))?;
    for (link, target) in [
        ("usr/bin/edgebus", "../lib/edgebus/bin/edgebus"),
        ("usr/bin/logbus", "../lib/edgebus/bin/logbus"),
        ("usr/lib/edgebus/conf", "../../../etc/edgebus"),
        ("etc/edgebus/edgebus-data", "../../var/lib/edgebus"),
    ] {
        run(Command::new("ln").args(["-s", target, link]).current_dir(deb))?;
    }
    run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(deb))
}
