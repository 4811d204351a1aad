//! A plugin's record of calls and failures, and its backoff.

use crate::PluginStatus;
use crate::sandbox::Fault;
use accelmon_core::backoff::Backoff;
use accelmon_core::text::printable;
use parking_lot::Mutex;
use std::time::{Duration, Instant};

pub const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// A plugin that fails every other call would otherwise never back off further.
const CALLS_TO_RECOVER: u32 = 3;

pub struct Record(Mutex<Tally>);

struct Tally {
    calls: u64,
    failures: u64,
    restarts: u64,
    recycles: u64,
    good_calls: u32,
    fault: Option<Fault>,
    /// The last instance ended in a fault, so the next is a restart.
    crashed: bool,
    backoff: Backoff,
    retry_at: Option<Instant>,
}

impl Record {
    pub fn new() -> Self {
        let (calls, failures, restarts, recycles, good_calls, fault, crashed, retry_at) = Default::default();
        Self(Mutex::new(Tally {
            calls,
            failures,
            restarts,
            recycles,
            good_calls,
            fault,
            crashed,
            backoff: RETRY,
            retry_at,
        }))
    }

    /// Repeats the last fault for as long as the plugin backs off.
    pub fn check_ready(&self) -> Result<(), Fault> {
        let tally = self.0.lock();
        tally.fault.as_ref().filter(|_| tally.retry_in().is_some()).cloned().map_or(Ok(()), Err)
    }

    pub fn note_start(&self) {
        let mut tally = self.0.lock();
        tally.restarts += u64::from(std::mem::take(&mut tally.crashed));
    }

    pub fn note_recycle(&self) {
        self.0.lock().recycles += 1;
    }

    /// Notes a call that the host will repeat by itself, so a crash means backing off.
    pub fn note_call(&self, plugin: &str, fault: Option<&Fault>) {
        self.note_run(plugin, fault);
        let mut tally = self.0.lock();
        if tally.crashed {
            tally.retry_at = Some(Instant::now() + tally.backoff.next_delay());
        } else if tally.good_calls >= CALLS_TO_RECOVER {
            tally.backoff.reset();
        }
    }

    /// Notes a call that somebody asked for.
    pub fn note_run(&self, plugin: &str, fault: Option<&Fault>) {
        let mut tally = self.0.lock();
        tally.calls += 1;
        tally.failures += u64::from(fault.is_some());
        tally.good_calls = if fault.is_some() { 0 } else { tally.good_calls.saturating_add(1) };
        tally.crashed = fault.is_some_and(|fault| fault.fatal);
        let worked_before = std::mem::replace(&mut tally.fault, fault.cloned()).is_none();
        // Ever more rarely, since errors may come as fast as the plugin is called.
        if let Some(fault) = fault.filter(|_| worked_before && tally.failures <= 10 || tally.failures.is_power_of_two())
        {
            tracing::warn!("plugin {plugin} failed: {}", printable(fault.message.lines().next().unwrap_or_default()));
        }
    }

    pub fn describe(&self, status: &mut PluginStatus) {
        let tally = self.0.lock();
        status.calls = tally.calls;
        status.failures = tally.failures;
        status.restarts = tally.restarts;
        status.recycles = tally.recycles;
        status.call_error = tally.fault.as_ref().map(|fault| fault.message.clone());
        status.retry_in_seconds = tally.retry_in().map(|wait| wait.as_secs_f64());
    }
}

impl Tally {
    fn retry_in(&self) -> Option<Duration> {
        self.retry_at?.checked_duration_since(Instant::now())
    }
}
