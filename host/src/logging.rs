//! The collector's own log, on standard error. A pipeline's threads are named after its APPID.

use std::io::Write;
use std::time::SystemTime;

struct Logger;

pub fn init() {
    log::set_logger(&Logger).expect("the logger is set once");
    log::set_max_level(log::LevelFilter::Info);
    // A panic is a bug. A collector with a dead thread would look alive and deliver nothing, and
    // its stored state is made for sudden ends.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(101);
    }));
}

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("edgebus")
    }

    fn log(&self, record: &log::Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut line = format!("{} {:5} ", humantime::format_rfc3339_millis(SystemTime::now()), record.level());
        if let Some(appid) = std::thread::current().name().filter(|&name| name != "main") {
            line += &format!("[{appid}] ");
        }
        // File names and servers' messages must not be able to forge a line or drive a terminal.
        for character in record.args().to_string().chars() {
            if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
        }
        line.push('\n');
        // A closed or full standard error is no reason to stop collecting.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }

    fn flush(&self) {}
}
