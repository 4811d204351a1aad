//! What the rest of the daemon asks of the plugins.

use crate::kinds::diagnostic::Diagnostic;
use crate::kinds::sink::{Preview, Recording, Scrape, SinkError};
use crate::load::sidecar::Sidecar;
use crate::plugin::Plugin;
use crate::registry::{NotServing, Registry};
use crate::reload::{self, ReloaderHandle};
use crate::runs::{Run, RunEvent, RunHistory, RunRequest};
use crate::sandbox::Environment;
use crate::services::Services;
use crate::settings::RuntimeSettings;
use crate::status::{LogLine, PluginList};
use accelmon_core::{DeviceIndex, FieldId};
use anyhow::{Context, anyhow};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;

/// Instances at a time for runs that somebody asked for, which bounds their memory.
const DIAGNOSTIC_INSTANCES: usize = 16;

pub struct Plugins {
    environment: Arc<Environment>,
    reloader: ReloaderHandle,
    run_history: Arc<RunHistory>,
    diagnostic_instances: Arc<Semaphore>,
}

impl Plugins {
    /// Starts loading plugins in the background.
    pub fn start(settings: RuntimeSettings, services: Services) -> anyhow::Result<Self> {
        let run_history = Arc::new(RunHistory::load(services.saved.clone())?);
        let listing = watch::Sender::default();
        let environment = Arc::new(Environment::new(settings, services, listing.subscribe())?);
        let reloader = reload::start(environment.clone(), listing)?;
        let diagnostic_instances = Arc::new(Semaphore::new(DIAGNOSTIC_INSTANCES));
        Ok(Self { environment, reloader, run_history, diagnostic_instances })
    }

    pub fn list(&self) -> PluginList {
        self.reloader.registry().listing.describe()
    }

    /// A plugin's last lines that came after the one with this id. `None` if there is no such plugin.
    pub fn log_lines(&self, name: &str, after: u64) -> Option<Vec<LogLine>> {
        self.reloader.registry().listed(name)?;
        Some(self.environment.logs.after(name, after))
    }

    pub fn run_history(&self) -> &RunHistory {
        &self.run_history
    }

    /// Waits until every built-in has loaded or failed to.
    pub async fn wait_for_built_ins(&self) {
        self.reloader.wait_for(|registry| registry.built_ins_are_settled).await;
        page_out_tests(&self.environment, &self.reloader.registry());
    }

    /// Waits until every plugin has loaded or failed to.
    pub async fn wait_for_all(&self) {
        self.reloader.wait_for(|registry| registry.all_are_settled).await;
    }

    /// Waits until each health check that has loaded has a result, since until then the node counts as unchecked.
    pub async fn wait_for_first_checks(&self, timeout: Duration) {
        let registry = self.reloader.registry();
        let first_rounds = async {
            for check in registry.health_checks() {
                check.wait_for_first_round().await;
            }
        };
        tokio::time::timeout(timeout, first_rounds).await.ok();
    }

    /// Runs every derivation now, in the order of their dependencies. Failures show in [`Plugins::list`].
    pub async fn derive_now(&self) {
        let registry = self.reloader.registry();
        // This is a task of its own, so that all run even if the caller stops waiting.
        let deriving = self.environment.threads.built_in.spawn(async move {
            for derivation in &registry.derivations {
                let derivation = derivation.clone();
                let threads = derivation.sandbox().threads.clone();
                threads.spawn(async move { derivation.derive_now().await }).await.ok();
            }
        });
        deriving.await.ok();
    }

    /// Runs every health check now. Those that take longer than `timeout` finish in the background. Returns whether
    /// all have finished.
    pub async fn check_now(&self, timeout: Duration) -> bool {
        self.check_chosen(timeout, |_| true).await
    }

    /// As [`Plugins::check_now`], for a scheduler that asks after every job. A check that runs programs or calls servers
    /// may be costly, so it keeps to its period unless it drains.
    pub async fn check_for_scheduler(&self, timeout: Duration) -> bool {
        self.check_chosen(timeout, |sidecar| !sidecar.has_reach() || sidecar.drains == Some(true)).await
    }

    async fn check_chosen(&self, timeout: Duration, is_chosen: fn(&Sidecar) -> bool) -> bool {
        let registry = self.reloader.registry();
        let checking = self.environment.threads.built_in.spawn(async move {
            let chosen = || registry.health_checks().filter(|check| is_chosen(&check.sandbox().sidecar));
            // Other checks judge the events that are made of lines, so they follow those that read lines. One slow
            // reader must not keep them from running in time.
            let mut reading = start_checks(chosen().filter(|check| check.reads_lines()));
            tokio::time::timeout(timeout / 2, async { while reading.join_next().await.is_some() {} }).await.ok();
            start_checks(chosen()).join_all().await;
        });
        tokio::time::timeout(timeout, checking).await.is_ok()
    }

    /// The health checks that have not finished the round that [`Plugins::check_now`] asked for.
    pub fn checks_still_running(&self) -> Vec<String> {
        let registry = self.reloader.registry();
        let running = registry.health_checks().filter(|check| check.is_still_running());
        running.map(|check| check.sandbox().name.clone()).collect()
    }

    /// Runs tests one after another, each on its devices side by side. Dropping the receiver stops the run.
    pub fn diagnose(&self, request: &RunRequest) -> anyhow::Result<mpsc::Receiver<RunEvent>> {
        let registry = self.reloader.registry();
        let services = self.environment.services.clone();
        let (run, events) = Run::new(request, &registry, services, self.diagnostic_instances.clone())?;
        let environment = self.environment.clone();
        let history = self.run_history.clone();
        let reloader = self.reloader.clone();
        self.environment.threads.built_in.spawn(async move {
            run.carry_out(&history).await;
            page_out_tests(&environment, &reloader.registry());
        });
        Ok(events)
    }

    /// The latest values as the named sink encodes them.
    pub async fn scrape(&self, name: &str) -> Result<Scrape, SinkError> {
        let plugin = self.reloader.find_or_start(name).await.map_err(|why| match why {
            NotServing::Unknown => SinkError::Unknown,
            NotServing::Because(why) => SinkError::Unavailable(why),
        })?;
        let sink = plugin.as_sink().ok_or(SinkError::Unknown)?;
        // This is a task of its own, since a caller that hangs up must not interrupt the guest.
        let scraping = sink.sandbox().threads.spawn(sink.clone().scrape());
        scraping.await.unwrap_or_else(|error| Err(SinkError::Unavailable(error.to_string())))
    }

    pub async fn preview(&self, name: &str) -> anyhow::Result<Preview> {
        let registry = self.reloader.registry();
        let sink = registry.serving.get(name).and_then(Plugin::as_sink).context("there is no such sink")?;
        sink.sandbox().threads.spawn(sink.clone().preview()).await?
    }

    /// Prepares to record through the named sink.
    pub async fn record(
        &self,
        sink: &str,
        devices: Vec<DeviceIndex>,
        fields: Vec<FieldId>,
    ) -> anyhow::Result<Recording> {
        let plugin = self.reloader.find_or_start(sink).await.map_err(|why| match why {
            NotServing::Unknown => anyhow!("there is no such sink"),
            NotServing::Because(why) => anyhow!(why),
        })?;
        let sink = plugin.as_sink().filter(|sink| sink.can_write_files());
        Recording::new(sink.context("it is not a sink that can write a file")?.clone(), devices, fields).await
    }

    /// Before a stop: spools what the sinks have not had yet, and gives their receivers a moment to take it.
    pub async fn flush(&self, timeout: Duration) {
        // The last part of the time is for putting on disk what the receivers have not taken.
        let deadline = Instant::now() + timeout.mul_f64(0.8);
        let mut flushes = JoinSet::new();
        for sink in self.reloader.registry().sinks() {
            flushes.spawn_on(sink.clone().flush(deadline), &sink.sandbox().threads);
        }
        tokio::time::timeout(timeout, flushes.join_all()).await.ok();
    }

    /// Ends the reloader and every guest, without waiting for one that is stuck in a host call.
    pub fn stop(&self) {
        self.environment.threads.stop();
    }
}

impl Drop for Plugins {
    fn drop(&mut self) {
        self.stop();
    }
}

fn start_checks<'a>(checks: impl Iterator<Item = &'a Arc<Diagnostic>>) -> JoinSet<()> {
    let mut rounds = JoinSet::new();
    for check in checks {
        rounds.spawn_on(check.clone().check_now(), &check.sandbox().threads);
    }
    rounds
}

/// In the daemon, a diagnostic that has no schedule may not run again for weeks.
fn page_out_tests(environment: &Environment, registry: &Registry) {
    if environment.settings.mode.is_daemon() {
        registry.diagnostics().filter(|test| !test.is_scheduled()).for_each(|test| test.page_out());
    }
}
