//! A plugin's record of calls and failures, and its backoff.

use crate::PluginStatus;
use crate::sandbox::Fault;
use crate::text::printable;
use accelmon_worker::Backoff;
use parking_lot::Mutex;
use std::time::{Duration, Instant};

pub const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// A plugin that fails every other call would otherwise never back off further.
const CALLS_TO_RECOVER: u32 = 3;

pub struct Health(Mutex<Record>);

struct Record {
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

impl Health {
    pub fn new() -> Self {
        let (calls, failures, restarts, recycles, good_calls, fault, crashed, retry_at) = Default::default();
        Self(Mutex::new(Record {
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
        let record = self.0.lock();
        record.fault.as_ref().filter(|_| record.retry_in().is_some()).cloned().map_or(Ok(()), Err)
    }

    pub fn note_start(&self) {
        let mut record = self.0.lock();
        record.restarts += u64::from(std::mem::take(&mut record.crashed));
    }

    pub fn note_recycle(&self) {
        self.0.lock().recycles += 1;
    }

    /// Notes a call that the host will repeat by itself, so a crash means backing off.
    pub fn note_call(&self, plugin: &str, fault: Option<&Fault>) {
        self.note_run(plugin, fault);
        let mut record = self.0.lock();
        if record.crashed {
            record.retry_at = Some(Instant::now() + record.backoff.next_delay());
        } else if record.good_calls >= CALLS_TO_RECOVER {
            record.backoff.reset();
        }
    }

    /// Notes a call that somebody asked for.
    pub fn note_run(&self, plugin: &str, fault: Option<&Fault>) {
        let mut record = self.0.lock();
        record.calls += 1;
        record.failures += u64::from(fault.is_some());
        record.good_calls = if fault.is_some() { 0 } else { record.good_calls.saturating_add(1) };
        record.crashed = fault.is_some_and(|fault| fault.fatal);
        let worked_before = std::mem::replace(&mut record.fault, fault.cloned()).is_none();
        // Ever more rarely, since errors may come as fast as the plugin is called.
        if let Some(fault) =
            fault.filter(|_| worked_before && record.failures <= 10 || record.failures.is_power_of_two())
        {
            tracing::warn!("plugin {plugin} failed: {}", printable(fault.message.lines().next().unwrap_or_default()));
        }
    }

    pub fn describe(&self, status: &mut PluginStatus) {
        let record = self.0.lock();
        (status.calls, status.failures) = (record.calls, record.failures);
        (status.restarts, status.recycles) = (record.restarts, record.recycles);
        status.call_error = record.fault.as_ref().map(|fault| fault.message.clone());
        status.retry_in_seconds = record.retry_in().map(|wait| wait.as_secs_f64());
    }
}

impl Record {
    fn retry_in(&self) -> Option<Duration> {
        self.retry_at?.checked_duration_since(Instant::now())
    }
}
