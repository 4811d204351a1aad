//! Chooses the worker that computes on each device.

use accelmon_core::compute::{ErrorKind, Provider, Result, Route};
use accelmon_core::store::Device;

pub struct Routes;

impl Provider for Routes {
    fn route(&self, device: &Device) -> Result<Route> {
        Err(ErrorKind::Unavailable.because(format!("there is no compute runtime for {} devices", device.driver)))
    }
}
