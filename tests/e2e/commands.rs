//! The client commands, against a daemon and on their own.

use accelmon_harness::{AmdTree, Site, assert_golden};
use serde_json::Value;

#[test]
fn commands_answer_the_same_with_and_without_a_daemon() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    // What these give depends on how long they have run.
    for name in ["rates", "straggler", "waste"] {
        site.put(&format!("{name}.toml"), "enabled = false");
    }
    let daemon = site.serve(&["--root", "root"]);
    accelmon_harness::eventually("slow readings", || (0..2).all(|device| daemon.latest(device, "processes") == 0.0));
    for (command, text) in [("devices", "0000:21:00.0"), ("fields", "210 W"), ("doctor", "2 of 2 up")] {
        let from_daemon = site.run(&[command]).expect(0, text);
        assert_eq!(site.run(&[command, "--root", "root"]).expect(0, "").stdout, from_daemon.stdout);
        assert!(!site.run(&[command, "--json"]).json().is_null());
    }
    let tests = ["diag", "--test", "parameters,topology"];
    let from_daemon = site.run(&tests).expect(0, "4 pass");
    assert_eq!(site.run(&[&tests[..], &["--root", "root"]].concat()).stdout, from_daemon.stdout);
    drop(daemon);
    site.configure("root = \"root\"");
    site.run(&["devices"]).expect(0, "reading the devices directly").expect(0, "0000:21:00.0");
    site.run(&["devices", "--socket", "control.sock"]).expect(1, "no daemon is listening");
    site.run(&["demo", "inject", "0", "hot"]).expect(1, "no daemon is listening");
}

#[test]
fn fields_gives_a_reason_for_each_absence() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    let fields = site.run(&["fields", "--root", "root", "--json"]).json();
    let reading =
        |name: &str| &fields.as_array().unwrap().iter().find(|field| field["name"] == name).unwrap()["readings"][0];
    assert_eq!(reading("memory_used")["value"], 1_073_741_824.0);
    assert_eq!(reading("energy")["absent"], "unsupported");
    assert!(
        fields.as_array().unwrap().iter().all(|field| {
            field["readings"][0].get("value").is_some() != field["readings"][0].get("absent").is_some()
        })
    );
}

#[test]
fn watch_prints_each_round() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 3);
    let flags = ["watch", "--root", "root", "--every", "20ms", "--count", "3", "--devices", "1-2", "--fields"];
    let table = site.run(&[&flags[..], &["Power, temperature"]].concat()).expect(0, "220 W").stdout;
    let header: Vec<_> = table.lines().next().unwrap().split_whitespace().skip(3).collect();
    assert_eq!(header, ["power", "temperature_edge", "temperature_junction", "temperature_memory"]);
    assert_eq!(table.lines().count(), 1 + 3 * 2);

    let lines = site.run(&[&flags[..], &["power_headroom", "--json"]].concat()).expect(0, "").stdout;
    let rounds: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(rounds.len() == 3 && rounds[2]["devices"][0]["values"]["power_headroom"]["value"] == 90.0);
    site.run(&[&flags[..], &["powre"]].concat()).expect(1, "no field named \"powre\"");
}

#[test]
fn diag_exit_codes_follow_the_worst_verdict() {
    let site = Site::new();
    site.install("probe", "probe", "[config]\nnode = true\nlevel = 2");
    for ask in ["warn", "skip", "panic"] {
        site.put(&format!("{ask}.toml"), format!("plugin = \"probe\"\n[config]\nlevel = 3\nask = {ask:?}"));
    }
    for slow in ["sdma-queue", "vram"] {
        site.put(&format!("{slow}.toml"), "enabled = false");
    }
    let daemon = site.serve(&["--demo"]);
    for name in ["probe", "warn", "skip", "panic"] {
        daemon.await_plugin(name, "running");
    }
    assert!(!site.run(&["diag"]).expect(0, "32 pass").stdout.contains("probe"));
    site.run(&["diag", "--level", "2", "--devices", "0,2-4"]).expect(0, "devices [0, 2, 3, 4] at level 2");
    site.run(&["diag", "--test", "skip"]).expect(3, "8 skip");
    site.run(&["diag", "--test", "skip", "--test", "parameters"]).expect(0, "8 skip");
    site.run(&["diag", "--test", "panic,parameters"]).expect(3, "it crashed: planted panic").expect(3, "backtrace:");
    assert!(!site.run(&["diag", "--level", "3", "--devices", "6,7"]).expect(1, "2 warn").stdout.contains('\x1b'));
    site.run(&["diag", "--test", "nothing"]).expect(3, "no diagnostic named");
    site.run(&["diag", "--devices", "8"]).expect(3, "no device 8");
    site.run(&["diag", "--level", "4"]).expect(3, "--level");

    site.run(&["demo", "inject", "5", "hot"]).expect(0, "");
    accelmon_harness::eventually("the heat", || daemon.latest(5, "temperature_edge") == 103.0);
    site.run(&["diag", "--level", "3", "--devices", "5"]).expect(2, "1 fail");
    let failed = site.run(&["diag", "--test", "parameters", "--devices", "5", "--json"]).expect(2, "").json();
    assert!(failed["results"][0]["action"].as_str().unwrap().contains("airflow"));
    assert_eq!(failed["results"][0]["measurements"][0]["value"], 103.0);
}

#[test]
fn the_manuals_table_of_fields_is_the_catalogs() {
    let fields = Site::new().run(&["fields", "--demo", "--json"]).json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let rows = fields.as_array().unwrap().chunk_by(|a, b| a["family"] == b["family"]).map(|members| {
        let rdc = |field: &Value| {
            field["rdc_id"].as_u64().filter(|&id| id < 10_000).map(|id| format!(" ({id})")).unwrap_or_default()
        };
        let first = &members[0];
        let name = match first["labels"].get(0) {
            None => format!("`{}`{}", text(&first["name"]), rdc(first)),
            Some(label) => {
                let each = members.iter().map(|field| text(&field["labels"][0][1]) + &rdc(field));
                format!("`{}` by {}: {}", text(&first["family"]), text(&label[0]), each.collect::<Vec<_>>().join(", "))
            }
        };
        let source = first["plugin"].as_str().map(|plugin| format!(" From `{plugin}`.")).unwrap_or_default();
        format!("| {name} | {} | {} | {}{source} |\n", text(&first["kind"]), text(&first["unit"]), text(&first["help"]))
    });
    const HEAD: &str = "| Field (RDC id) | Kind | Unit | Meaning |\n|---|---|---|---|\n";
    let page = std::fs::read_to_string(accelmon_harness::repository().join("docs/fields.md")).unwrap();
    assert_golden("docs/fields.md", &[page.split(HEAD).next().unwrap(), HEAD, &rows.collect::<String>()].concat());
}
