//! Checks that a site brings: scripts, verdicts on single devices, measurements, and what shows of each plugin.

use accelmon_harness::{AmdTree, Daemon, Outcome, Site, eventually, guest, is_root};
use serde_json::{Value, json};
use std::fs;
use std::process::{Command, Stdio};

/// The file is written by another process, since one that a fork of ours still has open for writing cannot be run.
pub fn install_command(site: &Site, name: &str, body: &str) {
    site.write("incoming-command", format!("#!/bin/sh\n{body}\n"));
    let mut install = Command::new("install");
    Outcome::of(install.args(["-D", "incoming-command", &format!("commands/{name}")]).current_dir(site.path("")))
        .expect(0, "");
}

fn open_incidents(daemon: &Daemon) -> Vec<Value> {
    let report = daemon.json("/api/v1/health");
    let open = report["incidents"].as_array().unwrap().iter();
    open.map(|incident| json!([incident["check"], incident["device"], incident["severity"]])).collect()
}

#[test]
fn a_script_gets_the_node_on_stdin_at_its_sidecars_level_and_scope() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    install_command(&site, "keep", &format!("cat >>{}; echo kept", site.path("inputs").display()));
    let sidecar =
        "plugin = \"script\"\nlevel = 2\nscope = \"Device\"\ncommands.check = [\"keep\"]\nconfig.ports = [1, 2]";
    site.put("mine.toml", sidecar);
    assert!(!site.run(&["diag", "--root", "root", "--level", "1"]).stdout.contains("mine"));
    site.run(&["diag", "--root", "root", "--test", "mine", "--level", "2", "--devices", "1"]).expect(0, "1 pass");

    let input: Value = serde_json::from_str(&fs::read_to_string(site.path("inputs")).unwrap()).unwrap();
    assert_eq!((&input["level"], &input["config"]), (&json!(2), &json!({"ports": [1, 2]})));
    let [device] = &input["devices"].as_array().unwrap()[..] else { panic!("{input}") };
    assert_eq!((&device["index"], &device["state"]), (&json!(1), &json!("up")));
    assert_eq!((&device["readings"]["power"], &device["attributes"]["driver"]), (&json!(210), &json!("amdgpu")));
}

#[test]
fn a_node_check_blames_one_device_and_its_measurements_are_metrics() {
    let site = Site::new();
    site.configure("health.clear_after = \"1s\"");
    install_command(&site, "say", &format!("cat {}", site.path("report").display()));
    let spread = json!([{"name": "spread \"now\"", "value": 12, "unit": "celsius"}, {"name": "twice", "value": 1}, {"name": "twice", "value": 2}]);
    let odd =
        json!({"device": 5, "verdict": "fail", "reason": "odd", "measurements": [{"name": "offset", "value": 9.5}]});
    site.replace("report", json!({"verdict": "pass", "measurements": spread, "devices": [odd]}).to_string());
    site.put("odd.toml", "plugin = \"script\"\nevery = \"1s\"\ncommands.check = [\"say\"]");
    let daemon = site.serve(&["--demo"]);
    eventually("the incident", || open_incidents(&daemon) == [json!(["odd", 5, "fail"])]);
    eventually("the metrics", || daemon.get("/metrics").contains("accel_check_measurement"));
    let page = daemon.get("/metrics");
    let measured: Vec<_> = page.lines().filter(|line| line.starts_with("accel_check_measurement")).collect();
    let expected = [
        r#"accel_check_measurement{check="odd",name="spread \"now\"",unit="celsius"} 12"#,
        r#"accel_check_measurement{check="odd",name="twice"} 1"#,
        r#"accel_check_measurement{device="5",uuid="SIM-0005",check="odd",name="offset"} 9.5"#,
    ];
    assert_eq!(measured, expected);
    assert!(page.contains("accel_health_status{device=\"5\",uuid=\"SIM-0005\"} 2\n"));

    // A check that cannot tell closes nothing, however long that lasts.
    site.replace("report", r#"{"verdict": "error"}"#);
    let calls = daemon.plugin("odd")["calls"].as_u64().unwrap();
    eventually("more rounds", || daemon.plugin("odd")["calls"].as_u64().unwrap() > calls + 4);
    assert_eq!(open_incidents(&daemon).len(), 1);
    site.replace("report", "all alike");
    eventually("the incident to close", || open_incidents(&daemon).is_empty());
    assert!(!daemon.get("/metrics").contains("accel_check_measurement"));
}

#[test]
fn no_other_entry_of_a_report_hides_a_devices_failure() {
    let site = Site::new();
    let entry = |device, verdict| json!({"device": device, "verdict": verdict, "reason": format!("said {verdict}")});
    let entries = [entry(0, "pass"), entry(3, "warn"), entry(3, "fail"), entry(3, "pass"), entry(4, "unheard of")];
    install_command(&site, "say", &format!("echo '{}'", json!({ "devices": entries })));
    site.put("mine.toml", "plugin = \"script\"\ncommands.check = [\"say\"]");
    let diag = |devices| site.run(&["diag", "--demo", "--test", "mine", "--devices", devices]);
    diag("3").expect(2, "said fail").expect(2, "1 pass, 0 warn, 1 fail, 0 skip, 0 error");
    diag("0-7").expect(2, "said fail").expect(2, "unheard of");
}

#[test]
fn a_linked_script_finds_the_files_beside_it() {
    let site = Site::new();
    install_command(&site, "../tools/real", ". \"$(dirname \"$0\")/library\"");
    site.write("tools/library", "echo from the library");
    fs::create_dir_all(site.path("commands")).unwrap();
    std::os::unix::fs::symlink("../tools/real", site.path("commands/linked")).unwrap();
    site.put("mine.toml", "plugin = \"script\"\ncommands.check = [\"linked\"]");
    site.run(&["diag", "--demo", "--test", "mine"]).expect(0, "from the library");
}

#[test]
fn only_a_run_on_the_node_judges_devices_and_only_its_own() {
    let site = Site::new();
    site.install("of-node", "probe", "config = { ask = \"blame\", path = \"2\", node = true }");
    site.install("of-device", "probe", "config = { ask = \"blame\", path = \"2\" }");
    let diag = |test, devices| site.run(&["diag", "--demo", "--test", test, "--devices", devices]);
    diag("of-node", "1-3").expect(2, "the odd one").expect(2, "compared 3 devices");
    diag("of-node", "0-1").expect(3, "device 2 is not one that this run was asked to test");
    diag("of-device", "2").expect(3, "only a run with node scope");
}

#[test]
fn a_diagnostic_that_asks_gets_readings_long_before_they_are_due() {
    let site = Site::new();
    site.configure("[sampling]\nevery = \"1000h\"");
    let tree = AmdTree::create(&site.path("root"), 1);
    // These would have the power read for their own sake.
    for derivation in ["headroom", "straggler", "waste"] {
        site.put(&format!("{derivation}.toml"), "enabled = false");
    }
    site.write("root/sys/gate/shut", "");
    site.install("fresh", "probe", "read = [\"/sys/gate\"]\nconfig = { ask = \"fresh\", path = \"/sys/gate/open\" }");
    let daemon = site.serve(&["--root", "root"]);
    daemon.await_plugin("fresh", "running");
    let diag = site.command(&["diag", "--test", "fresh"]).stdout(Stdio::piped()).spawn().unwrap();
    eventually("the run to begin", || daemon.log().contains("waiting at the gate"));
    tree.set(0, "hwmon/hwmon0/power1_average", 250_000_000);
    site.write("root/sys/gate/open", "");
    let printed = String::from_utf8(diag.wait_with_output().unwrap().stdout).unwrap();
    assert!(printed.contains("200 200 250"), "{printed}");
}

#[test]
fn keys_that_cannot_work_are_refused_by_name() {
    let site = Site::new();
    site.write("root/sys/class/net/speed", "100");
    for (code, sidecar, cause) in [
        (
            "probe",
            "read = [\"/sys/class/net/speed\"]",
            "is a file, and only folders can be granted; write /sys/class/net",
        ),
        ("probe", "scope = \"node\"", "scope: this plugin works only with the scope that it declares"),
        ("probe", "level = 4", "level: levels are 0 to 3"),
        ("headroom", "drains = true", "drains: it is for diagnostics, and this is a derivation"),
        ("script", "", "it needs one line under [commands]"),
        ("script", "config.Exit-Code = \"nhc\"", "config.Exit-Code: write exit_codes"),
        ("script", "[config]\ndrains = true", "config.drains: it belongs at the top of the sidecar"),
        ("script", "config.exit_codes = \"zabbix\"", "exit_codes must be nagios, nhc or node-problem-detector"),
    ] {
        site.install("mine", code, sidecar);
        site.run(&["plugin", "test", "plugins/mine.wasm", "--root", "root", "--demo"]).expect(3, cause);
    }
}

#[test]
fn a_rollout_shows_in_each_plugins_version_and_digest() {
    let site = Site::new();
    site.install("mine", "probe", "");
    let daemon = site.serve(&["--demo"]);
    let summed = Outcome::of(Command::new("sha256sum").arg(site.path("plugins/mine.wasm"))).stdout;
    let digest = summed.split(' ').next().unwrap();
    assert_eq!(daemon.await_plugin("mine", "running")["digest"], digest);
    site.run(&["plugin", "list"]).expect(0, &format!(" {} ", &digest[..12]));

    // The digest is that of the code that runs, and not of a file that was refused.
    site.put("mine.wasm", &guest("probe")[..1000]);
    daemon.await_plugin("mine", "rejected");
    let version = env!("CARGO_PKG_VERSION");
    let series = format!("accelmon_plugin_info{{plugin=\"mine\",version=\"{version}\",digest=\"{digest}\"}} 1\n");
    assert!(daemon.get("/metrics").contains(&series));
}

#[test]
fn a_plugins_log_outlasts_a_reload_and_is_not_for_strangers() {
    let site = Site::new();
    site.install("mine", "probe", "config.ask = \"panic\"");
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("mine", "running");
    site.run(&["diag", "--test", "mine", "--devices", "0"]).expect(3, "planted panic");
    site.put("mine.toml", "mistyped = 1");
    daemon.await_plugin("mine", "rejected");
    let logs = site.run(&["plugin", "logs", "mine"]);
    logs.expect(0, "info  loaded from")
        .expect(0, "warn  planted panic")
        .expect(0, "backtrace:")
        .expect(0, "not loaded: ");
    site.run(&["plugin", "logs", "thermal"]).expect(0, "has logged nothing");
    site.run(&["plugin", "logs", "no&such"]).expect(1, "there is no plugin named \"no&such\"");
    assert_eq!(daemon.request("/api/v1/plugins/logs?name=mine").0, 404);
    if is_root() {
        site.run_as(65534, 65534, &["plugin", "logs", "mine"]).expect(1, "read plugins' logs");
    }
}
