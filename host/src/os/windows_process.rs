//! Windows: Ctrl-C, running in the background, and the named pipe of the control channel.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, HANDLE_FLAG_INHERIT, INVALID_HANDLE_VALUE, SetHandleInformation,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX, SECURITY_ANONYMOUS};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES, WaitNamedPipeW,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use super::Signal;
use super::system::{check, with_private_access};

const BUFFER_BYTES: u32 = 4096;
const BUSY_WAIT_MS: u32 = 5000;

pub fn on_signals(mut handle: impl FnMut(Signal) + Send + 'static) -> io::Result<()> {
    ctrlc::set_handler(move || handle(Signal::Stop)).map_err(io::Error::other)
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Makes the child outlive the console.
pub fn detach(command: &mut Command) -> &mut Command {
    // A script that reads this process's output would otherwise wait until the child has ended too.
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: it changes a flag, and fails harmlessly if the handle is not open.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    command.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP)
}

fn pipe_name(id: &str) -> String {
    format!(r"\\.\pipe\edgebus-{id}")
}

fn wide(name: &str) -> Vec<u16> {
    name.encode_utf16().chain([0]).collect()
}

pub struct Listener {
    name: Vec<u16>,
    /// One instance always exists, so the name is never free for another program to take.
    waiting: File,
}

impl Listener {
    /// The pipe admits whom the data folder does. Its name is random, and kept in the private `folder`.
    pub fn bind(folder: &Path) -> io::Result<Listener> {
        let id = format!("{:016x}", crate::clock::random());
        let name = wide(&pipe_name(&id));
        let waiting = instance(&name, FILE_FLAG_FIRST_PIPE_INSTANCE)?;
        fs::write(folder.join("control"), id).map(|()| Listener { name, waiting })
    }

    pub fn accept(&mut self) -> io::Result<File> {
        // SAFETY: the handle is an open pipe, used without overlapped I/O.
        let connected = check(unsafe { ConnectNamedPipe(self.waiting.as_raw_handle(), null_mut()) });
        let pipe = std::mem::replace(&mut self.waiting, instance(&self.name, 0)?);
        match connected {
            Err(error) if error.raw_os_error() != Some(ERROR_PIPE_CONNECTED as i32) => Err(error),
            _ => Ok(pipe),
        }
    }
}

fn instance(name: &[u16], flags: u32) -> io::Result<File> {
    with_private_access(|descriptor| {
        let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
        let access = SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor, bInheritHandle: 0 };
        let (open, mode) = (PIPE_ACCESS_DUPLEX | flags, PIPE_REJECT_REMOTE_CLIENTS);
        // SAFETY: the name ends in a zero, the attributes outlive the call, and the new handle has no other owner.
        unsafe {
            match CreateNamedPipeW(
                name.as_ptr(),
                open,
                mode,
                PIPE_UNLIMITED_INSTANCES,
                BUFFER_BYTES,
                BUFFER_BYTES,
                0,
                &access,
            ) {
                INVALID_HANDLE_VALUE => Err(io::Error::last_os_error()),
                handle => Ok(File::from_raw_handle(handle)),
            }
        }
    })
}

pub fn connect(folder: &Path) -> io::Result<File> {
    let name = pipe_name(&fs::read_to_string(folder.join("control"))?);
    loop {
        // Anonymous, so that the other end cannot act as this user.
        match File::options().read(true).write(true).security_qos_flags(SECURITY_ANONYMOUS).open(&name) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => {
                // SAFETY: the name ends in a zero.
                check(unsafe { WaitNamedPipeW(wide(&name).as_ptr(), BUSY_WAIT_MS) })?;
            }
            opened => return opened,
        }
    }
}
