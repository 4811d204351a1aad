//! CPU time, medians, and the printing of figures.

use nix::time::ClockId;
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// The CPU time of all of a process's threads so far. Unlike elapsed time, it hardly depends on other load.
pub fn cpu_time(pid: u32) -> Duration {
    ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).and_then(ClockId::now).unwrap().into()
}

/// The CPU time that a process spends while `work` runs, and the time that passed.
pub fn cpu_during(pid: u32, work: impl FnOnce()) -> (Duration, Duration) {
    let (before, started) = (cpu_time(pid), Instant::now());
    work();
    (cpu_time(pid) - before, started.elapsed())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn show(what: &str, value: f64, unit: &str) {
    println!("  {what:<58}{value:>10.2} {unit}");
}

pub fn show_at_most(what: &str, value: f64, unit: &str, target: f64) {
    let outcome = if value <= target { "met" } else { "MISSED" };
    show(what, value, &format!("{unit:<8} target {target}: {outcome}"));
}
