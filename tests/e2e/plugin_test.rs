//! `accelmon plugin test`: what it can set, and what it can expect.

use accelmon_harness::{Outcome, Site};

/// Tests a built-in's or a guest's code as a file of the site's.
fn try_out(code: &str, sidecar: &str, flags: &[&str]) -> Outcome {
    let site = Site::new();
    site.install("mine", code, sidecar);
    site.run(&[&["plugin", "test", "plugins/mine.wasm"], flags].concat())
}

#[test]
fn any_field_can_be_set_and_a_derivations_values_are_checked() {
    let formula = "config = { a = \"power + thermal_headroom + temperature_soc\", total = \"sum(power)\" }";
    let set = [
        "--set",
        "power=100",
        "--set",
        "3:power=300",
        "--set",
        "thermal_headroom=20",
        "--set",
        "0-3:temperature_soc=1",
    ];
    let expect = |expected: &[&str]| try_out("formula", formula, &[&set, expected].concat());
    expect(&["--expect", "0-2:a=121", "--expect", "3:a=321", "--expect", "4:a=absent", "--expect", "total=1000"])
        .expect(0, "321");
    expect(&["--expect", "a=121"]).expect(1, "expected a to be 121 on device 3, got 321");
    expect(&["--expect", "pass"]).expect(3, "write NAME=VALUE");
    expect(&["--set", "power=lots"]).expect(3, "\"lots\" is neither a number");
    expect(&["--set", "powr=1"]).expect(3, "there is no field named \"powr\"");
}

#[test]
fn no_part_of_a_sum_passes_for_all_of_it() {
    let rates = ["--set", "ecc_errors_corrected=0,10,20,30,40", "--set", "3:ecc_errors_corrected=0,1000,2000,0,1000"];
    let expected = ["--expect", "total=absent,1070,1070,absent,1070"];
    try_out("formula", "config.total = \"sum(ecc_errors_rate_corrected)\"", &[&rates[..], &expected].concat())
        .expect(0, "");
    let shares = "config = { total = \"sum(power)\", share = \"power / total\" }";
    try_out("formula", shares, &["--fault", "3:lost", "--expect", "total=lost", "--expect", "0:share=error"])
        .expect(0, "");
    try_out("formula", "config.health_status = \"sum(power)\"", &[]).expect(3, "is reserved");
}

#[test]
fn a_sink_gets_a_field_of_the_node_that_is_set() {
    try_out("prometheus", "", &["--set", "node:inlet=31.5"]).expect(0, "accel_inlet{} 31.5");
    try_out("prometheus", "", &["--set", "node:power=1"]).expect(3, "power is each device's");
}

#[test]
fn a_planted_event_has_the_time_of_its_step() {
    let flags = ["--fault", "4:ecc", "--step", "1000h", "--steps", "2"];
    let written = try_out("jsonl", "", &flags).expect(0, "").stdout;
    let lines: Vec<serde_json::Value> = written.lines().map(|line| line.parse().unwrap()).collect();
    let time_of = |kind| lines.iter().find(|line| line["type"] == kind).unwrap()["time"].as_f64().unwrap();
    assert!((time_of("event") - time_of("sample")).abs() < 3600.0);
}

#[test]
fn a_derivation_with_state_is_stepped_through_simulated_hours() {
    let sidecar = "config.fields = [\"energy\"]";
    let steps = ["--step", "1h", "--set", "energy=0,3600,10800,stale"];
    let expected = ["--expect", "energy_rate=absent,1,2,absent"];
    try_out("rates", sidecar, &[&steps[..], &expected].concat()).expect(0, "Step 4:");
    try_out("rates", sidecar, &[&steps[..], &["--expect", "0:energy_rate=1,3,absent"]].concat())
        .expect(1, "step 3: expected");
    // With no flag at all it gets several samples too.
    assert!(!try_out("rates", sidecar, &[]).expect(0, "energy_rate").stdout.contains("Unsupported"));
}

#[test]
fn a_diagnostic_sees_only_the_history_that_was_set_and_runs_at_each_step() {
    let history = try_out("probe", "config.ask = \"history\"", &["--set", "power_limit=1,2,3", "--devices", "0"]);
    history.expect(0, "[1.0]").expect(0, "[1.0, 2.0, 3.0]");
    let hot = ["--step", "10m", "--set", "2:temperature_edge=50,200,50", "--expect"];
    try_out("thermal", "", &[&hot[..], &["pass,fail,pass"]].concat()).expect(0, "Step 3:");
    try_out("thermal", "", &[&hot[..], &["fail"]].concat()).expect(1, "step 3: expected fail, got pass");
}

#[test]
fn attributes_and_kernel_lines_reach_the_plugin() {
    let attributes = ["--attribute", "1:firmware_version=9.9", "--attribute", "model=H100", "--devices", "1"];
    let described = try_out("probe", "config.ask = \"device\"", &attributes);
    described.expect(0, "(\"firmware_version\", \"9.9\")").expect(0, "model: \"H100\"");
    let described = try_out("probe", "config.ask = \"device\"", &["--attribute", "driver=nvml"]).expect(0, "\"nvml\"");
    assert!(!described.stdout.contains("\"simulator\""));
    let line = "3:NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=python, GPU has fallen off the bus.";
    let judged =
        try_out("kernel-events", "grants = [\"kernel-log\"]", &["--kernel-line", line, "--json"]).expect(2, "");
    let results = judged.json()["results"].as_array().unwrap().clone();
    let failed: Vec<_> =
        results.iter().filter(|result| result["verdict"] == "fail").map(|result| &result["device"]).collect();
    assert_eq!(failed, [3]);
}

#[test]
fn a_sink_of_incidents_shows_what_it_makes_of_a_fault() {
    try_out("webhook", "", &["--fault", "4:ecc", "--expect", "\"check\":\"ecc\""]).expect(0, "incident_opened");
    try_out("webhook", "", &["--expect", "ecc"]).expect(1, "It encoded nothing");
    try_out("otlp", "", &["--fault", "4:ecc", "--json"]).expect(0, "/v1/logs");
}

#[test]
fn a_device_that_hangs_or_is_lost_shows_as_such() {
    try_out("presence", "", &["--fault", "1:lost", "--expect", "fail"]).expect(0, "");
    try_out("probe", "config.ask = \"text\"", &["--fault", "1:hung", "--devices", "1"]).expect(0, "stale");
}

#[test]
fn a_sidecar_alone_can_be_tested() {
    let site = Site::new();
    crate::site_checks::install_command(&site, "capped", "! grep -q '\"power_limit\":250'");
    site.write("capped.toml", "plugin = \"script\"\nscope = \"device\"\ncommands.check = [\"capped\"]");
    site.run(&["plugin", "test", "capped.toml", "--set", "6:power_limit=250"]).expect(1, "7 pass, 1 warn");
    site.write("formula.toml", "config.caps = \"sum(power_limit)\"");
    site.run(&["plugin", "test", "formula.toml", "--expect", "caps=3600"]).expect(0, "caps");
}
