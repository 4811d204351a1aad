//! What one worker has said of its physical devices.

use accelmon_core::driver::{Finding, FindingLevel};
use accelmon_core::feed::{Handle, Notice};
use accelmon_core::{DeviceState, PciAddress};
use std::collections::{BTreeMap, BTreeSet};

/// An address and a chip: the same in every worker, unlike a handle.
pub type Place = (Option<PciAddress>, Option<u32>);

#[derive(Default)]
pub struct Census {
    devices: BTreeMap<Handle, (Place, DeviceState)>,
    pub findings: Vec<Finding>,
    pub discovered: bool,
    /// Whether it ever announced a device.
    pub found_any: bool,
}

impl Census {
    pub fn hear(&mut self, notice: &Notice) {
        match notice {
            Notice::Opened(devices) => {
                self.found_any = true;
                for open in devices.iter().filter(|open| open.info.partition.is_none()) {
                    self.devices.insert(open.device, ((open.info.pci, open.info.chip), open.state));
                }
            }
            Notice::State { device, state, .. } => _ = self.devices.entry(*device).and_modify(|known| known.1 = *state),
            Notice::Closed(device) => _ = self.devices.remove(device),
            Notice::Findings(findings) => self.findings.clone_from(findings),
            Notice::Discovered => self.discovered = true,
            Notice::Interrupted { .. } | Notice::Refreshed(_) | Notice::MissedTicks(_) => {}
        }
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.devices.values().map(|&(place, _)| place)
    }

    pub fn up(&self) -> BTreeSet<Place> {
        self.devices.values().filter(|(_, state)| state.is_up()).map(|&(place, _)| place).collect()
    }

    pub fn problems(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.level == FindingLevel::Problem)
    }
}
