//! The last lines of each plugin, for `accelmon plugin logs`. They outlast reloads, but not the daemon.

use accelmon_core::Moment;
use accelmon_core::clock::WallClock;
use accelmon_core::text::clip;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, VecDeque};
use tracing::Level;

pub const MAX_LINE_BYTES: usize = 1024;
const KEPT_LINES: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogLine {
    /// Rises with each line.
    pub id: u64,
    pub time: f64,
    pub level: String,
    pub text: String,
}

#[derive(Default)]
pub struct RecentLogs(Mutex<Logs>);

#[derive(Default)]
struct Logs {
    last_id: u64,
    by_plugin: HashMap<String, VecDeque<LogLine>>,
}

impl RecentLogs {
    /// Adds each line of `message`.
    pub fn add(&self, plugin: &str, level: Level, message: &str) {
        let time = WallClock::now().unix_seconds(Moment::now());
        let mut guard = self.0.lock();
        let Logs { last_id, by_plugin } = &mut *guard;
        let lines = by_plugin.entry(plugin.into()).or_default();
        for text in message.lines() {
            if lines.len() == KEPT_LINES {
                lines.pop_front();
            }
            *last_id += 1;
            let level = level.as_str().to_lowercase();
            lines.push_back(LogLine { id: *last_id, time, level, text: clip(text, MAX_LINE_BYTES) });
        }
    }

    /// Oldest first.
    pub fn after(&self, plugin: &str, id: u64) -> Vec<LogLine> {
        let logs = self.0.lock();
        logs.by_plugin.get(plugin).into_iter().flatten().filter(|line| line.id > id).cloned().collect()
    }

    pub fn keep(&self, is_installed: impl Fn(&str) -> bool) {
        self.0.lock().by_plugin.retain(|name, _| is_installed(name));
    }
}
