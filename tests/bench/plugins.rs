//! How soon plugins serve.

use crate::Bench;
use crate::measure::{median, show, show_at_most};
use accelmon_harness::{Site, free_address, guest, http_get};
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
    let address = free_address();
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
