//! Gathers what a diagnostic finds on a device into one outcome.

use crate::diagnostic::Measurement;
use crate::smi::{self, Absence};
use crate::{Outcome, Severity, Verdict};

/// The worst finding decides the verdict and the action, and all of them make up the reason.
pub struct Findings {
    device: u32,
    found: Vec<Outcome>,
    measurements: Vec<Measurement>,
}

impl Findings {
    pub fn on(device: u32) -> Self {
        Self { device, found: Vec::new(), measurements: Vec::new() }
    }

    /// The current value. A field that the device has, and that cannot be read, counts as an error.
    pub fn value(&mut self, field: &str) -> Option<f64> {
        self.note_absence(field, smi::value(self.device, field))
    }

    /// As [`Findings::value`], for the values of the last `seconds`.
    pub fn recent(&mut self, field: &str, seconds: f64) -> Option<Vec<f64>> {
        self.note_absence(field, smi::recent(self.device, field, seconds))
    }

    pub fn add(&mut self, outcome: Outcome) {
        self.found.push(outcome);
    }

    /// Adds a finding with the severity that the site gives it.
    pub fn report(&mut self, severity: Severity, reason: impl Into<String>, action: &str) {
        if let Some(outcome) = severity.outcome(reason, action) {
            self.add(outcome);
        }
    }

    /// As [`Findings::report`], for a hardware fault. Its incident stays open until it is acknowledged.
    pub fn report_lasting(&mut self, severity: Severity, reason: impl Into<String>, action: &str) {
        if severity != Severity::Ignore {
            crate::health::mark_lasting();
        }
        self.report(severity, reason, action);
    }

    pub fn measure(&mut self, name: &str, value: f64, unit: &str) {
        self.measurements.push(Measurement { name: name.into(), value, unit: unit.into() });
    }

    pub fn measurements(&self) -> usize {
        self.measurements.len()
    }

    /// The outcome of all findings. If there are none, it is a pass with the reason `passed`, or a skip with the reason
    /// `skipped` if nothing was measured either.
    pub fn conclude(mut self, passed: &str, skipped: &str) -> Outcome {
        self.found.sort_by_key(|found| match found.verdict {
            Verdict::Fail => 0,
            Verdict::Warn => 1,
            _ => 2,
        });
        let reasons: Vec<_> = self.found.iter().map(|found| found.reason.as_str()).collect();
        let outcome = match self.found.first() {
            Some(worst) => Outcome { reason: reasons.join("; "), ..worst.clone() },
            None if self.measurements.is_empty() => Outcome::skip(skipped),
            None => Outcome::pass(passed),
        };
        Outcome { measurements: self.measurements, ..outcome }
    }

    fn note_absence<T>(&mut self, field: &str, reading: Result<T, Absence>) -> Option<T> {
        if let Err(why) = reading
            && why != Absence::Unsupported
        {
            self.add(Outcome::new(Verdict::Error, format!("{field} cannot be read ({})", why.name())));
        }
        reading.ok()
    }
}
