//! AMD GPUs, on a synthetic tree.

use super::*;
use accelmon_harness::{AmdTree, Mi300Table};
use std::time::{Duration, Instant};

const FIRMWARE_FILES: [&str; 8] = [
    "gpu_busy_percent",
    "hwmon/hwmon0/temp1_input",
    "hwmon/hwmon0/temp2_input",
    "hwmon/hwmon0/temp3_input",
    "hwmon/hwmon0/power1_average",
    "hwmon/hwmon0/power1_cap",
    "hwmon/hwmon0/freq1_input",
    "hwmon/hwmon0/freq2_input",
];

fn amd_site(gpus: usize) -> (Site, AmdTree) {
    let site = Site::new();
    site.configure("root = \"root\"\n[sampling]\nevery = \"200ms\"");
    let tree = AmdTree::create(&site.path("root"), gpus);
    (site, tree)
}

fn kill_firmware(tree: &AmdTree, gpu: usize) {
    for file in FIRMWARE_FILES.iter() {
        tree.set(gpu, file, "junk");
    }
}

fn pages(letter: char, count: usize) -> String {
    format!("0x0000beef : 0x00001000 : {letter}\n").repeat(count)
}

/// ROCm/ROCm#4268.
#[test]
fn a_gpu_whose_firmware_stops_answering_is_lost_and_stays_so_until_it_answers() {
    let (site, tree) = amd_site(2);
    hurry(&site, "presence", "");
    let daemon = site.serve(&[]);
    await_value(&daemon, 1, "power", 210.0);
    kill_firmware(&tree, 1);
    await_value(&daemon, 1, "up", 0.0);
    await_incident(&daemon, "presence", 1, "fail", "firmware does not answer");
    // The sampler tries to open a lost card every 2 s.
    let until = Instant::now() + Duration::from_secs(5);
    while Instant::now() < until {
        assert_eq!(state(&daemon, 1), "lost");
        std::thread::sleep(Duration::from_millis(25));
    }
    assert!(!daemon.log().contains("is back"));
    assert_eq!(state(&daemon, 0), "up");
    site.run(&["health"]).expect(2, "presence");

    for file in FIRMWARE_FILES.iter() {
        tree.set(1, file, 50);
    }
    await_value(&daemon, 1, "utilization", 0.5);
    await_value(&daemon, 1, "ecc_errors_corrected", 3.0);
}

#[test]
fn a_gpu_whose_firmware_is_dead_at_the_first_start_is_never_up() {
    let (site, tree) = amd_site(2);
    kill_firmware(&tree, 1);
    hurry(&site, "presence", "");
    let daemon = site.serve(&[]);
    assert_eq!(daemon.latest(1, "up"), 0.0);
    await_incident(&daemon, "presence", 1, "fail", "firmware does not answer");
    assert!(!daemon.log().contains("is back"));
}

#[test]
fn a_moment_without_answers_drains_nothing() {
    let (site, tree) = amd_site(1);
    hurry(&site, "presence", "");
    let daemon = site.serve(&[]);
    kill_firmware(&tree, 0);
    eventually("the outage", || state(&daemon, 0) == "unreachable");
    tree.set(0, "gpu_busy_percent", 50);
    eventually("its end", || state(&daemon, 0) == "up");
    assert_quiet(&daemon, "presence");
}

#[test]
fn uncorrected_errors_from_before_the_first_start_warn_until_they_are_acknowledged() {
    let (site, tree) = amd_site(1);
    tree.set(0, "ras/umc_err_count", "ue: 57\nce: 0");
    hurry(&site, "ecc", "");
    let daemon = site.serve(&[]);
    let incident = await_incident(&daemon, "ecc", 0, "warn", ": 57");
    site.run(&["health", "ack", &incident["id"].to_string()]).expect(0, "");
    await_rounds(&daemon, "ecc");
    assert_eq!(incidents(&daemon, "ecc").len(), 1);
    site.run(&["diag", "--test", "ecc"]).expect(0, "");
}

#[test]
fn a_fatal_error_event_fails_though_no_block_counts_it() {
    let (site, tree) = amd_site(1);
    let events = |fatal| {
        format!(
            "current seqno: {fatal}\nFatal Error: count:{fatal}, last_seqno:{fatal}\n\
             Poison Creation: count:0, last_seqno:0\nPoison Consumption: count:0, last_seqno:0"
        )
    };
    tree.set(0, "ras/event_state", events(0));
    hurry(&site, "ecc", "");
    let daemon = site.serve(&[]);
    assert_quiet(&daemon, "ecc");
    tree.set(0, "ras/event_state", events(1));
    await_incident(&daemon, "ecc", 0, "fail", "fatal errors");
}

#[test]
fn a_bad_page_file_that_is_empty_for_a_while_is_no_news_and_an_f_only_warns() {
    let (site, tree) = amd_site(1);
    let set_pages = |lines: String| std::fs::write(tree.device(0).join("ras/gpu_vram_bad_pages"), lines).unwrap();
    set_pages(pages('R', 32));
    hurry(&site, "ecc", "");
    assert_quiet(&site.serve(&[]), "ecc");
    // Only a new daemon takes the empty file for a count of 0.
    set_pages(String::new());
    let daemon = site.serve(&[]);
    await_value(&daemon, 0, "bad_pages_retired", 0.0);
    assert_quiet(&daemon, "ecc");
    set_pages(pages('R', 32));
    await_value(&daemon, 0, "bad_pages_retired", 32.0);
    assert_quiet(&daemon, "ecc");

    set_pages(pages('R', 32) + &pages('F', 1));
    await_incident(&daemon, "ecc", 0, "warn", "new bad pages");
}

#[test]
fn a_gpu_at_its_throttle_limit_warns_and_one_near_shutdown_fails() {
    let (site, tree) = amd_site(2);
    tree.set(0, "hwmon/hwmon0/temp2_input", 100_000);
    tree.set(1, "hwmon/hwmon0/temp2_input", 104_000);
    let daemon = site.serve(&[]);
    await_incident(&daemon, "thermal", 0, "warn", "reached 100 C");
    await_incident(&daemon, "thermal", 1, "fail", "emergency limit of 105 C");
    site.run(&["diag", "--test", "parameters", "--devices", "0"]).expect(1, "critical limit");
    site.run(&["diag", "--test", "parameters", "--devices", "1"]).expect(2, "104 C");
}

#[test]
fn a_millisecond_of_throttling_in_each_second_passes_and_most_of_a_second_warns() {
    let (site, tree) = amd_site(2);
    let started = Instant::now();
    let advance = || {
        let milliseconds = 1 + started.elapsed().as_millis() as u32;
        // The first GPU's count rises with every table, as it would at the default period.
        for (gpu, cycles, throttled) in
            [(0, 1000 * milliseconds, milliseconds), (1, 10 * milliseconds, 9 * milliseconds)]
        {
            tree.set_table(gpu, &Mi300Table { milliseconds, cycles, throttled, links: &[] });
        }
    };
    advance();
    for check in ["thermal", "power"] {
        hurry(&site, check, "");
    }
    let daemon = site.serve(&[]);
    eventually("a warning from each check, and some more rounds", || {
        advance();
        let has_warned = ["thermal", "power"].iter().all(|check| !incidents(&daemon, check).is_empty());
        has_warned && daemon.latest(0, "throttle_time_thermal").as_f64() > Some(0.004)
    });
    for check in ["thermal", "power"] {
        let found = incidents(&daemon, check);
        assert!(found.iter().all(|incident| incident["device"] == 1 && incident["severity"] == "warn"), "{found:?}");
    }
}

#[test]
fn an_xgmi_link_that_is_down_from_the_first_start_fails() {
    let (site, tree) = amd_site(2);
    for (gpu, links) in [[None, Some(1), Some(1)], [None, Some(1), Some(0)]].iter().enumerate() {
        tree.set_table(gpu, &Mi300Table { milliseconds: 1, cycles: 1, throttled: 0, links });
    }
    hurry(&site, "fabric", "");
    let daemon = site.serve(&[]);
    await_incident(&daemon, "fabric", 1, "fail", "link 2 is down");
    assert_eq!(incidents(&daemon, "fabric").len(), 1);
}
