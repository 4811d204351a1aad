//! The verdict on the node and on each device, which every interface shows.

use super::{CheckStatus, Incident, TestResult, Verdict};
use crate::device_ids::DeviceIndexes;
use crate::{DeviceIndex, Node};
use serde::{Deserialize, Serialize};

pub struct HealthSummary {
    /// The worst open incident; else `error` if a check could not tell, and `skip` if none applied.
    pub verdict: Verdict,
    /// The same for each device, by index. A partition has its card's.
    pub devices: Vec<Verdict>,
    pub incidents: Vec<Incident>,
    pub checks: Vec<CheckStatus>,
}

/// The names of the health checks, by how far their last round got.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub checked: Vec<String>,
    /// These do not apply to any device.
    pub skipped: Vec<String>,
    /// These could not tell, on at least one device.
    pub unchecked: Vec<String>,
}

impl HealthSummary {
    pub(super) fn new(node: &Node, checks: Vec<CheckStatus>, incidents: Vec<Incident>) -> Self {
        let indexes = DeviceIndexes::new(node);
        let of_results = checks.iter().flat_map(CheckStatus::results).map(|result| {
            // A warning or failure counts through its incident, which the operator may have acknowledged since.
            let verdict = if result.verdict.severity().is_some() { Verdict::Pass } else { result.verdict };
            (result.device, verdict)
        });
        let of_incidents =
            incidents.iter().map(|incident| (indexes.of(&incident.device_id), incident.problem.severity.into()));
        let verdicts: Vec<_> = of_results.chain(of_incidents).collect();
        // A check that has not run might have looked at any device, so no device counts as checked.
        let floor = if checks.iter().all(CheckStatus::has_run) { Verdict::Skip } else { Verdict::Error };
        Self {
            verdict: Verdict::overall(verdicts.iter().map(|&(_, verdict)| verdict)),
            devices: device_verdicts(node, &verdicts, floor),
            incidents,
            checks,
        }
    }

    pub fn results(&self) -> impl Iterator<Item = &TestResult> {
        self.checks.iter().flat_map(CheckStatus::results)
    }

    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::default();
        for check in &self.checks {
            let names = if check.results().any(|result| result.verdict == Verdict::Error) {
                &mut coverage.unchecked
            } else if check.results().all(|result| result.verdict == Verdict::Skip) {
                &mut coverage.skipped
            } else {
                &mut coverage.checked
            };
            names.push(check.name.clone());
        }
        coverage
    }
}

fn device_verdicts(node: &Node, verdicts: &[(Option<DeviceIndex>, Verdict)], floor: Verdict) -> Vec<Verdict> {
    let devices = node.devices();
    let mut by_index = vec![floor; devices.len()];
    for &(device, verdict) in verdicts {
        if let Some(gravest) = device.and_then(|index| by_index.get_mut(index.0 as usize)) {
            *gravest = verdict.max(*gravest);
        }
    }
    for (index, device) in devices.iter().enumerate() {
        if let Some(card) = device.identity().parent {
            by_index[index] = by_index[index].max(by_index[card.0 as usize]);
        }
    }
    by_index
}
