//! Fields that belong to the node, in each interface and sink.

use accelmon_harness::{AmdTree, Receiver, Site, eventually};
use serde_json::json;
use std::fs;

const TOTAL: &str = "[config]\nnode_power = { formula = \"sum(power)\", unit = \"watts\" }";

/// Its two devices draw 200 W and 210 W.
fn site_with_total() -> (Site, AmdTree) {
    let site = Site::new();
    site.put("formula.toml", TOTAL);
    let tree = AmdTree::create(&site.path("root"), 2);
    (site, tree)
}

#[test]
fn the_api_and_the_commands_show_it_once_and_on_no_device() {
    let (site, tree) = site_with_total();
    site.put("share.toml", "plugin = \"formula\"\nconfig.rest = \"node_power - power\"");
    site.put("prometheus.toml", "config.labels.rack = \"r1\"");
    let daemon = site.serve(&["--root", "root"]);
    eventually("another derivation to use it", || daemon.latest(1, "rest") == 200.0);
    let latest = daemon.json("/api/v1/latest?fields=node&devices=1");
    assert_eq!((&latest["node"]["node_power"]["value"], &latest["devices"][0]["values"]), (&json!(410.0), &json!({})));
    assert_eq!(daemon.json("/api/v1/history?field=node_power")["values"][0], 410.0);
    assert!(daemon.request("/api/v1/history?field=power").1.contains("name one with device="));
    let page = daemon.get("/metrics");
    let series: Vec<_> = page.lines().filter(|line| line.starts_with("accel_node_power")).collect();
    assert_eq!(series, ["accel_node_power_watts{rack=\"r1\"} 410"]);
    assert_eq!(page.matches("\naccel_up{").count(), 2);
    site.run(&["fields"]).expect(0, "node_power  410 W");
    let watched = site.run(&["watch", "--fields", "node_power", "--count", "1"]).expect(0, "410 W");
    assert_eq!(watched.stdout.lines().count(), 2);

    // A part of the sum must not pass for all of it.
    tree.set(1, "hwmon/hwmon0/power1_average", "junk");
    eventually("the absence", || daemon.json("/api/v1/latest")["node"]["node_power"]["absent"] == "error");
    assert!(!daemon.get("/metrics").contains("accel_node_power"));
}

#[test]
fn sinks_send_it_without_a_device() {
    let (site, _tree) = site_with_total();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let sinks = [
        ("csv", ",,,node_power,410.0,watts\n".to_owned()),
        ("influx", format!("accel,host={host} node_power=410.0 ")),
        ("jsonl", r#""device":null,"uuid":null,"field":"node_power","value":410.0"#.to_owned()),
        ("otlp", "accel.node_power".to_owned()),
    ];
    let receivers = sinks.each_ref().map(|(sink, _)| {
        let receiver = Receiver::start();
        site.put(&format!("{sink}.toml"), format!("every = \"200ms\"\noutput.url = \"{}\"", receiver.url));
        receiver
    });
    let _daemon = site.serve(&["--root", "root"]);
    for ((sink, expected), receiver) in sinks.iter().zip(&receivers) {
        eventually(sink, || receiver.accepted().contains(expected));
        assert!(!receiver.accepted().contains("4294967295"), "{sink}");
    }
}

#[test]
fn it_can_be_recorded_faster_than_its_period() {
    let (site, _tree) = site_with_total();
    let wait_for_rows = "until [ $(grep -c node_power out.csv) -gt 200 ]; do sleep 0.1; done";
    let flags = ["record", "--root", "root", "-o", "out.csv", "--fields", "node_power", "--devices", "0", "--json"];
    let summary =
        site.run(&[&flags[..], &["--", "timeout", "100", "sh", "-c", wait_for_rows]].concat()).expect(0, "").json();
    assert_eq!(summary["node"][0]["mean"], 410.0);
    let rows = fs::read_to_string(site.path("out.csv")).unwrap();
    assert!(rows.lines().skip(1).all(|row| row.ends_with(",,,node_power,410.0,watts")), "{rows}");
}

#[test]
fn a_sink_that_has_not_asked_never_sees_the_node() {
    let (site, _tree) = site_with_total();
    site.install("plain", "misbehaving-sink", "");
    let daemon = site.serve(&["--root", "root"]);
    eventually("the field", || daemon.get("/metrics").contains("accel_node_power"));
    daemon.await_plugin("plain", "running");
    assert!(!daemon.get("/metrics/plain").contains("node_power"));
}
