//! A plugin's lines in the daemon's log: limited in rate, and written under its name.

use super::RecentLogs;
use accelmon_core::text::{clip, printable};
use accelmon_core::{Clock, Moment};
use parking_lot::Mutex;
use std::sync::Arc;
use tracing::Level;

const LINES_PER_SECOND: f64 = 10.0;
const BURST_LINES: f64 = 200.0;

/// One for each plugin, shared by its instances.
pub struct PluginLog {
    name: String,
    clock: Clock,
    allowance: Mutex<Allowance>,
    recent: Arc<RecentLogs>,
}

struct Allowance {
    /// How many lines may be written now.
    lines: f64,
    refilled: Moment,
    dropped: u64,
}

impl PluginLog {
    pub const MAX_LINE_BYTES: usize = super::recent_logs::MAX_LINE_BYTES;

    pub(super) fn new(name: &str, clock: Clock, recent: Arc<RecentLogs>) -> Self {
        let allowance = Allowance { lines: BURST_LINES, refilled: clock.now(), dropped: 0 };
        Self { name: name.into(), clock, allowance: Mutex::new(allowance), recent }
    }

    pub fn dropped(&self) -> u64 {
        self.allowance.lock().dropped
    }

    pub fn write(&self, level: Level, message: &str) {
        // A line that nobody would see must not use up the allowance.
        let is_hidden = level == Level::DEBUG && !tracing::enabled!(Level::DEBUG);
        if is_hidden || !self.take_allowance() {
            return;
        }
        let name = &self.name;
        let message = clip(message, Self::MAX_LINE_BYTES);
        self.recent.add(name, level, &message);
        let line = printable(&message);
        match level {
            Level::ERROR => tracing::error!(target: "guest", "[{name}] {line}"),
            Level::WARN => tracing::warn!(target: "guest", "[{name}] {line}"),
            Level::INFO => tracing::info!(target: "guest", "[{name}] {line}"),
            _ => tracing::debug!(target: "guest", "[{name}] {line}"),
        }
    }

    /// The daemon's log gets only the cause, and `plugin logs` the backtrace too.
    pub(super) fn write_failure(&self, message: &str) {
        let cause = message.lines().next().unwrap_or_default();
        tracing::warn!("plugin {} failed: {}", self.name, printable(cause));
        self.recent.add(&self.name, Level::ERROR, &format!("failed: {message}"));
    }

    /// Returns whether one more line may be written.
    fn take_allowance(&self) -> bool {
        let mut allowance = self.allowance.lock();
        let now = self.clock.now();
        let earned = now.since(allowance.refilled).as_secs_f64() * LINES_PER_SECOND;
        allowance.lines = (allowance.lines + earned).min(BURST_LINES);
        allowance.refilled = now;
        if allowance.lines < 1.0 {
            allowance.dropped += 1;
            return false;
        }
        allowance.lines -= 1.0;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn after_a_burst_ten_lines_a_second_get_through() {
        let clock = Clock::manual(Moment(0));
        let log = PluginLog::new("plugin", clock.clone(), Arc::default());
        let flood = || (0..1000).filter(|_| log.take_allowance()).count();
        assert_eq!(flood(), 200);
        clock.advance(Duration::from_secs(2));
        assert_eq!(flood(), 20);
        assert_eq!(log.dropped(), 1780);
    }
}
