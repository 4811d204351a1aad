//! How soon a new plugin serves, and what the derivations cost.

use crate::Bench;
use crate::measure::{median, milliseconds};
use crate::report::row;
use accelmon_harness::{Site, guest};
use std::thread::sleep;
use std::time::Duration;

const DERIVATIONS: [&str; 5] = ["formula", "headroom", "rates", "straggler", "waste"];
const PERIOD: Duration = Duration::from_millis(200);

/// From the file's arrival to the first good scrape through it. Every file is new to the cache.
pub fn drop_in(bench: &Bench) {
    for node in &bench.nodes {
        let site = Site::new();
        let daemon = node.serve(&site, &[]);
        let rounds = (0..9).map(|round| {
            // A custom section with a one-letter name changes the hash and nothing else.
            let wasm = [guest("prometheus"), vec![0, 2, 1, b'a' + round]].concat();
            sleep(Duration::from_millis(200));
            milliseconds(|| {
                site.put(&format!("copy{round}.wasm"), wasm);
                while daemon.request(&format!("/metrics/copy{round}")).0 != 200 {
                    sleep(Duration::from_millis(2));
                }
            })
        });
        row("a new Rust sink, dropped in to serving", node.devices, median(rounds.collect()), "ms").at_most(300.0);
    }
}

pub fn derivations(bench: &Bench) {
    for devices in bench.nodes.iter().map(|node| node.devices) {
        let site = Site::new();
        site.configure(&format!("demo.devices = {devices}"));
        for name in DERIVATIONS {
            let config = if name == "formula" { "config.per_percent = \"power / (100 * utilization)\"" } else { "" };
            site.put(&format!("{name}.toml"), format!("every = \"{PERIOD:?}\"\n{config}"));
        }
        let daemon = site.serve(&["--demo"]);
        let spent = || DERIVATIONS.map(|name| daemon.await_plugin(name, "running")["cpu_seconds"].as_f64().unwrap());
        spent();
        sleep(Duration::from_secs(1));
        let before = spent();
        sleep(bench.duration);
        for ((name, after), before) in DERIVATIONS.into_iter().zip(spent()).zip(before) {
            let cost = (after - before) * 1e6 / bench.duration.div_duration_f64(PERIOD);
            row(format!("a run of {name}, simulated"), devices, cost, "us").shared_by(devices);
        }
    }
}
