//! Decides which devices a classified line is about, and makes an event for each, or one for the node.

use crate::table::Finding;
use crate::verdict::advice;
use accelmon_sdk::events::FaultClass;
use accelmon_sdk::health::{self, Binding, BusDevice};
use accelmon_sdk::kernel_log::{Line, NewEvent};
use accelmon_sdk::{Device, smi};

/// It asks the host for the devices and the bus at most once, since a flood has many lines.
#[derive(Default)]
pub struct Attribution {
    devices: Option<Vec<Device>>,
    bus: Option<Vec<BusDevice>>,
}

impl Attribution {
    pub fn events(&mut self, line: &Line, finding: &Finding) -> Vec<NewEvent> {
        let subjects = self.subjects(line, finding);
        let event = |device: Option<u32>| {
            let mut fault = finding.class;
            if fault == FaultClass::Hardware && !finding.standing && self.may_be_dealt_with(line, device) {
                fault = FaultClass::Suspect;
            }
            // The address is all that tells the operator which card or switch a fault of the node is about.
            let address = line.pci_address.as_ref().filter(|_| device.is_none());
            let message =
                address.map_or(finding.message.clone(), |address| format!("{} (at {address})", finding.message));
            let action = finding.action.filter(|_| fault == finding.class).map(|action| advice(action).into());
            NewEvent {
                device,
                code: finding.code,
                action,
                once: finding.once,
                ..line.event(&finding.kind, fault, &message)
            }
        };
        subjects.into_iter().map(event).collect()
    }

    /// `None` stands for the node.
    fn subjects(&mut self, line: &Line, finding: &Finding) -> Vec<Option<u32>> {
        if !line.devices.is_empty() {
            return line.devices.iter().copied().map(Some).collect();
        }
        if finding.only_accelerators && !line.has_unlisted {
            return Vec::new();
        }
        let vendor = finding.vendor.as_ref().filter(|_| line.pci_address.is_none());
        vec![vendor.and_then(|vendor| self.only_device_of(vendor))]
    }

    fn only_device_of(&mut self, vendor: &str) -> Option<u32> {
        let devices = self.devices.get_or_insert_with(smi::devices);
        let mut own = devices.iter().filter(|device| device.vendor == vendor && device.parent.is_none());
        let only = own.next()?.index;
        if own.next().is_some() {
            return None;
        }
        // If some card has no driver, the line may be about that card and not the listed one.
        self.bus().iter().all(|card| !matches!(card.binding, Binding::Unserved | Binding::Starting)).then_some(only)
    }

    fn bus(&mut self) -> &[BusDevice] {
        self.bus.get_or_insert_with(|| health::bus().unwrap_or_default())
    }

    /// Whether a fault may have been repaired: it is from before accelmon was installed, and its device has come back.
    fn may_be_dealt_with(&mut self, line: &Line, device: Option<u32>) -> bool {
        if !line.before_installation {
            return false;
        }
        match (device, &line.pci_address) {
            (Some(device), _) => health::down_for(device).is_none(),
            (None, Some(address)) => {
                self.bus().iter().any(|card| card.pci_address == *address && card.binding == Binding::Reserved)
            }
            (None, None) => true,
        }
    }
}
