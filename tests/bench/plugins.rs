//! How soon plugins serve, and what a scrape costs.

use crate::Bench;
use crate::measure::{cpu_during, median, show, show_at_most};
use accelmon_harness::{Site, guest, http_get};
use std::net::TcpListener;
use std::thread::sleep;
use std::time::{Duration, Instant};

const ROUNDS: u8 = 9;

/// From the file's arrival to the first good scrape through it. Every file is new to the cache.
pub fn drop_in(bench: &Bench) {
    let site = Site::new();
    let daemon = site.serve(&["--root", bench.tree.to_str().unwrap()]);
    let rounds = (0..ROUNDS).map(|round| {
        // A custom section with a one-letter name changes the hash and nothing else.
        let wasm = [guest("prometheus"), vec![0, 2, 1, b'a' + round]].concat();
        sleep(Duration::from_millis(200));
        let started = Instant::now();
        site.put(&format!("copy{round}.wasm"), wasm);
        while daemon.request(&format!("/metrics/copy{round}")).0 != 200 {
            sleep(Duration::from_millis(2));
        }
        started.elapsed().as_secs_f64() * 1e3
    });
    let what = format!("a new Rust sink of {} kB, dropped in to serving", guest("prometheus").len() / 1000);
    show_at_most(&what, median(rounds.collect()), "ms", 300.0);
}

pub fn start_up(bench: &Bench) {
    let site = Site::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut rounds = (0..=ROUNDS).map(|_| {
        let mut command = site.command(&["serve", "--log=error", "--http", &address, "--root"]);
        let started = Instant::now();
        let mut daemon = command.arg(&bench.tree).spawn().unwrap();
        while !http_get(&format!("http://{address}/metrics")).is_ok_and(|(_, page)| page.contains("accel_power_watts"))
        {
            sleep(Duration::from_millis(1));
        }
        let elapsed = started.elapsed();
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
        elapsed.as_secs_f64() * 1e3
    });
    show("start to first good scrape, empty cache", rounds.next().unwrap(), "ms");
    show_at_most("start to first good scrape, warm cache", median(rounds.collect()), "ms", 48.0);
}

pub fn scrape(_: &Bench) {
    for devices in [8, 64, 512] {
        let site = Site::new();
        site.configure(&format!("[sampling]\nevery = \"1h\"\n[demo]\ndevices = {devices}"));
        let daemon = site.serve(&["--demo"]);
        let series = daemon.get("/metrics").lines().filter(|line| !line.starts_with('#')).count();
        let requests = 8000 / devices;
        for path in ["/metrics", "/api/v1/latest"] {
            let (cpu, _) = cpu_during(daemon.pid(), || (0..requests).for_each(|_| _ = daemon.get(path)));
            let micros = cpu.as_secs_f64() * 1e6 / f64::from(requests);
            let per_series = format!("us ({:.2} a series)", micros / series as f64);
            show(&format!("CPU per {path}, {devices} simulated devices"), micros, &per_series);
        }
    }
}
