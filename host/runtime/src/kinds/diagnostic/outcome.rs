//! Turns what a guest returns into a result of bounded size.

use crate::bindings::diagnostic as wit;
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
