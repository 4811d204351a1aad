//! Events, health checks and incidents.

mod kernel_log;
mod missing;
mod slurm;
mod unchecked;

use accelmon_harness::{AmdTree, Daemon, Site, eventually, nvml_stand_in, path_or_skip, wait_for};
use serde_json::Value;
use std::fs::{self, File};
use std::io::Write;

const CHECKS: [&str; 8] = ["device-count", "ecc", "fabric", "kernel-events", "pcie", "power", "presence", "thermal"];

/// A site whose checks run every second, and whose incidents close as soon as they may.
fn hurried_site(config: &str) -> Site {
    let site = Site::new();
    site.configure(&format!("{config}\n[health]\nclear_after = \"0s\""));
    for check in CHECKS.iter() {
        site.put(&format!("{check}.toml"), "every = \"1s\"");
    }
    site.write("root/dev/kmsg", "");
    site
}

/// A site whose checks run only when there is news or a request, so that a test cannot pass by waiting for a round.
fn unhurried_site(config: &str) -> Site {
    let site = hurried_site(config);
    for check in CHECKS.iter() {
        site.put(&format!("{check}.toml"), "every = \"1000h\"");
    }
    site
}

/// A site with NVML's stand-in, and the folder whose files steer that.
fn nvidia_site(gpus: usize) -> (Site, Site) {
    let steering = Site::new();
    let library = nvml_stand_in(&steering.path(""));
    steering.write("gpus", gpus.to_string());
    let site = hurried_site(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    for gpu in 0..gpus {
        steering.write(&format!("remap-{gpu}"), "0");
        steering.write(&format!("uncorrected-{gpu}"), "0");
    }
    (site, steering)
}

fn acknowledge(site: &Site, incident: &Value) {
    site.run(&["health", "ack", &incident["id"].to_string()]).expect(0, "acknowledged");
}

fn log(site: &Site, records: &[(u32, &str)]) {
    let mut file = File::options().append(true).open(site.path("root/dev/kmsg")).unwrap();
    for (sequence, text) in records.iter() {
        writeln!(file, "3,{sequence},1000,-;{text}\n SUBSYSTEM=pci").unwrap();
    }
}

fn incidents(daemon: &Daemon) -> Vec<Value> {
    daemon.json("/api/v1/health")["incidents"].as_array().unwrap().clone()
}

fn await_incident(daemon: &Daemon, check: &str, device: impl Into<Value> + Copy, severity: &str) -> Value {
    let is_it =
        |open: &Value| open["check"] == check && open["device"] == device.into() && open["severity"] == severity;
    wait_for(&format!("{check} to {severity}"), || incidents(daemon).into_iter().find(is_it))
}

/// Waits until every check has run with what is true now.
fn await_rounds(daemon: &Daemon) {
    let calls = || CHECKS.map(|check| daemon.plugin(check)["calls"].as_u64().unwrap());
    let before = calls();
    eventually("two more rounds", || calls().iter().zip(before).all(|(&now, before)| now >= before + 2));
}

fn events(daemon: &Daemon) -> Vec<String> {
    let events = daemon.json("/api/v1/events");
    let describe = |event: &Value| format!("{} {} {}", event["device"], event["kind"], event["class"]).replace('"', "");
    events.as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn passing_conditions_open_incidents_that_close_by_themselves() {
    let site = hurried_site("[sampling]\nevery = \"200ms\"\nhistory = \"3s\"");
    site.put("presence.toml", "every = \"1s\"\n[config]\nlasting_seconds = 1000");
    let daemon = site.serve(&["--demo"]);
    await_rounds(&daemon);
    site.run(&["health"]).expect(0, "The node is healthy").expect(0, "checks gave a verdict");
    let faults = [
        (0, "hot", "thermal", "fail"),
        (1, "throttled", "power", "warn"),
        (2, "pcie-downgrade", "pcie", "warn"),
        (3, "lost", "presence", "fail"),
        (4, "hung", "presence", "fail"),
    ];
    for (device, fault, ..) in faults {
        site.run(&["demo", "inject", &device.to_string(), fault]).expect(0, "");
    }
    for (device, _, check, severity) in faults {
        let incident = await_incident(&daemon, check, device, severity);
        assert!(incident["action"].is_string() && incident["lasting"] == (device == 3), "{incident}");
    }
    assert_eq!(incidents(&daemon).len(), faults.len(), "one incident for each fault");
    site.run(&["health"]).expect(2, "-> check airflow");
    let page = daemon.get("/metrics");
    for line in [
        "accel_health_status{device=\"1\",uuid=\"SIM-0001\"} 1\n",
        "accel_health_status{device=\"7\",uuid=\"SIM-0007\"} 0\n",
        "accel_incidents{device=\"0\",uuid=\"SIM-0000\",check=\"thermal\",severity=\"fail\"} 1\n",
        "accelmon_health_status 2\n",
    ] {
        assert!(page.contains(line), "{line}");
    }

    for device in ["0", "2", "3", "4"] {
        site.run(&["demo", "inject", device, "clear"]).expect(0, "");
    }
    // A card that was lost has to prove itself, and a test that loads nothing is no proof.
    eventually("all but two to close", || incidents(&daemon).len() == 2);
    site.run(&["diag", "--test", "presence", "--devices", "3"]).expect(0, "");
    site.run(&["diag", "--test", "vram", "--devices", "4"]).expect(0, "");
    site.run(&["health"]).expect(2, "on ack or diag");
    site.run(&["diag", "--test", "vram", "--devices", "3"]).expect(0, "");
    eventually("all but one to close", || incidents(&daemon).len() == 1);
    site.run(&["health", "--all"]).expect(1, "over 2");
    site.run(&["events", "--devices", "0"]).expect(0, "incident_closed");
    site.put("power.toml", "enabled = false");
    eventually("a disabled check's incident to close", || incidents(&daemon).is_empty());
}

#[test]
fn a_hardware_fault_outlasts_a_reset_and_a_kill_until_it_is_acknowledged() {
    let site = hurried_site("");
    let tree = AmdTree::create(&site.path("root"), 2);
    tree.set(0, "ras/umc_err_count", "ue: 0\nce: 90000");
    let daemon = site.serve(&["--root", "root"]);
    await_rounds(&daemon);
    tree.set(0, "ras/umc_err_count", "ue: 0\nce: 99999");
    tree.set(0, "hwmon/hwmon0/power1_average", 300_000_000);
    eventually("the readings", || daemon.latest(0, "power") == 300.0);
    await_rounds(&daemon);
    site.run(&["health"]).expect(0, "healthy");

    // This one happens while the daemon is down.
    drop(daemon);
    tree.set(1, "ras/gfx_err_count", "ue: 1\nce: 1");
    let daemon = site.serve(&["--root", "root"]);
    let id = await_incident(&daemon, "ecc", 1, "fail")["id"].to_string();
    drop(daemon);
    tree.set(1, "ras/gfx_err_count", "ue: 0\nce: 0");
    let daemon = site.serve(&["--root", "root"]);
    await_rounds(&daemon);
    site.run(&["health"]).expect(2, "on ack").expect(2, "new uncorrected ECC errors: 1");

    site.run(&["health", "ack", "99"]).expect(3, "no open incident 99");
    site.run(&["health", "ack", &id]).expect(0, "acknowledged");
    drop(daemon);
    let daemon = site.serve(&["--root", "root"]);
    await_rounds(&daemon);
    site.run(&["health", "--all"]).expect(0, "acked");
    tree.set(1, "ras/gfx_err_count", "ue: 1\nce: 0");
    assert_ne!(await_incident(&daemon, "ecc", 1, "fail")["id"].to_string(), id);
}

#[test]
fn any_diagnostic_becomes_a_check_by_its_sidecar_and_its_crash_is_no_verdict() {
    let site = hurried_site("");
    site.install("custom", "probe", "[config]\nask = \"warn\"\nnode = true");
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("custom", "running");
    site.run(&["diag", "--test", "custom"]).expect(1, "");
    assert_eq!(incidents(&daemon).len(), 0);
    site.put("custom.toml", "every = \"1s\"\n[config]\nask = \"warn\"\nnode = true");
    await_incident(&daemon, "custom", (), "warn");
    assert!(!site.run(&["health"]).expect(1, "planted").stdout.contains('\x1b') && !daemon.log().contains('\x1b'));
    site.put("custom.toml", "every = \"1s\"\n[config]\nask = \"panic\"");
    eventually("the crash", || site.run(&["health"]).stdout.contains("8 error (it crashed: planted panic)"));
    await_rounds(&daemon);
    site.run(&["health"]).expect(1, "Could not tell: custom");
    acknowledge(&site, &incidents(&daemon)[0]);
    site.run(&["health"]).expect(3, "not everything could be checked");
}

#[test]
fn no_captured_card_looks_unhealthy() {
    let Some(captures) = path_or_skip("ACCELMON_CAPTURES") else { return };
    let site = Site::new();
    for root in fs::read_dir(captures).unwrap().map(|entry| entry.unwrap().path()) {
        if root.join("sys/class/drm").exists() && !root.ends_with("hd7870") {
            site.run(&["health", "--root", root.to_str().unwrap()]).expect(0, "The node is healthy");
        }
    }
}

#[test]
fn a_change_of_severity_has_its_own_time_and_the_incident_keeps_its_first() {
    let site = unhurried_site("");
    AmdTree::create(&site.path("root"), 1);
    let daemon = site.serve(&["--root", "root"]);
    log(&site, &[(1, "amdgpu 0000:20:00.0: ring sdma0 timeout, signaled seq=1")]);
    await_incident(&daemon, "kernel-events", 0, "warn");
    log(&site, &[(2, "amdgpu 0000:20:00.0: GPU reset(1) failed")]);
    await_incident(&daemon, "kernel-events", 0, "fail");
    let lines = site.run(&["events", "--json"]).json();
    let told: Vec<_> =
        lines.as_array().unwrap().iter().map(|line| format!("{} {}", line["kind"], line["class"])).collect();
    let expected = ["ring_timeout suspect", "incident_opened warn", "reset_failed hardware", "incident_changed notice"];
    assert_eq!(told.iter().map(|line| line.replace('"', "")).collect::<Vec<_>>(), expected);
    assert!(daemon.log().contains("incident 1 went from warn to fail"));
}
