//! What the runtime shows of its plugins, in `plugin list` and in the daemon's own metrics.

mod activity;
mod listing;
mod log;
mod profile;
mod recent_logs;

pub use activity::{PluginActivity, RETRY};
pub use listing::{ListedPlugin, LoadState, PluginListing};
pub use log::PluginLog;
pub use profile::{Origin, Profile};
pub use recent_logs::{LogLine, RecentLogs};

use crate::load::contract::PluginKind;
use crate::load::sidecar::Needs;
use accelmon_core::health::DrainRule;
use accelmon_delivery::DeliveryStatus;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PluginList {
    pub plugins: Vec<PluginStatus>,
    /// Why the plugin folder cannot be used.
    pub folder_error: Option<String>,
}

impl PluginList {
    /// The rule under which the failures of the built-in checks drain the node, and of those whose sidecars say so.
    pub fn drain_rule(&self) -> DrainRule {
        let mut rule = DrainRule::default();
        for plugin in self.plugins.iter().filter(|plugin| plugin.drains) {
            rule.trust(&plugin.name);
        }
        rule
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PluginStatus {
    pub name: String,
    pub state: PluginState,
    pub source: Origin,
    pub kind: Option<PluginKind>,
    pub api_version: Option<String>,
    pub version: Option<String>,
    /// The SHA-256 of its wasm.
    pub digest: Option<String>,
    /// Whether its failures take the node out of service.
    pub drains: bool,
    pub summary: Option<String>,
    pub needs: Needs,
    /// What else it declares, for people to read: a diagnostic's level, a derivation's fields, a sink's type.
    pub details: Vec<(String, String)>,
    /// Whether some version takes calls. An earlier one does while a new file compiles, or if that is bad.
    pub serving: bool,
    /// The version that takes calls is the built-in with its defaults, since no good one has run since the start.
    pub fallback: bool,
    /// Why the file now in the folder is not loaded.
    pub load_error: Option<String>,
    /// Why the last call failed, if it did.
    pub call_error: Option<String>,
    pub calls: u64,
    pub failures: u64,
    /// Instances started in place of one that failed.
    pub restarts: u64,
    /// Instances replaced because their memory was filling up.
    pub recycles: u64,
    pub dropped_log_lines: u64,
    pub cpu_seconds: f64,
    /// For a sink with an `[output]`.
    pub delivery: Option<DeliveryStatus>,
    /// While it backs off after a failure.
    pub retry_in_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PluginState {
    #[default]
    Compiling,
    Running,
    /// Its last call failed.
    Failing,
    /// The file now in the folder cannot be loaded.
    Rejected,
    Disabled,
    /// A built-in that starts at its first use.
    Idle,
    /// A built-in that starts once it has a sidecar.
    Available,
}
