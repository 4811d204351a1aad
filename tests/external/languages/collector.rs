//! Go's collector, which must neither crash a guest nor let it run out of the default memory.

use super::{build, project_from, try_out};
use accelmon_harness::{AmdTree, Site};

const CALLS: u64 = 10_000;
/// The most that the host puts in a batch that it pushes.
const LARGE_BATCH: u64 = 5000;

/// The number after a word of the guest's report.
fn figure(report: &str, name: &str) -> u64 {
    let mut words = report.split_whitespace().skip_while(|&word| word != name);
    words.nth(1).and_then(|number| number.parse().ok()).unwrap_or_else(|| panic!("no {name} in {report:.200}"))
}

#[test]
fn go_collects_its_garbage_in_any_call() {
    let site = Site::new();
    project_from(&site, "garbage", "sink", "go", "garbage.go");
    build(&site, "garbage", "plugins");

    site.put("garbage.toml", "[config]\nfields = [\"power\"]\nhost_calls = 2");
    let mut daemon = site.serve(&["--demo"]);
    daemon.await_plugin("garbage", "running");
    // The guest counts its own calls, so a replaced instance would show.
    let mut report = String::new();
    for call in 1..=CALLS {
        report = daemon.get("/metrics/garbage");
        assert_eq!(figure(&report, "calls"), call);
    }
    assert!(figure(&report, "collections") > 100, "{report}");
    assert_eq!(daemon.plugin("garbage")["failures"], 0);
    daemon.terminate();

    let try_with = |config: &str, flags: &[&str]| {
        site.put("garbage.toml", format!("[limits]\ntimeout = \"2m\"\n[config]\n{config}"));
        try_out(&site, "test", "plugins/garbage.wasm", flags).expect(0, "calls 1 ").stdout
    };
    assert!(figure(&try_with("garbage_mebibytes = 512", &[]), "mebibytes") >= 512);
    assert!(figure(&try_with("host_calls = 5000", &[]), "mebibytes") >= 256);

    AmdTree::create(&site.path("root"), 200);
    let page = try_with("output_mebibytes = 15", &["--root", "root"]);
    assert!(figure(&page, "samples") >= LARGE_BATCH, "{page:.200}");
    assert!(page.len() >= 15 << 20);
}
