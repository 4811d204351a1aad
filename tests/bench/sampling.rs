//! What sampling costs in CPU and memory.

use crate::Bench;
use crate::measure::{cpu_during, cpu_time};
use crate::node::Node;
use crate::report::row;
use accelmon_harness::{Daemon, Site};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(10);
const WARM_UP: Duration = Duration::from_secs(2);
/// The six that RDC's exporter watches by default.
const FIELDS: &str = r#"["temperature_edge", "power", "clock_core", "utilization", "memory_used", "memory_total"]"#;
const DEVICE_FILES: [&str; 3] = ["gpu_busy_percent", "mem_info_vram_used", "mem_info_vram_total"];
const HWMON_FILES: [&str; 3] = ["temp1_input", "power1_average", "freq1_input"];

/// The floor is a bare loop that reads the same files.
pub fn fast_sampling(bench: &Bench) {
    for node in bench.nodes.iter() {
        sample(bench, node);
    }
}

fn sample(bench: &Bench, node: &Node) {
    let site = Site::new();
    site.configure(&format!("[sampling]\nhistory = \"1h\"\nhistory_memory = \"1GiB\"\n[[sampling.watch]]\nevery = \"10ms\"\nfields = {FIELDS}"));
    let daemon = node.serve(&site, &[]);
    let files = open_files(node);
    sleep(WARM_UP);

    // In turns, so that both see the same machine.
    const TURNS: u32 = 5;
    let mut ours = Duration::ZERO;
    let mut bare = Duration::ZERO;
    let mut elapsed = Duration::ZERO;
    let samples_before = stored_samples(&daemon);
    let kib_before = daemon.process_status("RssAnon");
    for _ in 0..TURNS {
        let (cpu, passed) = cpu_during(daemon.pid(), || sleep(bench.duration / TURNS));
        ours += cpu;
        elapsed += passed;
        let before = cpu_time(std::process::id());
        read_bare(&files, bench.duration / TURNS);
        bare += cpu_time(std::process::id()) - before;
    }
    let grown = (daemon.process_status("RssAnon") - kib_before) as f64 * 1024.0;
    let stored = stored_samples(&daemon) - samples_before;

    let history = daemon.json(&format!("/api/v1/history?device=0&field=power&last={}ms", elapsed.as_millis()));
    let times: Vec<_> = history["times"].as_array().unwrap().iter().map(|time| time.as_f64().unwrap()).collect();
    let achieved = (times[times.len() - 1] - times[0]) / (times.len() - 1) as f64;
    // The daemon's cost includes everything else that it does by default, but only these samples are counted.
    let per_sample = ours.as_secs_f64() * 1e6 / (elapsed.as_secs_f64() / achieved * files.len() as f64);
    let floor = bare.as_secs_f64() * 1e6 / (bench.duration.div_duration_f64(PERIOD) * files.len() as f64);
    row("CPU per sample, 6 fields at 10 ms", node.devices, per_sample, "us").floor(floor).at_most(2.8).shared_by(1);
    row("  period achieved", node.devices, achieved * 1e3, "ms").at_most(10.1);
    row("  resident memory gained per stored sample", node.devices, grown / stored, "B").at_most(16.0);
}

fn stored_samples(daemon: &Daemon) -> f64 {
    daemon.json("/api/v1/doctor")["stored_samples"].as_f64().unwrap()
}

fn open_files(node: &Node) -> Vec<File> {
    let paths = node.cards().into_iter().flat_map(|device| {
        let hwmon = fs::read_dir(device.join("hwmon")).unwrap().next().unwrap().unwrap().path();
        DEVICE_FILES.map(|file| device.join(file)).into_iter().chain(HWMON_FILES.map(|file| hwmon.join(file)))
    });
    paths.map(|path| File::open(path).unwrap()).collect()
}

fn read_bare(files: &[File], duration: Duration) {
    let started = Instant::now();
    let mut buffer = [0; 64];
    for tick in 1..=duration.div_duration_f64(PERIOD) as u32 {
        sleep((PERIOD * tick).saturating_sub(started.elapsed()));
        for file in files.iter() {
            file.read_at(&mut buffer, 0).unwrap();
        }
    }
}
