//! Other exporters' metrics.

use accelmon_harness::{AmdTree, Site, assert_golden, eventually, nvml_stand_in};
use std::collections::HashSet;

/// An AMD GPU, and two NVIDIA ones of which the first has MIG instances.
fn mixed_site() -> Site {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    let library = nvml_stand_in(&site.path("nvml"));
    site.write("nvml/gpus", "2");
    site.write("nvml/mig-1", "2");
    site.configure(&format!("drivers = [\"amdgpu\", \"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    site
}

#[test]
fn each_dialect_matches_its_golden_page() {
    let site = mixed_site();
    site.put("rates.toml", "enabled = false");
    site.put("dcgm.toml", "[config]\nlabels.Hostname = \"node\"");
    site.put("amd.toml", "[config]\nlabels.hostname = \"node\"");
    let daemon = site.serve(&["--root", "root"]);
    assert_eq!(daemon.plugin("rdc")["state"], "idle");
    eventually("slow readings", || !daemon.get("/api/v1/latest").contains("stale"));
    for dialect in ["dcgm", "rdc", "amd", "npu"] {
        let page = daemon.get(&format!("/metrics/{dialect}"));
        assert_golden(&format!("tests/e2e/golden/{dialect}.txt"), &page);
        let mut series = HashSet::new();
        assert!(page.lines().all(|line| series.insert(line.rsplit_once(' ').unwrap().0)), "{dialect} repeats a series");
    }
}

#[test]
fn prefix_labels_and_fields_are_config_and_faults_show() {
    let site = mixed_site();
    site.put("amd.toml", "[config]\nprefix = \"amd_\"\nfields = [\"up\", \"power\"]\nlabels.cluster_name = \"a\\nb\"");
    site.put("dcgm.toml", "[config]\nhost_label = \"hostname\"");
    site.put("bad.toml", "plugin = \"npu\"\n[config]\nlabels.\"a b\" = \"c\"");
    let daemon = site.serve(&["--root", "root"]);
    let page = daemon.get("/metrics/amd");
    assert!(
        page.contains("\namd_gpu_power_usage{")
            && page.contains("cluster_name=\"a\\nb\"")
            && !page.contains("temperature")
    );
    assert!(daemon.await_plugin("bad", "rejected")["load_error"].as_str().unwrap().contains("not a valid label name"));

    site.write("nvml/xid-0", "79");
    eventually("the Xid", || daemon.get("/metrics/dcgm").contains("err_code=\"79\""));
    assert!(daemon.get("/metrics/dcgm").contains(",hostname=\"") && !daemon.get("/metrics/dcgm").contains("Hostname"));
    let failed = || {
        daemon
            .get("/metrics/amd")
            .lines()
            .filter(|line| line.starts_with("amd_gpu_health") && line.ends_with(" 0"))
            .count()
    };
    eventually("its failure", || failed() == 1);
}
