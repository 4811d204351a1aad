//! Broken and sound NPUs, and the verdict on each.

use super::{npu_site, steer};
use crate::device_cases::{assert_quiet, await_incident, await_value, hurry, incidents, state};
use accelmon_harness::eventually;

#[test]
fn a_chip_that_stays_not_ready_is_lost_and_one_that_is_only_reset_is_not() {
    let site = npu_site(&[("cards", "4"), ("gone-3", "1")]);
    hurry(&site, "presence", "");
    let daemon = site.serve(&[]);
    steer(&site, "gone-1", "1");
    steer(&site, "gone-2", "1");
    eventually("the outages", || (1..4).all(|chip| state(&daemon, chip) == "unreachable"));
    assert_eq!(daemon.latest(1, "up"), 0.0);

    // The first chip's loss shows that the others have been down for longer than a silent chip may be.
    steer(&site, "error-0", "-8005");
    await_incident(&daemon, "presence", 0, "fail", "does not answer");
    steer(&site, "gone-2", "0");
    await_value(&daemon, 2, "power", 91.9);

    await_incident(&daemon, "presence", 1, "fail", "-8012");
    await_incident(&daemon, "presence", 3, "fail", "-8012");
    assert_eq!(state(&daemon, 1), "lost");
    assert_eq!(incidents(&daemon, "presence").len(), 3);
    steer(&site, "gone-3", "0");
    await_value(&daemon, 3, "power", 91.9);
}

#[test]
fn a_card_that_failed_at_the_start_is_missing_and_one_that_is_claimed_is_not() {
    let is_missing = |file, contents| {
        let told = npu_site(&[(file, contents)]).run(&["doctor", "--json"]).json();
        told.to_string().contains("\"missing_device\":true")
    };
    assert!(is_missing("failed-card", "1"));
    assert!(!is_missing("init", "-8020"));
}

#[test]
fn two_950s_with_no_address_and_a_slow_library_stay_two() {
    // A chip that takes over 3 s to open is listed before its id is known.
    let site = npu_site(&[("model", "950"), ("no-address", "1"), ("delay", "3300")]);
    let daemon = site.serve(&[]);
    for chip in 0..2 {
        await_value(&daemon, chip, "power", 91.9);
    }
    assert!(daemon.log().contains("the driver does not answer"));
    let devices = daemon.json("/api/v1/devices");
    let ids: Vec<_> = devices.as_array().unwrap().iter().map(|device| &device["id"].as_str().unwrap()[..8]).collect();
    assert_eq!(ids, ["000000A0", "000001A0"]);
}

#[test]
fn an_hccs_link_that_narrows_warns_and_one_that_drops_fails() {
    let site = npu_site(&[]);
    hurry(&site, "fabric", "");
    let daemon = site.serve(&[]);
    assert_quiet(&daemon, "fabric");
    steer(&site, "link-narrow-0", "2");
    steer(&site, "link-down-1", "3");
    await_incident(&daemon, "fabric", 0, "warn", "1 of 4 lanes");
    await_incident(&daemon, "fabric", 1, "fail", "link 3 is down");
    assert_eq!(daemon.latest(0, "fabric_healthy"), 0.0);
}

#[test]
fn an_alarm_with_no_code_counts_by_its_level() {
    let site = npu_site(&[("health-1", "2")]);
    let daemon = site.serve(&[]);
    await_incident(&daemon, "npu-health", 1, "fail", "major alarm");
    site.run(&["diag", "--test", "npu-health", "--devices", "0"]).expect(0, "no alarm");
}

#[test]
fn a_minor_code_that_huawei_isolates_fails() {
    let site = npu_site(&[("health-0", "1"), ("code-0", "0x80818C00")]);
    hurry(&site, "npu-health", "");
    let daemon = site.serve(&[]);
    await_incident(&daemon, "npu-health", 0, "fail", "0x80818c00");
    steer(&site, "event-1", "3");
    for text in ["planted code 80818c00", "planted event"] {
        eventually(text, || daemon.get("/api/v1/events").contains(text));
    }
    let events = daemon.json("/api/v1/events");
    assert_eq!(events.as_array().unwrap().iter().filter(|event| event["kind"] == "npu_fault").count(), 2, "{events}");
}

#[test]
fn a_major_code_that_huawei_leaves_alone_passes() {
    let site = npu_site(&[("model", "950"), ("health-0", "2"), ("code-0", "0x80F7860C")]);
    hurry(&site, "npu-health", "");
    let daemon = site.serve(&[]);
    eventually("the event", || daemon.get("/api/v1/events").contains("npu_fault"));
    assert_quiet(&daemon, "npu-health");
    site.run(&["diag", "--test", "npu-health", "--devices", "0"]).expect(0, "need no action");
}
