//! Jobs, through the command line and HTTP.

use accelmon_harness::{AmdTree, Daemon, Site, eventually, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::process::Stdio;

fn amd_node(config: &str) -> (Site, AmdTree, Daemon) {
    let site = Site::new();
    site.configure(config);
    let tree = AmdTree::create(&site.path("root"), 3);
    let daemon = site.serve(&["--root", "root"]);
    (site, tree, daemon)
}

#[track_caller]
fn job(site: &Site, arguments: &[&str]) -> Value {
    site.run(&[&["job"], arguments, &["--json"]].concat()).expect(0, "").json()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn names(site: &Site) -> Vec<String> {
    job(site, &["list"])["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap().into()).collect()
}

#[test]
fn a_report_has_each_device_and_a_summary() {
    let (site, tree, daemon) = amd_node("");
    job(&site, &["start", "train", "--devices", "1-2", "--every", "10ms"]);
    tree.set(1, "mem_info_vram_used", 32u64 << 30);
    // The total goes from 3 to 8, is reset and has reached 1 by the next read, and then goes to 3.
    for (corrected, rise) in [(7, 5), (0, 6), (2, 8)] {
        tree.set(1, "ras/umc_err_count", format!("ue: 0\nce: {corrected}"));
        eventually("the ECC count", || daemon.latest(1, "ecc_errors_corrected") == f64::from(corrected + 1));
        assert_eq!(job(&site, &["show", "train"])["summary"]["ecc_corrected"], rise);
    }
    tree.set(1, "mem_info_vram_used", 1 << 30);
    let report = job(&site, &["stop", "train"]);
    let summary = &report["summary"];
    let first = &report["devices"][0];
    assert_eq!((&report["running"], &first["index"]), (&json!(false), &json!(1)));
    let power = &summary["statistics"]["power"];
    assert_eq!(["min", "mean", "max", "deviation"].map(|key| number(&power[key])), [210.0, 215.0, 220.0, 0.0]);
    assert_eq!(summary["peak_memory_bytes"], 32u64 << 30);
    assert_eq!(first["statistics"]["memory_utilization"]["max"], 0.5);
    assert_eq!(first["statistics"].get("pcie_transmit"), None);
    let energy = &first["energy"];
    assert_eq!(energy["source"], "integrated");
    assert!((number(&energy["joules"]) - 210.0 * number(&energy["seconds"])).abs() < 1e-3, "{energy}");
    assert!(
        (number(&energy["seconds"]) + number(&first["unobserved_seconds"]) - number(&report["seconds"])).abs() < 0.1
    );

    let public = daemon.json("/api/v1/jobs/report?id=train");
    assert_eq!((&public["summary"]["ecc_corrected"], &public["owner"]), (&json!(8), &Value::Null));
    assert_eq!(daemon.request("/api/v1/jobs/report?id=other").0, 404);
    assert_eq!(daemon.request("/api/v1/jobs/stop").0, 404);
    site.run(&["job", "show", "train", "-v"]).expect(0, "DEVICE 2").expect(0, "215 W").expect(0, "32.0 GiB");
}

#[test]
fn jobs_survive_a_kill_and_a_restart_and_own_up_to_the_gap() {
    let (site, tree, daemon) = amd_node("");
    job(&site, &["start", "finished"]);
    let finished = job(&site, &["stop", "finished"]);
    job(&site, &["start", "running", "--devices", "2"]);
    drop(daemon);
    std::thread::sleep(std::time::Duration::from_millis(500));
    // The job's device comes back under another index.
    tree.unplug(0);
    let mut daemon = site.serve(&["--root", "root"]);
    assert_eq!(job(&site, &["show", "finished"])["devices"][2]["id"], finished["devices"][2]["id"]);
    let seen = wait_for("samples", || job(&site, &["show", "running"])["summary"]["energy"]["joules"].as_f64());
    assert!(daemon.terminate().success());

    let _daemon = site.serve(&["--root", "root"]);
    let report = job(&site, &["stop", "running"]);
    let device = &report["devices"][0];
    assert_eq!((&device["index"], &device["statistics"]["power"]["mean"]), (&json!(1), &json!(220.0)));
    let unobserved = number(&device["unobserved_seconds"]);
    let joules = number(&device["energy"]["joules"]);
    assert!(unobserved >= 0.5 && joules >= seen, "{report}");
    assert!(joules <= 220.0 * (number(&report["seconds"]) - unobserved + 0.01), "{report}");
}

#[test]
fn a_live_counter_gives_the_energy_and_a_lost_device_is_unobserved() {
    let site = Site::new();
    let _daemon = site.serve(&["--demo"]);
    job(&site, &["start", "demo", "--devices", "0,1", "--every", "100ms"]);
    site.run(&["demo", "inject", "1", "lost"]).expect(0, "lost");
    let report = wait_for("the gap", || {
        Some(job(&site, &["show", "demo"])).filter(|report| number(&report["devices"][1]["unobserved_seconds"]) > 2.0)
    });
    assert_eq!(report["devices"][0]["energy"]["source"], "counter");
    assert_eq!(report["summary"]["unobserved_seconds"], report["devices"][1]["unobserved_seconds"]);
    site.run(&["job", "stop", "demo"]).expect(0, "on simulated devices");
}

#[test]
fn run_passes_on_the_exit_code_however_the_command_ends() {
    let (site, _, _daemon) = amd_node("");
    site.run(&["job", "run", "--", "sh", "-c", "echo inside; exit 7"]).expect(7, "inside\njob run-").expect(7, "210 W");
    site.run(&["job", "run", "--", "./no-such-program"]).expect(127, "cannot run");
    assert_eq!(site.run(&["job", "run", "-q", "--root", "root", "echo", "-n", "alone"]).expect(0, "").stdout, "alone");

    let mut run = site.command(&["job", "run", "--name", "long", "--", "sh", "-c", "touch begun; exec sleep 600"]);
    let mut run = run.stdout(Stdio::null()).spawn().unwrap();
    eventually("the command", || site.path("begun").exists());
    kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(143));
    assert_eq!(job(&site, &["show", "long"])["running"], false);
}

#[test]
fn mistakes_are_named_and_names_stay_text() {
    let (site, _, _daemon) = amd_node("[jobs]\nrunning = 2\nfinished = 2\n[sampling]\nhistory_memory = \"0B\"");
    let odd = "a&b=c/\x1b[2J\nd";
    for name in [odd, "second"] {
        assert!(!site.run(&["job", "start", name]).expect(0, "started").stdout.contains('\x1b'));
    }
    assert_eq!(job(&site, &["show", odd])["summary"]["statistics"]["power"]["mean"], 210.0);
    assert!(!site.run(&["job", "list"]).expect(0, "a&b=c/").stdout.contains('\x1b'));
    for (arguments, error) in [
        (&["start", "second"][..], "already running"),
        (&["start", "third"], "the limit for the node"),
        (&["start", ""], "needs a name"),
        (&["start", &"x".repeat(513)], "512 bytes"),
        (&["start", "x", "--devices", "3"], "there is no device 3"),
        (&["start", "x", "--every", "0s"], "shortest period"),
        (&["stop", "x"], "there is no job \"x\""),
        (&["remove", "x"], "there is no job"),
    ] {
        site.run(&[&["job"], arguments].concat()).expect(1, error);
    }
    for arguments in [["stop", "second"], ["stop", odd], ["start", "third"], ["stop", "third"]] {
        job(&site, &arguments);
    }
    site.run(&["job", "stop", "third"]).expect(1, "already stopped");
    assert_eq!((names(&site), &job(&site, &["list"])["forgotten"]), (vec![odd.into(), "third".into()], &json!(1)));
    assert_eq!(job(&site, &["remove", "--all"])["removed"], 2);
}

#[test]
fn other_users_manage_their_own_jobs_within_a_quota() {
    if !accelmon_harness::is_root() {
        return;
    }
    let (site, _, _daemon) = amd_node("[jobs]\nrunning_per_user = 1\nfinished_per_user = 1");
    let as_user = |arguments: &[&str]| site.run_as(54321, 54321, &[&["job"], arguments].concat());
    job(&site, &["start", "roots"]);
    as_user(&["stop", "roots"]).expect(1, "someone else's");
    job(&site, &["stop", "roots"]);
    for action in ["start", "remove"] {
        as_user(&[action, "roots"]).expect(1, "someone else's");
    }
    as_user(&["start", "fast", "--every", "10ms"]).expect(1, "only root");
    for name in ["first", "second"] {
        as_user(&["start", name]).expect(0, "started");
        as_user(&["start", "more"]).expect(1, "the limit for one user");
        as_user(&["stop", name]).expect(0, "finished");
    }
    assert_eq!(names(&site), ["roots", "second"]);
    as_user(&["remove", "--all"]).expect(0, "1 removed");
    assert_eq!(names(&site), ["roots"]);
}
