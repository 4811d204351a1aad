//! `accelmon:plugin/health`.

use crate::bindings::health::Host;
use crate::sandbox::Guest;
use accelmon_core::DeviceIndex;

/// What a diagnostic has said through this interface.
#[derive(Default)]
pub struct Declared {
    pub every_seconds: Option<f64>,
    pub lasting: bool,
}

impl Host for Guest {
    fn schedule(&mut self, seconds: f64) {
        self.declared.every_seconds = Some(seconds);
    }

    fn mark_lasting(&mut self) {
        self.declared.lasting = true;
    }

    fn acknowledged(&mut self, device: Option<u32>) -> Option<f64> {
        let shared = &self.sandbox.shared;
        let identity = match device {
            Some(index) => Some(shared.node.device(DeviceIndex(index))?.identity()),
            None => None,
        };
        shared.health.incidents.acknowledged(&self.sandbox.name, identity.as_ref().map(|identity| identity.id.as_str()))
    }
}
