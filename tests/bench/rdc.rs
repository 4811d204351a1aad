//! The RDC port beside rdcd: the same tree, the same client and the same requests.

use crate::Bench;
use crate::measure::{cpu_during, median, show, show_at_most};
use crate::rdc_server::Server;
use std::thread::sleep;
use std::time::Duration;

const WARM_UP: Duration = Duration::from_secs(2);
/// Those of RDC's exporter, and all that rdcd 6.1.2 can read from files.
const SIX_FIELDS: &str = "100 201 300 500 501 502";
const FOURTEEN_FIELDS: &str = "1 2 100 101 200 201 300 400 401 500 501 502 600 601";
const SHORT_HISTORY: u64 = 10;
const LONG_HISTORY: u64 = 100_000;

/// Ours, and then rdcd if there is one.
fn servers(bench: &Bench) -> Vec<Server> {
    let rdcd = bench.rdcd.as_ref().map(|program| Server::rdcd(program, &bench.tree));
    [Server::ours(&bench.tree)].into_iter().chain(rdcd).collect()
}

fn compare(what: &str, unit: &str, figures: &[f64], times_less: Option<f64>) {
    show(what, figures[0], unit);
    let Some(&theirs) = figures.get(1) else { return };
    show("  rdcd", theirs, unit);
    if let Some(target) = times_less {
        let outcome = if theirs / figures[0] >= target { "met" } else { "MISSED" };
        show("  rdcd over ours", theirs / figures[0], &format!("{:<8} target {target}: {outcome}", "x"));
    }
}

pub fn sampling(bench: &Bench) {
    for (fields, target) in [(SIX_FIELDS, 10.0), (FOURTEEN_FIELDS, 20.0)] {
        let (count, mut cpu, mut periods, mut bytes) = (fields.split(' ').count(), vec![], vec![], vec![]);
        // One at a time, since a busy rdcd would take the cache and the core from the other.
        for server in servers(bench) {
            server.ask(&format!("watch 8 10 1000000 {fields}"));
            sleep(WARM_UP);
            let before = server.anonymous_bytes();
            let (used, elapsed) = cpu_during(server.pid, || sleep(bench.duration));
            let (grown, period) = (server.anonymous_bytes() - before, server.ask("period 1000").unwrap());
            cpu.push(used.div_duration_f64(elapsed) * 100.0);
            periods.push(period);
            bytes.push(grown / (elapsed.as_secs_f64() * 1e3 / period * 8.0 * count as f64));
        }
        compare(&format!("CPU, 8 GPUs x {count} fields at 10 ms"), "% core", &cpu, Some(target));
        show_at_most("period achieved", periods[0], "ms", 10.1);
        periods.get(1).inspect(|&&period| show("  rdcd", period, "ms"));
        // Of the fourteen, we keep no history of constants, and little of slow reads.
        if fields == SIX_FIELDS {
            show_at_most("memory per stored sample", bytes[0], "B", 16.0);
            bytes.get(1).inspect(|&&bytes| show("  rdcd", bytes, "B"));
        }
    }
}

/// Microseconds of each server's CPU for one call: the median of turns that they take alternately.
fn cost_per_call(servers: &[Server], action: &str, calls: u32) -> Vec<f64> {
    let mut costs = vec![Vec::new(); servers.len()];
    for _ in 0..5 {
        for (server, costs) in servers.iter().zip(&mut costs) {
            let (used, _) = cpu_during(server.pid, || _ = server.ask(&format!("{action} {calls}")));
            costs.push(used.as_secs_f64() * 1e6 / f64::from(calls));
        }
    }
    costs.into_iter().map(median).collect()
}

pub fn calls(bench: &Bench) {
    let servers = servers(bench);
    servers.iter().for_each(|server| _ = server.ask(&format!("watch 8 1000 10 {FOURTEEN_FIELDS}")));
    sleep(WARM_UP);
    compare("server CPU per GetLatestFieldValue", "us", &cost_per_call(&servers, "latest", 10_000), Some(1.7));
    // The first GPU of the tree draws 200 W.
    let joules: Vec<_> = servers.iter().map(|server| server.ask("energy 6").unwrap()).collect();
    compare("energy of 200 W for 6 s", "J", &joules, None);
    show_at_most("  our error", (joules[0] / 1200.0 - 1.0).abs() * 100.0, "%", 2.0);
}

pub fn history(bench: &Bench) {
    // All at once, so that both lengths are measured in the same turns.
    let mut all = Vec::new();
    for samples in [SHORT_HISTORY, LONG_HISTORY] {
        for server in servers(bench) {
            server.ask(&format!("watch 1 1 {samples} 300"));
            all.push(server);
        }
    }
    // With time to spare, since rdcd's millisecond is a long one.
    sleep(Duration::from_millis(LONG_HISTORY * 5 / 4));
    // They keep the history, and stop paying for the sampling.
    all.iter().for_each(|server| _ = server.ask("unwatch 1"));
    let costs = cost_per_call(&all, "since", 2000);
    let (short, long) = costs.split_at(costs.len() / 2);
    for (samples, costs) in [(SHORT_HISTORY, short), (LONG_HISTORY, long)] {
        compare(&format!("server CPU per GetFieldSince, {samples} samples"), "us", costs, None);
    }
    show_at_most("ours, the long history over the short", long[0] / short[0], "x", 1.1);
}
