//! Shows that the simulation has teeth: plants one fault at a time in a copy of `edgebus-core`, and
//! expects the simulation to catch each.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::build::cargo;
use crate::{root, target_dir};

const SEEDS: &str = "0..5000";

struct Fault {
    name: &'static str,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const FAULTS: &[Fault] = &[
    Fault {
        name: "the WAL's sync is skipped",
        file: "store/wal/writer.rs",
        right: "if let Err(error) = self.file.sync() {",
        wrong: "if let Err(error) = io::Result::Ok(()) {",
    },
    Fault {
        name: "a position moves before its entry is written",
        file: "intake/mod.rs",
        right: "self.store_processed(source, processed, position, size, now)?;",
        wrong: "self.tailer.commit(step.clone()); self.store_processed(source, processed, position, size, now)?;",
    },
    Fault {
        name: "positions stay after a failed sync",
        file: "intake/mod.rs",
        right: "self.tailer.roll_back();",
        wrong: "self.tailer.synced();",
    },
    Fault {
        name: "the journal's sync is skipped",
        file: "store/journal.rs",
        right: ".and_then(|()| file.sync())",
        wrong: "",
    },
    Fault {
        name: "the sync of dead letters is skipped",
        file: "store/dead_letters.rs",
        right: "file.sync()?;",
        wrong: "",
    },
    Fault {
        name: "a segment is deleted before a sink is done with it",
        file: "store/wal/writer.rs",
        right: "need.start < end &&",
        wrong: "need.start <= start &&",
    },
    Fault {
        name: "the end of a copy is not remembered",
        file: "tail/identify/copies.rs",
        right: "history.copy_end = Some(end);",
        wrong: "history.copy_end = None;",
    },
];

pub fn check() -> Result<()> {
    let copy = target_dir().join("planted-faults");
    copy_folder(&root().join("host/core"), &copy.join("host/core"))?;
    fs::copy(root().join("Cargo.lock"), copy.join("Cargo.lock"))?;
    let manifest = fs::read_to_string(root().join("Cargo.toml"))?;
    let members =
        manifest.lines().find(|line| line.starts_with("members")).context("the workspace lists its members")?;
    fs::write(copy.join("Cargo.toml"), manifest.replace(members, "members = [\"host/core\"]"))?;

    for Fault { name, file, right, wrong } in FAULTS {
        let path = copy.join("host/core/src").join(file);
        let source = fs::read_to_string(&path)?;
        ensure!(source.matches(right).count() == 1, "to plant \"{name}\", {file} must hold `{right}` exactly once");
        fs::write(&path, source.replace(right, wrong))?;
        let mut simulation = cargo()?;
        simulation.current_dir(&copy).args(["test", "--test=simulation"]).env("CARGO_TARGET_DIR", copy.join("target"));
        let output = simulation.env("EDGEBUS_SEEDS", SEEDS).output()?;
        fs::write(&path, source)?;
        let report = String::from_utf8_lossy(&output.stdout);
        let verdict = report.lines().find(|line| line.starts_with("seed ")).with_context(|| {
            format!("the simulation did not catch \"{name}\":\n{report}\n{}", String::from_utf8_lossy(&output.stderr))
        })?;
        println!("caught: {name}: {verdict:.120}");
    }
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let (entry, to) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        if entry.is_dir() { copy_folder(&entry, &to)? } else { fs::write(to, fs::read(entry)?)? }
    }
    Ok(())
}
