//! The JSON object that a program may print in place of a plain reason.

use accelmon_sdk::diagnostic::Measurement;
use accelmon_sdk::{Outcome, Result, Run, Verdict, health, smi};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// Set in each member of `devices`.
    device: Option<u32>,
    verdict: Option<String>,
    #[serde(default)]
    reason: String,
    action: Option<String>,
    #[serde(default)]
    lasting: bool,
    /// Go writes an empty list as `null`.
    measurements: Option<Vec<ReportedMeasurement>>,
    devices: Option<Vec<Report>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReportedMeasurement {
    name: String,
    value: f64,
    #[serde(default)]
    unit: String,
}

impl Report {
    pub fn parse(text: &str) -> Result<Self> {
        let report: Self = serde_json::from_str(text)?;
        if report.device.is_some() {
            return Err("a verdict on one device goes in the list `devices`".into());
        }
        Ok(report)
    }

    /// `by_code` is the verdict of the exit code, if that is known. It stands in for a verdict that is left out.
    ///
    /// A slip in one part of the report must not hide a fault that another part, or the exit code, tells of.
    pub fn conclude(mut self, run: &Run, by_code: Option<Verdict>, exit_note: &str) -> Outcome {
        let mut slip = None;
        for report in self.devices.take().unwrap_or_default() {
            slip = slip.or(report.judge_device(run).err());
        }
        let own = self.verdict.as_deref().and_then(|word| parse_verdict(word).map_err(|why| slip = Some(why)).ok());
        if matches!(own, Some(Verdict::Pass | Verdict::Skip)) && by_code != Some(Verdict::Pass) {
            return Outcome::new(Verdict::Error, format!("it reported nothing wrong, yet {exit_note}"));
        }
        if self.lasting {
            health::mark_lasting();
        }
        let outcome = self.into_outcome(own.or(by_code).unwrap_or(Verdict::Error), exit_note);
        let Some(slip) = slip else { return outcome };
        match outcome.verdict {
            Verdict::Warn | Verdict::Fail => Outcome { reason: format!("{} ({slip})", outcome.reason), ..outcome },
            _ => Outcome::new(Verdict::Error, slip.to_string()),
        }
    }

    fn judge_device(self, run: &Run) -> Result<()> {
        let (Some(device), Some(verdict), None) = (self.device, &self.verdict, &self.devices) else {
            return Err("each member of `devices` needs a device and a verdict, and has no devices of its own".into());
        };
        // A script may report on every device, although the operator has asked about some.
        let is_physical = smi::describe_device(device).is_some_and(|described| described.parent.is_none());
        if is_physical && !run.devices.contains(&device) {
            return Ok(());
        }
        let verdict = parse_verdict(verdict)?;
        let lasting = self.lasting;
        health::judge_device(device, self.into_outcome(verdict, "it gave no reason"), lasting)
    }

    fn into_outcome(self, verdict: Verdict, default_reason: &str) -> Outcome {
        let convert = |ReportedMeasurement { name, value, unit }| Measurement { name, value, unit };
        let measurements = self.measurements.unwrap_or_default().into_iter().map(convert).collect();
        let reason = if self.reason.is_empty() { default_reason.into() } else { self.reason };
        Outcome { verdict, reason, action: self.action.filter(|action| !action.is_empty()), measurements }
    }
}

fn parse_verdict(word: &str) -> Result<Verdict> {
    match word.trim().to_ascii_lowercase().as_str() {
        "pass" => Ok(Verdict::Pass),
        "warn" => Ok(Verdict::Warn),
        "fail" => Ok(Verdict::Fail),
        "skip" => Ok(Verdict::Skip),
        "error" => Ok(Verdict::Error),
        _ => Err(format!("it printed the verdict {word:?}; a verdict is pass, warn, fail, skip or error").into()),
    }
}
