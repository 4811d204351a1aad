//! `accelmon worker ROLE`: what the daemon starts its children as.

use accelmon_drivers::simulator;
use accelmon_worker::Runnable;
use accelmon_worker::command::KeeperRole;
use anyhow::Context;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Worker {
    role: String,
}

impl Worker {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let for_plugins: [&dyn Runnable; 2] = [&accelmon_runtime::COMPILER_ROLE, &KeeperRole];
        let of_vendors = crate::parts().vendors.iter().flat_map(|vendor| vendor.workers);
        let mut workers = of_vendors.chain(simulator::WORKERS).copied().chain(for_plugins);
        let worker = workers.find(|worker| worker.has_name(&self.role));
        worker.with_context(|| format!("there is no worker named {:?}", self.role))?.run()?;
        Ok(ExitCode::SUCCESS)
    }
}
