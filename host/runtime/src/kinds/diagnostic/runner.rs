//! Calls a diagnostic, and tells the incidents what it found.

use super::result::{error_result, result};
use super::{Target, TestResult, Verdict};
use crate::active::Terms;
use crate::bindings::diagnostic_world::DiagnosticPlugin;
use crate::bindings::kernel_log::Host as _;
use crate::interfaces::health::RunNotes;
use crate::kinds::Instance;
use crate::plugin::{Plugin, Role};
use crate::sandbox::{self, Fault, Progress};
use accelmon_core::Moment;
use accelmon_core::health::{Finding, Observation, Severity, Trouble};
use accelmon_core::text::clip;
use std::time::Duration;

/// The reason of a run that could not tell because lines were still waiting for it.
pub const NOT_CAUGHT_UP: &str = "it has not caught up with the kernel log yet";

const MAX_INCIDENT_REASON_BYTES: usize = 1024;
/// A run is repeated while it finds nothing and lines are waiting, but a flood must not keep the other runs waiting.
const MAX_CALLS_PER_RUN: usize = 16;

/// Makes runs one after another, on one instance for as long as that lives.
pub(super) struct Runner<'a> {
    plugin: &'a Plugin,
    level: u8,
    scheduled: bool,
    pub force: bool,
    pub config: Option<String>,
    instance: Option<Instance<DiagnosticPlugin>>,
    /// The last failure of the plugin itself.
    pub fault: Option<Fault>,
    /// The soonest that a run has asked to be followed by another round.
    pub run_again: Option<Duration>,
    /// Some run has ended while lines were waiting for it.
    pub left_lines: bool,
}

impl<'a> Runner<'a> {
    pub fn new(plugin: &'a Plugin, level: u8, scheduled: bool) -> Self {
        Self {
            plugin,
            level,
            scheduled,
            force: false,
            config: None,
            instance: None,
            fault: None,
            run_again: None,
            left_lines: false,
        }
    }

    pub async fn run(&mut self, target: &Target, mut progress: Option<Progress>) -> TestResult {
        let name = &self.plugin.program.sandbox.name;
        let began = Moment::now();
        let mut calls = 0;
        let (mut result, notes) = loop {
            calls += 1;
            let (result, notes) = match self.call(target, progress.take()).await {
                Ok(outcome) => outcome,
                Err(fault) => {
                    let reason = self.fault.insert(fault).message.clone();
                    break (error_result(name.clone(), target.device, reason), RunNotes::default());
                }
            };
            if !matches!(result.verdict, Verdict::Pass | Verdict::Skip) || !self.commit_lines() {
                break (result, notes);
            }
            if calls == MAX_CALLS_PER_RUN {
                break (error_result(name.clone(), target.device, NOT_CAUGHT_UP.into()), notes);
            }
        };
        result.seconds = Moment::now().since(began).as_secs_f64();
        self.run_again = self.run_again.into_iter().chain(notes.run_again).min();
        // Somebody who runs a test by hand on a busy or idle device does not thereby change its health. Nor does a
        // version that was replaced meanwhile, since nothing would close its incident.
        if result.lasting || self.scheduled && !*self.plugin.retirement().borrow() {
            self.tell_incidents(&result, &notes, began);
        }
        // The incident comes first, so that a crash of the host between the two loses nothing.
        if result.verdict != Verdict::Error {
            self.left_lines |= self.commit_lines();
        }
        self.left_lines |= calls == MAX_CALLS_PER_RUN;
        result
    }

    async fn call(&mut self, target: &Target, progress: Option<Progress>) -> Result<(TestResult, RunNotes), Fault> {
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
        let guest = store.data_mut();
        guest.progress = progress;
        guest.notes = RunNotes::default();
        guest.line_batch = Default::default();
        guest.terms = Terms { devices: target.devices.clone(), force: self.force, config: self.config.clone() };
        let call = exports.accelmon_plugin_diagnostic().call_run(&mut *store, &target.devices, self.level);
        let outcome = program.sandbox.meter(diagnostic.expected.saturating_mul(2), call).await;
        let mut result = result(&program.sandbox.name, target.device, sandbox::settle_result(store, outcome)?);
        let notes = std::mem::take(&mut store.data_mut().notes);
        result.lasting =
            (notes.lasting || notes.until_tested) && matches!(result.verdict, Verdict::Warn | Verdict::Fail);
        self.instance = Some(instance);
        Ok((result, notes))
    }

    /// Commits the lines that the last call read, and returns whether more are waiting.
    fn commit_lines(&mut self) -> bool {
        let Some(guest) = self.instance.as_mut().map(|instance| instance.store.data_mut()) else { return false };
        guest.commit();
        let sandbox = &guest.sandbox;
        std::mem::take(&mut guest.line_batch.has_read)
            && sandbox.shared.health.events.has_unread_lines(sandbox.line_reader())
    }

    fn tell_incidents(&self, result: &TestResult, notes: &RunNotes, began: Moment) {
        let sandbox = &self.plugin.program.sandbox;
        let device = result.device.and_then(|index| sandbox.shared.node.device(index));
        let trouble = |severity| Trouble {
            severity,
            lasting: result.lasting,
            until_tested: notes.until_tested && !notes.lasting,
            reason: clip(&result.reason, MAX_INCIDENT_REASON_BYTES),
            action: result.action.clone(),
        };
        let is_down = device.as_ref().is_some_and(|device| !device.lock().state.is_up());
        let finding = match result.verdict {
            Verdict::Fail => Finding::Trouble(trouble(Severity::Fail)),
            Verdict::Warn => Finding::Trouble(trouble(Severity::Warn)),
            Verdict::Error => Finding::Unknown,
            // A check skips a device that is down, which does not show that its trouble is over.
            Verdict::Skip if is_down => Finding::Unknown,
            Verdict::Skip => Finding::Skipped,
            Verdict::Pass => Finding::Nothing,
        };
        // A fallback lacks the site's settings, so it cannot show that what they found is over.
        let finding = match finding {
            Finding::Trouble(trouble) if sandbox.is_fallback => Finding::AtLeast(trouble),
            _ if sandbox.is_fallback => Finding::Unknown,
            finding => finding,
        };
        let identity = device.map(|device| device.identity());
        let device_id = identity.as_ref().map(|identity| identity.id.as_str());
        let observation = Observation { check: &result.test, device_id, began, finding, last_event: notes.last_event };
        sandbox.shared.health.incidents.observe(observation);
    }
}
