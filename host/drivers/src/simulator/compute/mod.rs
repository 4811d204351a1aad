//! Computing on a simulated device: PoCL where it is installed and plain memory elsewhere, with faults planted on top.

mod heap;
mod planted;

use super::SimulatedFault;
use crate::opencl::{OpenCl, find_pocl};
use accelmon_protocols::compute::{self, ComputeService, Memory, Opening, Result};
use accelmon_worker::Role;

/// The route's options are the device's faults.
pub const ROLE: Role<ComputeService> = Role::new("simulation", |opening| compute::start(|| open(&opening)));

fn open(opening: &Opening) -> Result<Box<dyn Memory>> {
    let faults: Vec<SimulatedFault> = opening.options()?;
    let backend: Box<dyn Memory> = match find_pocl() {
        Some(cpu) => Box::new(OpenCl::open(cpu)?),
        None => Box::new(heap::Heap::default()),
    };
    Ok(Box::new(planted::Planted::new(backend, faults)?))
}
