//! Which worker serves each device.

use crate::ascend::AscendService;
use crate::compute::{ComputeService, Result};
use crate::counters::CountersService;
use accelmon_core::DeviceIndex;
use accelmon_core::store::Device;
use accelmon_worker::{Role, Service};
use serde::Serialize;

/// Gives a route for each plugin interface that works on a device.
pub trait Provider: Send + Sync {
    fn compute_route(&self, device: &Device) -> Result<Route<ComputeService>>;

    fn counters_route(&self, device: &Device) -> Result<Route<CountersService>>;

    /// Returns `None` for a device that is not an Ascend NPU.
    fn ascend_route(&self, device: &Device) -> Option<Route<AscendService>>;

    /// Comes before a run that will load these devices, and may block. The result is held until the run ends.
    ///
    /// Only made-up work can be asked to step aside.
    fn make_way(&self, _devices: &[DeviceIndex]) -> Box<dyn Send> {
        Box::new(())
    }
}

pub struct Route<S: Service> {
    pub role: Role<S>,
    /// They are passed on in the [`Opening`](crate::compute::Opening).
    pub options: Vec<u8>,
}

impl<S: Service> Route<S> {
    /// The worker reads `options` with [`Opening::options`](crate::compute::Opening::options).
    pub fn new(role: Role<S>, options: &impl Serialize) -> Self {
        Self { role, options: accelmon_worker::encode(options) }
    }
}
