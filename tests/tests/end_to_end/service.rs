//! The service managers. No systemd runs here, so its own checker reads the unit, and a script stands
//! in for `systemctl`. On the Windows build, the manager is Wine's.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use edgebus_tests::collector::under_wine;
use edgebus_tests::installation::Installation;
use edgebus_tests::site::Site;

#[test]
#[ignore = "needs systemd-analyze and a mount namespace"]
fn unix_systemd_takes_the_unit_and_commands_go_through_it() {
    let logbus = Installation::unpack();
    let site = &logbus.site;
    logbus.configure("");
    fs::create_dir(site.path("units")).unwrap();
    fs::write(site.path("bin/systemctl"), "#!/bin/sh\necho \"$@\" >> \"$0.log\"\n").unwrap();
    fs::set_permissions(site.path("bin/systemctl"), fs::Permissions::from_mode(0o755)).unwrap();
    let data_dir = site.path("da ta \"$HOME\" 100%");
    let run = |words: &str| {
        let script = format!(
            "mount --bind units /etc/systemd/system && PATH=$PWD/bin:$PATH bin/logbus {words} --data-dir \"$0\""
        );
        site.run_with(
            Command::new("unshare").args(["--mount", "sh", "-c", &script]).arg(&data_dir).current_dir(site.path("")),
        )
    };
    run("service install --name logs --from end").says(0, &["installed"]);
    let unit = site.path("units/logs.service");
    site.run_with(Command::new("systemd-analyze").arg("verify").arg(&unit).env("SYSTEMD_LOG_LEVEL", "debug"))
        .says(0, &["Type: notify", "--service=logs", r#"/da ta \"\$\$HOME\" 100%" --from=end"#]);

    let notices = UnixDatagram::bind(site.path("notify")).unwrap();
    let mut as_systemd_would = site.command("run");
    as_systemd_would.arg("--service=logs").arg("--data-dir").arg(&data_dir).env("NOTIFY_SOCKET", site.path("notify"));
    let (mut collector, mut notice) = (site.start_with(&mut as_systemd_would), [0; 7]);
    assert_eq!((notices.recv(&mut notice).unwrap(), &notice), (7, b"READY=1"));
    run("restart").says(0, &["running as the service logs"]);
    assert!(collector.await_end().success());

    run("service uninstall --name logs").says(0, &["removed"]);
    let calls =
        "daemon-reload\ndaemon-reload\nenable logs\nrestart logs\nrestart logs\ndisable --now logs\ndaemon-reload\n";
    assert_eq!(fs::read_to_string(site.path("bin/systemctl.log")).unwrap(), calls);
    fs::write(&unit, "[Service]\n").unwrap();
    run("service uninstall --name logs").says(1, &["no service that edgebus has installed"]);
    run("service install --name logs").says(1, &["is another service"]);
}

#[test]
#[ignore = "needs the Windows build"]
fn windows_the_service_starts_stops_and_goes() {
    assert!(under_wine());
    let (site, name) = (Site::tailing("*"), format!("--name=edgebus{}", std::process::id()));
    site.append("a.log", 0..2);
    site.run(&format!("service install {name}")).says(0, &["installed and running"]);
    site.await_count(2);
    for stop in ["stop", "stop_atOnce"] {
        site.run(stop).says(0, &["has stopped"]);
        site.run("start").says(0, &["running as the service"]);
    }
    site.append("a.log", 2..4);
    site.await_count(4);
    site.run(&format!("service uninstall {name}")).says(0, &["removed"]);
    site.await_status(|status| status["process"].is_null());
    assert_eq!(site.receiver.seqs(), [0, 1, 2, 3]);
}
