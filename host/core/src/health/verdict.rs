//! What a run of a check concludes, and the one order of those conclusions.

use super::Severity;
use crate::DeviceIndex;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// From the least grave to the gravest. Whatever ranks verdicts uses this order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Verdict {
    /// The check does not apply.
    Skip,
    Pass,
    /// The check could not tell.
    Error,
    Warn,
    Fail,
}

impl Verdict {
    /// The gravest of them, or `Skip` if there is none.
    pub fn overall(verdicts: impl IntoIterator<Item = Self>) -> Self {
        verdicts.into_iter().max().unwrap_or(Self::Skip)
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

    /// The severity of the incident that this verdict calls for, if it calls for one.
    pub fn severity(self) -> Option<Severity> {
        match self {
            Self::Warn => Some(Severity::Warn),
            Self::Fail => Some(Severity::Fail),
            Self::Skip | Self::Pass | Self::Error => None,
        }
    }
}

impl From<Severity> for Verdict {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Warn => Self::Warn,
            Severity::Fail => Self::Fail,
        }
    }
}

/// What one run of a diagnostic found on one device.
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
    /// The verdict is `Error` because lines of the kernel log were still waiting for the check.
    #[serde(skip)]
    pub is_catching_up: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    pub value: f64,
    pub unit: String,
}

impl TestResult {
    pub fn new(test: &str, device: Option<DeviceIndex>, verdict: Verdict, reason: String) -> Self {
        Self {
            test: test.into(),
            device,
            verdict,
            lasting: false,
            reason,
            action: None,
            measurements: Vec::new(),
            seconds: 0.0,
            is_catching_up: false,
        }
    }

    /// The result of a test that could not tell.
    pub fn error(test: &str, device: Option<DeviceIndex>, reason: String) -> Self {
        Self::new(test, device, Verdict::Error, reason)
    }

    pub fn by_test_and_device(&self, other: &Self) -> Ordering {
        (&self.test, self.device).cmp(&(&other.test, other.device))
    }
}
