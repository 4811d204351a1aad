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
