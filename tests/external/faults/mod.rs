//! A seeded run of faults, while scrapers, an RDC client, jobs and a pushing sink are busy.
//!
//! Every fault strikes once, in an order and with overlaps that `ACCELMON_FAULT_SEED` decides.
//! `ACCELMON_FAULT_ROUNDS` repeats that.

mod clients;
mod planted;
mod power_cuts;
mod rig;
mod truth;

use accelmon_harness::eventually;
use planted::Fault;
use rig::Rig;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use strum::VariantArray;

/// How many faults are in force at once. With the pause, each lasts longer than a sample stays current.
const OVERLAP: usize = 3;
const PAUSE: Duration = Duration::from_millis(1800);

/// Ends the clients, also when an assertion fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn nothing_false_is_served_and_nothing_acknowledged_is_lost() {
    let seed = setting("ACCELMON_FAULT_SEED", 1);
    let rounds = setting("ACCELMON_FAULT_ROUNDS", 1);
    let rig = Rig::start();
    let stopped = AtomicBool::new(false);
    let mut random = fastrand::Rng::with_seed(seed);
    let (jobs, scraped, called) = std::thread::scope(|threads| {
        let stop = Stop(&stopped);
        let is_running = || !stopped.load(Relaxed);
        let rig = &rig;
        threads.spawn(move || clients::change_readings(rig, is_running));
        let scraped = threads.spawn(move || clients::scrape(rig, is_running));
        let called = threads.spawn(move || clients::call_rdc(rig, is_running));
        let jobs = threads.spawn(move || clients::run_jobs(rig, is_running));
        let mut in_force = VecDeque::new();
        for _ in 0..rounds {
            let mut order = Fault::VARIANTS.to_vec();
            random.shuffle(&mut order);
            for fault in order {
                eprintln!("{fault:?}");
                in_force.retain(|&earlier| earlier != fault);
                in_force.push_back(fault);
                fault.strike(rig, &mut random);
                std::thread::sleep(PAUSE);
                rig.await_fresh_reading(0);
                for oldest in in_force.drain(..in_force.len().saturating_sub(OVERLAP - 1)) {
                    oldest.mend(rig);
                }
            }
        }
        for fault in in_force {
            fault.mend(rig);
        }
        for device in 0..rig::DEVICES {
            rig.await_fresh_reading(device);
        }
        drop(stop);
        (jobs.join().unwrap(), scraped.join().unwrap(), called.join().unwrap())
    });

    rig.restart();
    eventually("the plugin", || rig.json("/api/v1/latest").is_some_and(|all| all.to_string().contains("\"constant\"")));
    let listed = rig.json("/api/v1/jobs").unwrap();
    for (name, has_stopped) in &jobs {
        let job = listed["jobs"].as_array().unwrap().iter().find(|job| job["id"] == *name);
        assert!(job.is_some_and(|job| !has_stopped || job["running"] == false), "job {name} is {job:?}");
    }
    let incidents = rig.incidents.lock().unwrap().clone();
    let lines = rig.spooled_lines.lock().unwrap().clone();
    assert!(incidents.is_subset(&rig.list_incidents()), "of {incidents:?}, only {:?} are left", rig.list_incidents());
    eventually("every spooled line and job report", || {
        let delivered = rig.receiver.accepted();
        let delivered_lines: std::collections::HashSet<_> = delivered.lines().collect();
        lines.iter().all(|line| delivered_lines.contains(line.as_str()))
            && jobs.iter().all(|(name, has_stopped)| !has_stopped || delivered.contains(&format!("\"{name}\"")))
    });
    let counts = [scraped, called, jobs.len(), incidents.len(), lines.len()];
    eprintln!("checked {counts:?} scraped values, RDC values, jobs, incidents and spooled lines");
    assert!(!counts.contains(&0), "a client did nothing");
}
