//! The built-in diagnostics on planted faults, and their saved runs. Memory is tested with no kernels here.

use accelmon_harness::{AmdTree, Site, wait_for};

#[test]
fn the_demo_passes_every_level_and_skips_what_needs_kernels() {
    let site = Site::new();
    let table = site.run(&["diag", "--demo"]).expect(0, "32 pass, 0 warn, 0 fail, 8 skip, 0 error");
    assert!(table.expect(0, "only with PoCL").stdout.contains("sys-mem          0-7"));
    site.run(&["diag", "--demo", "--level", "2", "--devices", "0"]).expect(0, "6 pass, 0 warn, 0 fail, 2 skip");
    site.run(&["diag", "--demo", "--devices", "0", "--test", "stress"]).expect(3, "1 skip");
}

#[test]
fn each_test_finds_its_planted_fault() {
    let site = Site::new();
    site.put("epilog.toml", "plugin = \"compute-process\"\n[config]\nfail = true");
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("epilog", "running");
    for (fault, test, code, reason) in [
        ("stuck-bit", "vram", 2, "2 wrong words, in bit 21: offset 0x1238 holds 0x0000000000201238"),
        ("stuck-bit", "sys-mem", 2, "in bit 21"),
        ("aliased-addresses", "vram", 2, "offset 0x2000 holds 0x0000000000003000"),
        ("aliased-addresses", "sdma-queue", 2, "a copy to the device has 512 wrong words"),
        ("slow-link", "sdma-queue", 1, "3.0 GB/s in the slower direction: 10% of the link's 31.5 GB/s"),
        ("pcie-downgrade", "topology", 1, "4 of 16 lanes"),
        ("busy", "compute-process", 3, "held by process 5000007"),
        ("busy", "epilog", 2, "held by process 5000007"),
    ] {
        site.run(&["demo", "inject", "7", fault]).expect(0, "");
        site.run(&["diag", "--devices", "7", "--test", test]).expect(code, reason);
        site.run(&["demo", "inject", "7", "clear"]).expect(0, "");
    }
    // Wrong data is a hardware fault, which a later pass does not undo.
    site.run(&["diag", "--devices", "7", "--test", "vram"]).expect(0, "1 pass");
    site.run(&["health"]).expect(2, "the address pattern has");
}

#[test]
fn a_missing_runtime_is_an_error_and_not_a_skip() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    site.run(&["diag", "--root", "root"]).expect(3, "3 pass, 0 warn, 0 fail, 0 skip, 2 error").expect(3, "OpenCL");
}

#[test]
fn devices_share_the_cap_on_host_memory() {
    let site = Site::new();
    site.configure("[diagnostics]\nhost_memory = \"8MiB\"");
    site.run(&["diag", "--demo", "--test", "sys-mem"]).expect(0, "1024 KiB of host memory").expect(0, "8 pass");
    site.configure("[diagnostics]\nhost_memory = \"1KiB\"");
    site.run(&["diag", "--demo", "--test", "sys-mem", "--devices", "0"]).expect(3, "host_memory under [diagnostics]");
}

#[test]
fn an_rvs_config_is_checked_before_any_device_is_touched() {
    let site = Site::new();
    let yaml = "actions:\n- name: heat\n  module: iet\n";
    let diag = ["diag", "--demo", "--devices", "0", "--test", "stress", "--test-config", "rvs.conf"];
    site.run(&diag).expect(3, "cannot read rvs.conf");
    site.write("rvs.conf", yaml);
    site.run(&diag).expect(3, "heat: module \"iet\" is not supported");
    site.write("rvs.conf", "actions:\n- {module: gst, duration: 900000, count: 2}");
    site.run(&diag).expect(3, "its actions take 1800 s");
    site.put("stress.toml", format!("[config]\nrvs = {yaml:?}"));
    let daemon = site.serve(&["--demo"]);
    let error = wait_for("the refusal", || daemon.plugin("stress")["load_error"].as_str().map(String::from));
    assert!(error.contains("rvs: heat: module \"iet\""), "{error}");
}

#[test]
fn runs_outlast_the_daemon_and_the_oldest_give_way() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    site.run(&["demo", "inject", "2", "hot"]).expect(0, "");
    site.run(&["diag", "--test", "parameters", "--devices", "1,2"]).expect(2, "");
    drop(daemon);
    let daemon = site.serve(&["--demo"]);
    site.run(&["diag", "list"]).expect(0, "parameters  1,2      FAIL");
    site.run(&["diag", "show", "1", "-v"]).expect(0, "1 pass, 0 warn, 1 fail").expect(0, "103 C");
    for _ in 0..100 {
        site.run(&["diag", "--test", "parameters", "--devices", "0"]).expect(0, "");
    }
    let runs = daemon.json("/api/v1/diag/runs");
    assert_eq!((runs.as_array().unwrap().len(), &runs[0]["id"]), (100, &2.into()));
    site.run(&["diag", "show", "1"]).expect(3, "no such run");
}
