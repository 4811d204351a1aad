//! What one run of a diagnostic found.

use crate::bindings::diagnostic as wit;
use accelmon_core::DeviceIndex;
use accelmon_core::text::clip;
use serde::{Deserialize, Serialize};

const MAX_REASON_BYTES: usize = 8 << 10;
const MAX_MEASUREMENTS: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub test: String,
    /// `None` for a test of the whole node.
    pub device: Option<DeviceIndex>,
    pub verdict: Verdict,
    /// The plugin holds it to be a hardware fault.
    pub lasting: bool,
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

impl Verdict {
    /// The one that stands for them all. `Skip` if nothing was checked.
    pub fn overall(verdicts: impl IntoIterator<Item = Self>) -> Self {
        verdicts.into_iter().min_by_key(|verdict| verdict.rank()).unwrap_or(Self::Skip)
    }

    /// As an exit code, and as the value of the health metrics.
    pub fn status(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Warn => 1,
            Self::Fail => 2,
            Self::Skip | Self::Error => 3,
        }
    }

    /// The gravest comes first.
    pub(super) fn rank(self) -> usize {
        [Self::Fail, Self::Warn, Self::Error, Self::Pass].iter().take_while(|&&graver| graver != self).count()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    pub value: f64,
    pub unit: String,
}

pub(super) fn error_result(test: String, device: Option<DeviceIndex>, reason: String) -> TestResult {
    TestResult {
        test,
        device,
        verdict: Verdict::Error,
        lasting: false,
        reason,
        action: None,
        measurements: Vec::new(),
        seconds: 0.0,
    }
}

pub(super) fn result(test: &str, device: Option<DeviceIndex>, outcome: wit::Outcome) -> TestResult {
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

impl TestResult {
    pub fn by_test_and_device(&self, other: &Self) -> std::cmp::Ordering {
        (&self.test, self.device).cmp(&(&other.test, other.device))
    }
}
