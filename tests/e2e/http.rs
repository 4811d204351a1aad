//! `/metrics` and the JSON API.

use accelmon_harness::{AmdTree, Site, assert_golden, eventually};
use serde_json::json;
use std::io::{Read, Write};
use std::net::TcpStream;

#[test]
fn metrics_match_the_golden_page() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    // These have a value only from their second or third call on.
    for name in ["rates", "straggler", "waste"] {
        site.put(&format!("{name}.toml"), "every = \"100ms\"");
    }
    let daemon = site.serve(&["--root", "root"]);
    eventually("slow and derived readings", || {
        ["processes", "thermal_headroom", "wasted_time", "ecc_errors_rate_corrected", "straggler_power"]
            .iter()
            .all(|field| (0..2).all(|device| daemon.latest(device, field).is_number()))
    });
    eventually("every check", || daemon.json("/api/v1/health")["verdict"] == "pass");
    // The daemon's figures about itself differ from run to run, and from release to release.
    let page = daemon.get("/metrics");
    let lines = page.lines().filter(|line| !line.starts_with("accelmon_")).map(|line| format!("{line}\n"));
    assert_golden("tests/e2e/golden/metrics.txt", &lines.collect::<String>());
    assert!(page.contains("\naccelmon_devices 2\n") && page.contains("accelmon_plugin_up{plugin=\"headroom\"} 1\n"));
}

#[test]
fn one_call_gives_the_whole_node_and_another_a_history() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 2);
    site.configure("[[sampling.watch]]\nfields = [\"power\"]\nevery = \"20ms\"\ndevices = \"1\"");
    let daemon = site.serve(&["--root", "root"]);
    let latest = daemon.json("/api/v1/latest");
    let values = |device: usize, field: &str| latest["devices"][device]["values"][field]["value"].clone();
    assert_eq!(
        [values(0, "power"), values(1, "utilization"), values(1, "performance_level")],
        [json!(200.0), json!(0.51), json!("auto")]
    );
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!((now - latest["devices"][0]["values"]["power"]["time"].as_f64().unwrap()).abs() < 600.0);

    tree.set(1, "hwmon/hwmon0/power1_average", 250_000_000);
    eventually("the change", || daemon.latest(1, "power") == 250.0);
    let history = daemon.json("/api/v1/history?device=1&field=power");
    let times = history["times"].as_array().unwrap();
    let watts = history["values"].as_array().unwrap();
    assert_eq!((&watts[0], watts.last().unwrap(), &history["unit"]), (&json!(210.0), &json!(250.0), &json!("watts")));
    assert!(times.len() == watts.len() && times.is_sorted_by(|a, b| a.as_f64() < b.as_f64()));
    let last = times.last().unwrap();
    assert_eq!(daemon.json(&format!("/api/v1/history?device=1&field=power&since={last}"))["times"][0], *last);
}

#[test]
fn bad_requests_get_their_cause() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    for (path, status, cause) in [
        ("/api/v1/latest?fields=powre", 400, "no field named"),
        ("/api/v1/latest?devices=9", 400, "there is no device 9"),
        ("/api/v1/latest?devices=0-99999999999", 400, "is not a device"),
        ("/api/v1/latest?field=power", 400, "unknown field"),
        ("/api/v1/history?device=0", 400, "missing field"),
        ("/api/v1/history?device=0&field=temperature", 400, "not one numeric field"),
        ("/api/v1/history?device=0&field=power&since=NaN", 400, "Unix seconds"),
        ("/metrics/headroom", 404, "no sink named"),
        ("/nowhere", 404, "no such path"),
    ] {
        let (actual, body) = daemon.request(path);
        assert!(actual == status && body.contains(cause), "{path}: {actual} {body}");
    }
}

#[test]
fn http_changes_nothing_and_outlasts_idle_connections() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    let idle: Vec<_> = (0..400).map(|_| TcpStream::connect(&daemon.address).unwrap()).collect();
    for path in ["/api/v1/demo/inject", "/api/v1/diag", "/api/v1/watch"] {
        let mut stream = TcpStream::connect(&daemon.address).unwrap();
        let mut answer = String::new();
        write!(stream, "POST {path} HTTP/1.1\r\nconnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 404"), "{answer}");
    }
    assert_eq!(daemon.get("/healthz"), "ok\n");
    assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0, "the oldest was closed to make room");
}
