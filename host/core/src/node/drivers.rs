//! The node's drivers: starts and stops their samplers, and asks them for fresh readings.

use super::link::NodeLink;
use super::{Node, Sampling, identity};
use crate::driver::{Driver, Finding};
use crate::sampler::{Refresh, SampledDevice, Sampler};
use crate::{DeviceIndex, FieldId};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverStatus {
    pub name: String,
    pub findings: Vec<Finding>,
}

#[derive(Default)]
pub(super) struct Drivers {
    pub attached: Vec<AttachedDriver>,
    pub bindings: HashMap<DeviceIndex, DeviceBinding>,
    /// The devices that have been opened before the start. They wait, so that indexes can be given out in PCI order.
    pub unnumbered: Vec<Arc<SampledDevice>>,
    pub has_started: bool,
    pub is_released: bool,
}

type MakeDriver = dyn Fn() -> Arc<dyn Driver> + Send + Sync;

pub(super) struct AttachedDriver {
    pub name: &'static str,
    /// It is `None` once the node has stopped.
    make: Option<Arc<MakeDriver>>,
    /// It is `None` during a release, and once the node has stopped.
    pub running: Option<RunningSampler>,
    pub findings: Vec<Finding>,
    pub thread_problem: Option<Finding>,
    pub has_finished_discovery: bool,
}

pub(super) struct RunningSampler {
    pub sampler: Sampler,
    pub link: Arc<NodeLink>,
}

/// Ties one of the node's devices to the open device that gives its readings.
pub(super) struct DeviceBinding {
    pub sampled: Arc<SampledDevice>,
    /// The periods that the sampler was last given.
    pub plan: Vec<(FieldId, Duration)>,
}

impl Drivers {
    pub fn send_plan(&mut self, device: DeviceIndex, periods: Vec<(FieldId, Duration)>) {
        let Some(binding) = self.bindings.get_mut(&device).filter(|binding| binding.plan != periods) else { return };
        binding.plan.clone_from(&periods);
        if let Some(running) = &self.attached[binding.sampled.link.driver].running {
            running.sampler.plan(binding.sampled.clone(), periods);
        }
    }
}

impl AttachedDriver {
    pub fn set_thread_problem(&mut self, error: Option<&io::Error>) {
        self.thread_problem = error.map(|error| {
            let message = format!("cannot start a thread for the {} driver: {error}", self.name);
            Finding::problem(message, "raise the limit on threads or memory, and restart accelmon if this lasts")
        });
        if let Some(problem) = &self.thread_problem {
            tracing::error!("{}", problem.message);
        }
    }

    fn status(&self) -> DriverStatus {
        let mut findings = self.findings.clone();
        findings.extend(self.thread_problem.clone());
        if findings.is_empty() && !self.has_finished_discovery {
            findings
                .push(Finding::problem("the driver has not finished starting", "look for errors in the kernel log"));
        }
        DriverStatus { name: self.name.into(), findings }
    }
}

impl Node {
    /// Adds a driver, before [`Node::start`]. `make` is called again after each release, so nothing stays open over one.
    pub fn attach(self: &Arc<Self>, name: &'static str, make: impl Fn() -> Arc<dyn Driver> + Send + Sync + 'static) {
        let mut sampling = self.sampling.lock();
        let position = sampling.drivers.attached.len();
        sampling.drivers.attached.push(AttachedDriver {
            name,
            make: Some(Arc::new(make)),
            running: None,
            findings: Vec::new(),
            thread_problem: None,
            has_finished_discovery: false,
        });
        drop(sampling);
        self.start_sampler(position);
    }

    pub(super) fn start_sampler(self: &Arc<Self>, position: usize) {
        let make = self.sampling.lock().drivers.attached[position].make.clone();
        let Some(make) = make else { return };
        let driver = make();

        // The lock is held while the sampler starts, so that its first report finds it in place.
        let mut sampling = self.sampling.lock();
        let attached = &mut sampling.drivers.attached[position];
        if attached.make.is_none() {
            return;
        }
        let link = NodeLink::new(self, position);
        match Sampler::start(driver, link.clone()) {
            Ok(sampler) => {
                attached.running = Some(RunningSampler { sampler, link });
                attached.set_thread_problem(None);
            }
            Err(error) => {
                attached.set_thread_problem(Some(&error));
                attached.has_finished_discovery = true;
            }
        }
    }

    /// Waits for the drivers to find their devices, numbers those, and starts sampling. Late ones are added after.
    pub fn start(&self, timeout: Duration) {
        let mut sampling = self.sampling.lock();
        let is_searching =
            |sampling: &mut Sampling| sampling.drivers.attached.iter().any(|driver| !driver.has_finished_discovery);
        self.discovery_finished.wait_while_for(&mut sampling, is_searching, timeout);
        sampling.drivers.has_started = true;
        let mut found = std::mem::take(&mut sampling.drivers.unnumbered);
        found.sort_by_key(|device| identity::start_order(&device.info));
        for device in &found {
            self.bind(&mut sampling, device);
        }
    }

    /// Stops every sampler and worker.
    pub fn stop(&self) {
        let mut sampling = self.sampling.lock();
        for driver in &mut sampling.drivers.attached {
            driver.make = None;
            driver.running = None;
        }
    }

    pub fn drivers(&self) -> Vec<DriverStatus> {
        let sampling = self.sampling.lock();
        sampling.drivers.attached.iter().map(AttachedDriver::status).collect()
    }

    /// Reads every hardware field now, those of slow sources too if asked. Returns whether that ended in time.
    pub fn refresh(&self, slow: bool, timeout: Duration) -> bool {
        let (pending, finished) = mpsc::channel();
        let refresh = Refresh { _pending: pending };
        let sampling = self.sampling.lock();
        for running in sampling.drivers.attached.iter().filter_map(|driver| driver.running.as_ref()) {
            running.sampler.refresh(refresh.clone(), slow);
        }
        drop(sampling);
        drop(refresh);
        finished.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Disconnected)
    }
}
