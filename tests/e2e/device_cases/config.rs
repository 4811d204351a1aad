//! A site's own thresholds and severities.

use super::*;

#[test]
fn a_sidecar_changes_a_checks_thresholds_and_severities() {
    let site = Site::new();
    site.put("thermal.toml", "[config]\nover_critical_celsius = 20\nunder_emergency_celsius = 0");
    site.put("power.toml", "[config]\nbrake_seconds = 0.001\n[config.severity]\nbrake = \"fail\"");
    site.put("ecc.toml", "[config.severity]\nuncorrected = \"ignore\"\nrepair_pending = \"ignore\"");
    let daemon = site.serve(&["--demo"]);
    for fault in ["hot", "throttled", "ecc"] {
        site.run(&["demo", "inject", "0", fault]).expect(0, "");
    }
    let check = |name| site.run(&["diag", "--test", name, "--devices", "0"]);
    check("power").expect(2, "holding its clocks down");
    check("ecc").expect(0, "");
    eventually("lasting heat", || check("thermal").stdout.contains("117 C"));
    check("thermal").expect(1, "critical limit of 110 C");
    drop(daemon);
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let site = Site::new();
    let cases = [
        ("thermal", "hot_seconds = -1", "hot_seconds must be above 0"),
        ("power", "brake_ratio = 50", "brake_ratio must be above 0, and at most 1"),
        ("pcie", "replays_per_minute = -1", "replays_per_minute"),
        ("fabric", "severity.link_down = \"drain\"", "expected fail, warn or ignore"),
        ("ecc", "severity.uncorected = \"warn\"", "uncorected"),
        ("parameters", "over_cap_ratio = 2", "far_over_cap_ratio must be at least over_cap_ratio"),
        ("topology", "pcie_lanes = 0", "pcie_lanes must be from 1 to 32"),
    ];
    for (check, setting, _) in cases.iter() {
        hurry(&site, check, setting);
    }
    let daemon = site.serve(&["--demo"]);
    for (check, _, error) in cases {
        eventually(error, || daemon.plugin(check).to_string().contains(error));
    }
}
