//! The rule for whether somebody else may be using a device.

use super::{Gate, Refusal};
use crate::owners::Pods;
use crate::reading::Process;
use crate::store::Device;
use crate::{Absence, DeviceIndex, DeviceState, catalog, own_workers};
use std::sync::Arc;
use std::time::Duration;

const READ_TIMEOUT: Duration = Duration::from_secs(2);
const READ_POLL: Duration = Duration::from_millis(2);
const MAX_NAMED: usize = 8;

impl Gate {
    /// The processes that hold a device, apart from our own workers.
    pub fn foreign_processes(&self, device: &Device) -> Result<Vec<Process>, Absence> {
        let data = device.lock();
        let now = self.node.clock().now();
        let seen = data.latest(catalog::PROCESSES, now)?.at;
        let listed = data.processes(now)?;
        Ok(listed.iter().filter(|process| own_workers::purpose_of(process.pid, seen).is_none()).cloned().collect())
    }

    /// Waits a little for a list of processes that was read after this call began.
    pub fn refresh_processes(&self, device: DeviceIndex) {
        let asked = self.node.clock().now();
        let relatives = self.relatives(device);
        self.node.refresh(true, Duration::ZERO);
        let is_old = |device: &Arc<Device>| match device.latest(catalog::PROCESSES) {
            Ok(sample) => sample.at < asked,
            Err(absence) => absence == Absence::Stale,
        };
        while relatives.iter().any(is_old) && self.node.clock().now() < asked + READ_TIMEOUT {
            std::thread::sleep(READ_POLL);
        }
    }

    /// Whether the driver has fallen behind with the device's readings.
    pub(super) fn is_late(&self, index: DeviceIndex) -> bool {
        self.node.device(index).is_some_and(|device| {
            let data = device.lock();
            data.state == DeviceState::Unresponsive || data.processes(self.node.clock().now()) == Err(Absence::Stale)
        })
    }

    pub(super) fn reachable(&self, index: DeviceIndex) -> Result<Arc<Device>, Refusal> {
        let device = self.node.device(index).ok_or(Refusal::Unavailable(format!("there is no device {index}")))?;
        let state = device.lock().state;
        if state.is_up() { Ok(device) } else { Err(Refusal::Unavailable(format!("the device is {state}"))) }
    }

    /// The whole chip that a device is, or is part of, with all of its partitions.
    pub(super) fn relatives(&self, index: DeviceIndex) -> Vec<Arc<Device>> {
        let whole = |device: &Device| device.identity().parent.unwrap_or(device.index);
        let ours = self.node.device(index).map(|device| whole(&device));
        // A partition that is gone after repartitioning stays listed, and has no users.
        let counts = |device: &Device| device.index == index || device.lock().state != DeviceState::Lost;
        self.node.devices().iter().filter(|device| Some(whole(device)) == ours && counts(device)).cloned().collect()
    }

    pub(super) fn check_idle(&self, index: DeviceIndex) -> Result<(), Refusal> {
        let pods = match self.node.pods() {
            Pods::NoKubelet => Default::default(),
            Pods::Known(pods) => pods,
            Pods::Unknown(why) => {
                return Err(Refusal::Busy(format!("there is no telling whether a pod has it ({why})")));
            }
        };
        for device in self.relatives(index) {
            let it = if device.index == index { "it".into() } else { format!("device {} of its chip", device.index) };
            if let Some(job) = self.jobs.running_on(device.index).first() {
                return Err(Refusal::Busy(format!("the job {job:?} is running on {it}")));
            }
            if let Some((_, pod)) = pods.iter().find(|(held, _)| *held == device.index) {
                return Err(Refusal::Busy(format!("{it} is given to the {pod}")));
            }
            let pids: Vec<_> = match self.foreign_processes(&device) {
                Ok(foreign) => foreign.iter().take(MAX_NAMED).map(|process| process.pid.to_string()).collect(),
                // The kernel suspends only a device that has no work.
                Err(Absence::Suspended) => Vec::new(),
                Err(why) => return Err(Refusal::Busy(format!("there is no telling who uses {it} ({why})"))),
            };
            if !pids.is_empty() {
                return Err(Refusal::Busy(format!("{it} is held by process {}", pids.join(", "))));
            }
        }
        Ok(())
    }
}
