//! A parser that makes a record of what WASI gives it.
#![cfg(target_arch = "wasm32")]

use edgebus_sdk::{NoSettings, Output, Parser, Plugin, Record, Reject, SettingsError};
use wasip2::cli::{environment, exit, stderr, stdin};
use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::sockets::network::IpAddressFamily::Ipv4;
use wasip2::sockets::{tcp_create_socket, udp_create_socket};

pub struct Prober;

impl Plugin for Prober {
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self, SettingsError> {
        Ok(Prober)
    }
}

impl Parser for Prober {
    fn parse(&mut self, line: Record<'_>, output: &mut Output) -> Result<(), Reject> {
        match line.bytes() {
            b"exit" => {
                _ = stderr::get_stderr().blocking_write_and_flush(b"the cause\n  its place\n");
                exit::exit(Ok(()));
            }
            b"sleep" => loop {
                monotonic_clock::subscribe_duration(u64::MAX).block();
            },
            _ => {}
        }
        stderr::get_stderr().blocking_write_and_flush(b"printed by the plugin\n").map_err(|_| "stderr is closed")?;
        let given = [
            ("folders", !wasip2::filesystem::preopens::get_directories().is_empty()),
            ("environment", !environment::get_environment().is_empty()),
            ("arguments", !environment::get_arguments().is_empty()),
            ("stdin", stdin::get_stdin().blocking_read(1).is_ok()),
            ("tcp", tcp_create_socket::create_tcp_socket(Ipv4).is_ok()),
            ("udp", udp_create_socket::create_udp_socket(Ipv4).is_ok()),
            ("clock", wall_clock::now().seconds > 1_700_000_000 && monotonic_clock::now() > 0),
            ("random", wasip2::random::random::get_random_bytes(16) != wasip2::random::random::get_random_bytes(16)),
        ];
        let names: Vec<_> = given.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| name).collect();
        output.push(format!("{{\"given\":{names:?}}}").as_bytes());
        Ok(())
    }
}

edgebus_sdk::export_parser!(Prober);
