//! Half an hour at ten times the usual load, with 10,000 reloads. Nothing may grow once the bounded stores are full.

use crate::Bench;
use crate::measure::{family_megabytes, median};
use crate::report::row;
use accelmon_harness::{Daemon, Receiver, Site, eventually, guest};
use std::thread::sleep;
use std::time::{Duration, Instant};

const ROUNDS: u32 = 1000;
const PLUGINS: u32 = 10;
const ROUND: Duration = Duration::from_millis(1800);
const PAGES: [&str; 6] =
    ["/metrics", "/metrics/dcgm", "/metrics/amd", "/api/v1/latest", "/api/v1/devices", "/api/v1/health"];
const MEASURES: [(&str, &str); 6] = [
    ("anonymous memory", "MB"),
    ("resident memory", "MB"),
    ("descriptors", ""),
    ("threads", ""),
    ("mappings", ""),
    ("the cache", "MB"),
];

pub fn reloads_under_load(_: &Bench) {
    let site = Site::new();
    let receiver = Receiver::start();
    let wasm = guest("misbehaving-derivation");
    site.configure("sampling.every = \"100ms\"\njobs.finished = 100");
    for sink in ["remote-write", "otlp", "webhook"] {
        site.put(&format!("{sink}.toml"), format!("every = \"1s\"\n[output]\nurl = {:?}", receiver.url));
    }
    let daemon = site.serve(&["--demo"]);
    let started = Instant::now();
    let mut samples = Vec::new();
    for round in 0..ROUNDS {
        for plugin in 0..PLUGINS {
            site.put(&format!("p{plugin}.toml"), format!("[config]\nfield = \"p{plugin}\"\nvalue = {round}"));
            // One in ten is new code, which a custom section is enough for.
            if round == 0 || round % PLUGINS == plugin {
                site.put(&format!("p{plugin}.wasm"), [&wasm[..], &[0, 6, 1, b'a'], &round.to_le_bytes()].concat());
            }
        }
        eventually("the reloads", || {
            (0..PLUGINS).all(|plugin| daemon.latest(0, &format!("p{plugin}")) == f64::from(round))
        });
        for page in PAGES.iter() {
            daemon.get(page);
        }
        site.run(&["job", "run", "--name", &round.to_string(), "--", "true"]).expect(0, "");
        site.run(&["demo", "inject", "7", if round % 40 < 10 { "hot" } else { "clear" }]).expect(0, "");
        site.run(&["diag", "--test", "parameters"]);
        if round % 50 == 25 {
            daemon.reload();
            site.run(&["release"]).expect(0, "");
        }
        receiver.forget();
        sleep((ROUND * (round + 1)).saturating_sub(started.elapsed()));
        samples.push(measure(&site, &daemon));
    }
    row("reloads", 8, daemon.log().matches(" is loaded from ").count() as f64, "");
    row("duration", 8, started.elapsed().as_secs_f64() / 60.0, "min");
    // The history is full after five minutes, and the cache after 300 rounds.
    let tenths: Vec<_> = samples.chunks(samples.len() / 10).collect();
    for (position, (what, unit)) in MEASURES.into_iter().enumerate() {
        let of_tenth = |tenth: usize| median(tenths[tenth].iter().map(|sample| sample[position]).collect());
        row(format!("{what} at the end; the floor is at 45%"), 8, of_tenth(9), unit)
            .floor(of_tenth(4))
            .at_most((of_tenth(4) * 1.05).ceil());
    }
}

fn measure(site: &Site, daemon: &Daemon) -> [f64; MEASURES.len()] {
    let pid = daemon.pid();
    let files = |folder| std::fs::read_dir(folder).unwrap().flatten();
    let cached: u64 = files(site.path("state/cache")).flat_map(|file| file.metadata()).map(|file| file.len()).sum();
    [
        family_megabytes(pid, "RssAnon"),
        family_megabytes(pid, "VmRSS"),
        files(format!("/proc/{pid}/fd").into()).count() as f64,
        daemon.process_status("Threads") as f64,
        std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().lines().count() as f64,
        cached as f64 / 1e6,
    ]
}
