//! What scrapes and the JSON API cost the server, over a connection that stays open. The floor is `/healthz`.

use crate::Bench;
use crate::measure::cpu_per_call;
use crate::node::Node;
use crate::rdc_server::{SIX_FIELDS, Server};
use crate::report::row;
use accelmon_harness::{Site, eventually, free_address, http_get};
use std::path::Path;
use std::process::{Command, Stdio};

const PAGES: [&str; 5] = ["/metrics", "/metrics/dcgm", "/metrics/rdc", "/metrics/amd", "/metrics/npu"];
const ROUTES: [&str; 7] =
    ["latest", "devices", "history?device=0&field=power", "health", "jobs/report?id=job", "plugins", "fields"];

/// Microseconds for a request, and its answer.
fn cost(pid: u32, address: &str, path: &str) -> (f64, String) {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let url = format!("http://{address}{path}");
    let get = || _ = std::io::copy(&mut agent.get(&url).call().unwrap().body_mut().as_reader(), &mut std::io::sink());
    (cpu_per_call(pid, get), http_get(&url).unwrap().1)
}

fn series(page: &str) -> usize {
    page.lines().filter(|line| !line.starts_with('#')).count()
}

/// Its sampling is as good as off, so that only the requests are counted.
fn quiet_site() -> Site {
    let site = Site::new();
    site.configure("[sampling]\nevery = \"1h\"");
    site
}

pub fn scrapes(bench: &Bench) {
    for node in &bench.nodes {
        let peer = bench.node_exporter.as_ref().map(|program| node_exporter(program, node));
        let site = quiet_site();
        let daemon = node.serve(&site, &[]);
        let (floor, _) = cost(daemon.pid(), &daemon.address, "/healthz");
        for path in PAGES {
            let (cost, page) = cost(daemon.pid(), &daemon.address, path);
            let series = series(&page) as f64;
            let row = row(format!("{path}, for each series"), node.devices, cost / series, "us").floor(floor / series);
            row.peer("node exporter", peer).times_less(2.0).shared_by(1);
        }
    }
}

fn node_exporter(program: &Path, node: &Node) -> f64 {
    let address = free_address();
    let mut command = Command::new(program);
    command.args(["--collector.disable-defaults", "--collector.drm", "--collector.hwmon"]);
    command.args(["--web.disable-exporter-metrics", "--web.listen-address", &address, "--path.sysfs"]);
    let mut server = command.arg(node.tree.join("sys")).stderr(Stdio::null()).spawn().unwrap();
    eventually("the node exporter", || http_get(&format!("http://{address}/metrics")).is_ok());
    let (cost, page) = cost(server.id(), &address, "/metrics");
    server.kill().and_then(|()| server.wait()).unwrap();
    cost / series(&page) as f64
}

pub fn api(bench: &Bench) {
    for node in &bench.nodes {
        let site = quiet_site();
        let devices = node.devices;
        let daemon = node.serve(&site, &[]);
        site.run(&["job", "start", "job"]).expect(0, "");
        let ours = |path: &str| cost(daemon.pid(), &daemon.address, path).0;
        let rdcd = Server::rdcd(node).map(|rdcd| {
            rdcd.ask(&format!("watch {devices} 1000 10 {SIX_FIELDS}"));
            rdcd.cost_per_call(&format!("latest {devices}"), 5000) * 6.0 * devices as f64
        });
        let six = "/api/v1/latest?fields=temperature_edge,power,clock_core,utilization,memory_used,memory_total";
        let floor = ours("/healthz");
        row("six fields of every device", devices, ours(six), "us")
            .floor(floor)
            .peer("rdcd, a call for each", rdcd)
            .times_less(20.0)
            .shared_by(devices);
        for route in ROUTES {
            row(route, devices, ours(&format!("/api/v1/{route}")), "us").floor(floor).shared_by(devices);
        }
    }
}
