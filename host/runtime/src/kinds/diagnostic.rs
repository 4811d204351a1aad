//! Runs diagnostics on demand, and reports as they go.

use crate::bindings::diagnostic::{self as wit, Description, Scope};
use crate::bindings::diagnostic_world::DiagnosticPlugin;
use crate::plugin::{Plugin, Role};
use crate::sandbox::{self, Fault};
use crate::text::clip;
use crate::{PluginKind, PluginState, Plugins};
use accelmon_core::DeviceIndex;
use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

const MAX_REASON_BYTES: usize = 8 << 10;
const MAX_MEASUREMENTS: usize = 256;
const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub level: u8,
    /// Run whatever their level. Empty for all tests up to `level`.
    #[serde(default)]
    pub tests: Vec<String>,
    /// `None` for every physical device.
    #[serde(default)]
    pub devices: Option<Vec<DeviceIndex>>,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub test: String,
    /// `None` for a test of the whole node.
    pub device: Option<DeviceIndex>,
    pub verdict: Verdict,
    pub reason: String,
    pub action: Option<String>,
    pub measurements: Vec<Measurement>,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Verdict {
    Pass,
    Warn,
    Fail,
    Skip,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    pub value: f64,
    pub unit: String,
}

pub(crate) struct Diagnostic {
    scope: Scope,
    level: u8,
    expected: Duration,
}

impl Diagnostic {
    pub fn new(description: &Description) -> anyhow::Result<Self> {
        ensure!((1..=3).contains(&description.level), "it declares level {}; levels are 1 to 3", description.level);
        let Ok(expected) = Duration::try_from_secs_f64(description.expected_seconds) else {
            bail!("it expects to take {} seconds", description.expected_seconds);
        };
        Ok(Self { scope: description.scope, level: description.level, expected })
    }

    pub fn details(&self) -> Vec<(String, String)> {
        let scope = if self.scope == Scope::Node { "the node" } else { "each device" };
        vec![("scope".into(), scope.into()), ("level".into(), self.level.to_string())]
    }
}

/// A test to run, or why it cannot be.
type Chosen = (String, Result<Arc<Plugin>, String>);

impl Plugins {
    /// Runs tests one after another, each on its devices side by side. Dropping the receiver stops the run.
    pub fn diagnose(&self, request: &Request) -> anyhow::Result<mpsc::Receiver<Event>> {
        ensure!((1..=3).contains(&request.level), "there is no level {}; levels are 1 to 3", request.level);
        let (tests, level) = (self.choose_tests(request)?, request.level);
        let devices = self.shared.node.choose_devices(request.devices.as_deref())?;
        let (events, receiver) = mpsc::channel(64);
        self.runtime.spawn(async move {
            let run = async {
                for test in tests {
                    run_test(test, &devices, level, &events).await;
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
                Ok(Role::Diagnostic(diagnostic)) => diagnostic.level <= request.level,
                // A check that is installed but cannot run must not look like a pass.
                _ => status.kind.is_some() && status.state != PluginState::Disabled,
            };
            wanted.then_some((status.name, plugin))
        });
        Ok(chosen.collect())
    }
}

async fn run_test((name, plugin): Chosen, devices: &[DeviceIndex], level: u8, events: &mpsc::Sender<Event>) {
    let plugin = match plugin {
        Ok(plugin) => plugin,
        Err(why) => return drop(events.send(Event::Result(error_result(name, None, why))).await),
    };
    let Role::Diagnostic(diagnostic) = &plugin.role else { return };
    let targets = match diagnostic.scope {
        Scope::Node => vec![(None, devices.to_vec())],
        Scope::Device => devices.iter().map(|&device| (Some(device), vec![device])).collect(),
    };
    let (extra, mut runs) = (diagnostic.expected.saturating_mul(2), JoinSet::new());
    for (device, devices) in targets {
        let (plugin, name, events) = (plugin.clone(), name.clone(), events.clone());
        runs.spawn(async move {
            let _turn = plugin.program.sandbox.shared.diagnostic_turns.acquire().await;
            let started = Instant::now();
            let outcome =
                run_once(&plugin, &devices, level, extra, progress(name.clone(), device, events.clone())).await;
            let fault = outcome.as_ref().err().cloned();
            let result = outcome.map_or_else(
                |why| error_result(name.clone(), device, why.message),
                |outcome| result(&name, device, outcome),
            );
            events.send(Event::Result(TestResult { seconds: started.elapsed().as_secs_f64(), ..result })).await.ok();
            fault
        });
    }
    let fault = runs.join_all().await.into_iter().flatten().next();
    plugin.health.note_run(&name, fault.as_ref());
}

async fn run_once(
    plugin: &Plugin,
    devices: &[DeviceIndex],
    level: u8,
    extra: Duration,
    progress: impl FnMut(f64, String) + Send + 'static,
) -> Result<wit::Outcome, Fault> {
    plugin.health.note_start();
    let (mut instance, _) = plugin.program.start::<DiagnosticPlugin>().await?;
    instance.store.data_mut().progress = Some(Box::new(progress));
    let devices: Vec<_> = devices.iter().map(|device| device.0).collect();
    let call = instance.exports.accelmon_plugin_diagnostic().call_run(&mut instance.store, &devices, level);
    let outcome = plugin.program.sandbox.meter(extra, call).await;
    sandbox::settle_result(&mut instance.store, outcome)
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

fn error_result(test: String, device: Option<DeviceIndex>, reason: String) -> TestResult {
    TestResult { test, device, verdict: Verdict::Error, reason, action: None, measurements: Vec::new(), seconds: 0.0 }
}

fn result(test: &str, device: Option<DeviceIndex>, outcome: wit::Outcome) -> TestResult {
    let finite = outcome.measurements.iter().filter(|measured| measured.value.is_finite());
    let measurements = finite.take(MAX_MEASUREMENTS).map(|measured| Measurement {
        name: clip(&measured.name, 128),
        value: measured.value,
        unit: clip(&measured.unit, 64),
    });
    TestResult {
        verdict: match outcome.verdict {
            wit::Verdict::Pass => Verdict::Pass,
            wit::Verdict::Warn => Verdict::Warn,
            wit::Verdict::Fail => Verdict::Fail,
            wit::Verdict::Skip => Verdict::Skip,
            wit::Verdict::Error => Verdict::Error,
        },
        action: outcome.action.map(|action| clip(&action, 1024)),
        measurements: measurements.collect(),
        ..error_result(test.into(), device, clip(&outcome.reason, MAX_REASON_BYTES))
    }
}
