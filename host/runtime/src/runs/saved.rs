//! The saved forms of runs of diagnostics. Released state files hold them, so a field here is never renamed or removed,
//! and a new one has a default.

use super::messages::{RunHeading, RunRequest};
use accelmon_core::DeviceIndex;
use accelmon_core::health::{Measurement, TestResult, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedRunHeading {
    id: u64,
    started: f64,
    seconds: f64,
    request: SavedRequest,
    finished: bool,
    verdict: Verdict,
    left_out: usize,
}

#[derive(Serialize, Deserialize)]
struct SavedRequest {
    level: u8,
    tests: Vec<String>,
    devices: Option<Vec<DeviceIndex>>,
    force: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedResult {
    test: String,
    device: Option<DeviceIndex>,
    verdict: Verdict,
    lasting: bool,
    reason: String,
    action: Option<String>,
    measurements: Vec<SavedMeasurement>,
    seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct SavedMeasurement {
    name: String,
    value: f64,
    unit: String,
}

impl From<RunHeading> for SavedRunHeading {
    fn from(RunHeading { id, started, seconds, request, finished, verdict, left_out }: RunHeading) -> Self {
        let RunRequest { level, tests, devices, force, config: _ } = request;
        let request = SavedRequest { level, tests, devices, force };
        Self { id, started, seconds, request, finished, verdict, left_out }
    }
}

impl From<SavedRunHeading> for RunHeading {
    fn from(SavedRunHeading { id, started, seconds, request, finished, verdict, left_out }: SavedRunHeading) -> Self {
        let SavedRequest { level, tests, devices, force } = request;
        let request = RunRequest { level, tests, devices, force, config: None };
        Self { id, started, seconds, request, finished, verdict, left_out }
    }
}

impl From<TestResult> for SavedResult {
    fn from(
        TestResult { test, device, verdict, lasting, reason, action, measurements, seconds, .. }: TestResult,
    ) -> Self {
        let save = |Measurement { name, value, unit }| SavedMeasurement { name, value, unit };
        let measurements = measurements.into_iter().map(save).collect();
        Self { test, device, verdict, lasting, reason, action, measurements, seconds }
    }
}

impl From<SavedResult> for TestResult {
    fn from(
        SavedResult { test, device, verdict, lasting, reason, action, measurements, seconds }: SavedResult,
    ) -> Self {
        let restore = |SavedMeasurement { name, value, unit }| Measurement { name, value, unit };
        let measurements = measurements.into_iter().map(restore).collect();
        Self { test, device, verdict, lasting, reason, action, measurements, seconds, is_catching_up: false }
    }
}
