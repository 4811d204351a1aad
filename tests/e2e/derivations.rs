//! The built-in derivations in a running daemon, and derivations that read each other.

use accelmon_harness::{AmdTree, Site, eventually};

#[test]
fn built_ins_follow_the_simulated_faults() {
    let site = Site::new();
    site.configure("[sampling]\nevery = \"100ms\"");
    site.put("rates.toml", "every = \"2s\"");
    site.put("straggler.toml", "every = \"100ms\"");
    site.put("waste.toml", "every = \"100ms\"\n[config]\nidle_below = 1");
    let daemon = site.serve(&["--demo"]);
    site.run(&["demo", "inject", "1", "pcie-downgrade"]).expect(0, "");
    site.run(&["demo", "inject", "2", "throttled"]).expect(0, "");
    let within = |device, field, range: std::ops::Range<f64>| {
        daemon.latest(device, field).as_f64().is_some_and(|value| range.contains(&value))
    };
    eventually("25 replays a second", || {
        within(1, "pcie_replays_rate", 24.0..26.0) && daemon.latest(0, "pcie_replays_rate") == 0.0
    });
    eventually("the straggler", || {
        within(2, "straggler_clock", -0.6..-0.5) && within(0, "straggler_clock", -0.05..0.05)
    });
    assert_eq!(daemon.latest(7, "straggler_clock"), "unsupported");
    eventually("waste where a process holds the device", || within(0, "wasted_energy", 100.0..f64::MAX));
    assert_eq!(daemon.latest(7, "wasted_time"), 0.0);
}

#[test]
fn formulas_read_hardware_and_other_plugins_and_follow_their_absence() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 1);
    site.configure("[sampling]\nevery = \"100ms\"");
    let formulas = "watts_per_percent = \"power / (100 * utilization)\"\n\
                    spare = { formula = \"power_headroom / power_limit\", unit = \"ratio\" }\n\
                    nothing = \"energy + 1\"";
    site.put("formula.toml", format!("[config]\n{formulas}"));
    let daemon = site.serve(&["--root", "root"]);
    eventually("the values", || daemon.latest(0, "watts_per_percent") == 4.0 && daemon.latest(0, "spare") == 1.0 / 3.0);
    assert!(daemon.get("/metrics").contains("accel_spare_ratio{") && daemon.latest(0, "nothing") == "unsupported");
    tree.set(0, "gpu_busy_percent", 0);
    eventually("no value for a division by zero", || daemon.latest(0, "watts_per_percent").is_string());
    site.put("headroom.toml", "enabled = false");
    eventually("an input's leaving", || {
        daemon.latest(0, "spare") == "stale" && daemon.latest(0, "power_headroom").is_null()
    });
}

#[test]
fn cycles_and_clashes_are_refused_by_name() {
    let site = Site::new();
    let define =
        |name: &str, line: &str| site.put(&format!("{name}.toml"), format!("plugin = \"formula\"\n[config]\n{line}"));
    define("first", "a = \"power\"");
    define("second", "b = \"a + 1\"");
    define("left", "l = \"r\"");
    define("right", "r = \"l\"");
    let daemon = site.serve(&["--demo"]);
    eventually("the chain", || daemon.latest(0, "b").is_number());
    let refused = |name: &str, cause: &str| {
        eventually(cause, || daemon.plugin(name)["load_error"].as_str().is_some_and(|error| error.contains(cause)))
    };
    refused("left", "cycle: left reads r from right, which reads l from left");
    define("first", "a = \"b\"");
    refused("first", "cycle: first reads b from second, which reads a from first");
    define("third", "b = \"power\"");
    refused("third", "field b clashes with b of plugin second");
    assert!(daemon.latest(0, "b").is_number());
}

#[test]
fn a_chain_of_derivations_follows_a_reading_within_its_tick() {
    let site = Site::new();
    site.configure("[sampling]\nevery = \"500ms\"");
    // The names are against the order of the dependencies, and so is the order in which the files are read.
    for (name, line) in [("d", "d = 'power'"), ("c", "c = 'd'"), ("b", "b = 'c'"), ("a", "a = 'b'")] {
        site.put(&format!("{name}.toml"), format!("plugin = 'formula'\n[config]\n{line}"));
    }
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("a", "running");
    let last_values = |field: &str| {
        let history = daemon.json(&format!("/api/v1/history?device=0&field={field}"));
        let values = history["values"].as_array().unwrap().clone();
        values.into_iter().rev().take(6).collect::<Vec<_>>()
    };
    // The power changes at every tick, so a link that ran before its input would shift the whole list.
    eventually("six ticks at which the end of the chain has that tick's reading", || {
        let derived = last_values("a");
        derived.len() == 6 && derived == last_values("power") && derived == last_values("d")
    });
}
