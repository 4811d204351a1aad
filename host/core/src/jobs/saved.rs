//! The saved forms of jobs. Released state files hold them, so a field here is never renamed or removed, and a new one
//! has a default.

use super::report::Quantity;
use crate::usage::{SavedGauge, SavedMeter};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

fn first_run() -> u32 {
    1
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedJob {
    pub id: String,
    #[serde(default = "first_run")]
    pub run: u32,
    pub owner: Option<u32>,
    pub running: bool,
    pub shown_as: Option<SavedOwner>,
    pub boot_id: Option<String>,
    pub ends_with: Option<u32>,
    pub period: Duration,
    pub started: f64,
    pub elapsed: Duration,
    pub as_of: f64,
    pub tallies: Vec<SavedTotals>,
    pub processes: Vec<SavedProcess>,
    pub more_processes: bool,
}

/// What a list shows of a finished job. It is saved apart, so that the start need not read whole reports.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedHeading {
    pub sequence: u64,
    pub id: String,
    #[serde(default = "first_run")]
    pub run: u32,
    pub owner: Option<u32>,
    pub started: f64,
    pub seconds: f64,
    pub device_indexes: Vec<u32>,
    pub is_trusted: bool,
    #[serde(default)]
    pub is_removed: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedOwner {
    pub job: Option<String>,
    pub user: Option<String>,
    pub partition: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedProcess {
    pub pid: u32,
    pub name: Option<String>,
    pub first_seen: f64,
    pub last_seen: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedTotals {
    pub id: String,
    pub index: u32,
    pub card: Option<String>,
    pub simulated: bool,
    pub observed: Duration,
    pub gauges: BTreeMap<Quantity, SavedGauge>,
    pub meter: SavedMeter,
    pub memory_total: Option<f64>,
    pub peak_memory: Option<u64>,
    pub ecc_corrected: Option<SavedRise>,
    pub ecc_uncorrected: Option<SavedRise>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedRise {
    pub last: f64,
    pub total: f64,
}
