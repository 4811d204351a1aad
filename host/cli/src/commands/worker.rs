//! `accelmon worker ROLE`: what the daemon starts its children as.

use accelmon_drivers::simulator;
use accelmon_worker::Runnable;
use anyhow::Context;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Worker {
    role: String,
}

impl Worker {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let compiler: &dyn Runnable = &accelmon_runtime::COMPILER_ROLE;
        let of_vendors = crate::parts().vendors.iter().flat_map(|vendor| vendor.workers);
        let mut workers = of_vendors.chain(simulator::WORKERS).copied().chain([compiler]);
        let worker = workers.find(|worker| worker.has_name(&self.role));
        worker.with_context(|| format!("there is no worker named {:?}", self.role))?.run()?;
        Ok(ExitCode::SUCCESS)
    }
}
