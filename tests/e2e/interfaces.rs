//! What the host's interfaces and grants give a real guest.

use accelmon_harness::{AmdTree, Site, eventually};
use std::os::unix::fs::symlink;

#[test]
fn smi_answers_from_the_store() {
    let questions = [
        ("device", r#"id: "SIM-0001", vendor: "simulated""#),
        ("limits", r#"Limit { field: "temperature_junction", kind: "critical", value: 110.0 }"#),
        ("fans", "[Fan { index: 0, rpm: Some("),
        ("processes", "pid: 5000001"),
        ("links", r#"Link { kind: "xgmi", peer-device: Some(7), peer-numa-node: None"#),
        ("text", r#"Ok("auto")"#),
        ("absent", r#"Err("unsupported")"#),
        ("history", "[450.0"),
    ];
    let site = Site::new();
    site.install("probe", "probe", "");
    for (ask, _) in questions {
        site.put(&format!("{ask}.toml"), format!("plugin = \"probe\"\n[config]\nask = {ask:?}"));
    }
    let tests = questions.map(|(ask, _)| ask).join(",");
    let report = site
        .run(&["diag", "--demo", "--devices", "1", "--test", &tests, "--json"])
        .expect(0, "no field named \"no_such_field\"")
        .json();
    for (ask, answer) in questions {
        let result = report["results"].as_array().unwrap().iter().find(|result| result["test"] == ask).unwrap();
        assert!(result["reason"].as_str().unwrap().contains(answer), "{result}");
    }
}

#[test]
fn saved_values_and_derived_ids_outlast_a_kill() {
    let site = Site::new();
    site.install("counter", "probe", "[config]\nask = \"count\"\nnode = true");
    site.install("other", "probe", "[config]\nask = \"count\"\nnode = true");
    let mut ids = Vec::new();
    for run in ["run 1", "run 2"] {
        let daemon = site.serve(&["--demo"]);
        daemon.await_plugin("counter", "running");
        site.run(&["diag", "--test", "counter"]).expect(0, run);
        site.install("late", "misbehaving-derivation", "");
        daemon.await_plugin("late", "running");
        let fields = daemon.json("/api/v1/fields");
        ids.push(
            fields.as_array().unwrap().iter().find(|field| field["name"] == "constant").unwrap()["rdc_id"].clone(),
        );
        // Without the built-in's fields before it, a fresh numbering would give it another id.
        site.put("headroom.toml", "enabled = false");
    }
    assert!(ids[0] == ids[1] && ids[0].as_u64() > Some(10_000), "{ids:?}");
    site.run(&["diag", "--demo", "--state", "state", "--test", "other"]).expect(0, "run 1");
}

#[test]
fn a_missing_grant_is_named_with_the_line_to_add() {
    let site = Site::new();
    let config = "[config]\ngrants = [\"compute\"]\npaths = [\"/sys/class/infiniband\"]";
    site.install("needy", "probe", config);
    let daemon = site.serve(&["--demo"]);
    let error = daemon.await_plugin("needy", "rejected")["load_error"].as_str().unwrap().to_owned();
    let (advice, lines) = error.split_once('\n').unwrap();
    assert!(advice.contains("needy.toml"));
    site.run(&["diag"]).expect(3, "it is not loaded");
    site.put("needy.toml", format!("{lines}\n{config}"));
    daemon.await_plugin("needy", "running");
}

#[test]
fn a_granted_class_folder_reaches_its_links_and_nothing_else() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    site.write("root/sys/class/infiniband/.keep", "");
    site.write("root/sys/devices/nic/infiniband/mlx5_0/ports/1/state", "4: ACTIVE");
    site.write("root/sys/devices/nic/vendor", "beside the grant");
    site.write("root/etc/secret", "outside sysfs");
    let link = |target: &str, name: &str| symlink(target, site.path("root/sys/class/infiniband").join(name)).unwrap();
    link("../../../etc", "escape");
    site.install("probe", "probe", "");
    let cases = [
        ("inside", "read", "/sys/class/infiniband/mlx5_0/ports/1/state"),
        ("above", "read", "/sys/class/infiniband/mlx5_0/../../vendor"),
        ("beside", "read", "/sys/devices/nic/vendor"),
        ("escape", "read", "/sys/class/infiniband/escape/secret"),
        ("write", "write", "/sys/class/infiniband/mlx5_0/ports/1/state"),
    ];
    for (name, ask, path) in cases {
        let sidecar =
            format!("plugin = \"probe\"\nread = [\"/sys/class/infiniband\"]\n[config]\nask = {ask:?}\npath = {path:?}");
        site.put(&format!("{name}.toml"), sidecar);
    }
    let daemon = site.serve(&["--root", "root"]);
    for (name, ..) in cases.iter() {
        daemon.await_plugin(name, "running");
    }
    // A device that appears later is granted too.
    link("../../devices/nic/infiniband/mlx5_0", "mlx5_0");
    for (name, ..) in cases[1..].iter() {
        site.run(&["diag", "--test", name]).expect(3, "os error");
    }
    site.run(&["diag", "--test", "inside"]).expect(0, "4: ACTIVE");
}

#[test]
fn a_sink_gets_its_fields_and_a_layout_only_when_that_changes() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    site.install("sink", "misbehaving-sink", "[config]\nfields = [\"clock\", \"performance_level\"]");
    let daemon = site.serve(&["--root", "root"]);
    daemon.await_plugin("sink", "running");
    let rows = "0 clock_core Number(1700000000.0)\n1 clock_core Number(1700000000.0)\n\
                0 clock_memory Number(1600000000.0)\n1 clock_memory Number(1600000000.0)\n\
                0 performance_level Text(\"auto\")\n1 performance_level Text(\"auto\")\n";
    for _ in 0..2 {
        assert_eq!(daemon.get("/metrics/sink"), format!(" layouts=1\n{rows}"));
    }
    site.install("constant", "misbehaving-derivation", "");
    daemon.await_plugin("constant", "running");
    assert_eq!(daemon.get("/metrics/sink"), format!(" layouts=2\n{rows}"));
}

#[test]
fn a_watch_speeds_up_a_derivation_and_its_inputs() {
    let site = Site::new();
    site.configure("[sampling]\nevery = \"1h\"");
    // Named so that it is tried before the plugin that it reads.
    site.install("a-second", "misbehaving-derivation", "[config]\nfield = \"second\"\ninput = \"first\"\nvalue = 2");
    site.install("z-first", "misbehaving-derivation", "[config]\nfield = \"first\"\nvalue = 1");
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("a-second", "running");
    let samples =
        |field| daemon.json(&format!("/api/v1/history?device=0&field={field}"))["values"].as_array().unwrap().len();
    let mut command = site.command(&["watch", "--fields", "second", "--every", "50ms"]);
    let mut watch = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("faster samples", || samples("second") > 10 && samples("first") > 10 && samples("power") > 10);
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert!(samples("memory_used") <= 3);
    eventually("the watch to end with its client", || {
        let before = samples("power");
        std::thread::sleep(std::time::Duration::from_millis(500));
        samples("power") == before
    });
}
