//! What keeps the node busy meanwhile. Each checks every answer that it gets.

use super::rig::{DEVICES, Rig};
use super::truth::now;
use crate::servers::Server;
use accelmon_harness::{rdc_python, repository};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

const PACE: Duration = Duration::from_millis(100);

pub fn change_readings(rig: &Rig, is_running: impl Fn() -> bool) {
    for step in (1..).take_while(|_| is_running()) {
        for device in 0..DEVICES {
            let mut truth = rig.truth.lock().unwrap();
            if truth.current(device).is_some() {
                rig.set_memory(&mut truth, device, (1 << 30) + step * DEVICES as u64 + device as u64);
            }
        }
        sleep(PACE);
    }
}

/// Returns the number of values that it has checked.
pub fn scrape(rig: &Rig, is_running: impl Fn() -> bool) -> usize {
    let mut checked = 0;
    while is_running() {
        let asked = now();
        let page = rig.get("/metrics").unwrap_or_default();
        let series = page.lines().filter_map(|line| line.strip_prefix("accel_memory_used_bytes{")?.split_once("\"} "));
        let scraped = series.map(|(labels, value)| (Rig::device_of(labels), value.parse().unwrap()));
        for (device, bytes) in scraped.chain(rig.memory()) {
            rig.truth.lock().unwrap().check(device, bytes, asked);
            checked += 1;
        }
        sleep(PACE);
    }
    checked
}

pub fn call_rdc(rig: &Rig, is_running: impl Fn() -> bool) -> usize {
    let mut python = rdc_python();
    python.arg(repository().join("tests/external/faults/rdc_client.py")).arg(&rig.rdc).stdout(Stdio::piped());
    let mut client = Server(python.spawn().unwrap(), String::new());
    let lines = BufReader::new(client.0.stdout.take().unwrap()).lines().take_while(|_| is_running());
    let check = |line: String| {
        let [asked, id, bytes] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        rig.truth.lock().unwrap().check(Rig::device_of(id), bytes.parse().unwrap(), asked.parse().unwrap());
        Some(())
    };
    let checked = lines.map_while(Result::ok).filter_map(check).count();
    assert!(!is_running(), "the RDC client has ended");
    checked
}

/// Returns the jobs whose start was acknowledged, and whether their stop was.
pub fn run_jobs(rig: &Rig, is_running: impl Fn() -> bool) -> Vec<(String, bool)> {
    let job = |verb, name: &str| {
        sleep(PACE * 2);
        rig.site.run(&["job", verb, name]).code == 0
    };
    let names = (0..).take_while(|_| is_running()).map(|number| format!("job-{number}"));
    names.filter(|name| job("start", name)).map(|name| (name.clone(), job("stop", &name))).collect()
}
