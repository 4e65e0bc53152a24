//! The collector's own log: on standard error, or in files that rotate. A pipeline's threads are
//! named after its APPID.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use edgebus_core::disk::{Disk, IoResultExt};
use indicatif::ProgressBar;

use crate::os::{self, SystemDisk};
use crate::output;

const FILE_BYTES_MAX: u64 = 4 << 20;
/// Beside the one being written.
const OLD_FILES: u32 = 4;

struct Logger;

struct Targets {
    stderr: bool,
    /// Taken off the terminal while a line is written.
    bar: Option<ProgressBar>,
    file: Option<PathBuf>,
}

static TARGETS: Mutex<Targets> = Mutex::new(Targets { stderr: true, bar: None, file: None });

fn targets() -> MutexGuard<'static, Targets> {
    crate::locked(&TARGETS)
}

pub fn init() {
    log::set_logger(&Logger).expect("the logger is set once");
    log::set_max_level(log::LevelFilter::Info);
    // A panic is a bug. A collector with a dead thread would look alive and deliver nothing, and
    // its stored state is made for sudden ends.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        if let Some(path) = TARGETS.try_lock().ok().and_then(|targets| targets.file.clone()) {
            let _ = append(&path, &line(log::Level::Error, panic));
        }
        std::process::exit(101);
    }));
}

pub fn path(data_dir: &Path) -> PathBuf {
    data_dir.join("log").join("edgebus.log")
}

pub fn also_to_file(data_dir: &Path) {
    targets().file = Some(path(data_dir));
}

/// Why a collector that nobody watches has not started. It goes to the file alone.
pub fn last_words(data_dir: &Path, error: &str) {
    // Only into a data folder that is this user's already.
    if crate::data_dir::cache(data_dir).is_some() {
        error.lines().for_each(|text| _ = append(&path(data_dir), &line(log::Level::Error, text)));
    }
}

pub fn leave_stderr() {
    targets().stderr = false;
}

pub fn share_terminal(bar: &ProgressBar) {
    targets().bar = Some(bar.clone());
}

/// For work whose findings a command reports in its own words.
pub fn silently<T>(work: impl FnOnce() -> T) -> T {
    let level = log::max_level();
    log::set_max_level(log::LevelFilter::Off);
    let result = work();
    log::set_max_level(level);
    result
}

fn line(level: log::Level, message: impl std::fmt::Display) -> String {
    let thread = std::thread::current();
    let appid = thread.name().filter(|&name| name != "main").map(|appid| format!("[{appid}] ")).unwrap_or_default();
    let time = humantime::format_rfc3339_millis(SystemTime::now());
    format!("{time} {level:5} {}\n", output::one_line(format_args!("{appid}{message}")))
}

/// The file is opened for each line, since there are few and people may move or delete it.
fn append(path: &Path, line: &str) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|file| file.len() >= FILE_BYTES_MAX) {
        let numbered =
            |number| if number == 0 { path.to_owned() } else { path.with_added_extension(format!("{number}")) };
        // On Windows a viewer may hold one of them. The line is written all the same.
        let _ = (0..OLD_FILES)
            .rev()
            .try_for_each(|number| fs::rename(numbered(number), numbered(number + 1)).found().map(drop));
    }
    path.parent().map_or(Ok(()), |folder| SystemDisk.create_folder(folder))?;
    os::shared(File::options().append(true).create(true)).open(path)?.write_all(line.as_bytes())
}

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("edgebus")
    }

    fn log(&self, record: &log::Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (line, targets) = (line(record.level(), record.args()), targets());
        // A closed or full target is no reason to stop collecting.
        let to_stderr = || targets.stderr.then(|| io::stderr().write_all(line.as_bytes()));
        let _ = targets.bar.as_ref().map_or_else(to_stderr, |bar| bar.suspend(to_stderr));
        let _ = targets.file.as_ref().map(|path| append(path, &line));
    }

    fn flush(&self) {}
}
