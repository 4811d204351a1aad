//! Jobs as owners: finding their devices by name, and their labels.

use accelmon_harness::{AmdTree, Site, nvml_stand_in};
use serde_json::json;

fn lines(page: &str, start: &str) -> Vec<String> {
    page.lines().filter(|line| line.starts_with(start)).map(String::from).collect()
}

#[test]
fn owners_are_series_of_their_own_and_labels_in_dialects() {
    let site = Site::new();
    site.configure("process_names = true");
    let mut daemon = site.serve(&["--demo"]);
    let first =
        ["job", "start", "41", "--device-names", "/dev/simulated2,sim-0003", "--user", "a\"b", "--partition", "gpu"];
    site.run(&first).expect(0, "");
    site.run(&["job", "start", "42", "--devices", "3"]).expect(0, "");
    let expected = [
        r#"accel_owner_info{device="2",uuid="SIM-0002",job_id="41",user="a\"b",partition="gpu"} 1"#,
        r#"accel_owner_info{device="3",uuid="SIM-0003",job_id="41",user="a\"b",partition="gpu"} 1"#,
        r#"accel_owner_info{device="3",uuid="SIM-0003",job_id="42"} 1"#,
    ];
    assert_eq!(lines(&daemon.get("/metrics"), "accel_owner_info"), expected);
    let power = lines(&daemon.get("/metrics/amd"), "gpu_power_usage");
    assert_eq!(power.len(), 8, "a shared device counts once");
    assert!(power[2].contains(r#"job_id="41",job_user="a\"b",job_partition="gpu"}"#), "{power:?}");
    assert!(power[3].contains(r#"job_id="41,42""#) && !power[4].contains("job_id"), "{power:?}");
    assert!(lines(&daemon.get("/metrics/dcgm"), "DCGM_FI_DEV_POWER_USAGE")[2].contains(r#"hpc_job="41"}"#));

    // They outlast a restart, and users are hidden by default.
    daemon.terminate();
    site.configure("");
    let daemon = site.serve(&["--demo"]);
    assert_eq!(daemon.json("/api/v1/devices")[2]["owners"], json!([{"job": "41", "partition": "gpu"}]));
    site.run(&["job", "stop", "41"]).expect(0, "");
    assert_eq!(lines(&daemon.get("/metrics"), "accel_owner_info"), expected[2..]);
}

#[test]
fn other_users_can_neither_forge_labels_nor_take_a_schedulers_names() {
    if !accelmon_harness::is_root() {
        return;
    }
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    site.run_as(4001, 4001, &["job", "start", "7", "--user", "other"]).expect(1, "only root");
    site.run_as(4001, 4001, &["job", "start", "7"]).expect(0, "");
    assert!(!daemon.get("/metrics").contains("accel_owner_info"));
    site.run(&["job", "start", "7", "--devices", "1", "--user", "other"]).expect(0, "");
    assert_eq!(lines(&daemon.get("/metrics"), "accel_owner_info").len(), 1);
    site.run_as(4001, 4001, &["job", "stop", "7"]).expect(1, "");
}

#[test]
fn each_vendors_device_files_find_their_devices() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    let library = nvml_stand_in(&site.path("nvml"));
    site.write("nvml/mig-0", "2");
    site.configure(&format!("drivers = [\"amdgpu\", \"nvml\"]\nroot = \"root\"\n[nvml]\nlibrary = {library:?}"));
    let daemon = site.serve(&[]);
    for device in daemon.json("/api/v1/devices").as_array().unwrap() {
        let files = device["attributes"]["kernel_names"].as_str().unwrap_or_else(|| panic!("{device}")).split(',');
        let address = device["pci_address"].as_str().filter(|_| device["parent"].is_null());
        let paths = files.map(|name| if name.contains('/') { name.into() } else { format!("/dev/dri/{name}") });
        for name in paths.chain(address.map(str::to_uppercase)).chain(device["id"].as_str().map(String::from)) {
            let job = site.run(&["job", "start", &name, "--device-names", &name, "--json"]).expect(0, "").json();
            assert_eq!(job["device_indexes"], json!([device["index"]]), "{name}");
            site.run(&["job", "remove", &name]).expect(0, "");
        }
    }
    site.run(&["job", "start", "x", "--device-names", "/dev/nvidia99"]).expect(1, "\"/dev/nvidia99\"");
}
