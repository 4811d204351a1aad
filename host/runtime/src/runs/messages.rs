//! What clients ask for, and what they are told.

use accelmon_core::DeviceIndex;
use accelmon_core::health::{TestResult, Verdict};
use serde::{Deserialize, Serialize};

pub const MAX_CONFIG_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunRequest {
    pub level: u8,
    /// Run whatever their level. Empty for all tests up to `level`.
    #[serde(default)]
    pub tests: Vec<String>,
    /// `None` for every physical device.
    #[serde(default)]
    pub devices: Option<Vec<DeviceIndex>>,
    /// Load devices even if somebody else may be using them.
    #[serde(default)]
    pub force: bool,
    /// For any test that asks for it, as `stress` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum RunEvent {
    Progress {
        test: String,
        device: Option<DeviceIndex>,
        fraction: f64,
        message: String,
    },
    Result(TestResult),
    /// Tells a finished run from one that was cut off.
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunHeading {
    pub id: u64,
    /// In Unix seconds.
    pub started: f64,
    pub seconds: f64,
    pub request: RunRequest,
    /// `false` if it was stopped. Its verdict is then no better than `error`.
    pub finished: bool,
    pub verdict: Verdict,
    /// Results beyond those that are kept.
    pub left_out: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedRun {
    #[serde(flatten)]
    pub heading: RunHeading,
    pub results: Vec<TestResult>,
}
