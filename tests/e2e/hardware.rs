//! Devices through the whole daemon: a changing amdgpu tree, real captures, the NVML stand-in and the simulator.

use accelmon_harness::{AmdTree, Daemon, Site, eventually, nvml_stand_in, path_or_skip, wait_for};
use serde_json::Value;
use std::fs;

fn state(daemon: &Daemon, device: usize) -> Value {
    daemon.json("/api/v1/devices")[device]["state"].clone()
}

/// Waits for a sample that is later than the current one.
fn await_new_sample(daemon: &Daemon, device: usize) {
    let time = || daemon.json("/api/v1/latest?fields=power")["devices"][device]["values"]["power"]["time"].as_f64();
    let before = time();
    eventually("a new sample", || time() > before);
}

#[test]
fn a_card_that_vanishes_stays_listed_and_comes_back_at_its_index() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 3);
    let daemon = site.serve(&["--root", "root"]);
    tree.set(2, "hwmon/hwmon0/power1_average", 123_500_000);
    eventually("the new reading", || daemon.latest(2, "power") == 123.5);
    eventually("its headroom", || daemon.latest(2, "power_headroom") == 176.5);

    tree.unplug(1);
    eventually("the loss", || state(&daemon, 1) == "lost");
    assert_eq!(daemon.latest(1, "power"), "lost");
    assert_eq!(daemon.latest(2, "power"), 123.5);
    let page = daemon.get("/metrics");
    let is_reading = |line: &&str| line.contains("device=\"1\"") && !line.starts_with("accel_incidents");
    let lines: Vec<_> = page.lines().filter(is_reading).collect();
    assert!(
        matches!(lines[..], [_info, up, _health] if up.starts_with("accel_up") && up.ends_with("} 0")),
        "{lines:?}"
    );
    site.run(&["doctor"]).expect(1, "device 1 is lost");

    tree.plug(3);
    tree.plug(1);
    eventually("both cards", || daemon.latest(1, "power") == 210.0 && daemon.latest(3, "power") == 230.0);
    assert_eq!(daemon.json("/api/v1/devices").as_array().unwrap().len(), 4);
}

#[test]
fn nonsense_and_sleep_are_absences_with_reasons() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 2);
    let daemon = site.serve(&["--root", "root"]);
    tree.set(0, "hwmon/hwmon0/temp2_input", "garbage");
    tree.set(1, "power/runtime_status", "suspended");
    eventually("the bad reading", || daemon.latest(0, "temperature_junction") == "error");
    eventually("the derived field to follow", || daemon.latest(0, "thermal_headroom") == "error");
    eventually("sleep", || daemon.latest(1, "power") == "suspended");
    assert_eq!(daemon.latest(1, "up"), 1.0);
    assert_eq!(daemon.latest(0, "energy"), "unsupported");
    assert!(!daemon.get("/metrics").contains("sensor=\"junction\""));
    site.run(&["fields"]).expect(0, "(error)").expect(0, "(suspended)");
    site.run(&["diag"]).expect(3, "temperature_junction cannot be read").expect(3, "the device is suspended");

    tree.set(1, "power/runtime_status", "active");
    eventually("waking", || daemon.latest(1, "power") == 210.0);
}

#[test]
fn a_hung_device_costs_only_itself() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    for device in ["0", "4"] {
        site.run(&["demo", "inject", device, "hung"]).expect(0, "hung");
    }
    eventually("the hangs to show", || state(&daemon, 0) == "unresponsive" && state(&daemon, 4) == "unresponsive");
    eventually("old values to expire", || daemon.latest(0, "power") == "stale");
    eventually("derived ones too", || daemon.latest(0, "power_headroom") == "stale");
    assert_eq!(daemon.latest(0, "up"), 0.0);
    await_new_sample(&daemon, 1);
    await_new_sample(&daemon, 7);
    site.run(&["diag"]).expect(3, "the device is unresponsive");

    site.run(&["demo", "inject", "0", "clear"]).expect(0, "");
    eventually("recovery", || state(&daemon, 0) == "up" && daemon.latest(0, "power").is_number());
    assert_eq!(state(&daemon, 4), "unresponsive");
}

#[test]
fn each_simulated_fault_shows_and_clears() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    for (fault, field, faulty, healthy) in [
        ("hot", "throttled_thermal", Value::from(1.0), 0.0),
        ("ecc", "ecc_errors_uncorrected", 1.0.into(), 0.0),
        ("Throttled", "throttled_hardware", 1.0.into(), 0.0),
        ("pcie-downgrade", "pcie_width", 4.0.into(), 16.0),
        ("lost", "power_limit", "lost".into(), 450.0),
    ] {
        site.run(&["demo", "inject", "2", fault]).expect(0, "");
        eventually(fault, || daemon.latest(2, field) == faulty);
        assert_eq!(daemon.latest(3, field), healthy);
        site.run(&["demo", "inject", "2", "clear"]).expect(0, "");
        eventually("clearing", || daemon.latest(2, field) == healthy);
    }
    site.run(&["demo", "inject", "8", "hot"]).expect(1, "there is no device 8");
    site.run(&["demo", "inject", "0", "wet"]).expect(1, "pcie-downgrade");
}

#[test]
fn vendors_share_one_numbering_and_a_crash_of_nvml_spares_the_rest() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    let library = nvml_stand_in(&site.path("nvml"));
    site.write("nvml/gpus", "2");
    site.write("nvml/mig-0", "2");
    site.configure(&format!("drivers = [\"amdgpu\", \"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    let daemon = site.serve(&["--root", "root"]);
    let before = daemon.json("/api/v1/devices").as_array().unwrap().clone();
    let (physical, partitions) = before.split_at(3);
    assert!(physical.is_sorted_by_key(|device| device["pci_address"].as_str()), "{physical:?}");
    assert!(partitions.len() == 2 && partitions.iter().all(|device| device["parent"].is_number()));
    assert!(!fs::read_to_string(format!("/proc/{}/maps", daemon.pid())).unwrap().contains("libnvidia-ml"));
    let index_of = |vendor: &str| physical.iter().position(|device| device["vendor"] == vendor).unwrap();

    site.write("nvml/crash", "");
    eventually("a second worker", || fs::read_to_string(site.path("nvml/inits")).unwrap().lines().count() > 1);
    await_new_sample(&daemon, index_of("amd"));
    await_new_sample(&daemon, index_of("nvidia"));
    let ids = |devices: &[Value]| devices.iter().map(|device| device["id"].clone()).collect::<Vec<_>>();
    assert_eq!(ids(daemon.json("/api/v1/devices").as_array().unwrap()), ids(&before));
    site.run(&["demo", "inject", "0", "hot"]).expect(1, "reads real devices");
}

#[test]
fn no_captured_card_raises_a_false_alarm() {
    let Some(captures) = path_or_skip("ACCELMON_CAPTURES") else { return };
    let site = Site::new();
    let mut checked = 0;
    for root in fs::read_dir(captures).unwrap().map(|entry| entry.unwrap().path()) {
        if root.join("sys/class/drm").exists() && !root.ends_with("hd7870") {
            let report =
                site.run(&["diag", "--test", "parameters,topology", "--json", "--root", root.to_str().unwrap()]).json();
            assert!(report["verdict"] == "pass" || report["verdict"] == "skip", "{root:?}: {report}");
            checked += 1;
        }
    }
    assert_eq!(checked, 16);
}

#[test]
fn process_names_are_shown_only_when_the_config_says_so() {
    let Some(captures) = path_or_skip("ACCELMON_CAPTURES") else { return };
    let site = Site::new();
    let root = captures.join("mi300x-vf-2gpu");
    site.install("probe", "probe", "[config]\nask = \"processes\"");
    for shown in [false, true] {
        site.configure(&format!("process_names = {shown}"));
        let daemon = site.serve(&["--root", root.to_str().unwrap()]);
        let process = wait_for("processes", || daemon.json("/api/v1/devices")[0]["processes"].get(0).cloned());
        assert_eq!((&process["pid"], &process["memory"]), (&8038.into(), &(1_196_292u64 * 1024).into()));
        assert_eq!((process["name"].is_string(), process["user"].is_string()), (shown, shown));
        daemon.await_plugin("probe", "running");
        site.run(&["diag", "--test", "probe"]).expect(0, if shown { "name: Some(" } else { "name: None, user: None" });
    }
}
