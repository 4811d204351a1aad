//! The RDC port beside rdcd: the same tree, the same client and the same requests.

use crate::Bench;
use crate::measure::{cpu_during, median};
use crate::node::Node;
use crate::rdc_server::{FOURTEEN_FIELDS, SIX_FIELDS, Server};
use crate::report::{Row, row};
use std::thread::sleep;
use std::time::Duration;

const WARM_UP: Duration = Duration::from_secs(2);
const SHORT_HISTORY: u64 = 10;
const LONG_HISTORY: u64 = 100_000;
/// What one of RDC's groups can hold.
const GROUP: usize = 64;

/// Ours, and then rdcd if there is one.
fn servers(node: &Node) -> Vec<Server> {
    [Server::ours(node)].into_iter().chain(Server::rdcd(node)).collect()
}

fn compare(what: &str, node: &Node, figures: &[f64], unit: &'static str) -> Row {
    row(what, node.devices, figures[0], unit).peer("rdcd", figures.get(1).copied())
}

pub fn sampling(bench: &Bench) {
    for node in &bench.nodes {
        for (fields, target) in [(SIX_FIELDS, 10.0), (FOURTEEN_FIELDS, 20.0)] {
            let count = fields.split(' ').count();
            let mut cpu = vec![];
            let mut periods = vec![];
            let mut bytes = vec![];
            // One at a time, since a busy rdcd would take the cache and the core from the other.
            for server in servers(node) {
                server.ask(&format!("watch {} 10 1000000 {fields}", node.devices));
                sleep(WARM_UP);
                let before = server.anonymous_bytes();
                let (used, elapsed) = cpu_during(server.pid, || sleep(bench.duration));
                let grown = server.anonymous_bytes() - before;
                let period = server.ask("period 1000").unwrap();
                cpu.push(used.div_duration_f64(elapsed) * 100.0);
                periods.push(period);
                bytes.push(grown / (elapsed.as_secs_f64() * 1e3 / period * (node.devices * count) as f64));
            }
            let what = format!("CPU for {count} fields at 10 ms");
            compare(&what, node, &cpu, "% core").times_less(target).shared_by(node.devices);
            compare("  period achieved", node, &periods, "ms").at_most(10.1);
            // Of the fourteen, we keep no history of constants, and little of slow reads.
            if fields == SIX_FIELDS && (8..=GROUP).contains(&node.devices) {
                compare("  memory per stored sample", node, &bytes, "B").at_most(16.0);
            }
        }
    }
}

/// Microseconds of each server's CPU for one call: the median of turns that they take alternately.
fn cost_per_call(servers: &[Server], action: &str, calls: u32) -> Vec<f64> {
    let turns: Vec<Vec<_>> =
        (0..3).map(|_| servers.iter().map(|server| server.cost_per_call(action, calls)).collect()).collect();
    (0..servers.len()).map(|server| median(turns.iter().map(|turn| turn[server]).collect())).collect()
}

pub fn calls(bench: &Bench) {
    for node in &bench.nodes {
        let servers = servers(node);
        let devices = node.devices.min(GROUP);
        for server in servers.iter() {
            server.ask(&format!("watch {devices} 1000 10 {SIX_FIELDS}"));
        }
        // The first GPU of the tree draws 200 W.
        let joules: Vec<_> = servers.iter().map(|server| server.ask("energy 3").unwrap()).collect();
        row("error in a job's energy", node.devices, (joules[0] / 600.0 - 1.0).abs() * 100.0, "%").at_most(2.0);
        let floor = servers[0].cost_per_call("refused", 4000);
        for (call, action) in [
            ("GetLatestFieldValue", format!("latest {devices}")),
            ("GetDeviceAttributes", "attributes".into()),
            ("GetAllDevices", "discover".into()),
            ("GetJobStats", "report".into()),
        ] {
            let costs = cost_per_call(&servers, &action, 4000);
            compare(&format!("server CPU for {call}"), node, &costs, "us").floor(floor).times_less(2.0);
        }
    }
}

pub fn history(bench: &Bench) {
    let Some(node) = bench.nodes.iter().min_by_key(|node| node.devices.abs_diff(8)) else { return };
    // All at once, so that both lengths are measured in the same turns.
    let mut all = Vec::new();
    for samples in [SHORT_HISTORY, LONG_HISTORY] {
        for server in servers(node) {
            server.ask(&format!("watch 1 1 {samples} 300"));
            all.push(server);
        }
    }
    // With time to spare, since rdcd's millisecond is a long one.
    sleep(Duration::from_millis(LONG_HISTORY * 5 / 4));
    // They keep the history, and stop paying for the sampling.
    for server in all.iter() {
        server.ask("unwatch 1");
    }
    let costs = cost_per_call(&all, "since", 2000);
    let (short, long) = costs.split_at(costs.len() / 2);
    for (samples, costs) in [(SHORT_HISTORY, short), (LONG_HISTORY, long)] {
        compare(&format!("server CPU for GetFieldSince, {samples} samples"), node, costs, "us").times_less(2.0);
    }
}
