//! Gives the node the drivers that the config asks for, and sends each device to its vendor's controls and workers.

use crate::config::{ConfiguredVendors, Settings};
use accelmon_core::controls::{Controls, Knob};
use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, Node};
use accelmon_drivers::simulator::{self, Simulator};
use accelmon_drivers::vendor::ConfiguredVendor;
use accelmon_protocols::ascend::AscendService;
use accelmon_protocols::compute::ErrorKind::Unavailable;
use accelmon_protocols::compute::{ComputeService, Result};
use accelmon_protocols::counters::CountersService;
use accelmon_protocols::{Provider, Route};
use anyhow::Context;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const DEMO_READ_TIMEOUT: Duration = Duration::from_secs(1);

/// The ways to act on the devices of the attached drivers.
pub struct Attached {
    pub controls: Arc<dyn Controls>,
    pub compute: Arc<dyn Provider>,
    /// It is set in the demo.
    pub simulator: Option<Arc<Simulator>>,
}

pub fn attach_all(node: &Arc<Node>, settings: &Settings) -> Attached {
    let config = &settings.config;
    if settings.demo {
        return attach_simulator(node, config.demo.devices.0);
    }
    let is_wanted =
        |name: &str| config.drivers.as_ref().is_none_or(|wanted| wanted.iter().any(|driver| driver.0 == name));
    let mut controls = BTreeMap::new();
    for (&name, vendor) in config.vendors.iter() {
        vendor.attach(node, &settings.root, &is_wanted);
        if let Some(own) = vendor.controls(&settings.root) {
            controls.insert(name, own);
        }
    }
    Attached {
        controls: Arc::new(ControlsByVendor(controls)),
        compute: Arc::new(RoutesByVendor(config.vendors.clone())),
        simulator: None,
    }
}

fn attach_simulator(node: &Arc<Node>, devices: usize) -> Attached {
    let simulator = Arc::new(Simulator::new(devices, node.clock()));
    let driver = simulator.clone();
    node.attach("simulator", move || driver.clone());
    let compute = Arc::new(DemoRoutes { simulator: simulator.clone(), node: node.clone() });
    Attached { controls: simulator.clone(), compute, simulator: Some(simulator) }
}

struct ControlsByVendor(BTreeMap<&'static str, Arc<dyn Controls>>);

impl ControlsByVendor {
    fn of(&self, device: &Device) -> anyhow::Result<&Arc<dyn Controls>> {
        let identity = device.identity();
        let vendor = identity.info.vendor.as_str();
        self.0.get(vendor).with_context(|| format!("accelmon cannot change or reset {vendor} devices"))
    }
}

impl Controls for ControlsByVendor {
    fn reset_reaches(&self, node: &Node, device: &Device) -> anyhow::Result<Vec<DeviceIndex>> {
        self.of(device)?.reset_reaches(node, device)
    }

    fn reset(&self, device: &Device) -> anyhow::Result<()> {
        self.of(device)?.reset(device)
    }

    fn setting(&self, device: &Device, knob: Knob) -> anyhow::Result<String> {
        self.of(device)?.setting(device, knob)
    }

    fn prerequisite(&self, device: &Device, knob: Knob) -> Option<(Knob, &'static str)> {
        self.of(device).ok()?.prerequisite(device, knob)
    }

    fn set(&self, device: &Device, knob: Knob, value: &str) -> anyhow::Result<()> {
        self.of(device)?.set(device, knob, value)
    }
}

struct RoutesByVendor(ConfiguredVendors);

impl RoutesByVendor {
    /// `what` names the route in the error for a vendor that has none.
    fn route<T>(&self, device: &Device, what: &str, route: fn(&dyn ConfiguredVendor) -> Option<T>) -> Result<T> {
        let identity = device.identity();
        let name = identity.info.vendor.as_str();
        let found = self.0.get(name).and_then(|vendor| route(&**vendor));
        found.ok_or_else(|| Unavailable.because(format!("there is no {what} for {name} devices")))
    }
}

impl Provider for RoutesByVendor {
    fn compute_route(&self, device: &Device) -> Result<Route<ComputeService>> {
        self.route(device, "compute runtime", |vendor| vendor.compute_route())
    }

    fn counters_route(&self, device: &Device) -> Result<Route<CountersService>> {
        self.route(device, "provider of counters", |vendor| vendor.counters_route())
    }

    fn ascend_route(&self, device: &Device) -> Option<Route<AscendService>> {
        self.0.get(device.identity().info.vendor.as_str())?.ascend_route()
    }
}

struct DemoRoutes {
    simulator: Arc<Simulator>,
    node: Arc<Node>,
}

impl Provider for DemoRoutes {
    fn compute_route(&self, device: &Device) -> Result<Route<ComputeService>> {
        Ok(Route::new(simulator::compute::ROLE, &self.simulator.faults(device.index)))
    }

    fn counters_route(&self, device: &Device) -> Result<Route<CountersService>> {
        Ok(Route::new(simulator::counters::ROLE, &self.simulator.faults(device.index)))
    }

    fn ascend_route(&self, _: &Device) -> Option<Route<AscendService>> {
        None
    }

    fn make_way(&self, devices: &[DeviceIndex]) -> Box<dyn Send> {
        let pause = self.simulator.pause_work(devices);
        self.node.refresh(false, DEMO_READ_TIMEOUT);
        Box::new(pause)
    }
}
