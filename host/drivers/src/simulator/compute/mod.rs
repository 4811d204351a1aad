//! Computing on a simulated device: PoCL where it is installed and plain memory elsewhere, with faults planted on top.

mod heap;
mod planted;

use super::Fault;
use crate::opencl::{OpenCl, find_pocl};
use accelmon_protocols::compute::Memory;

pub const ROLE: &str = "simulation";

/// The options are the names of the device's faults.
pub fn run_worker() -> anyhow::Result<()> {
    accelmon_worker::compute::serve(|opening| {
        let faults: Vec<Fault> = opening.options.iter().filter_map(|name| name.parse().ok()).collect();
        let backend: Box<dyn Memory> = match find_pocl() {
            Some(cpu) => Box::new(OpenCl::open(cpu)?),
            None => Box::new(heap::Heap::default()),
        };
        Ok(Box::new(planted::Planted::new(backend, faults)?))
    })
}
