//! A log writer that the tests drive, so that share modes, locks and deletion are Windows's.
//! It reads one command from each line of its input, and answers `ok` or the error.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};

fn main() -> io::Result<()> {
    let mut file = None;
    for line in io::stdin().lines() {
        match obey(&line?, &mut file) {
            Ok(()) => println!("ok"),
            Err(error) => println!("{error}"),
        }
    }
    Ok(())
}

fn obey(line: &str, open: &mut Option<File>) -> io::Result<()> {
    match (&line.split('\t').collect::<Vec<_>>()[..], open.as_mut()) {
        (["open", path], _) => *open = Some(OpenOptions::new().read(true).append(true).create(true).open(path)?),
        (["write", text], Some(file)) => write!(file, "{text}\r\n")?,
        (["lock"], Some(file)) => file.lock()?,
        (["close"], _) => *open = None,
        (["rename", from, to], _) => fs::rename(from, to)?,
        (["delete", path], _) => fs::remove_file(path)?,
        _ => return Err(io::Error::other(format!("cannot {line}"))),
    }
    Ok(())
}
