//! Why a pattern finds nothing, and why a file cannot be read.

use std::fs;
use std::path::Path;

use edgebus_core::disk::Disk;
use edgebus_core::report::FilesReport;
use edgebus_core::tail::FileSource;

use crate::os::SystemDisk;
use crate::{logging, trial};

const UNREADABLE_SHOWN_MAX: usize = 10;

/// The files that a source would find now, whatever has been read of them.
pub fn look_at(source: &FileSource, data_dir: &Path) -> FilesReport {
    let mut report = logging::silently(|| trial::surveyed(source.clone(), data_dir).report(1));
    explain(&mut report);
    report
}

/// Turns the bare paths and patterns into sentences.
pub fn explain(report: &mut FilesReport) {
    let more = report.unreadable.len().saturating_sub(UNREADABLE_SHOWN_MAX);
    let unreadable = |path: &String| {
        let opened = if Path::new(path).is_dir() {
            fs::read_dir(path).map(drop)
        } else {
            SystemDisk.open(path.as_ref()).map(drop)
        };
        format!(
            "cannot read {path}: {}",
            opened.err().map_or("it is locked, or its disk fails".to_owned(), |error| error.to_string())
        )
    };
    report.unreadable = report.unreadable.iter().take(UNREADABLE_SHOWN_MAX).map(unreadable).collect();
    report.unreadable.extend((more > 0).then(|| format!("cannot read {more} more")));
    report.unmatched = report
        .unmatched
        .iter()
        .map(|pattern| format!("no file matches {pattern}: {}", why_unmatched(pattern.as_ref())))
        .collect();
}

fn why_unmatched(pattern: &Path) -> String {
    if pattern.is_dir() {
        return format!("it is a folder; to read the files in it, write {}", pattern.join("*").display());
    }
    let is_literal = |folder: &&Path| !folder.to_string_lossy().contains(['*', '?', '[']) || folder.is_dir();
    let folders: Vec<_> = pattern.ancestors().skip(1).filter(is_literal).collect();
    if let Some(missing) = folders.iter().take_while(|folder| !folder.is_dir()).last() {
        return format!("there is no folder {}", missing.display());
    }
    let folder = folders.first().copied().unwrap_or(pattern);
    let names = match fs::read_dir(folder) {
        Ok(entries) => {
            entries.flatten().take(3).map(|entry| entry.file_name().display().to_string()).collect::<Vec<_>>()
        }
        Err(error) => return format!("cannot list {}: {error}", folder.display()),
    };
    match names.is_empty() {
        true => format!("{} is empty", folder.display()),
        false => format!("{} has names like {}", folder.display(), names.join(", ")),
    }
}
