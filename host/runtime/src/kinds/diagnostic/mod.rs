//! Diagnostics: what they declare, and one run of one.

mod history;
mod on_demand;
mod result;
mod scheduled;

pub use history::{RunHeading, SavedRun};
pub use on_demand::{Event, MAX_CONFIG_BYTES, Request};
pub use result::{Measurement, TestResult, Verdict};

use super::Instance;
use crate::active::Terms;
use crate::bindings::diagnostic::{Description, Scope};
use crate::bindings::diagnostic_world::DiagnosticPlugin;
use crate::plugin::{Plugin, Role};
use crate::sandbox::{self, Fault, Guest, Progress};
use crate::text::clip;
use accelmon_core::health::{Observation, Severity, Trouble};
use accelmon_core::{DeviceIndex, Moment};
use anyhow::{bail, ensure};
use result::{error_result, result};
use std::time::Duration;

const MIN_PERIOD: Duration = Duration::from_secs(1);
const MAX_INCIDENT_REASON_BYTES: usize = 1024;

pub(crate) struct Diagnostic {
    scope: Scope,
    level: u8,
    expected: Duration,
    /// Set for a health check.
    every: Option<Duration>,
    rounds: scheduled::Rounds,
}

/// The devices of one run.
struct Target {
    /// `None` with node scope.
    device: Option<DeviceIndex>,
    devices: Vec<u32>,
}

impl Diagnostic {
    /// `guest` has just returned `description`.
    pub fn new(description: &Description, guest: &Guest) -> anyhow::Result<Self> {
        ensure!(description.level <= 3, "it declares level {}; levels are 0 to 3", description.level);
        let Ok(expected) = Duration::try_from_secs_f64(description.expected_seconds) else {
            bail!("it expects to take {} seconds", description.expected_seconds);
        };
        let declared =
            guest.declared.every_seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default());
        let every = guest.sandbox.sidecar.every.or(declared);
        ensure!(every.is_none_or(|every| every >= MIN_PERIOD), "a health check's shortest period is {MIN_PERIOD:?}");
        Ok(Self { scope: description.scope, level: description.level, expected, every, rounds: Default::default() })
    }

    pub fn details(&self) -> Vec<(String, String)> {
        let scope = if self.scope == Scope::Node { "the node" } else { "each device" };
        let every = self.every.map(|every| ("every".into(), humantime::format_duration(every).to_string()));
        [("scope".into(), scope.into()), ("level".into(), self.level.to_string())].into_iter().chain(every).collect()
    }

    pub fn is_scheduled(&self) -> bool {
        self.every.is_some()
    }

    fn targets(&self, devices: &[DeviceIndex]) -> Vec<Target> {
        match self.scope {
            Scope::Node => vec![Target { device: None, devices: devices.iter().map(|device| device.0).collect() }],
            Scope::Device => {
                devices.iter().map(|&device| Target { device: Some(device), devices: vec![device.0] }).collect()
            }
        }
    }
}

/// Makes runs one after another, on one instance for as long as that lives.
struct Runner<'a> {
    plugin: &'a Plugin,
    level: u8,
    scheduled: bool,
    force: bool,
    config: Option<String>,
    instance: Option<Instance<DiagnosticPlugin>>,
    /// The last failure of the plugin itself.
    fault: Option<Fault>,
}

impl<'a> Runner<'a> {
    fn new(plugin: &'a Plugin, level: u8, scheduled: bool) -> Self {
        Self { plugin, level, scheduled, force: false, config: None, instance: None, fault: None }
    }

    async fn run(&mut self, target: &Target, progress: Option<Progress>) -> TestResult {
        let (name, began) = (&self.plugin.program.sandbox.name, Moment::now());
        let mut result = self.call(target, progress).await.unwrap_or_else(|fault| {
            error_result(name.clone(), target.device, self.fault.insert(fault).message.clone())
        });
        result.seconds = Moment::now().since(began).as_secs_f64();
        // Somebody who runs a test by hand on a busy or idle device does not thereby change its health.
        if self.scheduled || result.lasting {
            self.tell_incidents(&result, began);
        }
        result
    }

    async fn call(&mut self, target: &Target, progress: Option<Progress>) -> Result<TestResult, Fault> {
        let Plugin { program, record, role: Role::Diagnostic(diagnostic), .. } = self.plugin else {
            return Err(Fault::reported("it is not a diagnostic"));
        };
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => {
                record.note_start();
                program.start::<DiagnosticPlugin>().await?.0
            }
        };
        let Instance { store, exports, .. } = &mut instance;
        (store.data_mut().progress, store.data_mut().declared.lasting) = (progress, false);
        store.data_mut().terms =
            Terms { devices: target.devices.clone(), force: self.force, config: self.config.clone() };
        let call = exports.accelmon_plugin_diagnostic().call_run(&mut *store, &target.devices, self.level);
        let outcome = program.sandbox.meter(diagnostic.expected.saturating_mul(2), call).await;
        let mut result = result(&program.sandbox.name, target.device, sandbox::settle_result(store, outcome)?);
        result.lasting = store.data().declared.lasting && matches!(result.verdict, Verdict::Warn | Verdict::Fail);
        self.instance = Some(instance);
        Ok(result)
    }

    fn tell_incidents(&self, result: &TestResult, began: Moment) {
        let shared = &self.plugin.program.sandbox.shared;
        let device = result.device.and_then(|index| shared.node.device(index));
        let severity = match result.verdict {
            Verdict::Fail => Some(Severity::Fail),
            Verdict::Warn => Some(Severity::Warn),
            Verdict::Error => return,
            // A device that is down is no better for not being looked at.
            Verdict::Skip if device.as_ref().is_some_and(|device| !device.lock().state.is_up()) => return,
            Verdict::Pass | Verdict::Skip => None,
        };
        let trouble = severity.map(|severity| Trouble {
            severity,
            lasting: result.lasting,
            reason: clip(&result.reason, MAX_INCIDENT_REASON_BYTES),
            action: result.action.clone(),
        });
        let identity = device.map(|device| device.identity());
        let device_id = identity.as_ref().map(|identity| identity.id.as_str());
        shared.health.incidents.observe(Observation { check: &result.test, device_id, began, trouble });
    }
}
