//! edgebus as users unpack it, in a site's `bin/` and `conf/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::collector::{binary, command, native, under_wine};
use crate::receiver::Receiver;
use crate::site::{Ran, Site};

pub struct Installation {
    pub site: Site,
}

impl Installation {
    /// Without a `logBus.conf`.
    pub fn unpack() -> Installation {
        let site = Site::with(Receiver::start());
        // By another process, since a file that this one has open for writing cannot be run.
        let copy = |from: &Path, to: &Path| {
            assert!(Command::new("cp").arg("--recursive").args([from, to]).status().unwrap().success());
        };
        for part in ["bin", "conf"] {
            copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../package").join(part), &site.path(part));
        }
        let installation = Installation { site };
        copy(&binary(), &installation.program());
        installation
    }

    /// APPID `game` reads `logs/*`, with `more` lines.
    pub fn configure(&self, more: &str) {
        let (logs, url) = (native(&self.site.log("*")), self.site.receiver.url());
        self.site.write_config(
            "conf/logBus.conf",
            &format!("APPID=game\nTAIL_FILE={logs}\nPUSH_URL={url}\nINTERVAL_SECONDS=0\n{more}"),
        );
    }

    pub fn program(&self) -> PathBuf {
        self.site.path("bin").join(binary().file_name().unwrap())
    }

    /// Runs a script in `bin/` from some other folder.
    #[track_caller]
    pub fn script(&self, name: &str, words: &[&str]) -> Ran {
        let script = self.site.path("bin").join(name);
        let mut shell = command(Path::new(if under_wine() { "cmd" } else { "sh" }));
        match under_wine() {
            true => shell.args(["/c", &(native(&script) + ".bat")]),
            false => shell.args(["-c", "\"$0\" \"$@\""]).arg(script),
        };
        self.site.run_with(shell.args(words).current_dir(self.site.path("logs")))
    }

    /// `words` are separated by spaces.
    #[track_caller]
    pub fn logbus(&self, words: &str) -> Ran {
        self.script("logbus", &Vec::from_iter(words.split_whitespace()))
    }
}
