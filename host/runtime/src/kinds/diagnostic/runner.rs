//! Calls a diagnostic, and tells the incidents what it found.

use super::{Diagnostic, Target};
use crate::bindings::diagnostic_world::DiagnosticPlugin;
use crate::call_error::CallError;
use crate::grants::RunPermissions;
use crate::interfaces::health::RunNotes;
use crate::interfaces::outcome::to_result;
use crate::interfaces::progress::ProgressListener;
use crate::sandbox::{Instance, RunState};
use accelmon_core::Moment;
use accelmon_core::health::{CheckOutcome, Observation, Problem, TestResult, Verdict};
use accelmon_core::text::clip;
use std::time::Duration;

const MAX_INCIDENT_REASON_BYTES: usize = 1024;
/// A run calls the guest again while it finds nothing and lines are waiting. This is bounded, since a flood must not
/// keep the other runs waiting.
const MAX_CALLS_PER_RUN: usize = 16;

pub struct RunnerOptions {
    pub level: u8,
    /// It is a round of a health check, and not a test that somebody asked for.
    pub is_scheduled: bool,
    pub force: bool,
    pub config: Option<String>,
}

/// Makes runs one after another, on one instance for as long as that lives.
pub struct Runner<'a> {
    diagnostic: &'a Diagnostic,
    options: RunnerOptions,
    instance: Option<Instance<DiagnosticPlugin>>,
    /// The last failure of the plugin itself.
    pub error: Option<CallError>,
    /// The soonest that a run has asked to be followed by another round.
    pub run_again: Option<Duration>,
    /// Some run has ended while lines were waiting for it.
    pub has_lines_left: bool,
}

impl<'a> Runner<'a> {
    pub fn new(diagnostic: &'a Diagnostic, options: RunnerOptions) -> Self {
        Self { diagnostic, options, instance: None, error: None, run_again: None, has_lines_left: false }
    }

    /// The target's result, and after it any that a run on the node has given to single devices.
    pub async fn run(&mut self, target: &Target, progress: Option<ProgressListener>) -> Vec<TestResult> {
        let sandbox = self.diagnostic.sandbox();
        let clock = sandbox.environment.clock();
        let began = clock.now();
        let (result, mut notes) = match self.call_until_caught_up(target, progress).await {
            Ok(found) => found,
            Err(error) => {
                let result = TestResult::error(&sandbox.name, target.device, error.message.clone());
                self.error = Some(error);
                (result, RunNotes::default())
            }
        };
        self.run_again = self.run_again.into_iter().chain(notes.run_again).min();
        let could_tell = result.verdict != Verdict::Error;
        let mut results = vec![result];
        results.extend(std::mem::take(&mut notes.device_results).into_values());
        // A test that is run by hand on a busy or idle device does not change that device's health, unless it finds a
        // hardware fault. Nor does a version that was replaced meanwhile, since nothing would close its incident.
        let is_authoritative = self.options.is_scheduled && !sandbox.is_retired();
        for result in &mut results {
            result.seconds = clock.now().since(began).as_secs_f64();
            if result.lasting || is_authoritative {
                self.tell_incidents(result, &notes, began);
            }
        }
        if is_authoritative && target.device.is_none() {
            for implied in self.implied_results(target, &results) {
                self.tell_incidents(&implied, &notes, began);
            }
        }
        // The incident comes first, so that a crash of the host between the two loses nothing.
        if could_tell {
            self.has_lines_left |= self.commit_lines();
        }
        results
    }

    /// What a run on the node says of each device that has an incident of this check, and got no verdict this time.
    fn implied_results(&self, target: &Target, results: &[TestResult]) -> Vec<TestResult> {
        let sandbox = self.diagnostic.sandbox();
        let services = sandbox.services();
        let mut implied = Vec::new();
        for incident in services.health.incidents.open().iter().filter(|incident| incident.check == sandbox.name) {
            let Some(device) = incident.device_id.as_deref().and_then(|id| services.node.device_by_id(id)) else {
                continue;
            };
            let is_judged = results.iter().any(|result| result.device == Some(device.index));
            if is_judged || !target.devices.contains(&device.index.0) {
                continue;
            }
            // Silence about a device that is down does not show that its fault is over.
            let is_up = device.lock().state.is_up();
            let verdict = match results[0].verdict {
                _ if !is_up => Verdict::Error,
                Verdict::Warn | Verdict::Fail => Verdict::Pass,
                verdict => verdict,
            };
            implied.push(TestResult::new(&sandbox.name, Some(device.index), verdict, String::new()));
        }
        implied
    }

    /// A pass counts only if no line of the kernel log is waiting for the guest.
    async fn call_until_caught_up(
        &mut self,
        target: &Target,
        mut progress: Option<ProgressListener>,
    ) -> Result<(TestResult, RunNotes), CallError> {
        let mut calls = 0;
        loop {
            let (result, notes) = self.call(target, progress.take()).await?;
            calls += 1;
            let found_nothing = matches!(result.verdict, Verdict::Pass | Verdict::Skip);
            if !found_nothing || !self.commit_lines() {
                return Ok((result, notes));
            }
            if calls == MAX_CALLS_PER_RUN {
                self.has_lines_left = true;
                let reason = "it has not caught up with the kernel log yet".into();
                let unsure = TestResult::error(&result.test, target.device, reason);
                return Ok((TestResult { is_catching_up: true, ..unsure }, notes));
            }
        }
    }

    async fn call(
        &mut self,
        target: &Target,
        progress: Option<ProgressListener>,
    ) -> Result<(TestResult, RunNotes), CallError> {
        let Diagnostic { program, expected, .. } = self.diagnostic;
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => {
                program.sandbox.activity.note_new_instance();
                program.start::<DiagnosticPlugin>().await?.0
            }
        };
        let Instance { store, exports, .. } = &mut instance;
        store.data_mut().run = RunState {
            permissions: RunPermissions {
                devices: target.devices.clone(),
                force: self.options.force,
                is_about_node: target.device.is_none(),
            },
            config: self.options.config.clone(),
            progress,
            ..RunState::default()
        };
        let call = exports.accelmon_plugin_diagnostic().call_run(&mut *store, &target.devices, self.options.level);
        let outcome = program.sandbox.meter(expected.saturating_mul(2), call).await;
        let guest = store.data_mut();
        let mut result = to_result(&program.sandbox.name, target.device, guest.finish_call(outcome)?);
        let notes = std::mem::take(&mut guest.run.notes);
        result.lasting = (notes.lasting || notes.until_tested) && result.verdict.severity().is_some();
        self.instance = Some(instance);
        Ok((result, notes))
    }

    /// Commits the lines that the last call read, and returns whether more are waiting.
    fn commit_lines(&mut self) -> bool {
        let Some(instance) = &mut self.instance else { return false };
        instance.store.data_mut().kernel_log().finish_call()
    }

    fn tell_incidents(&self, result: &TestResult, notes: &RunNotes, began: Moment) {
        let sandbox = self.diagnostic.sandbox();
        let services = sandbox.services();
        let device = result.device.and_then(|index| services.node.device(index));
        let is_down = device.as_ref().is_some_and(|device| !device.lock().state.is_up());
        let problem = result.verdict.severity().map(|severity| Problem {
            severity,
            lasting: result.lasting,
            until_tested: notes.until_tested && !notes.lasting,
            reason: clip(&result.reason, MAX_INCIDENT_REASON_BYTES),
            action: result.action.clone(),
        });
        let outcome = match (problem, result.verdict) {
            // A fallback lacks the site's settings, so it cannot show that what they found is over.
            (Some(problem), _) if sandbox.is_fallback => CheckOutcome::AtLeast(problem),
            (None, _) if sandbox.is_fallback => CheckOutcome::Unknown,
            (Some(problem), _) => CheckOutcome::Problem(problem),
            (None, Verdict::Pass) => CheckOutcome::Nothing,
            // A check skips a device that is down, which does not show that the device's fault is over.
            (None, Verdict::Skip) if !is_down => CheckOutcome::Skipped,
            (None, _) => CheckOutcome::Unknown,
        };
        let identity = device.map(|device| device.identity());
        let device_id = identity.as_ref().map(|identity| identity.id.as_str());
        let observation = Observation { check: &result.test, device_id, began, outcome, last_event: notes.last_event };
        services.health.incidents.observe(observation);
    }
}
