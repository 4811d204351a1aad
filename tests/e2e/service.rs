//! What a service manager sees: reloads, notifications, and the token.

use accelmon_harness::{Site, eventually, free_address, http_get, wait_for};
use std::io::{Read, Write};
use std::os::unix::net::UnixDatagram;

#[test]
fn a_reload_changes_what_it_can_and_a_bad_config_changes_nothing() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    let samples = |field: &str| {
        daemon.json(&format!("/api/v1/history?device=0&field={field}&last=2s"))["times"].as_array().unwrap().len()
    };
    site.configure("[sampling]\nevery = \"50ms\"\n[jobs]\nrunning = 0");
    assert!(daemon.reload().ends_with("has been reloaded\n"));
    eventually("faster samples", || samples("power") > 10);
    site.install("constant", "misbehaving-derivation", "");
    daemon.await_plugin("constant", "running");
    eventually("faster derived samples", || samples("constant") > 10);
    site.run(&["job", "start", "x"]).expect(1, "the node");

    site.configure("[sampling]\nevry = \"1s\"");
    assert!(daemon.reload().contains("the old config stays"));
    site.run(&["doctor", "--socket", "control.sock"]).expect(1, "the old config stays");

    site.configure("hardware_writes = true");
    assert!(daemon.reload().contains("hardware_writes will change only at a restart"));
    site.run(&["job", "start", "x"]).expect(0, "");
    eventually("the usual pace", || samples("power") < 5 && samples("constant") < 5);
}

fn status(address: &str, path: &str, authorization: &str) -> String {
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    let mut answer = String::new();
    write!(stream, "GET {path} HTTP/1.0\r\nAuthorization: {authorization}\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer.split(' ').nth(1).unwrap().into()
}

#[test]
fn a_reload_moves_the_port_and_brings_in_a_token() {
    let site = Site::new();
    let configure = |address: &str, more: &str| {
        site.configure(more);
        let config = std::fs::read_to_string(site.path("config.toml")).unwrap();
        site.write("config.toml", config.replace("127.0.0.1:0", address));
    };
    let daemon = site.serve(&["--demo"]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    configure(&taken.local_addr().unwrap().to_string(), "");
    assert!(daemon.reload().contains("already in use"));
    configure("127.0.0.1:0", "[http_security]\ntoken_file = \"token\"");
    assert!(daemon.reload().contains("cannot read"));
    site.write("token", "\n");
    assert!(daemon.reload().contains("must hold a token"));
    daemon.get("/metrics");

    let address = free_address();
    site.write("token", "\u{feff}s3cret \r\n");
    configure(&address, "[http_security]\ntoken_file = \"token\"");
    daemon.reload();
    assert!(http_get(&format!("http://{}/healthz", daemon.address)).is_err());
    for path in ["/metrics", "/metrics/dcgm", "/api/v1/devices", "/api/v1/jobs"] {
        let offers = ["", "Bearer", "Bearer s3cre", "Basic s3cret", "Bearer s3cret", "bearer  s3cret"];
        assert_eq!(offers.map(|offer| status(&address, path, offer)), ["401", "401", "401", "401", "200", "200"]);
    }
    assert_eq!(["/", "/healthz", "/other"].map(|path| status(&address, path, "")), ["200", "200", "401"]);
    site.run(&["devices"]).expect(0, "SIM-0000");

    site.write("token", "other");
    daemon.reload();
    assert_eq!(["Bearer s3cret", "Bearer other"].map(|offer| status(&address, "/metrics", offer)), ["401", "200"]);
    assert!(!daemon.log().contains("s3cret"));
}

#[test]
fn a_config_that_has_gone_does_not_become_the_defaults() {
    let site = Site::new();
    site.configure("[http_security]\ntoken_file = \"token\"");
    site.write("token", "s3cret");
    let daemon = site.serve(&["--demo"]);
    std::fs::remove_file(site.path("config.toml")).unwrap();
    assert!(daemon.reload().contains("the old config stays"));
    assert_eq!(status(&daemon.address, "/metrics", ""), "401");
}

#[test]
fn systemd_hears_of_readiness_life_reloads_and_the_end() {
    let site = Site::new();
    let manager = UnixDatagram::bind(site.path("notify")).unwrap();
    manager.set_nonblocking(true).unwrap();
    let mut shell = site.command_under(&["sh", "-c", "WATCHDOG_PID=$$ exec \"$0\" \"$@\""], &["serve", "--demo"]);
    shell.env("NOTIFY_SOCKET", site.path("notify")).env("WATCHDOG_USEC", "3000000");
    let mut daemon = site.serve_with(shell);
    let hear = |text: &str| {
        wait_for(text, || {
            let mut message = [0; 512];
            let length = manager.recv(&mut message).ok()?;
            String::from_utf8_lossy(&message[..length]).contains(text).then_some(())
        })
    };
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
    daemon.reload();
    ["RELOADING=1\nMONOTONIC_USEC=", "READY=1"].into_iter().for_each(hear);
    assert!(daemon.terminate().success());
    hear("STOPPING=1");
}
