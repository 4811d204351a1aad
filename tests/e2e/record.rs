//! `accelmon record`.

use accelmon_harness::{AmdTree, Site, eventually};
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Stdio};

fn amd_site(gpus: usize) -> (Site, AmdTree) {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), gpus);
    (site, tree)
}

/// The cells of each row of `out.csv`.
fn rows(site: &Site) -> Vec<Vec<String>> {
    let text = fs::read_to_string(site.path("out.csv")).unwrap_or_default();
    text.lines().skip(1).map(|line| line.split(',').map(Into::into).collect()).collect()
}

fn start(site: &Site, flags: &[&str]) -> Child {
    let mut command = site.command(&[&["record", "--root", "root", "-o", "out.csv", "--json"], flags].concat());
    command.stdout(Stdio::piped()).spawn().unwrap()
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn it_records_the_chosen_devices_and_its_summary_adds_up() {
    let (site, tree) = amd_site(4);
    fs::remove_file(tree.device(3).join("hwmon/hwmon0/temp1_input")).unwrap();
    let flags = ["record", "--root", "root", "-o", "out.csv", "--devices", "1-3", "--duration", "1s", "--json"];
    let summary = site.run(&flags).expect(0, "").json();
    let rows = rows(&site);
    let series: BTreeSet<_> = rows.iter().map(|row| format!("{} {} {}", row[1], row[3], row[4])).collect();
    assert!(
        series.contains("1 power 210.0") && series.contains("3 temperature_junction 53.0") && series.len() == 14,
        "{series:?}"
    );
    assert_eq!(summary["samples"], rows.len());
    let device = &summary["devices"][0];
    let seconds = summary["seconds"].as_f64().unwrap();
    let power = device["fields"].as_array().unwrap().iter().find(|field| field["name"] == "power").unwrap();
    assert_eq!([&power["min"], &power["mean"], &power["max"]], [210.0; 3]);
    assert_eq!(power["samples"], rows.iter().filter(|row| row[1] == "1" && row[3] == "power").count());
    let ticks = device["ticks"].as_f64().unwrap();
    let missed = device["missed_ticks"].as_f64().unwrap();
    let joules = device["energy_joules"].as_f64().unwrap();
    assert!(ticks == (seconds * 100.0).floor() && missed == (ticks - power["samples"].as_f64().unwrap()).max(0.0));
    assert!((joules - 210.0 * seconds).abs() < 0.01 || missed >= 100.0, "{summary}");
}

#[test]
fn the_commands_exit_code_and_signals_pass_through() {
    let (site, _) = amd_site(1);
    let record = |more: &[&str]| site.run(&[&["record", "--root", "root", "-o", "out.JSONL"], more].concat());
    assert_eq!(
        record(&["--fields", "power_headroom", "--", "sh", "-c", "echo hi; sleep 0.5; exit 7"])
            .expect(7, "energy")
            .stdout,
        "hi\n"
    );
    assert!(fs::read_to_string(site.path("out.JSONL")).unwrap().contains(r#""field":"power_headroom","value":100.0"#));
    record(&["--devices", "none", "--", "no-such-program"]).expect(127, "0 samples");
    record(&["--duration", "10ms", "--", "sh", "-c", "sleep 0.5; exit 3"]).expect(3, "samples over");
    for sent in [Signal::TERM, Signal::INT] {
        fs::remove_file(site.path("ready")).ok();
        let child =
            start(&site, &["--", "sh", "-c", "trap 'exit 42' TERM INT; touch ready; while :; do sleep 0.1; done"]);
        eventually("the command", || site.path("ready").exists());
        signal(&child, sent);
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(42));
    }
}

#[test]
fn pausing_leaves_a_gap_and_a_failing_device_stops_no_other() {
    let (site, tree) = amd_site(2);
    let child = start(&site, &["--paused", "--fields", "power"]);
    eventually("the header", || fs::read_to_string(site.path("out.csv")).is_ok_and(|text| text.starts_with("time,")));
    assert!(rows(&site).is_empty());
    let has = |device: &str, watts: &str| rows(&site).iter().any(|row| row[1] == device && row[4] == watts);
    signal(&child, Signal::USR2);
    eventually("samples", || has("0", "200.0") && has("1", "210.0"));
    signal(&child, Signal::USR1);
    eventually("the pause", || {
        let before = rows(&site).len();
        std::thread::sleep(std::time::Duration::from_secs(1));
        rows(&site).len() == before
    });
    tree.set(0, "hwmon/hwmon0/power1_average", 111_000_000);
    std::thread::sleep(std::time::Duration::from_millis(1200));
    tree.set(0, "hwmon/hwmon0/power1_average", 222_000_000);
    tree.set(1, "hwmon/hwmon0/power1_average", "broken");
    signal(&child, Signal::USR2);
    eventually("more samples", || rows(&site).iter().filter(|row| row[4] == "222.0").count() > 20);
    signal(&child, Signal::INT);
    let output = child.wait_with_output().unwrap();
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success() && !has("0", "111.0"));
    assert!(summary["devices"][1]["missed_ticks"].as_u64() >= Some(15), "{summary}");
}

#[test]
fn a_kill_leaves_whole_rows() {
    let (site, _) = amd_site(2);
    let mut child = start(&site, &["--rate", "1000"]);
    eventually("samples", || rows(&site).len() > 100);
    child.kill().and_then(|()| child.wait()).unwrap();
    let rows = rows(&site);
    assert!(rows[..rows.len() - 1].iter().all(|row| row.len() == 6));
}

#[test]
fn mistakes_are_refused_before_the_file_or_the_command_is_touched() {
    let (site, _) = amd_site(2);
    site.write("out.csv", "precious");
    for (flags, cause) in [
        (["-o", "out.csv", "--rate", "1001"], "to 1000"),
        (["-o", "out.csv", "--devices", "1-2"], "no device 2"),
        (["-o", "out.csv", "--fields", "powre"], "no field named"),
        (["-o", "out.xlsx", "--rate", "1"], "cannot write .xlsx files"),
        (["-o", "no/where.csv", "--rate", "1"], "cannot create"),
    ] {
        site.run(&[&["record", "--root", "root"], &flags[..], &["--", "touch", "ran"]].concat()).expect(1, cause);
    }
    assert!(fs::read_to_string(site.path("out.csv")).unwrap() == "precious" && !site.path("ran").exists());
}
