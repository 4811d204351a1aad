//! What every plugin runs in. It knows nothing of any one plugin.

use crate::engine::{self, EpochTimer};
use crate::fresh_readings::FreshReadings;
use crate::services::Services;
use crate::settings::RuntimeSettings;
use crate::status::{PluginListing, RecentLogs};
use crate::threads::Threads;
use accelmon_core::Clock;
use std::sync::Arc;
use tokio::sync::watch;
use wasmtime::Engine;

pub struct Environment {
    pub settings: RuntimeSettings,
    pub services: Services,
    pub engine: Engine,
    pub epoch_timer: EpochTimer,
    pub threads: Threads,
    pub fresh_readings: FreshReadings,
    pub logs: Arc<RecentLogs>,
    /// The latest that the reloader has published, for the daemon's own metrics.
    pub listing: watch::Receiver<Arc<PluginListing>>,
    /// Signalled when a watch on a derived field starts or ends.
    pub derived_watches: watch::Sender<()>,
    /// Signalled at each new line or event.
    pub journal_news: watch::Sender<()>,
    /// Signalled when a device goes down or comes up.
    pub device_news: watch::Sender<()>,
}

impl Environment {
    pub fn new(
        settings: RuntimeSettings,
        services: Services,
        listing: watch::Receiver<Arc<PluginListing>>,
    ) -> anyhow::Result<Self> {
        let engine = engine::new()?;
        let environment = Self {
            settings,
            services,
            epoch_timer: EpochTimer::start(engine.clone())?,
            engine,
            threads: Threads::start()?,
            fresh_readings: FreshReadings::default(),
            logs: Arc::default(),
            listing,
            derived_watches: watch::Sender::new(()),
            journal_news: watch::Sender::new(()),
            device_news: watch::Sender::new(()),
        };
        let Services { node, health, .. } = &environment.services;
        node.on_derived_watch(signaller(&environment.derived_watches));
        node.on_state_change(signaller(&environment.device_news));
        health.events.on_news(signaller(&environment.journal_news));
        Ok(environment)
    }

    pub fn clock(&self) -> &Clock {
        self.services.node.clock()
    }
}

fn signaller(signal: &watch::Sender<()>) -> impl Fn() + Send + Sync + 'static {
    let signal = signal.clone();
    move || signal.send_replace(())
}
