//! Counters on simulated devices.

use accelmon_harness::Site;

#[test]
fn requests_are_checked_split_and_summed() {
    let site = Site::new();
    let _daemon = site.serve(&["--demo"]);
    site.run(&["counters", "list", "0"]).expect(0, "scope: simulated").expect(0, "thread traces: unsupported");
    let sample = |more: &[&str]| site.run(&[&["counters", "sample", "0"], more].concat());
    let answer =
        sample(&["--json", "--groups", "10", "grbm:1", "GRBM:2", "grbm:3", "grbm:0:1", "sq:0"]).expect(0, "").json();
    assert_eq!(
        answer["sample"],
        serde_json::json!({"scope": "simulated", "passes": 2, "data": {"counts": [20, 30, 40, 20, 100]}})
    );
    for (more, cause) in [
        ("tcc:256", "tcc has events up to 255"),
        ("tcc:16:1", "tcc has 16 instances"),
        ("cb:1", "this device has no cb block"),
        ("cache:1", "there is no block named \"cache\""),
        ("--groups=0", "groups are from 1 to 65535"),
    ] {
        sample(&[more]).expect(1, cause);
    }
    site.run(&["demo", "inject", "0", "busy"]).expect(0, "");
    sample(&[]).expect(1, "the device is busy");
    sample(&["--force"]).expect(0, "time: 0.819 ms");
    site.run(&["counters", "list", "0"]).expect(0, "tcc");
}

#[test]
fn the_diagnostic_finds_frozen_counters_and_others_need_the_grant() {
    let site = Site::new();
    site.install("ungranted", "probe", "[config]\nask = \"trace\"");
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("ungranted", "running");
    let diag = |test| site.run(&["diag", "--test", test, "--devices", "2"]);
    diag("counters").expect(0, "3 kinds of sample are plausible");
    diag("ungranted").expect(3, "lacks a grant");
    site.run(&["demo", "inject", "2", "frozen-counters"]).expect(0, "");
    diag("counters").expect(2, "0 s apart").expect(2, "counted 0 of 262144").expect(2, "no cycles");
}
