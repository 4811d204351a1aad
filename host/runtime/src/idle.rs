//! Gives back the memory of code that is seldom needed. It is read from its file again when it is.

use crate::plugin::Role;
use crate::plugins::Shared;
use accelmon_worker::page_out;
use std::sync::Arc;
use std::time::Duration;

/// By then every health check has run once, and so has all that is set up at its first use.
const START_UP: Duration = Duration::from_secs(12);

impl Shared {
    pub async fn shed_start_up_code(self: Arc<Self>) {
        self.shed_idle_code();
        tokio::time::sleep(START_UP).await;
        self.shed_idle_code();
    }

    /// Call after a run of diagnostics. It does nothing outside the daemon.
    pub fn shed_idle_code(&self) {
        if self.settings.spool.is_none() {
            return;
        }
        let plugins = self.slots.lock().serving_in_load_order();
        for plugin in plugins {
            if matches!(&plugin.role, Role::Diagnostic(diagnostic) if !diagnostic.is_scheduled()) {
                page_out(plugin.program.code.component().image_range());
            }
        }
    }
}
