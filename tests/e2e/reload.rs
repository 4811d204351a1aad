//! Changes to the plugin folder under a running daemon.

use accelmon_harness::{Daemon, Site, eventually, guest, wait_for};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

const DERIVATION: &str = "misbehaving-derivation";

fn sidecar(value: u32) -> String {
    format!("[config]\nvalue = {value}\n")
}

fn await_value(daemon: &Daemon, value: u32) {
    eventually(&format!("the value {value}"), || daemon.latest(0, "constant") == f64::from(value));
}

fn await_rejection(daemon: &Daemon, name: &str, cause: &str) {
    eventually(cause, || daemon.plugin(name)["load_error"].as_str().is_some_and(|error| error.contains(cause)));
}

fn history(daemon: &Daemon, field: &str, column: &str) -> Vec<f64> {
    serde_json::from_value(daemon.json(&format!("/api/v1/history?device=0&field={field}"))[column].take()).unwrap()
}

/// The values that the derived field has had, each run once.
fn values_so_far(daemon: &Daemon) -> Vec<f64> {
    let mut values = history(daemon, "constant", "values");
    values.dedup();
    values
}

#[test]
fn a_plugin_arrives_changes_and_leaves() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    let first_sample = history(&daemon, "power", "times")[0];
    site.install("one", DERIVATION, &sidecar(1));
    await_value(&daemon, 1);
    assert!(daemon.get("/metrics").contains("accel_constant{device=\"0\",uuid=\"SIM-0000\"} 1\n"));

    site.write("plugins/one.toml", format!("\u{feff}{}", sidecar(2).replace('\n', " \r\n")));
    await_value(&daemon, 2);
    site.write("plugins/one.toml", "[config]\n\nvalue = = 3");
    await_rejection(&daemon, "one", "one.toml:3: value: ");
    site.write("plugins/one.toml", "[config]\nvaleu = 3");
    await_rejection(&daemon, "one", "unknown field `valeu`");
    assert_eq!(daemon.latest(0, "constant"), 2.0);
    assert!(values_so_far(&daemon).starts_with(&[1.0]) && values_so_far(&daemon).ends_with(&[2.0]));

    site.put("one.toml", "enabled = false");
    daemon.await_plugin("one", "disabled");
    assert!(!daemon.get("/metrics").contains("constant"));
    site.put("one.toml", sidecar(4));
    await_value(&daemon, 4);

    for file in ["plugins/one.wasm", "plugins/one.toml"] {
        fs::remove_file(site.path(file)).unwrap();
    }
    eventually("the plugin to leave", || daemon.plugin("one").is_null());
    assert!(!daemon.get("/metrics").contains("constant"));
    assert_eq!(history(&daemon, "power", "times")[0], first_sample);
}

#[test]
fn bad_files_are_explained_while_the_last_good_version_runs() {
    let site = Site::new();
    site.install("one", DERIVATION, &sidecar(1));
    let daemon = site.serve(&["--demo"]);
    await_value(&daemon, 1);
    let good = guest(DERIVATION);
    let current_api = format!("@{}", daemon.plugin("one")["api_version"].as_str().unwrap());
    let with_api = |version: &[u8]| {
        let mut wasm = good.clone();
        for at in (0..good.len()).filter(|&at| good[at..].starts_with(current_api.as_bytes())) {
            wasm[at..at + current_api.len()].copy_from_slice(version);
        }
        wasm
    };
    for (wasm, cause) in [
        (Vec::new(), "the file is empty"),
        (good[..good.len() / 2].to_vec(), "truncated"),
        (b"#!/bin/sh\n".to_vec(), "not WebAssembly"),
        (with_api(b"@2.0.0"), "built for plugin API 2.0.0, and this host has 1."),
        (with_api(b"@1.9.0"), "built for plugin API 1.9.0"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "not an accelmon plugin"),
        (b"\0asm\x01\0\0\0".to_vec(), "carries no WIT"),
    ] {
        site.put("one.wasm", wasm);
        await_rejection(&daemon, "one", cause);
        site.run(&["plugin", "list"]).expect(0, cause).expect(0, "last good version runs");
    }
    File::options().write(true).open(site.path("plugins/one.wasm")).unwrap().set_len(1 << 40).unwrap();
    await_rejection(&daemon, "one", "too large");

    let calls = daemon.plugin("one")["calls"].as_u64();
    eventually("more calls", || daemon.plugin("one")["calls"].as_u64() > calls);
    site.put("one.wasm", good);
    daemon.await_plugin("one", "running");
    assert_eq!(values_so_far(&daemon), [1.0]);
}

#[test]
fn a_slow_copy_loads_when_it_is_whole() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    let wasm = guest("misbehaving-sink");
    let mut file = File::create(site.path("plugins/Slow.WASM")).unwrap();
    let (head, tail) = wasm.split_at(wasm.len() / 2);
    file.write_all(head).unwrap();
    await_rejection(&daemon, "Slow", "truncated");
    assert_eq!(daemon.request("/metrics/Slow").0, 503);
    for chunk in tail.chunks(4096) {
        file.write_all(chunk).unwrap();
    }
    eventually("the whole file", || daemon.request("/metrics/Slow").0 == 200);
}

#[test]
fn a_config_maps_swap_and_a_replaced_folder_lose_no_history() {
    let site = Site::new();
    let version = |folder: &str, value| {
        site.write(&format!("{folder}/one.wasm"), guest(DERIVATION));
        site.write(&format!("{folder}/one.toml"), sidecar(value));
    };
    let link = |target: &str, name: &str| symlink(target, site.path("plugins").join(name)).unwrap();
    let rename = |from: &str, to: &str| fs::rename(site.path(from), site.path(to)).unwrap();
    version("plugins/..2027_01", 1);
    link("..2027_01", "..data");
    link("..data/one.wasm", "one.wasm");
    link("..data/one.toml", "one.toml");
    let daemon = site.serve(&["--demo"]);
    await_value(&daemon, 1);

    version("plugins/..2027_02", 2);
    link("..2027_02", "..data_tmp");
    rename("plugins/..data_tmp", "plugins/..data");
    fs::remove_dir_all(site.path("plugins/..2027_01")).unwrap();
    await_value(&daemon, 2);

    version("next", 3);
    rename("plugins", "previous");
    rename("next", "plugins");
    await_value(&daemon, 3);
    site.put("one.toml", sidecar(4));
    await_value(&daemon, 4);

    assert_eq!(values_so_far(&daemon), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(
        daemon.json("/api/v1/plugins")["plugins"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|plugin| plugin["source"] != "built-in")
            .count(),
        1
    );
}

#[test]
fn a_call_in_flight_finishes_on_the_old_version() {
    let site = Site::new();
    site.install(
        "sink",
        "misbehaving-sink",
        "[limits]\ntimeout = \"60s\"\n[config]\ngreeting = \"old\"\nsleep_ms = 3000",
    );
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("sink", "running");
    std::thread::scope(|scope| {
        let in_flight = scope.spawn(|| daemon.get("/metrics/sink"));
        eventually("the call to begin", || daemon.log().contains("[sink] falling asleep"));
        site.put("sink.toml", "[config]\ngreeting = \"new\"");
        eventually("the swap", || daemon.log().matches("plugin sink is loaded").count() == 2);
        assert!(daemon.get("/metrics/sink").starts_with("new"));
        assert!(in_flight.join().unwrap().starts_with("old"));
    });
}

#[test]
fn a_file_replaces_a_built_in_until_it_is_removed() {
    let site = Site::new();
    site.put("prometheus.wasm", "left over from a failed copy");
    site.put("second.toml", "plugin = \"prometheus\"");
    site.put("orphan.toml", "");
    let daemon = site.serve(&["--demo"]);
    await_rejection(&daemon, "prometheus", "not WebAssembly");
    await_rejection(&daemon, "orphan", "there is no orphan.wasm");
    assert!(daemon.get("/metrics").contains("accel_up"));

    site.put("prometheus.wasm", guest("misbehaving-sink"));
    let serves = |path, text| eventually(text, || daemon.request(path).1.contains(text));
    serves("/metrics", "layouts=1");
    serves("/metrics/second", "layouts=1");
    fs::remove_file(site.path("plugins/prometheus.wasm")).unwrap();
    serves("/metrics", "accel_up");
    serves("/metrics/second", "accel_up");
}

#[test]
fn unchanged_bytes_are_not_loaded_again_and_an_open_folder_is_not_read() {
    let site = Site::new();
    site.install("one", DERIVATION, &sidecar(1));
    let daemon = site.serve(&["--demo"]);
    await_value(&daemon, 1);
    site.install("one", DERIVATION, &format!("# the same, with a comment\n{}", sidecar(1)));
    site.install("witness", "probe", "");
    daemon.await_plugin("witness", "running");
    assert_eq!(daemon.log().matches("plugin one is loaded").count(), 1);

    fs::set_permissions(site.path("plugins"), Permissions::from_mode(0o777)).unwrap();
    site.put("one.toml", sidecar(2));
    let error = wait_for("the refusal", || daemon.json("/api/v1/plugins")["folder_error"].as_str().map(String::from));
    assert!(error.contains("world-writable"));
    assert_eq!(daemon.latest(0, "constant"), 1.0);
    fs::set_permissions(site.path("plugins"), Permissions::from_mode(0o755)).unwrap();
    await_value(&daemon, 2);
}

#[test]
fn many_reloads_leave_no_descriptors_or_mappings_behind() {
    let site = Site::new();
    site.install("one", DERIVATION, &sidecar(0));
    let daemon = site.serve(&["--demo"]);
    let held = || {
        let mappings = fs::read_to_string(format!("/proc/{}/maps", daemon.pid())).unwrap().matches(".cwasm").count();
        mappings + fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().count()
    };
    await_value(&daemon, 0);
    let before = held();
    for value in 1..=30 {
        site.put("one.toml", sidecar(value));
        await_value(&daemon, value);
    }
    eventually("the old versions to be freed", || held() <= before + 5);
}
