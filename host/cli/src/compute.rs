//! Chooses the worker that computes on each device.

use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, Node};
use accelmon_drivers::simulator::{self, Simulator};
use accelmon_drivers::{ascend, opencl, vulkan};
use accelmon_protocols::compute::{ErrorKind, Provider, Result, Route};
use std::sync::Arc;
use std::time::Duration;

const READ_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Hardware {
    pub ascend: ascend::Settings,
}

impl Provider for Hardware {
    fn route(&self, device: &Device) -> Result<Route> {
        match device.identity().info.vendor.as_str() {
            "amd" | "nvidia" => Ok(Route { role: opencl::ROLE, options: Vec::new() }),
            ascend::VENDOR => {
                let options = self.ascend.toolkit.iter().map(|folder| folder.display().to_string()).collect();
                Ok(Route { role: ascend::COMPUTE_ROLE, options })
            }
            other => Err(ErrorKind::Unavailable.because(format!("there is no compute runtime for {other} devices"))),
        }
    }

    fn counters_route(&self, _: &Device) -> Result<Route> {
        Ok(Route { role: vulkan::ROLE, options: Vec::new() })
    }
}

pub struct Demo {
    pub simulator: Arc<Simulator>,
    pub node: Arc<Node>,
}

impl Provider for Demo {
    fn route(&self, device: &Device) -> Result<Route> {
        let options = self.simulator.faults(device.index).iter().map(ToString::to_string).collect();
        Ok(Route { role: simulator::compute::ROLE, options })
    }

    fn counters_route(&self, device: &Device) -> Result<Route> {
        Ok(Route { role: simulator::counters::ROLE, ..self.route(device)? })
    }

    fn make_way(&self, devices: &[DeviceIndex]) -> Box<dyn Send> {
        let pause = self.simulator.pause_work(devices);
        self.node.refresh(false, READ_TIMEOUT);
        Box::new(pause)
    }
}
