//! What one version of a plugin has done: its calls, failures and CPU time, and its backoff after a crash.

use super::{PluginLog, PluginStatus, RecentLogs};
use crate::call_error::CallError;
use accelmon_core::backoff::Backoff;
use accelmon_core::{Clock, Moment};
use accelmon_delivery::{DeliveryStatus, SinkSender};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

pub const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// The backoff is reset after this many good calls in a row. After just one, a plugin that fails every other call
/// would never back off further.
const CALLS_TO_RECOVER: u32 = 3;
/// After this many, failures are logged ever more rarely, since they may come as fast as the plugin is called.
const LOGGED_FAILURES: u64 = 10;

pub struct PluginActivity {
    clock: Clock,
    pub log: Arc<PluginLog>,
    cpu_nanos: AtomicU64,
    history: Mutex<CallHistory>,
    /// Set for a sink that pushes.
    delivery: OnceLock<Weak<SinkSender>>,
}

struct CallHistory {
    calls: u64,
    failures: u64,
    restarts: u64,
    recycles: u64,
    good_calls_in_a_row: u32,
    /// Why the last call failed, if it did.
    error: Option<CallError>,
    /// The last instance ended in a failure, so the next one is a restart.
    has_crashed: bool,
    backoff: Backoff,
    retry_at: Moment,
}

impl PluginActivity {
    pub fn new(name: &str, clock: Clock, logs: Arc<RecentLogs>) -> Self {
        let history = CallHistory {
            calls: 0,
            failures: 0,
            restarts: 0,
            recycles: 0,
            good_calls_in_a_row: 0,
            error: None,
            has_crashed: false,
            backoff: RETRY,
            retry_at: Moment::DAWN,
        };
        Self {
            log: Arc::new(PluginLog::new(name, clock.clone(), logs)),
            clock,
            cpu_nanos: AtomicU64::new(0),
            history: Mutex::new(history),
            delivery: OnceLock::new(),
        }
    }

    /// Repeats the last error for as long as the plugin backs off.
    pub fn check_ready(&self) -> Result<(), CallError> {
        let history = self.history.lock();
        match &history.error {
            Some(error) if self.clock.now() < history.retry_at => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub fn note_new_instance(&self) {
        let mut history = self.history.lock();
        if history.has_crashed {
            history.restarts += 1;
            history.has_crashed = false;
        }
    }

    pub fn note_recycle(&self) {
        self.history.lock().recycles += 1;
    }

    /// Notes a call that the host will repeat by itself, so that a crash means backing off.
    pub fn note_periodic_call(&self, error: Option<&CallError>) {
        self.note_call(error);
        let mut history = self.history.lock();
        if history.has_crashed {
            history.retry_at = self.clock.now() + history.backoff.next_delay();
        } else if history.good_calls_in_a_row >= CALLS_TO_RECOVER {
            history.backoff.reset();
        }
    }

    pub fn note_call(&self, error: Option<&CallError>) {
        let mut history = self.history.lock();
        let worked_before = history.error.is_none();
        history.calls += 1;
        history.error = error.cloned();
        history.has_crashed = error.is_some_and(|error| error.fatal);
        let Some(error) = error else {
            history.good_calls_in_a_row = history.good_calls_in_a_row.saturating_add(1);
            return;
        };
        history.good_calls_in_a_row = 0;
        history.failures += 1;
        let failures = history.failures;
        drop(history);
        if (worked_before && failures <= LOGGED_FAILURES) || failures.is_power_of_two() {
            self.log.write_failure(&error.message);
        }
    }

    pub fn add_cpu_time(&self, spent: Duration) {
        self.cpu_nanos.fetch_add(spent.as_nanos() as u64, Relaxed);
    }

    pub fn set_delivery(&self, sender: &Arc<SinkSender>) {
        self.delivery.get_or_init(|| Arc::downgrade(sender));
    }

    pub fn cpu_seconds(&self) -> f64 {
        Duration::from_nanos(self.cpu_nanos.load(Relaxed)).as_secs_f64()
    }

    pub fn failures(&self) -> u64 {
        self.history.lock().failures
    }

    pub fn last_call_failed(&self) -> bool {
        self.history.lock().error.is_some()
    }

    pub fn delivery(&self) -> Option<DeliveryStatus> {
        Some(self.delivery.get()?.upgrade()?.status())
    }

    pub(super) fn describe(&self, status: &mut PluginStatus) {
        status.cpu_seconds = self.cpu_seconds();
        status.dropped_log_lines = self.log.dropped();
        status.delivery = self.delivery();
        let history = self.history.lock();
        let wait = history.retry_at.since(self.clock.now());
        status.calls = history.calls;
        status.failures = history.failures;
        status.restarts = history.restarts;
        status.recycles = history.recycles;
        status.call_error = history.error.as_ref().map(|error| error.message.clone());
        status.retry_in_seconds = (!wait.is_zero()).then_some(wait.as_secs_f64());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes the plugin crash, and returns for how many seconds it then refuses calls.
    fn crash(activity: &PluginActivity) -> u64 {
        activity.note_periodic_call(Some(&CallError { fatal: true, ..CallError::new("planted") }));
        let mut seconds = 0;
        while activity.check_ready().is_err() {
            activity.clock.advance(Duration::from_secs(1));
            seconds += 1;
        }
        seconds
    }

    #[test]
    fn the_backoff_grows_to_a_minute_until_three_calls_in_a_row_have_worked() {
        let activity = PluginActivity::new("plugin", Clock::manual(Moment(0)), Arc::default());
        assert_eq!([(); 8].map(|()| crash(&activity)), [1, 2, 4, 8, 16, 32, 60, 60]);
        (0..2).for_each(|_| activity.note_periodic_call(None));
        assert_eq!(crash(&activity), 60);
        (0..3).for_each(|_| activity.note_periodic_call(None));
        assert_eq!(crash(&activity), 1);
    }
}
