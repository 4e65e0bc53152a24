//! What the sandbox costs: a plugin against the same code compiled natively, and each further APPID.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use edgebus_tests::collector::{binary, command, status_kib};
use edgebus_tests::pause_ms;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::{Site, events};
use edgebus_tests::workload::Workload;
use serde_json::Value;

use crate::mib;

const LINES: u64 = 10_000;
const APPIDS: u64 = 20;

fn plugin_folder() -> Result<PathBuf> {
    Ok(std::env::var_os("EDGEBUS_PLUGIN_TARGET_DIR").context("run this through `cargo xtask bench`")?.into())
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The `te` workload's events, with the properties that are neither lists nor objects.
fn logfmt_lines() -> Result<String> {
    let (mut events, mut text) = (Vec::new(), String::new());
    Workload::new(false).write(&mut events, LINES)?;
    for event in serde_json::Deserializer::from_slice(&events).into_iter::<Value>() {
        let event = event?;
        let members = [&event, &event["properties"]].into_iter().filter_map(Value::as_object).flatten();
        for (key, value) in members.filter(|(_, value)| !value.is_array() && !value.is_object()) {
            match value.as_str().filter(|text| !text.contains([' ', '"'])) {
                Some(plain) => write!(text, "{key}={plain} ")?,
                None => write!(text, "{key}={value} ")?,
            }
        }
        text.pop();
        text.push('\n');
    }
    Ok(text)
}

pub fn languages() -> Result<()> {
    let (site, folder) = (Site::with(Receiver::start()), plugin_folder()?);
    let cargo = |words: &[&str]| {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).args(words);
        cargo
    };
    output_of(&mut cargo(&["xtask", "build-examples"]))?;
    let sample = site.log("a.log");
    fs::write(&sample, logfmt_lines()?)?;

    // In the plugins' own profile, so that only the target differs.
    let mut native =
        cargo(&["run", "--profile=plugin", "--package=edgebus-logfmt", "--example=native", "--target-dir"]);
    let native: f64 = output_of(native.arg(&folder).arg(&sample))?.trim().parse()?;
    println!("\nplugins: the logfmt example in Rust, compiled natively, parses {native:.1} MB/s");
    for name in ["logfmt.wasm", "logfmt_c.wasm", "logfmt_python.wasm"] {
        let wasm = folder.join(name);
        let report = output_of(command(&binary()).args(["plugin", "bench"]).arg(&wasm).arg("--sample").arg(&sample))?;
        let speed = report.split_once(" MB/s").and_then(|(before, _)| before.rsplit(' ').next()?.parse::<f64>().ok());
        println!(
            "\n{name}: {:.1}% of that\n{}",
            100.0 * speed.context("it gives no speed")? / native,
            report.trim_end()
        );
        in_a_collector(&wasm, &sample)?;
    }
    Ok(())
}

fn in_a_collector(wasm: &Path, sample: &Path) -> Result<()> {
    let site = Site::with(Receiver::start());
    site.configure(
        &format!("paths = ['{}']", sample.display()),
        &format!("[app.game.parser]\nuse = '{}'", wasm.display()),
    );
    let mut compiler = command(&binary());
    let compiler_kib = peak_rss_kib(compiler.arg("compile-plugin").stdin(fs::File::open(wasm)?))?;
    // The first start compiles the plugin, and the second is measured.
    output_of(site.command("run").arg("--once"))?;
    fs::remove_dir_all(site.path("edgebus-data/apps"))?;
    let collector = site.start();
    site.await_count(2 * LINES as usize);
    println!(
        "peak RSS        {:.1} MiB for the collector, {:.1} MiB for the compiler",
        mib(collector.peak_rss_kib()),
        mib(compiler_kib)
    );
    Ok(())
}

/// Watched while it runs, since `getrusage` would count this process's memory too.
fn peak_rss_kib(command: &mut Command) -> Result<u64> {
    let (mut child, mut peak) = (command.stdout(std::process::Stdio::null()).spawn()?, 0);
    while child.try_wait()?.is_none() {
        peak = status_kib(child.id(), "VmHWM").unwrap_or(peak);
        pause_ms(1);
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(peak)
}

pub fn appids() -> Result<()> {
    println!();
    for records in [1, 5000] {
        let (one, many) = (idle_rss_kib(1, records)?, idle_rss_kib(APPIDS, records)?);
        let each = mib(many.saturating_sub(one)) / (APPIDS - 1) as f64;
        println!(
            "appids: idle after {records} records each, 1 takes {:.1} MiB and {APPIDS} take {:.1} MiB: {each:.2} MiB for each further one",
            mib(one),
            mib(many)
        );
    }
    Ok(())
}

/// Each APPID has a file, the JSON parser, a label and the receiver sink.
fn idle_rss_kib(appids: u64, records: u64) -> Result<u64> {
    let site = Site::with(Receiver::start());
    let names: Vec<_> = (0..appids).map(|number| format!("app{number}")).collect();
    let files: Vec<_> = names.iter().map(|name| format!("logs/{name}.log")).collect();
    let (appid, tail_file, url) = (names.join(","), files.join(","), site.receiver.url());
    site.write_config(
        "logBus.conf",
        &format!("APPID={appid}\nTAIL_FILE={tail_file}\nPUSH_URL={url}\nLABELS=site edge7\n"),
    );
    site.start().stop();
    files.iter().try_for_each(|file| fs::write(site.path(file), events(0..records)))?;
    let collector = site.start();
    site.await_count((appids * records) as usize);
    pause_ms(15_000);
    Ok(collector.rss_kib())
}
