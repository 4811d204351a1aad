//! `accelmon release`.

use accelmon_harness::{AmdTree, Site, eventually, nvml_stand_in, stand_in};
use std::process::Stdio;

#[test]
fn nothing_is_held_while_the_command_runs_and_devices_come_back_as_they_were() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    let library = nvml_stand_in(&site.path("nvml"));
    site.configure(&format!("drivers = [\"amdgpu\", \"nvml\"]\nroot = \"root\"\n[nvml]\nlibrary = {library:?}"));
    let daemon = site.serve(&[]);
    let before = daemon.json("/api/v1/devices");
    let held = format!("ls -l /proc/{0}/fd | grep root/sys; cat /proc/{0}/task/*/children", daemon.pid());
    let shown = |arguments: &[&str]| String::from_utf8(site.command(arguments).output().unwrap().stdout).unwrap();
    assert!(shown(&["job", "run", "--quiet", "--", "sh", "-c", &held]).contains("root/sys"));

    let accelmon = accelmon_harness::binary();
    let script = format!("({held}) > held; {accelmon:?} devices > during; {accelmon:?} release 2> second; exit 7");
    site.run(&["release", "--", "sh", "-c", &script]).expect(7, " up");
    let read = |file| std::fs::read_to_string(site.path(file)).unwrap();
    assert_eq!(read("held"), "");
    assert_eq!(read("during").matches("it has been released").count(), before.as_array().unwrap().len());
    assert!(read("second").contains("already"));

    let identities = |devices: &serde_json::Value| -> Vec<_> {
        devices.as_array().unwrap().iter().map(|device| (device["id"].clone(), device["state"].clone())).collect()
    };
    assert_eq!(identities(&daemon.json("/api/v1/devices")), identities(&before));
    eventually("readings", || (0..identities(&before).len()).all(|device| daemon.latest(device, "power").is_number()));
    assert!(!daemon.log().contains("presence on") && !daemon.log().contains("device-count on"));
}

#[test]
fn a_new_partitioning_is_found_and_a_killed_client_ends_the_release() {
    let site = Site::new();
    let library = nvml_stand_in(&site.path("nvml"));
    site.write("nvml/mig-0", "2");
    site.configure(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    let daemon = site.serve(&[]);
    site.run(&["release", "--", "rm", "nvml/mig-0"]).expect(0, "lost: the driver no longer lists it");
    let mut client =
        site.command(&["release", "--duration", "3m"]).stderr(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    eventually("the release", || daemon.json("/api/v1/devices")[0]["state"] == "unreachable");
    eventually("the readings to end", || !daemon.get("/metrics").contains("accel_power_watts"));
    client.kill().and_then(|()| client.wait()).unwrap();
    eventually("a reading", || daemon.latest(0, "power").is_number());
    if accelmon_harness::is_root() {
        site.run_as(4001, 4001, &["release"]).expect(1, "only root");
    }
}

#[test]
fn a_driver_that_is_slow_to_return_fails_no_check_and_the_commands_code_outlasts_the_daemon() {
    let site = Site::new();
    let library = nvml_stand_in(&site.path("nvml"));
    site.configure(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    let daemon = site.serve(&[]);
    site.run(&["release", "--", "sh", "-c", "echo 9 > nvml/init-error"])
        .expect(0, "unreachable: its driver has found no");
    std::fs::remove_file(site.path("nvml/init-error")).unwrap();
    eventually("its return", || daemon.json("/api/v1/devices")[0]["state"] == "up");
    assert!(!daemon.log().contains("presence on"));

    let starts = std::fs::read(site.path("nvml/inits")).unwrap();
    let stop = format!("kill {}; while [ -e control.sock ]; do sleep 0.1; done; exit 7", daemon.pid());
    site.run(&["release", "--", "sh", "-c", &stop]).expect(7, "no daemon");
    eventually("the end", || daemon.log().contains("stopped"));
    assert_eq!(std::fs::read(site.path("nvml/inits")).unwrap(), starts);
}

#[test]
fn an_npu_that_hangs_its_library_can_be_released() {
    let site = Site::new();
    let library = stand_in("ascend/dcmi.c", &site.path("lib/libdcmi.so"), &[]);
    site.configure(&format!("drivers = [\"ascend\"]\n[ascend]\ndcmi = {library:?}"));
    let daemon = site.serve(&[]);
    site.write("lib/hang-0", "1");
    eventually("the hang", || daemon.json("/api/v1/devices")[0]["state"] == "unresponsive");
    site.run(&["release", "--", "rm", "lib/hang-0"]).expect(0, "");
    eventually("a reading", || daemon.latest(0, "power").is_number());
}
