//! What a guest prints, throws or leaks, in the languages that `tests/e2e` does not cover.

use super::{build, new_project, project_from, try_out};
use accelmon_harness::Site;

/// Builds `guests/faulty.*` into the site's plugin folder.
fn site_with_faulty(language: &str, extension: &str) -> Site {
    let site = Site::new();
    project_from(&site, "faulty", "sink", language, &format!("faulty.{extension}"));
    build(&site, "faulty", "plugins");
    site
}

fn try_with(site: &Site, config: &str) -> accelmon_harness::Outcome {
    site.put("faulty.toml", format!("[config]\n{config}"));
    try_out(site, "test", "plugins/faulty.wasm", &[])
}

/// Checks the report's first line, and that the frame follows it.
fn crash_is_explained(site: &Site, cause: &str, frame: &str) {
    let crashed = try_with(site, "fault = \"crash\"").expect(3, "[faulty] about to encode");
    let (_, report) = crashed.stderr.split_once("accelmon: faulty failed: ").unwrap();
    let (first, rest) = report.split_once('\n').unwrap();
    assert!(first.starts_with(cause) && rest.contains(frame), "{report}");
    try_with(site, "mebibytes = 100").expect(3, "faulty failed: it ran out of memory; its limit is 64");
}

/// `place` is the start of a place in the author's file.
fn mistakes_are_named(site: &Site, place: &str) {
    try_with(site, "fault = \"wrong result\"").expect(3, "faulty failed: TypeError: encode").expect(3, place);
    try_with(site, "fault = \"wrong argument\"").expect(3, "faulty failed: TypeError: value must be").expect(3, place);
    try_with(site, "allowed = { h100 = [\"96.00\"] }").expect(0, "");
    try_with(site, "allowed = { h100 = \"96.00\" }").expect(3, "[config]: allowed.h100 must be a list");
    try_with(site, "allowed = { h100 = [96] }").expect(3, "[config]: allowed.h100[0] must be a string");
}

fn instances_draw_their_own_numbers(site: &Site) {
    let draw = || try_with(site, "fault = \"random\"").expect(0, "").stdout.parse::<f64>().unwrap();
    assert_ne!(draw(), draw());
}

/// A slow leak is recycled ahead of time. A fast one runs out during a call, which is then made again.
fn leaks_lose_no_result(site: &Site) {
    for mebibytes in [2, 35] {
        site.put("faulty.toml", format!("[config]\nmebibytes = {mebibytes}"));
        let daemon = site.serve(&["--demo"]);
        daemon.await_plugin("faulty", "running");
        for _ in 0..40 {
            assert_eq!(daemon.get("/metrics/faulty"), "up");
        }
        let status = daemon.plugin("faulty");
        assert!(status["recycles"].as_u64() > Some(0) && status["failures"] == 0, "{status}");
    }
}

#[test]
fn python() {
    let site = site_with_faulty("python", "py");
    crash_is_explained(&site, "ZeroDivisionError: division by zero", "at divide (plugin.py:16)");
    mistakes_are_named(&site, "plugin.py:");
    try_with(&site, "fault = \"late imports\"").expect(0, "b 2031 € gpu");
    instances_draw_their_own_numbers(&site);
    leaks_lose_no_result(&site);
}

#[test]
fn an_exception_leads_the_report_without_the_sdk_too() {
    let site = Site::new();
    new_project(&site, "bare", "diagnostic", "python");
    let methods =
        "    def start(self, config):\n        return {}['key']\n    def run(self, devices, level):\n        pass\n";
    site.write("bare/sdk/entry.py", format!("class Diagnostic:\n{methods}"));
    build(&site, "bare", "plugins");
    try_out(&site, "check", "plugins/bare.wasm", &[])
        .expect(1, "it crashed: KeyError: 'key'")
        .expect(1, "line 3, in start");
}

#[test]
fn javascript() {
    let site = site_with_faulty("js", "js");
    crash_is_explained(&site, "RangeError: division by zero", "at divide (/plugin.js:12:");
    mistakes_are_named(&site, "plugin.js:");
    try_with(&site, "").expect(0, r#"[faulty] at build time {"level":"top"}"#);
    instances_draw_their_own_numbers(&site);
    leaks_lose_no_result(&site);
}

#[test]
fn c() {
    let site = site_with_faulty("c", "c");
    crash_is_explained(&site, "it crashed: Assertion failed: divisor != 0", ": divide");
    leaks_lose_no_result(&site);
}

#[test]
fn cpp() {
    let site = site_with_faulty("cpp", "cpp");
    crash_is_explained(&site, "it crashed: Assertion failed: divisor != 0", "divide");
    try_with(&site, "fault = \"many lists\"").expect(0, "SIM-0007");
}

#[test]
fn zig() {
    let site = site_with_faulty("zig", "zig");
    crash_is_explained(&site, "it crashed: division by zero", "divide");
}
