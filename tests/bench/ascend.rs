//! What telemetry through a worker costs, with a stand-in library that takes no time of its own.

use crate::Bench;
use crate::measure::{cpu_time, show, show_at_most};
use accelmon_harness::{Site, stand_in};
use std::thread::sleep;
use std::time::Duration;

pub fn sixteen_chips(bench: &Bench) {
    let site = Site::new();
    let library = stand_in("ascend/dcmi.c", &site.path("lib/libdcmi.so"), &["-O2", "-DUNSTEERED"]);
    site.write("lib/cards", "16");
    site.configure(&format!("drivers = [\"ascend\"]\nroot = \".\"\n[ascend]\ndcmi = {library:?}"));
    let daemon = site.serve(&[]);
    sleep(Duration::from_secs(3));
    let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().flatten();
    let children: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    let workers: Vec<u32> = children.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    assert!(!workers.is_empty(), "the kernel does not list a process's children");
    let spent = || [cpu_time(daemon.pid()), workers.iter().copied().map(cpu_time).sum()];
    let before = spent();
    sleep(bench.duration);
    let after = spent();
    let [ours, theirs] = [0, 1].map(|which| (after[which] - before[which]).div_duration_f64(bench.duration) * 100.0);
    show_at_most("CPU of the daemon and its workers, 16 NPUs at 1 s", ours + theirs, "% core", 0.2);
    show("  of it the workers'", theirs, "% core");
    show("resident memory of the daemon", daemon.process_status("VmRSS") as f64 * 1024e-6, "MB");
}
