//! What ROCm-SMI adds to sysfs. It needs a real kernel, so here the library is a stand-in.

use accelmon_harness::{AmdTree, Site, eventually, stand_in};

#[test]
fn the_library_adds_kfd_events_and_xgmi_counters() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    stand_in("rocm-smi/rocm_smi.c", &site.path("lib/librocm_smi64.so"), &[]);
    let library = "[rocm_smi]\nlibrary = \"lib/librocm_smi64.so\"\nprocess_events = true\n";
    site.configure(&format!("drivers = [\"amdgpu\", \"rocm-smi\"]\nroot = \"root\"\n{library}"));
    let daemon = site.serve(&[]);
    eventually("a rate", || daemon.latest(0, "xgmi_throughput_5").as_f64().map(f64::round) == Some(64_000.0));
    eventually("a count", || daemon.latest(0, "xgmi_sent_1_beats").as_f64().is_some_and(|sum| sum >= 4000.0));
    assert_eq!(daemon.latest(1, "xgmi_throughput_5"), "unsupported");
    assert_eq!(daemon.latest(0, "power"), 200.0);
    for (number, kind) in [("1", "page_fault"), ("9", "queue_eviction")] {
        site.write("lib/event", number);
        eventually(kind, || daemon.get("/api/v1/events").contains(kind));
    }
    assert!(!daemon.get("/api/v1/events").contains("secret-program"));
}

/// One GPU, whose readings come from the library.
fn site_that_reads_through_the_library() -> Site {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    stand_in("rocm-smi/rocm_smi.c", &site.path("lib/librocm_smi64.so"), &[]);
    let library = "[rocm_smi]\nlibrary = \"lib/librocm_smi64.so\"\n";
    site.configure(&format!("drivers = [\"rocm-smi\"]\nroot = \"root\"\n{library}"));
    site
}

#[test]
fn a_crash_in_the_events_does_not_cost_the_readings() {
    let site = site_that_reads_through_the_library();
    site.write("lib/crash-events", "1");
    let daemon = site.serve(&[]);
    eventually("the library's reading", || daemon.latest(0, "utilization") == 0.77);
    assert_eq!(daemon.latest(0, "xgmi_throughput_5"), "unsupported");
}

#[test]
fn a_slow_read_that_hangs_does_not_hold_up_the_fast_ones() {
    let site = site_that_reads_through_the_library();
    let daemon = site.serve(&[]);
    eventually("the library's reading", || daemon.latest(0, "utilization") == 0.77);
    site.write("lib/hang-ecc", "1");
    // The second hang is the retry, which comes after the first has timed out.
    let hangs = || std::fs::read_to_string(site.path("lib/calls")).unwrap_or_default().lines().count();
    eventually("two hangs", || hangs() >= 2);
    eventually("a current reading", || daemon.latest(0, "utilization") == 0.77 && daemon.latest(0, "up") == 1.0);
}
