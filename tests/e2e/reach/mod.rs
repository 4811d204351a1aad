//! What a sidecar lets a plugin reach, and that a hostile guest gets no more than that.

mod commands;
mod endpoints;
mod files;
mod outputs;
mod processes;

use accelmon_harness::{Daemon, Site};
use std::fs;

/// No test waits for this, so a busy machine cannot make a call pass it.
const LONG_TIMEOUT: &str = "[limits]\ntimeout = \"10m\"\ncpu = \"10m\"";

/// Starts a daemon that runs the guest `reacher` under that name, with this sidecar.
fn serve_reacher(site: &Site, sidecar: &str) -> Daemon {
    site.install("reacher", "reacher", &format!("{sidecar}\n{LONG_TIMEOUT}"));
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("reacher", "running");
    daemon
}

/// Asserts that each sidecar is rejected for its cause, and that nothing that others can see quotes `s3cret`.
#[track_caller]
fn assert_rejected(site: &Site, daemon: &Daemon, plugin: &str, cases: &[(String, &str)]) {
    for (number, (sidecar, _)) in cases.iter().enumerate() {
        site.put(&format!("rejected{number}.toml"), format!("plugin = {plugin:?}\n{sidecar}"));
    }
    for (number, (sidecar, cause)) in cases.iter().enumerate() {
        let entry = daemon.await_plugin(&format!("rejected{number}"), "rejected");
        assert!(entry["load_error"].as_str().unwrap().contains(cause), "expected {cause:?} for {sidecar}: {entry}");
    }
    assert_nothing_shows_the_secret(daemon);
}

#[track_caller]
fn assert_nothing_shows_the_secret(daemon: &Daemon) {
    for shown in [daemon.log(), daemon.get("/api/v1/plugins"), daemon.get("/api/v1/doctor"), daemon.get("/metrics")] {
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

/// How many of the daemon's threads wait for a command or a request.
fn reach_threads(pid: u32) -> usize {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads.filter(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "reach\n")).count()
}
