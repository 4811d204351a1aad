//! Real guests that misbehave. Each is contained and explained, and everything else goes on.

use accelmon_harness::{Daemon, Site, eventually, wait_for};
use serde_json::Value;
use std::io::ErrorKind;
use std::net::TcpListener;

fn misbehave(site: &Site, name: &str, act: &str, target: &str) {
    let limits = match act {
        "loop" => "cpu = \"200ms\"\ntimeout = \"60s\"",
        "sleep" => "timeout = \"500ms\"",
        _ => "cpu = \"60s\"\ntimeout = \"60s\"\nmemory = \"16MiB\"",
    };
    let config = format!("field = {name:?}\nact = {act:?}\ntarget = {target:?}\nvalue = 1");
    site.install(name, "misbehaving-derivation", &format!("[limits]\n{limits}\n[config]\n{config}"));
}

fn await_count(daemon: &Daemon, name: &str, counter: &str, least: u64) -> Value {
    wait_for(&format!("{least} {counter} of {name}"), || {
        Some(daemon.plugin(name)).filter(|plugin| plugin[counter].as_u64() >= Some(least))
    })
}

fn assert_the_rest_works(site: &Site, daemon: &Daemon) {
    let derived_at = || daemon.json("/api/v1/latest")["devices"][0]["values"]["power_headroom"]["time"].as_f64();
    let before = derived_at();
    eventually("sampling and deriving to go on", || derived_at() > before);
    assert!(daemon.get("/metrics").contains("accel_power_watts{device=\"7\""));
    site.run(&["diag", "--test", "parameters"]).expect(0, "8 pass");
}

#[test]
fn crashes_are_explained_and_restarted_with_backoff() {
    let cases = [
        ("loop", "more than its 200ms of CPU"),
        ("sleep", "did not return within 500ms"),
        ("memory", "ran out of memory; its limit is 16.0 MiB"),
        ("stack", "stack"),
        ("trap", "planted"),
        ("handles", "more than 1024 handles"),
    ];
    let site = Site::new();
    // Ten calls a second, were it not for the backoff.
    site.configure("[sampling]\nevery = \"100ms\"");
    for (act, _) in cases.iter() {
        misbehave(&site, act, act, "");
    }
    let daemon = site.serve(&["--demo"]);
    for (act, cause) in cases {
        await_count(&daemon, act, "restarts", 2);
        let backing_off = |plugin: &Value| plugin["retry_in_seconds"].as_f64() > Some(1.0);
        let plugin = wait_for("a longer backoff", || Some(daemon.plugin(act)).filter(backing_off));
        assert!(plugin["call_error"].as_str().unwrap().lines().next().unwrap().contains(cause), "{plugin}");
        assert!(plugin["state"] == "failing" && plugin["calls"].as_u64() < Some(10), "{plugin}");
        assert_eq!(daemon.latest(0, act), "stale");
        assert!(daemon.get("/metrics").contains(&format!("accelmon_plugin_up{{plugin=\"{act}\"}} 0")));
    }
    assert_the_rest_works(&site, &daemon);

    let list = site.run(&["plugin", "list"]).expect(0, "backtrace:");
    assert!(cases.iter().all(|(_, cause)| list.stdout.contains(cause)), "{}", list.stdout);
    assert!(!list.stdout.contains('\x1b') && !daemon.log().contains('\x1b'));

    misbehave(&site, "trap", "", "");
    eventually("the mended plugin", || daemon.latest(0, "trap") == 1.0);
}

#[test]
fn files_sockets_and_the_environment_are_out_of_reach() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    misbehave(&site, "file", "file", site.path("config.toml").to_str().unwrap());
    misbehave(&site, "socket", "socket", &listener.local_addr().unwrap().to_string());
    misbehave(&site, "environment", "environment", "");
    let daemon = site.serve(&["--demo"]);
    for (name, cause) in [("file", "No such file"), ("socket", "Permission denied"), ("environment", "is empty")] {
        let plugin = await_count(&daemon, name, "failures", 2);
        assert!(plugin["call_error"].as_str().unwrap().contains(cause), "{plugin}");
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_the_rest_works(&site, &daemon);
}

#[test]
fn floods_are_capped() {
    let site = Site::new();
    misbehave(&site, "logs", "logs", "");
    misbehave(&site, "state", "state", "");
    site.install("huge", "misbehaving-sink", "[config]\nbytes = 40_000_000");
    let daemon = site.serve(&["--demo"]);

    let dropped = await_count(&daemon, "logs", "dropped_log_lines", 10_000)["dropped_log_lines"].as_u64().unwrap();
    let log = daemon.log();
    assert!(log.contains("[logs] printed 0") && log.lines().all(|line| line.len() < 1200));
    assert!((log.lines().count() as u64) < dropped / 10);
    site.run(&["plugin", "list"]).expect(0, "logs logs too much");

    let plugin = await_count(&daemon, "state", "failures", 1);
    assert!(plugin["call_error"].as_str().unwrap().contains("may save 1048576 bytes"), "{plugin}");

    daemon.await_plugin("huge", "running");
    eventually("a restart of the sink", || {
        let (status, body) = daemon.request("/metrics/huge");
        assert!(status == 503 && body.contains("more than 16.0 MiB at once"), "{body}");
        daemon.plugin("huge")["restarts"] != 0
    });
    assert_the_rest_works(&site, &daemon);
}

#[test]
fn results_that_break_the_contract_are_never_served() {
    let site = Site::new();
    for act in ["shape", "infinity"] {
        misbehave(&site, act, act, "");
    }
    misbehave(&site, "stillborn", "trap-at-start", "");
    site.install("thief", "misbehaving-derivation", "[config]\nfield = \"power_limit\"");
    site.install("alias", "misbehaving-derivation", "[config]\nfield = \"power_watts\"");
    site.install("forger", "misbehaving-derivation", "[config]\nfield = \"x 1\\naccel_up\"");
    site.install("typo", "misbehaving-derivation", "[config]\ninput = \"powre\"");
    site.install("cookie", "misbehaving-sink", "[config]\nheaders = [[\"Set-Cookie\", \"a=b\"]]");
    site.install("splitter", "misbehaving-sink", "[config]\nheaders = [[\"X-A\", \"a\\r\\nX-B: b\"]]");
    let daemon = site.serve(&["--demo"]);
    for (name, cause) in [
        ("stillborn", "cannot even start"),
        ("thief", "clashes with power_limit of the hardware catalog"),
        ("alias", "clashes with power"),
        ("forger", "must be a lower-case letter"),
        ("typo", "\"powre\" is not a field"),
        ("cookie", "only the host may set"),
        ("splitter", "HTTP cannot carry"),
    ] {
        let plugin = daemon.await_plugin(name, "rejected");
        assert!(plugin["load_error"].as_str().unwrap().contains(cause), "{plugin}");
    }
    assert!(daemon.await_plugin("shape", "failing")["call_error"].as_str().unwrap().contains("must return 1 outputs"));
    eventually("infinity to be an error", || daemon.latest(0, "infinity") == "error");
    assert_the_rest_works(&site, &daemon);
}

#[test]
fn a_creeping_heap_is_recycled_without_losing_a_result() {
    let site = Site::new();
    site.configure("[sampling]\nevery = \"50ms\"");
    // One is recycled between calls. The other leaps past its limit, and the call is made again.
    misbehave(&site, "creeping", "creep", "1000000");
    misbehave(&site, "leaping", "creep", "9000000");
    let daemon = site.serve(&["--demo"]);
    for name in ["creeping", "leaping"] {
        let plugin = await_count(&daemon, name, "recycles", 3);
        assert!(plugin["failures"] == 0 && plugin["state"] == "running", "{plugin}");
        let stored = daemon.json(&format!("/api/v1/history?device=0&field={name}"))["values"].as_array().unwrap().len();
        assert!(stored as u64 + 1 >= plugin["calls"].as_u64().unwrap());
    }
}
