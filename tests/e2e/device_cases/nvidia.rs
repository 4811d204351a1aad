//! NVIDIA GPUs, through the stand-in for NVML. Their indexes here are the reverse of NVML's.

use super::*;
use accelmon_harness::nvml_stand_in;

/// Sound GPUs, and then these files to steer the stand-in.
fn nvidia_site(gpus: usize, files: &[(&str, &str)]) -> Site {
    let site = Site::new();
    let library = nvml_stand_in(&site.path("nvml"));
    site.configure(&format!("drivers = [\"nvml\"]\nroot = \"root\"\n[nvml]\nlibrary = {library:?}"));
    site.write("root/dev/kmsg", "");
    steer(&site, "gpus", &gpus.to_string());
    for gpu in 0..gpus {
        steer(&site, &format!("uncorrected-{gpu}"), "0");
        steer(&site, &format!("remap-{gpu}"), "0");
    }
    for (file, contents) in files.iter() {
        steer(&site, file, contents);
    }
    site
}

fn steer(site: &Site, file: &str, contents: &str) {
    site.replace(&format!("nvml/{file}"), contents);
}

#[test]
fn sound_gpus_are_healthy() {
    nvidia_site(2, &[]).run(&["health"]).expect(0, "healthy");
}

#[test]
fn a_gpu_whose_sensors_all_fail_is_lost() {
    let site = nvidia_site(2, &[]);
    hurry(&site, "presence", "");
    let daemon = site.serve(&[]);
    steer(&site, "dead-1", "16");
    await_incident(&daemon, "presence", 0, "fail", "asks for a reset");
    assert_eq!(daemon.latest(0, "up"), 0.0);
    assert_eq!(daemon.latest(1, "up"), 1.0);
}

#[test]
fn the_drivers_recovery_action_is_the_incidents() {
    let site = nvidia_site(3, &[("field-230-2", "1")]);
    hurry(&site, "recovery", "");
    let daemon = site.serve(&[]);
    steer(&site, "field-230-1", "2");
    steer(&site, "field-230-0", "3");
    for (device, severity, action) in
        [(0, "fail", "reset the GPU"), (1, "fail", "reboot the node"), (2, "warn", "peer")]
    {
        let incident = await_incident(&daemon, "recovery", device, severity, "the driver asks");
        assert!(incident["action"].as_str().unwrap().contains(action), "{incident}");
        assert_eq!(state(&daemon, device), "up");
    }
}

#[test]
fn memory_that_was_beyond_repair_before_the_first_start_fails() {
    let site = nvidia_site(4, &[("unrepairable-3", ""), ("sram-2", ""), ("channel-1", ""), ("uncorrected-0", "57")]);
    hurry(&site, "ecc", "");
    let daemon = site.serve(&[]);
    for (device, reason) in [(0, "cannot be repaired"), (1, "SRAM")] {
        let incident = await_incident(&daemon, "ecc", device, "fail", reason);
        assert!(incident["action"].as_str().unwrap().contains("replace"), "{incident}");
    }
    await_incident(&daemon, "ecc", 2, "warn", "waiting for a reset");
    await_incident(&daemon, "ecc", 3, "warn", ": 57");
}

/// leptonai/gpud#1085.
#[test]
fn a_gpu_with_no_link_up_beside_twins_that_have_them_fails() {
    let site = nvidia_site(3, &[("links-2", "0")]);
    hurry(&site, "fabric", "training_seconds = 1");
    let daemon = site.serve(&[]);
    await_incident(&daemon, "fabric", 0, "fail", "0 of its links are up, and 3");
    assert_eq!(incidents(&daemon, "fabric").len(), 1);
}

#[test]
fn cards_of_which_only_one_pair_is_bridged_are_sound() {
    let site = nvidia_site(4, &[("bridged", ""), ("links-2", "0"), ("links-3", "0")]);
    hurry(&site, "fabric", "training_seconds = 0");
    let daemon = site.serve(&[]);
    await_value(&daemon, 0, "fabric_up_0", 0.0);
    assert_quiet(&daemon, "fabric");
    site.run(&["diag", "--test", "fabric"]).expect(0, "no link has gone down");
}

/// NVIDIA/NVSentinel#1701.
#[test]
fn links_that_train_late_after_a_boot_pass_and_fail_if_they_drop_again() {
    let site = nvidia_site(2, &[]);
    hurry(&site, "fabric", "");
    site.write("root/proc/sys/kernel/random/boot_id", "first boot");
    assert_quiet(&site.serve(&[]), "fabric");

    site.write("root/proc/sys/kernel/random/boot_id", "second boot");
    steer(&site, "links-1", "1");
    let daemon = site.serve(&[]);
    await_value(&daemon, 0, "fabric_up_2", 0.0);
    assert_quiet(&daemon, "fabric");
    site.run(&["diag", "--test", "fabric", "--devices", "0"]).expect(0, "may still be training");
    steer(&site, "links-1", "7");
    await_value(&daemon, 0, "fabric_up_2", 1.0);
    assert_quiet(&daemon, "fabric");

    steer(&site, "links-1", "3");
    await_value(&daemon, 0, "fabric_up_2", 0.0);
    site.run(&["diag", "--test", "fabric", "--devices", "0"]).expect(2, "link 2 is down");
}

#[test]
fn turning_mig_on_skips_the_links() {
    let site = nvidia_site(2, &[]);
    hurry(&site, "fabric", "training_seconds = 0");
    let daemon = site.serve(&[]);
    assert_quiet(&daemon, "fabric");
    steer(&site, "mig-1", "1");
    eventually("the instance", || daemon.json("/api/v1/devices").as_array().unwrap().len() == 3);
    assert_quiet(&daemon, "fabric");
    site.run(&["diag", "--test", "fabric", "--devices", "0"]).expect(3, "MIG is on");
}

#[test]
fn the_fabrics_state_and_its_links_errors_count() {
    let files = [("fabric-4", "1"), ("fabric-status-3", "999"), ("fabric-mask-2", "425"), ("field-59-0", "7")];
    let site = nvidia_site(5, &files);
    hurry(&site, "fabric", "training_seconds = 1");
    let daemon = site.serve(&[]);
    await_value(&daemon, 3, "fabric_errors_recovery", 0.0);
    steer(&site, "field-59-1", "2");
    for (device, reason) in
        ["has not started", "has failed", "bandwidth is degraded", "recoveries"].into_iter().enumerate()
    {
        await_incident(&daemon, "fabric", device, "fail", reason);
    }
    assert_eq!(incidents(&daemon, "fabric").len(), 4, "old errors are no fault");
}

/// local-inference-lab/rtx6kpro#88.
#[test]
fn a_link_at_generation_2_under_full_load_warns_unless_the_slot_allows_no_more() {
    let site = nvidia_site(3, &[("utilization-2", "100"), ("utilization-1", "100"), ("max-generation-1", "2")]);
    for gpu in 0..3 {
        steer(&site, &format!("generation-{gpu}"), "2");
    }
    hurry(&site, "pcie", "");
    let daemon = site.serve(&[]);
    await_incident(&daemon, "pcie", 0, "warn", "5 GT/s, and the card and its slot allow 32 GT/s");
    await_rounds(&daemon, "pcie");
    assert_eq!(incidents(&daemon, "pcie").len(), 1);
}

#[test]
fn a_gpu_at_its_slowdown_limit_only_warns() {
    let site = nvidia_site(1, &[("temperature-0", "89")]);
    site.run(&["health"]).expect(1, "89 C");
}
