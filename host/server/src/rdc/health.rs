//! RDC's health watches, answered from the open incidents.

use super::status::{Code, RdcResult};
use super::{Rdc, fit, proto};
use accelmon_core::health::{Severity, Verdict};

const PCIE: u32 = 0x1;
const XGMI: u32 = 0x2;
const MEMORY: u32 = 0x4;
const THERMAL: u32 = 0x10;
const POWER: u32 = 0x20;
const ALL_COMPONENTS: u32 = 0x3f;
/// The sizes of the library's arrays.
const MAX_INCIDENTS: usize = 64;
const MESSAGE_BYTES: usize = 4096;

impl Rdc {
    pub(super) fn watch_health(&self, request: &proto::HealthWatch) -> RdcResult<()> {
        self.occupied_group(request.group_id)?;
        if request.components == 0 || request.components & !ALL_COMPONENTS != 0 {
            return Err(Code::BadParameter);
        }
        self.health_watches.lock().insert(request.group_id, request.components);
        Ok(())
    }

    pub(super) fn watched_health(&self, group: u32) -> RdcResult<proto::WatchedHealth> {
        self.gpu_group(group)?;
        Ok(proto::WatchedHealth { status: 0, components: self.health_watches.lock().get(&group).copied().unwrap_or(0) })
    }

    pub(super) fn unwatch_health(&self, group: u32) -> RdcResult<()> {
        self.gpu_group(group)?;
        self.health_watches.lock().remove(&group);
        Ok(())
    }

    pub(super) fn health(&self, group: u32) -> RdcResult<proto::HealthReply> {
        let watched = self.health_watches.lock().get(&group).copied().ok_or(Code::NotFound)?;
        let rdc_devices = self.rdc_devices();
        let members = self.gpu_group(group)?.entity_ids;
        let summary = self.host.health.summary();
        let open = summary.incidents.iter().map(|incident| {
            (&incident.check, incident.device_id.clone(), incident.problem.severity, incident.problem.reason.clone())
        });
        // RDC has no result for "could not tell", and that must not read as a pass.
        let errors = summary.results().filter(|result| result.verdict == Verdict::Error);
        let unchecked = errors.map(|result| {
            let device = result.device.and_then(|index| self.host.node.device(index));
            let device_id = device.map(|device| device.identity().id.clone());
            (&result.test, device_id, Severity::Warn, format!("could not be checked: {}", result.reason))
        });
        let mut incidents = Vec::new();
        for (check, device_id, severity, reason) in open.chain(unchecked) {
            // A partition shares its card's health, and what concerns the node is told under the first member.
            let concerns = |&&member: &&u32| {
                let card = rdc_devices.card(member).map(|card| card.device.identity());
                device_id.as_ref().is_none_or(|id| card.is_ok_and(|card| card.id == *id))
            };
            let (component, code, has_own_watch) = classify(check, severity);
            if let Some(&gpu_index) =
                members.iter().find(concerns).filter(|_| !has_own_watch || watched & component != 0)
            {
                let msg = fit(&format!("{check}: {reason}"), MESSAGE_BYTES);
                let health = if severity == Severity::Fail { 2 } else { 1 };
                incidents.push(proto::HealthIncident {
                    gpu_index,
                    component,
                    health,
                    error: Some(proto::HealthDetail { msg, code }),
                });
            }
        }
        incidents.sort_by_key(|incident| std::cmp::Reverse(incident.health));
        incidents.truncate(MAX_INCIDENTS);
        let overall_health = incidents.first().map_or(0, |worst| worst.health);
        let incidents_count = incidents.len() as u32;
        Ok(proto::HealthReply {
            status: 0,
            response: Some(proto::Health { overall_health, incidents_count, incidents }),
        })
    }
}

/// RDC's component and error code, and whether it has a watch for this. What it has none for is always reported.
fn classify(check: &str, severity: Severity) -> (u32, u32, bool) {
    match (check, severity) {
        ("pcie", _) => (PCIE, 1000, true),
        ("fabric", Severity::Warn) => (XGMI, 1007, true),
        ("fabric", Severity::Fail) => (XGMI, 1008, true),
        ("ecc", Severity::Warn) => (MEMORY, 1002, true),
        ("ecc", Severity::Fail) => (MEMORY, 1001, true),
        ("thermal", _) => (THERMAL, 1005, true),
        ("power", _) => (POWER, 1006, true),
        ("presence" | "device-count", _) => (PCIE, 0, false),
        _ => (MEMORY, 0, false),
    }
}
