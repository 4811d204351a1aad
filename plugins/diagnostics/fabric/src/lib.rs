//! Health check: the XGMI, NVLink or HCCS links that a device should have are up, wide and free of errors.

mod config;
mod links;
mod nvlink;
mod survey;
#[cfg(test)]
mod tests;

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Verdict, export, smi};
use config::Fabric;
use survey::LinkSurvey;

const ACTION: &str = "drain the node and reset the devices; check the bridge or baseboard if it stays so";
const UP_SINCE: &str = "up since";
const WAS_FAILING: &str = "was failing";
const WAS_CUT_BY_MIG: &str = "was cut by MIG";

/// One run on one device.
struct Check<'a> {
    config: &'a Fabric,
    survey: LinkSurvey,
    findings: Findings,
    memory: Memory,
    /// While links may still be training, the time at which they could start.
    training_since: Option<f64>,
    /// A link is down, and is excused because it may still be training.
    is_waiting: bool,
    /// A fault has been reported, of a kind that is excused during training.
    is_failing: bool,
}

impl Diagnostic for Fabric {
    fn describe(&mut self) -> Result<Description> {
        self.validate()?;
        Ok(health::every(10.0, "Links between devices are up"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let device = run.device();
        if let Some(skip) = health::skip_unless_up(device) {
            return Ok(skip);
        }
        let survey = LinkSurvey::around(device)?;
        let mut memory = Memory::of(Some(device))?;
        if let Some(reason) = survey.cut_by_mig() {
            memory.set(WAS_CUT_BY_MIG, 1.0);
            memory.save();
            return Ok(Outcome::skip(reason));
        }
        let training_since = self.training_since(&survey, &mut memory);
        let findings = Findings::on(device);
        let mut check =
            Check { config: self, survey, findings, memory, training_since, is_waiting: false, is_failing: false };
        check.links();
        check.width();
        check.hccs_status();
        if check.survey.device.vendor == "nvidia" {
            check.registration();
            check.errors();
        }
        Ok(check.conclude())
    }
}

impl Fabric {
    /// Links train after a boot, a reset or the end of MIG. After each of those the host stores a sample of `up`.
    fn training_since(&self, survey: &LinkSurvey, memory: &mut Memory) -> Option<f64> {
        let now = survey.time_of_readings()?;
        let came_up = smi::history(survey.device.index, "up", f64::MAX).times.pop();
        // That sample leaves the history in time. A remembered time that is yet to come is from a clock that was wrong.
        let remembered = memory.get(UP_SINCE).filter(|&since| since <= now + self.training_seconds);
        let end_of_mig = (memory.get(WAS_CUT_BY_MIG) == Some(1.0)).then_some(now);
        let since = [came_up, remembered, end_of_mig].into_iter().flatten().reduce(f64::max).unwrap_or(now);
        memory.set(UP_SINCE, since);
        memory.set(WAS_CUT_BY_MIG, 0.0);
        // A device that was already failing gets no time to train. Its passes would close the incident of a fault
        // that is still there.
        let was_failing = memory.get(WAS_FAILING) == Some(1.0) && !memory.newly_acknowledged;
        ((now - since).max(0.0) < self.training_seconds && !was_failing).then_some(since)
    }
}

impl Check<'_> {
    /// Records a fault that training could explain, and returns whether it must be reported.
    fn record_fault(&mut self, may_be_training: bool) -> bool {
        if may_be_training {
            self.is_waiting = true;
        } else {
            self.is_failing = true;
        }
        !may_be_training
    }

    fn conclude(mut self) -> Outcome {
        let passed = if self.is_waiting { "links may still be training" } else { "no link has gone down" };
        let outcome = self.findings.conclude(passed, "the device reports no links to others");
        if outcome.verdict != Verdict::Error {
            self.memory.set(WAS_FAILING, self.is_failing.into());
        }
        self.memory.save();
        outcome
    }
}

export!(diagnostic: Fabric);
