//! `accelmon:plugin/incidents`.

use crate::bindings::incidents::{CheckMeasurement, Host, Incident, Statuses};
use accelmon_core::Node;
use accelmon_core::device_ids::DeviceIndexes;
use accelmon_core::health::{self, Health};

pub struct IncidentsHost<'a> {
    pub node: &'a Node,
    pub health: &'a Health,
}

impl Host for IncidentsHost<'_> {
    fn current(&mut self) -> Vec<Incident> {
        let indexes = DeviceIndexes::new(self.node);
        self.health.incidents.open().into_iter().map(|incident| describe(incident, &indexes)).collect()
    }

    fn measurements(&mut self) -> Vec<CheckMeasurement> {
        Vec::new()
    }

    fn health(&mut self) -> Statuses {
        let summary = self.health.summary();
        Statuses {
            node: summary.verdict.status(),
            devices: summary.devices.iter().map(|device| device.status()).collect(),
        }
    }
}

pub fn describe(incident: health::Incident, indexes: &DeviceIndexes) -> Incident {
    let health::Problem { severity, lasting, reason, action, .. } = incident.problem;
    let id = incident.id as f64;
    let device = indexes.of(&incident.device_id).map(|index| index.0);
    let severity = severity.to_string();
    Incident { id, check: incident.check, device, severity, lasting, reason, action, opened: incident.opened }
}
