//! The parts of the core that plugins draw on.

use crate::active::DeviceAccess;
use accelmon_core::Node;
use accelmon_core::health::{Bus, Health};
use accelmon_core::jobs::Jobs;
use accelmon_core::state::SavedState;
use std::sync::Arc;

#[derive(Clone)]
pub struct Services {
    pub node: Arc<Node>,
    pub saved: Arc<SavedState>,
    pub health: Arc<Health>,
    /// `None` with simulated devices.
    pub bus: Option<Arc<dyn Bus>>,
    pub jobs: Arc<Jobs>,
    pub access: Arc<DeviceAccess>,
}

impl Services {
    /// Lets go of the events, incidents and job reports that were held only for sinks that have now had them.
    pub(crate) fn release_delivered(&self) {
        self.health.release_delivered();
        self.jobs.release_delivered();
    }
}
