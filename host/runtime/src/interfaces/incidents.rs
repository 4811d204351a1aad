//! `accelmon:plugin/incidents`.

use super::types::DeviceIndexes;
use crate::bindings::incidents::{Host, Incident};
use crate::sandbox::Guest;

impl Host for Guest {
    fn current(&mut self) -> Vec<Incident> {
        let indexes = DeviceIndexes::new(&self.sandbox.shared.node);
        let open = self.sandbox.shared.health.incidents.open().into_iter().map(|incident| Incident {
            id: incident.id as f64,
            check: incident.check,
            device: indexes.of(&incident.device_id),
            severity: incident.trouble.severity.to_string(),
            lasting: incident.trouble.lasting,
            reason: incident.trouble.reason,
            action: incident.trouble.action,
            opened: incident.opened,
        });
        open.collect()
    }
}
