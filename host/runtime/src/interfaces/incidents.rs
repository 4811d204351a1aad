//! `accelmon:plugin/incidents`.

use super::types::DeviceIndexes;
use crate::bindings::incidents::{Host, Incident, Statuses};
use crate::sandbox::Guest;
use accelmon_core::health;

impl Host for Guest {
    fn current(&mut self) -> Vec<Incident> {
        let indexes = DeviceIndexes::new(&self.sandbox.shared.node);
        self.sandbox.shared.health.incidents.open().into_iter().map(|incident| describe(incident, &indexes)).collect()
    }

    fn health(&mut self) -> Statuses {
        let summary = self.sandbox.shared.health_summary();
        Statuses {
            node: summary.verdict.status(),
            devices: summary.devices.iter().map(|device| device.status()).collect(),
        }
    }
}

pub fn describe(incident: health::Incident, indexes: &DeviceIndexes) -> Incident {
    let health::Trouble { severity, lasting, reason, action, .. } = incident.trouble;
    let id = incident.id as f64;
    let device = indexes.of(&incident.device_id);
    let severity = severity.to_string();
    Incident { id, check: incident.check, device, severity, lasting, reason, action, opened: incident.opened }
}
