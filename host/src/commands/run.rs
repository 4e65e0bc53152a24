//! `edgebus run`

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};

use crate::config::Config;
use crate::data_dir::DataDir;
use crate::os;
use crate::pipeline::Pipeline;
use crate::plugins::Runtime;

/// Descriptors kept for the process, and for each APPID's buffer, watcher and connections.
const PROCESS_FILES: usize = 32;
const APP_FILES: usize = 16;
const OPEN_LOGS: std::ops::RangeInclusive<usize> = 4..=128;

pub fn run(config: Config, data_dir: &Path) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    let (handler_stop, main) = (stop.clone(), thread::current());
    let on_signal = move || {
        if handler_stop.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
        main.unpark();
    };
    ctrlc::set_handler(on_signal).context("cannot handle signals")?;

    let data_dir = DataDir::open(data_dir)?;
    os::release_code();
    let mut runtime = Runtime::new(data_dir.cache())?;
    let share = os::open_files_limit().saturating_sub(PROCESS_FILES) / config.apps.len();
    let open_files_max = (share.saturating_sub(APP_FILES) / 2).clamp(*OPEN_LOGS.start(), *OPEN_LOGS.end());
    let clock = runtime.clock();
    let loaded = AtomicBool::new(false);
    let pipelines = thread::scope(|scope| {
        // Time caps hold while a plugin reads its settings, too.
        let ticker = scope.spawn(|| clock.tick_until(|| loaded.load(Ordering::Relaxed)));
        let load = |app| Pipeline::load(&config, app, &mut runtime, &data_dir, open_files_max);
        let pipelines = config.apps.iter().map(load).collect::<Result<Vec<_>>>();
        loaded.store(true, Ordering::Relaxed);
        ticker.thread().unpark();
        pipelines
    })?;
    runtime.prune_cache();
    for appid in data_dir.appids()?.iter().filter(|&appid| !config.apps.iter().any(|app| app.id == *appid)) {
        log::warn!("APPID {appid} is not in the config; its backlog stays in the data folder until it is back");
    }
    log::info!(
        "edgebus {} is running with {}; data in {}",
        env!("CARGO_PKG_VERSION"),
        config.path().display(),
        data_dir.root().display()
    );
    drop((config, runtime));
    os::release_code();

    let running =
        pipelines.into_iter().map(Pipeline::start).collect::<Result<Vec<_>, _>>().context("cannot start a thread")?;
    clock.tick_until(|| stop.load(Ordering::Relaxed));
    log::info!("stopping once the requests in flight are answered; a second signal stops at once");
    running.iter().for_each(|pipeline| pipeline.stop());
    clock.tick_until(|| running.iter().all(|pipeline| pipeline.has_stopped()));
    log::info!("stopped");
    Ok(())
}
