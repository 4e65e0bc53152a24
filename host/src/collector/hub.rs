//! What the collector's threads share, and the answers to commands.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

use edgebus_core::store::letter_files;

use super::Event;
use crate::config::Config;
use crate::control::{Reply, Request, Setup};
use crate::data_dir::{self, app_store, pause_file};
use crate::output::mask;
use crate::pipeline::Handle;
use crate::status::{AppStatus, LetterCounter, Process, Status};
use crate::{clock, locked, service};

pub struct Hub {
    data_dir: PathBuf,
    config_path: PathBuf,
    started_ms: u64,
    events: mpsc::Sender<Event>,
    apps: Mutex<Vec<Arc<Handle>>>,
    pub in_force: Mutex<InForce>,
    letters: Mutex<LetterCounter>,
    /// The APPIDs that have left the config. Nothing changes their folders, so they are read once.
    removed: Mutex<Option<Vec<AppStatus>>>,
}

pub struct InForce {
    pub lines: Vec<String>,
    pub reload_error: Option<String>,
    pub setup: Setup,
}

impl Hub {
    pub fn new(config: &Config, data_dir: &Path, is_in_foreground: bool, events: mpsc::Sender<Event>) -> Hub {
        let setup = Setup { is_in_foreground, metrics: config.settings.metrics };
        Hub {
            data_dir: data_dir.to_owned(),
            config_path: config.path().to_owned(),
            started_ms: clock::now().unix_ms,
            events,
            apps: Mutex::default(),
            in_force: Mutex::new(InForce { lines: config.lines.clone(), reload_error: None, setup }),
            letters: Mutex::default(),
            removed: Mutex::default(),
        }
    }

    /// Empty while the collector is starting.
    pub fn apps(&self) -> Vec<Arc<Handle>> {
        locked(&self.apps).clone()
    }

    pub fn set_apps(&self, apps: Vec<Arc<Handle>>) {
        *locked(&self.apps) = apps;
        *locked(&self.removed) = None;
        // One may have come while a pipeline was being replaced.
        self.check_pauses();
    }

    fn check_pauses(&self) {
        self.apps().iter().for_each(|handle| handle.set_paused(pause_file(&self.data_dir, &handle.app.id).exists()));
    }

    pub fn removed_appids(&self) -> Vec<String> {
        let (apps, mut appids) = (self.apps(), data_dir::appids(&self.data_dir).unwrap_or_default());
        appids.retain(|appid| !apps.is_empty() && !apps.iter().any(|handle| handle.app.id == *appid));
        appids
    }

    pub fn has_letters(&self, appid: &str) -> bool {
        letter_files::list(&app_store(&self.data_dir, appid)).map_or(true, |files| !files.is_empty())
    }

    /// Without dead letters, which take time to count.
    pub fn progress(&self, files_max: usize) -> Vec<AppStatus> {
        self.apps().iter().map(|handle| AppStatus::of_running(handle, files_max)).collect()
    }

    pub fn status(&self, files_max: usize) -> Status {
        let mut apps = self.progress(files_max);
        let stored = |appid: String| AppStatus::of_stored(&self.data_dir, &appid, None, 0);
        apps.extend_from_slice(
            locked(&self.removed).get_or_insert_with(|| self.removed_appids().into_iter().map(stored).collect()),
        );
        let process = Process {
            pid: std::process::id(),
            started_unix_ms: self.started_ms,
            reload_error: locked(&self.in_force).reload_error.clone(),
        };
        Status::new(Some(process), &self.config_path, &self.data_dir, apps, &mut locked(&self.letters))
    }

    pub fn serve(&self, request: Request, reply: Reply) {
        // The main thread is gone only when the process is ending.
        let pass_on = |event| _ = self.events.send(event);
        match request {
            Request::Ping => reply.send(Ok(std::process::id())),
            Request::Setup => reply.send(Ok(locked(&self.in_force).setup)),
            Request::Status { files_max } => reply.send(Ok(self.status(files_max))),
            Request::ShowConf => {
                let lines: Vec<_> = locked(&self.in_force).lines.iter().map(|line| mask(line)).collect();
                reply.send(Ok(lines));
            }
            Request::CheckPauses => {
                self.check_pauses();
                reply.send(Ok(()));
            }
            Request::Stop => {
                reply.send(Ok(std::process::id()));
                pass_on(Event::Stop);
            }
            Request::StopAtOnce => {
                reply.send(Ok(std::process::id()));
                log::info!("stopped at once; the requests in flight are repeated at the next start");
                service::report_stopped(true);
                std::process::exit(0);
            }
            Request::Reload => pass_on(Event::Reload(Some(reply))),
            Request::SortOutLetters { appid, choice, fate } => {
                pass_on(Event::SortOutLetters { appid, choice, fate, reply })
            }
        }
    }
}
