//! `accelmon:plugin/log`.

use crate::bindings::log::{Host, Level};
use crate::status::PluginLog;

pub struct LogHost<'a> {
    pub log: &'a PluginLog,
}

impl Host for LogHost<'_> {
    fn write(&mut self, level: Level, message: String) {
        let level = match level {
            Level::Debug => tracing::Level::DEBUG,
            Level::Info => tracing::Level::INFO,
            Level::Warn => tracing::Level::WARN,
            Level::Error => tracing::Level::ERROR,
        };
        self.log.write(level, &message);
    }
}
