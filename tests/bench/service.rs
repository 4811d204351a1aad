//! What the daemon costs as it is installed, and how soon it serves.

use crate::Bench;
use crate::measure::{cpu_during, family_cpu_time, family_megabytes, median, milliseconds};
use crate::rdc_server::Server;
use crate::report::row;
use accelmon_harness::{Site, free_address, http_get, stand_in};
use std::thread::sleep;
use std::time::Duration;

const WARM_UP: Duration = Duration::from_secs(3);
const SCRAPE_PERIOD: Duration = Duration::from_secs(15);
const SCRAPES: u32 = 2;

pub fn with_defaults(bench: &Bench) {
    for node in &bench.nodes {
        let site = Site::new();
        site.configure("drivers = [\"amdgpu\", \"rocm-smi\", \"nvml\", \"ascend\"]");
        let daemon = node.serve(&site, &[]);
        daemon.get("/metrics");
        sleep(WARM_UP);
        let mut page = String::new();
        let (cpu, elapsed) = cpu_during(daemon.pid(), || {
            for _ in 0..SCRAPES {
                sleep(SCRAPE_PERIOD);
                page = daemon.get("/metrics");
            }
        });
        let devices = node.devices;
        let series = page.lines().filter(|line| !line.starts_with('#')).count();
        let percent = cpu.div_duration_f64(elapsed) * 100.0;
        row("CPU with defaults, scraped every 15 s", devices, percent, "% core").at_most(0.2).shared_by(series);
        row("resident memory", devices, family_megabytes(daemon.pid(), "VmRSS"), "MB").at_most(28.0);
        row("  of it anonymous", devices, family_megabytes(daemon.pid(), "RssAnon"), "MB");
    }
}

/// Telemetry through a worker, with a stand-in library that takes no time of its own.
pub fn sixteen_npus(bench: &Bench) {
    let site = Site::new();
    let library = stand_in("ascend/dcmi.c", &site.path("lib/libdcmi.so"), &["-O2", "-DUNSTEERED"]);
    site.write("lib/cards", "16");
    site.configure(&format!("drivers = [\"ascend\"]\nroot = \".\"\n[ascend]\ndcmi = {library:?}"));
    let daemon = site.serve(&[]);
    sleep(WARM_UP);
    let before = family_cpu_time(daemon.pid());
    sleep(bench.duration);
    let percent = (family_cpu_time(daemon.pid()) - before).div_duration_f64(bench.duration) * 100.0;
    row("CPU of the daemon and its worker", 16, percent, "% core");
    row("resident memory of both", 16, family_megabytes(daemon.pid(), "VmRSS"), "MB");
}

pub fn start_up(bench: &Bench) {
    for node in &bench.nodes {
        let site = Site::new();
        let address = free_address();
        let url = format!("http://{address}/metrics");
        let is_whole = |page: String| page.matches("\naccel_power_watts").count() == node.devices;
        let mut rounds = (0..10).map(|_| {
            let mut command = site.command(&["serve", "--log=error", "--http", &address, "--root"]);
            let mut daemon = None;
            let elapsed = milliseconds(|| {
                daemon = command.arg(&node.tree).spawn().ok();
                while !http_get(&url).is_ok_and(|(_, page)| is_whole(page)) {
                    sleep(Duration::from_millis(1));
                }
            });
            daemon.map(|mut daemon| daemon.kill().and_then(|()| daemon.wait())).unwrap().unwrap();
            elapsed
        });
        row("start to first good scrape, empty cache", node.devices, rounds.next().unwrap(), "ms");
        let listening: Vec<_> = (0..5).filter_map(|_| Server::rdcd(node)).map(|rdcd| rdcd.start_milliseconds).collect();
        row("start to first good scrape, warm cache", node.devices, median(rounds.collect()), "ms")
            .peer("rdcd, to listening", (!listening.is_empty()).then(|| median(listening)))
            .at_most(48.0)
            .shared_by(node.devices);
    }
}
