//! Every template, from `plugin new` into a running host.

use super::{build, new_project, project_from, try_out, unit_test};
use accelmon_harness::{AmdTree, Daemon, Site, eventually};
use serde_json::Value;

/// A host with two GPUs, and the template dropped into it while it runs.
fn host_with(kind: &str, language: &str) -> (Site, AmdTree, Daemon, String) {
    let site = Site::new();
    let name = format!("{language}-{kind}");
    let tree = AmdTree::create(&site.path("root"), 2);
    site.configure("[sampling]\nevery = \"100ms\"");
    let daemon = site.serve(&["--root", "root"]);
    new_project(&site, &name, kind, language);
    build(&site, &name, "plugins");
    assert_eq!(daemon.await_plugin(&name, "running")["kind"], kind);
    if matches!(language, "rust" | "python" | "js" | "ts") {
        unit_test(&site.path(&name), language);
    }
    (site, tree, daemon, name)
}

fn diagnostic(language: &str) {
    let (site, tree, mut daemon, name) = host_with("diagnostic", language);
    let diagnose = || site.run(&["diag", "--test", &name, "--verbose"]);
    diagnose().expect(0, "41 C, limit 90 C").expect(0, "temperature = ");

    tree.set(1, "hwmon/hwmon0/temp1_input", 95_000);
    eventually("the heat", || daemon.latest(1, "temperature_edge") == 95.0);
    diagnose().expect(2, "95 C, limit 90 C").expect(2, "1 pass, 0 warn, 1 fail");

    let sidecar = format!("{name}.toml");
    site.put(&sidecar, "[config]\nlimit = 99.5");
    eventually("the new limit", || diagnose().code == 0);
    for (config, cause) in [("limt = 1", "limt"), ("limit = \"hot\"", "[config]: limit")] {
        site.put(&sidecar, format!("[config]\n{config}"));
        eventually("the bad key to be named", || daemon.plugin(&name)["load_error"].to_string().contains(cause));
    }
    diagnose().expect(0, "limit 99.5 C");

    daemon.terminate();
    site.put(&sidecar, "");
    let file = format!("plugins/{name}.wasm");
    try_out(&site, "check", &file, &[]).expect(0, "This host would load it");
    try_out(&site, "test", &file, &["--fault", "3:hot"]).expect(2, "7 pass, 0 warn, 1 fail");
    try_out(&site, "test", &file, &["--fault", "3:lost", "--devices", "3"]).expect(3, "cannot be read (lost)");
}

fn derivation(language: &str) {
    let (_site, tree, daemon, _) = host_with("derivation", language);
    eventually("the field", || daemon.latest(1, "memory_fill") == 2.0 / 64.0);
    assert!(daemon.get("/metrics").contains("accel_memory_fill_ratio{device=\"0\""));
    tree.set(1, "mem_info_vram_used", "garbled");
    eventually("an absent input to give no value", || daemon.latest(1, "memory_fill").is_string());
    assert_eq!(daemon.latest(0, "memory_fill"), 1.0 / 64.0);
}

fn sink(language: &str) {
    let (site, tree, daemon, name) = host_with("sink", language);
    let value = |device: Value, field: &str| {
        let page = daemon.get(&format!("/metrics/{name}"));
        let lines: Vec<Value> = page.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(lines.iter().all(|line| line["time"].as_f64() > Some(1e9)), "{page}");
        lines.iter().find(|line| line["device"] == device && line["field"] == field).map(|line| line["value"].clone())
    };
    assert_eq!(value(1.into(), "power").unwrap(), 210.0);
    let awkward = "a\"b\\c\tü€😀";
    tree.set(1, "power_dpm_force_performance_level", awkward);
    eventually("the text, unchanged", || value(1.into(), "performance_level").is_some_and(|text| text == awkward));

    project_from(&site, "total", "derivation", "c", "interfaces/derivation.c");
    build(&site, "total", "plugins");
    eventually("the node's field", || value(Value::Null, "summed_power").is_some_and(|watts| watts == 410.0));
}

#[test]
fn one_more_line_makes_a_diagnostic_a_health_check() {
    let site = Site::new();
    let _daemon = site.serve(&["--demo"]);
    site.run(&["demo", "inject", "3", "hot"]).expect(0, "");
    for (language, source, line) in
        [("js", "plugin.js", "everySeconds: 1,\n  "), ("python", "plugin.py", "every_seconds = 1\n    ")]
    {
        let name = format!("scheduled-{language}");
        new_project(&site, &name, "diagnostic", language);
        let source = format!("{name}/{source}");
        let code = std::fs::read_to_string(site.path(&source)).unwrap();
        site.write(&source, code.replace("summary", &format!("{line}summary")));
        build(&site, &name, "plugins");
        let is_incident = |line: &str| line.contains(&name) && line.contains("103 C, limit 90 C");
        eventually("an incident", || site.run(&["health"]).stdout.lines().any(is_incident));
    }
}

macro_rules! templates {
    ($($language:ident)*) => {$(
        mod $language {
            #[test]
            fn diagnostic() {
                super::diagnostic(stringify!($language));
            }

            #[test]
            fn derivation() {
                super::derivation(stringify!($language));
            }

            #[test]
            fn sink() {
                super::sink(stringify!($language));
            }
        }
    )*};
}

templates!(rust c cpp zig go python js ts);
