//! What a scrape costs.

use crate::Bench;
use crate::measure::{cpu_during, show};
use accelmon_harness::{AmdTree, Site, eventually, free_address, http_get};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const PAGES: [&str; 5] = ["/metrics", "/metrics/dcgm", "/metrics/rdc", "/metrics/amd", "/metrics/npu"];

pub fn beside_node_exporter(bench: &Bench) {
    for devices in [8, 64, 512] {
        let site = Site::new();
        AmdTree::create(&site.path("root"), devices);
        let peer = bench.node_exporter.as_ref().map(|program| node_exporter(program, &site.path("root/sys")));
        peer.inspect(|&cost| show(&format!("node exporter, {devices} devices"), cost, "us a series"));
        site.configure("[sampling]\nevery = \"1h\"");
        let daemon = site.serve(&["--root", "root"]);
        eventually("the last device", || daemon.latest(devices - 1, "power").is_number());
        for path in PAGES {
            let (cost, series) = cost_per_series(daemon.pid(), &format!("http://{}{path}", daemon.address));
            let ratio = peer.map(|peer| format!(", {:.0}x less", peer / cost)).unwrap_or_default();
            show(&format!("{path}, {devices} devices, {series} series"), cost, &format!("us a series{ratio}"));
        }
    }
}

fn node_exporter(program: &Path, sys: &Path) -> f64 {
    let address = free_address();
    let mut command = Command::new(program);
    command.args(["--collector.disable-defaults", "--collector.drm", "--collector.hwmon"]);
    command.args(["--web.disable-exporter-metrics", "--web.listen-address", &address, "--path.sysfs"]).arg(sys);
    let (mut server, url) = (command.stderr(Stdio::null()).spawn().unwrap(), format!("http://{address}/metrics"));
    eventually("the node exporter", || http_get(&url).is_ok_and(|(_, page)| page.contains("node_hwmon_temp")));
    let (cost, _) = cost_per_series(server.id(), &url);
    server.kill().and_then(|()| server.wait()).unwrap();
    cost
}

/// Microseconds of the server's CPU, and the number of series.
fn cost_per_series(pid: u32, url: &str) -> (f64, usize) {
    let series = http_get(url).unwrap().1.lines().filter(|line| !line.starts_with('#')).count();
    let (started, mut requests) = (Instant::now(), 0);
    let (cpu, _) = cpu_during(pid, || {
        while started.elapsed() < Duration::from_secs(1) {
            assert_eq!(http_get(url).unwrap().0, 200);
            requests += 1;
        }
    });
    (cpu.as_secs_f64() * 1e6 / (requests * series) as f64, series)
}
