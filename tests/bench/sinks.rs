//! What pushing and recording cost.

use crate::Bench;
use crate::measure::{cpu_during, show, show_at_most};
use accelmon_harness::{Receiver, Site};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

/// Ten samples of each series a batch, as with the default periods, but ten times as often.
pub fn remote_write(bench: &Bench) {
    for devices in [8, 64, 512] {
        let (site, receiver) = (Site::new(), Receiver::start());
        site.configure(&format!("[sampling]\nevery = \"100ms\"\nhistory = \"5s\"\n[demo]\ndevices = {devices}"));
        site.put("remote-write.toml", format!("every = \"1s\"\n[output]\nurl = {:?}", receiver.url));
        let daemon = site.serve(&["--demo"]);
        let progress = || {
            let sink = daemon.plugin("remote-write");
            [&sink["delivery"]["sent_samples"], &sink["cpu_seconds"]].map(|figure| figure.as_f64().unwrap())
        };
        sleep(Duration::from_secs(3));
        let before = progress();
        let (all, _) = cpu_during(daemon.pid(), || sleep(bench.duration));
        let [samples, encoding] = [0, 1].map(|figure| progress()[figure] - before[figure]);
        show_at_most(
            &format!("CPU to encode a sample, {devices} simulated devices"),
            encoding * 1e6 / samples,
            "us",
            0.5,
        );
        show("  the whole daemon, with sampling and delivery", all.as_secs_f64() * 1e6 / samples, "us");
    }
}

pub fn record(bench: &Bench) {
    for file in ["out.pftrace", "out.csv", "out.jsonl"] {
        let (site, duration) = (Site::new(), format!("{}s", bench.duration.as_secs() + 3));
        let mut command =
            site.command(&["record", "--json", "--rate", "1000", "-o", file, "--duration", &duration, "--root"]);
        let recorder = command.arg(&bench.tree).stdout(Stdio::piped()).spawn().unwrap();
        sleep(Duration::from_secs(3));
        let (cpu, elapsed) = cpu_during(recorder.id(), || sleep(bench.duration - Duration::from_secs(1)));
        let summary: serde_json::Value = serde_json::from_slice(&recorder.wait_with_output().unwrap().stdout).unwrap();
        let total = |key| {
            summary["devices"].as_array().unwrap().iter().map(|device| device[key].as_f64().unwrap()).sum::<f64>()
        };
        show_at_most(&format!("CPU at 1000 Hz into {file}"), cpu.div_duration_f64(elapsed) * 100.0, "% core", 15.0);
        show_at_most("  ticks missed", total("missed_ticks") / total("ticks") * 100.0, "%", 1.0);
    }
}
