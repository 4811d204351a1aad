//! `accelmon:plugin/health`.

use super::events::describe;
use super::outcome;
use crate::bindings::health::{Binding, BusDevice, DeviceOutcome, Host, UnacknowledgedEvent};
use crate::fresh_readings::FreshReadings;
use crate::grants::RunPermissions;
use accelmon_core::device_ids::DeviceIndexes;
use accelmon_core::health::{self, Bus, Health, TestResult};
use accelmon_core::{DeviceIndex, Node};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// What a diagnostic has said through this interface while it started.
#[derive(Default)]
pub struct Declared {
    pub every_seconds: Option<f64>,
    pub checks_node_too: bool,
    pub watches_devices: bool,
    pub allows_either_scope: bool,
}

/// What a diagnostic has said through this interface in the run in progress.
#[derive(Default)]
pub struct RunNotes {
    pub lasting: bool,
    pub until_tested: bool,
    pub run_again: Option<Duration>,
    /// The newest event that it has been given.
    pub last_event: u64,
    /// The verdicts that it has given to single devices.
    pub device_results: BTreeMap<DeviceIndex, TestResult>,
}

/// There is no device with the index that the guest gave.
pub(super) struct UnknownDevice;

/// The id that events and incidents know a device by. The node as a whole, `None`, has no id.
pub(super) fn device_id(node: &Node, device: Option<u32>) -> Result<Option<String>, UnknownDevice> {
    let Some(index) = device else { return Ok(None) };
    let device = node.device(DeviceIndex(index)).ok_or(UnknownDevice)?;
    Ok(Some(device.identity().id.clone()))
}

pub struct HealthHost<'a> {
    pub node: &'a Arc<Node>,
    pub health: &'a Health,
    pub bus: Option<&'a Arc<dyn Bus>>,
    pub fresh_readings: &'a FreshReadings,
    pub check: &'a str,
    pub run: &'a RunPermissions,
    pub declared: &'a mut Declared,
    pub notes: &'a mut RunNotes,
}

impl Host for HealthHost<'_> {
    fn schedule(&mut self, seconds: f64) {
        self.declared.every_seconds = Some(seconds);
    }

    fn check_node_too(&mut self) {
        self.declared.checks_node_too = true;
    }

    fn watch_devices(&mut self) {
        self.declared.watches_devices = true;
    }

    fn allow_either_scope(&mut self) {
        self.declared.allows_either_scope = true;
    }

    fn judge_device(&mut self, device: u32, found: DeviceOutcome) -> Result<(), String> {
        if !self.run.is_about_node {
            return Err("only a run with node scope can give verdicts to single devices".into());
        }
        self.run.require_device(device)?;
        let device = DeviceIndex(device);
        let result = outcome::to_device_result(self.check, device, found);
        let gravity = |result: &TestResult| (result.verdict, result.lasting);
        if self.notes.device_results.get(&device).is_none_or(|earlier| gravity(&result) > gravity(earlier)) {
            self.notes.device_results.insert(device, result);
        }
        Ok(())
    }

    async fn refresh_readings(&mut self) -> Result<(), String> {
        let is_complete = self.fresh_readings.take(self.node).await;
        if is_complete { Ok(()) } else { Err("a device did not answer in time, so its readings are not fresh".into()) }
    }

    fn mark_lasting(&mut self) {
        self.notes.lasting = true;
    }

    fn mark_until_tested(&mut self) {
        self.notes.until_tested = true;
    }

    fn run_again(&mut self, seconds: f64) {
        self.notes.run_again = Duration::try_from_secs_f64(seconds.max(0.0)).ok();
    }

    fn acknowledged(&mut self, device: Option<u32>) -> Option<f64> {
        self.health.incidents.acknowledged(self.check, device_id(self.node, device).ok()?.as_deref())
    }

    fn unacknowledged_events(&mut self, device: Option<u32>) -> Vec<UnacknowledgedEvent> {
        let Ok(id) = device_id(self.node, device) else { return Vec::new() };
        let acknowledged = self.health.incidents.acknowledged_event(self.check, id.as_deref());
        let events = self.health.events.of_device(&id, acknowledged);
        self.notes.last_event = events.last().map_or(0, |event| event.id).max(self.notes.last_event);
        let indexes = DeviceIndexes::new(self.node);
        let now = self.node.clock().now();
        let described = events.iter().map(|event| UnacknowledgedEvent {
            event: describe(event, &indexes),
            action: event.what.action.clone(),
            age: now.since(event.at).as_secs_f64(),
        });
        described.collect()
    }

    fn down_for(&mut self, device: u32) -> Option<f64> {
        let since = self.node.device(DeviceIndex(device))?.lock().down_since?;
        Some(self.node.clock().now().since(since).as_secs_f64())
    }

    async fn bus(&mut self) -> Result<Vec<BusDevice>, String> {
        let Some(bus) = self.bus.cloned() else { return Ok(Vec::new()) };
        let surveyed = tokio::task::spawn_blocking(move || bus.survey()).await.map_err(|error| error.to_string())?;
        let devices = surveyed.map_err(|error| format!("{error:#}"))?.into_iter().map(|found| BusDevice {
            pci_address: found.address.to_string(),
            device: found.device.map(|index| index.0),
            binding: match found.binding {
                health::Binding::Listed => Binding::Listed,
                health::Binding::Reserved => Binding::Reserved,
                health::Binding::Unserved => Binding::Unserved,
                health::Binding::Starting => Binding::Starting,
                health::Binding::Unknown => Binding::Unknown,
            },
            detail: found.detail,
        });
        Ok(devices.collect())
    }

    fn unreached(&mut self) -> Vec<String> {
        let findings = self.node.drivers().into_iter().flat_map(|driver| driver.findings);
        findings.filter(|finding| finding.missing_device).map(|finding| finding.message).collect()
    }
}
