//! CPU time, memory and medians.

use accelmon_harness::{children, process_status};
use nix::time::ClockId;
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// The CPU time of all of a process's threads so far. Unlike elapsed time, it hardly depends on other load.
pub fn cpu_time(pid: u32) -> Duration {
    ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).and_then(ClockId::now).map_or(Duration::ZERO, Into::into)
}

/// With that of its workers, living and ended.
pub fn family_cpu_time(pid: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let of_ended = stat.rsplit(") ").next().unwrap().split(' ').skip(13).take(2);
    let ticks: u64 = of_ended.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    cpu_time(pid) + children(pid).into_iter().map(cpu_time).sum() + Duration::from_millis(10 * ticks)
}

/// Resident megabytes, with its workers'. Pages that they share count for each.
pub fn family_megabytes(pid: u32, kind: &str) -> f64 {
    children(pid).into_iter().chain([pid]).map(|pid| process_status(pid, kind) as f64 * 1024e-6).sum()
}

/// The CPU time that a process and its workers spend while `work` runs, and the time that passed.
pub fn cpu_during(pid: u32, work: impl FnOnce()) -> (Duration, Duration) {
    let before = family_cpu_time(pid);
    let started = Instant::now();
    work();
    (family_cpu_time(pid).saturating_sub(before), started.elapsed())
}

/// Microseconds of a server's CPU for one call: the median of several stretches.
pub fn cpu_per_call(pid: u32, mut call: impl FnMut()) -> f64 {
    call();
    let stretch = |_| {
        let started = Instant::now();
        let mut calls = 0;
        let (cpu, _) = cpu_during(pid, || {
            while started.elapsed() < Duration::from_millis(100) {
                call();
                calls += 1;
            }
        });
        cpu.as_secs_f64() * 1e6 / f64::from(calls)
    };
    median((0..5).map(stretch).collect())
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
