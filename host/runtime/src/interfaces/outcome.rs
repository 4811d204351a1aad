//! Turns what a guest returns into a result of bounded size.

use crate::bindings::diagnostic as wit;
use crate::bindings::health::{DeviceMeasurement, DeviceOutcome, DeviceVerdict};
use accelmon_core::DeviceIndex;
use accelmon_core::health::{Measurement, TestResult, Verdict};
use accelmon_core::text::clip;

const MAX_REASON_BYTES: usize = 8 << 10;
const MAX_MEASUREMENTS: usize = 256;

pub fn to_result(test: &str, device: Option<DeviceIndex>, outcome: wit::Outcome) -> TestResult {
    let verdict = match outcome.verdict {
        wit::Verdict::Pass => Verdict::Pass,
        wit::Verdict::Warn => Verdict::Warn,
        wit::Verdict::Fail => Verdict::Fail,
        wit::Verdict::Skip => Verdict::Skip,
        wit::Verdict::Error => Verdict::Error,
    };
    let finite = outcome.measurements.iter().filter(|measured| measured.value.is_finite());
    let measurements = finite.take(MAX_MEASUREMENTS).map(|measured| Measurement {
        name: clip(&measured.name, 128),
        value: measured.value,
        unit: clip(&measured.unit, 64),
    });
    TestResult {
        action: outcome.action.map(|action| clip(&action, 1024)),
        measurements: measurements.collect(),
        ..TestResult::new(test, device, verdict, clip(&outcome.reason, MAX_REASON_BYTES))
    }
}

/// An imported interface cannot use the types of an exported one, so `health` has its own copies of them.
pub fn to_device_result(test: &str, device: DeviceIndex, outcome: DeviceOutcome) -> TestResult {
    let DeviceOutcome { verdict, reason, action, measurements, lasting } = outcome;
    let verdict = match verdict {
        DeviceVerdict::Pass => wit::Verdict::Pass,
        DeviceVerdict::Warn => wit::Verdict::Warn,
        DeviceVerdict::Fail => wit::Verdict::Fail,
        DeviceVerdict::Skip => wit::Verdict::Skip,
        DeviceVerdict::Error => wit::Verdict::Error,
    };
    let convert = |DeviceMeasurement { name, value, unit }| wit::Measurement { name, value, unit };
    let measurements = measurements.into_iter().map(convert).collect();
    let result = to_result(test, Some(device), wit::Outcome { verdict, reason, action, measurements });
    TestResult { lasting: lasting && result.verdict.severity().is_some(), ..result }
}
