//! What pushing and recording cost.

use crate::Bench;
use crate::measure::cpu_during;
use crate::report::row;
use accelmon_harness::{Receiver, Site};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

/// `webhook` takes no samples, and `pftrace` is measured in recordings.
const SINKS: [&str; 5] = ["remote-write", "otlp", "influx", "jsonl", "csv"];

/// Ten samples of each series a batch, as with the default periods, but ten times as often.
pub fn pushes(bench: &Bench) {
    for (devices, sink) in bench.nodes.iter().flat_map(|node| SINKS.map(|sink| (node.devices, sink))) {
        let site = Site::new();
        let receiver = Receiver::start();
        site.configure(&format!("[sampling]\nevery = \"100ms\"\nhistory = \"5s\"\n[demo]\ndevices = {devices}"));
        site.put(&format!("{sink}.toml"), format!("every = \"1s\"\n[output]\nurl = {:?}", receiver.url));
        let daemon = site.serve(&["--demo"]);
        let progress = || {
            let sink = daemon.await_plugin(sink, "running");
            [&sink["delivery"]["sent_samples"], &sink["cpu_seconds"]].map(|figure| figure.as_f64().unwrap())
        };
        progress();
        sleep(Duration::from_millis(1500));
        let before = progress();
        sleep(Duration::from_secs(bench.duration.as_secs().div_ceil(2)));
        let after = progress();
        let cost = (after[1] - before[1]) * 1e6 / (after[0] - before[0]);
        row(format!("{sink}, to encode a simulated sample"), devices, cost, "us").shared_by(1);
        receiver.forget();
    }
}

pub fn record(bench: &Bench) {
    for (node, file) in
        bench.nodes.iter().flat_map(|node| ["out.pftrace", "out.csv", "out.jsonl"].map(|file| (node, file)))
    {
        let site = Site::new();
        let duration = format!("{}s", bench.duration.as_secs() + 2);
        let rate = if node.devices <= 16 { 1000 } else { 100 };
        let mut command = site.command(&[
            "record",
            "--json",
            "--rate",
            &rate.to_string(),
            "-o",
            file,
            "--duration",
            &duration,
            "--root",
        ]);
        let recorder = command.arg(&node.tree).stdout(Stdio::piped()).spawn().unwrap();
        sleep(Duration::from_secs(2));
        let (cpu, elapsed) = cpu_during(recorder.id(), || sleep(bench.duration - Duration::from_secs(1)));
        let summary: serde_json::Value = serde_json::from_slice(&recorder.wait_with_output().unwrap().stdout).unwrap();
        let total = |key| {
            summary["devices"].as_array().unwrap().iter().map(|device| device[key].as_f64().unwrap()).sum::<f64>()
        };
        let percent = cpu.div_duration_f64(elapsed) * 100.0;
        row(format!("CPU into {file}, at 1000 Hz or past 16 at 100"), node.devices, percent, "% core")
            .at_most(15.0)
            .shared_by(node.devices * rate);
        row("  ticks missed", node.devices, total("missed_ticks") / total("ticks") * 100.0, "%").at_most(1.0);
    }
}
