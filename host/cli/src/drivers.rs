//! Gives the node the drivers that the config asks for.

use crate::config::{AmdDriver, DriverName, Settings};
use accelmon_core::Node;
use accelmon_core::controls::Controls;
use accelmon_core::driver::Driver;
use accelmon_core::sampler::Sampler;
use accelmon_drivers::ascend::dcmi::DcmiDriver;
use accelmon_drivers::rocm_smi::RocmSmi;
use accelmon_drivers::rocprofiler::Profiled;
use accelmon_drivers::simulator::Simulator;
use accelmon_drivers::{amdgpu, nvml};
use std::sync::Arc;

/// Each start makes a new driver, so that a release leaves nothing open.
fn attach(node: &Arc<Node>, name: &'static str, driver: impl Fn() -> Arc<dyn Driver> + Send + Sync + 'static) {
    node.attach(name, move |report| Box::new(Sampler::start(driver(), report)));
}

pub fn attach_all(node: &Arc<Node>, settings: &Settings) -> (Arc<dyn Controls>, Option<Arc<Simulator>>) {
    let config = &settings.config;
    let root = settings.root.clone();
    if settings.demo {
        let simulator = Arc::new(Simulator::new(config.demo.devices.0));
        let driver = simulator.clone();
        attach(node, "simulator", move || driver.clone());
        return (simulator.clone(), Some(simulator));
    }
    let wanted = |driver| config.drivers.as_ref().is_none_or(|drivers| drivers.contains(&driver));
    let profiler = config.rocprofiler.clone();
    let library_reads = config.amd_driver == AmdDriver::RocmSmi || !wanted(DriverName::Amdgpu);
    if wanted(DriverName::RocmSmi) || wanted(DriverName::Amdgpu) && library_reads {
        let name = if library_reads { "rocm-smi" } else { "amdgpu" };
        let library = config.rocm_smi.clone();
        attach(node, name, move || {
            Profiled::over(Arc::new(RocmSmi::new(&root, library.clone(), library_reads)), &root, &profiler)
        });
    } else if wanted(DriverName::Amdgpu) {
        attach(node, "amdgpu", move || Profiled::over(Arc::new(amdgpu::Amdgpu::new(&root)), &root, &profiler));
    }
    if wanted(DriverName::Ascend) {
        let library = config.ascend.dcmi.clone();
        attach(node, "ascend", move || Arc::new(DcmiDriver::new(library.clone())));
    }
    if wanted(DriverName::Nvml) {
        let library = config.nvml.library.clone();
        node.attach("nvml", move |report| nvml::connect(library.clone(), report));
    }
    (Arc::new(amdgpu::AmdControls::new(&settings.root)), None)
}
