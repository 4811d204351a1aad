//! `accelmon worker ROLE`: what the daemon starts its children as.

use accelmon_drivers::{ascend, nvml, opencl, rocm_smi, rocprofiler, simulator, vulkan};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Worker {
    role: String,
}

impl Worker {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.role.as_str() {
            accelmon_runtime::COMPILER_ROLE => accelmon_runtime::run_compiler()?,
            nvml::ROLE => nvml::run_worker()?,
            opencl::ROLE => opencl::run_worker()?,
            simulator::compute::ROLE => simulator::compute::run_worker()?,
            simulator::counters::ROLE => simulator::counters::run_worker()?,
            rocprofiler::ROLE => rocprofiler::run_worker()?,
            vulkan::ROLE => vulkan::run_worker()?,
            ascend::ROLE => ascend::run_worker()?,
            ascend::COMPUTE_ROLE => ascend::run_compute_worker()?,
            role if ascend::dcmi::has_role(role) => ascend::dcmi::run_worker()?,
            role if rocm_smi::has_role(role) => rocm_smi::run_worker()?,
            other => anyhow::bail!("there is no worker named {other:?}"),
        }
        Ok(ExitCode::SUCCESS)
    }
}
