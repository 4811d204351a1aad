//! What SIGHUP does.

use super::http_port::HttpPort;
use super::systemd;
use crate::config::{Common, Settings};
use crate::engine::Engine;
use accelmon_core::driver::Finding;
use accelmon_core::text::printable;
use std::collections::BTreeSet;
use tracing::{error, info, warn};

/// The keys and tables that take effect without a restart.
const LIVE: [&str; 7] = ["health", "http", "http_security", "jobs", "kubernetes", "process_names", "sampling"];

/// `at_start` is the file as it was when the daemon started.
pub async fn reload(common: &Common, at_start: &toml::Table, engine: &mut Engine, http: &mut HttpPort) {
    systemd::reloading();
    let outcome = apply(common, engine, http).await;
    let outcome = http.serve(&engine.host).and(outcome);
    let finding = match outcome.map(|settings| waiting_keys(at_start, &settings.config.as_written)) {
        Ok(waiting) if waiting.is_empty() => {
            info!("the config has been reloaded");
            Finding::ok("it has been reloaded")
        }
        Ok(waiting) => {
            warn!("the config has been reloaded, but {waiting} will change only at a restart");
            Finding::problem(format!("changes to {waiting} are not in force"), "restart the daemon")
        }
        Err(cause) => {
            let message = format!("the old config stays: {cause:#}");
            error!("{}", printable(&message));
            Finding::problem(message, "correct it, and reload again")
        }
    };
    systemd::ready(&format!("config: {}", finding.message));
    *engine.host.last_reload.lock() = Some(finding);
}

async fn apply(common: &Common, engine: &mut Engine, http: &mut HttpPort) -> anyhow::Result<Settings> {
    let settings = common.settle()?;
    http.configure(&settings).await?;
    engine.reconfigure(&settings);
    engine.follow_pods(&settings).await;
    Ok(settings)
}

fn waiting_keys(old: &toml::Table, new: &toml::Table) -> String {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()).map(String::as_str));
    keys.into_iter().filter(|&key| !LIVE.contains(&key) && old.get(key) != new.get(key)).collect::<Vec<_>>().join(", ")
}
