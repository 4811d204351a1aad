//! Runs diagnostics when asked, and reports as they go.

use super::result::error_result;
use super::{Runner, TestResult};
use crate::plugin::{Plugin, Role};
use crate::text::clip;
use crate::{PluginKind, PluginState, Plugins};
use accelmon_core::DeviceIndex;
use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub level: u8,
    /// Run whatever their level. Empty for all tests up to `level`.
    #[serde(default)]
    pub tests: Vec<String>,
    /// `None` for every physical device.
    #[serde(default)]
    pub devices: Option<Vec<DeviceIndex>>,
    /// Load devices even if somebody else may be using them.
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Progress {
        test: String,
        device: Option<DeviceIndex>,
        fraction: f64,
        message: String,
    },
    Result(TestResult),
    /// Tells a finished run from one that was cut off.
    Done,
}

/// A test to run, or why it cannot be.
type Chosen = (String, Result<Arc<Plugin>, String>);

impl Plugins {
    /// Runs tests one after another, each on its devices side by side. Dropping the receiver stops the run.
    pub fn diagnose(&self, request: &Request) -> anyhow::Result<mpsc::Receiver<Event>> {
        ensure!((1..=3).contains(&request.level), "there is no level {}; levels are 1 to 3", request.level);
        let (tests, request) = (self.choose_tests(request)?, request.clone());
        let devices = self.shared.node.choose_devices(request.devices.as_deref())?;
        let (events, receiver) = mpsc::channel(64);
        self.runtime.spawn(async move {
            let run = async {
                for test in tests {
                    run_test(test, &devices, &request, &events).await;
                }
                events.send(Event::Done).await.ok();
            };
            tokio::select! { () = run => {}, () = events.closed() => {} }
        });
        Ok(receiver)
    }

    fn choose_tests(&self, request: &Request) -> anyhow::Result<Vec<Chosen>> {
        let mut known = self.list().plugins;
        // A file that did not get as far as showing its kind may be a diagnostic.
        known.retain(|plugin| plugin.kind.is_none_or(|kind| kind == PluginKind::Diagnostic));
        let is_named = |name: &str, test: &String| name.eq_ignore_ascii_case(test.trim());
        if let Some(test) = request.tests.iter().find(|test| !known.iter().any(|plugin| is_named(&plugin.name, test))) {
            let names: Vec<_> =
                known.iter().filter(|plugin| plugin.kind.is_some()).map(|plugin| &*plugin.name).collect();
            bail!("there is no diagnostic named {:?}; there are: {}", clip(test, 80), names.join(", "));
        }
        let chosen = known.into_iter().filter_map(|status| {
            let plugin = self.shared.serving(&status.name).map_err(Option::unwrap_or_default);
            let wanted = match plugin.as_deref().map(|plugin| &plugin.role) {
                _ if !request.tests.is_empty() => request.tests.iter().any(|test| is_named(&status.name, test)),
                Ok(Role::Diagnostic(diagnostic)) => (1..=request.level).contains(&diagnostic.level),
                // A check that is installed but cannot run must not look like a pass.
                _ => status.kind.is_some() && status.state != PluginState::Disabled,
            };
            wanted.then_some((status.name, plugin))
        });
        Ok(chosen.collect())
    }
}

async fn run_test((name, plugin): Chosen, devices: &[DeviceIndex], request: &Request, events: &mpsc::Sender<Event>) {
    let plugin = match plugin {
        Ok(plugin) => plugin,
        Err(why) => return drop(events.send(Event::Result(error_result(name, None, why))).await),
    };
    let Role::Diagnostic(diagnostic) = &plugin.role else { return };
    let mut runs = JoinSet::new();
    for target in diagnostic.targets(devices) {
        let (plugin, events, request) = (plugin.clone(), events.clone(), request.clone());
        let progress = Box::new(progress(name.clone(), target.device, events.clone()));
        runs.spawn(async move {
            let _turn = plugin.program.sandbox.shared.diagnostic_turns.acquire().await;
            let mut runner = Runner { force: request.force, ..Runner::new(&plugin, request.level, false) };
            let result = runner.run(&target, Some(progress)).await;
            events.send(Event::Result(result)).await.ok();
            runner.fault
        });
    }
    let fault = runs.join_all().await.into_iter().flatten().next();
    plugin.record.note_run(&name, fault.as_ref());
}

fn progress(test: String, device: Option<DeviceIndex>, events: mpsc::Sender<Event>) -> impl FnMut(f64, String) {
    let mut last: Option<Instant> = None;
    move |fraction, message| {
        if last.is_none_or(|last| last.elapsed() >= PROGRESS_PERIOD) {
            last = Some(Instant::now());
            events.try_send(Event::Progress { test: test.clone(), device, fraction, message }).ok();
        }
    }
}
