//! `accelmon:plugin/incidents`.

use crate::bindings::incidents::{CheckMeasurement, Host, Incident, Statuses};
use crate::status::PluginListing;
use accelmon_core::Node;
use accelmon_core::device_ids::DeviceIndexes;
use accelmon_core::health::{self, CheckStatus, Health, Measurement};
use std::collections::HashSet;
use std::sync::Arc;
use tokio::sync::watch;

/// In all, so that no crowd of checks can fill the memory of the sink that serves `/metrics`.
const MAX_MEASUREMENTS: usize = 16_384;

pub struct IncidentsHost<'a> {
    pub node: &'a Node,
    pub health: &'a Health,
    pub listing: &'a watch::Receiver<Arc<PluginListing>>,
}

impl Host for IncidentsHost<'_> {
    fn current(&mut self) -> Vec<Incident> {
        let indexes = DeviceIndexes::new(self.node);
        self.health.incidents.open().into_iter().map(|incident| describe(incident, &indexes)).collect()
    }

    fn measurements(&mut self) -> Vec<CheckMeasurement> {
        let listing = self.listing.borrow().clone();
        let exporters = listing.plugins.iter().filter(|plugin| plugin.profile.exports_measurements);
        let exporters: HashSet<_> = exporters.map(|plugin| plugin.name.as_str()).collect();
        let checks = self.health.checks();
        let exported = checks.iter().filter(|check| exporters.contains(check.name.as_str()));
        let mut measurements = Vec::new();
        for result in exported.flat_map(CheckStatus::results) {
            // Prometheus refuses a second series with the same labels.
            let mut seen = HashSet::new();
            for Measurement { name, value, unit } in &result.measurements {
                if measurements.len() < MAX_MEASUREMENTS && seen.insert((name, unit)) {
                    measurements.push(CheckMeasurement {
                        check: result.test.clone(),
                        device: result.device.map(|index| index.0),
                        name: name.clone(),
                        value: *value,
                        unit: unit.clone(),
                    });
                }
            }
        }
        measurements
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
