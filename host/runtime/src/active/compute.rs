//! A compute worker with its device open, and with limits on the memory that it may take.

use super::DeviceAccess;
use super::numbering::Numbering;
use super::worker::ClaimedWorker;
use accelmon_core::catalog;
use accelmon_core::store::Device;
use accelmon_protocols::Route;
use accelmon_protocols::compute::{Capabilities, ComputeRequest, ComputeService, Opening, Result};

pub struct ClaimedSession {
    pub worker: ClaimedWorker<ComputeService>,
    pub capabilities: Capabilities,
    pub buffers: Numbering,
    pub kernels: Numbering,
}

impl ClaimedSession {
    pub(crate) async fn open(access: &DeviceAccess, device: &Device, force: bool) -> Result<Self> {
        let Route { role, options } = access.compute.compute_route(device)?;
        let host_memory = access.host_memory_share()?;
        let opening = Opening::of(&access.node, device, options);
        let (worker, found) = ClaimedWorker::start(access, device.index, force, role, opening).await?;
        // An APU's own memory is a small part of what it computes in, so it sets no limit.
        let device_memory = free_memory(device).filter(|_| !found.integrated).unwrap_or(u64::MAX);
        let capabilities =
            worker.call(move |reply| ComputeRequest::Restrict { device_memory, host_memory, reply }).await?;
        Ok(Self { worker, capabilities, buffers: Numbering::new("buffer"), kernels: Numbering::new("kernel") })
    }
}

/// Runtimes tell how much memory there is, and only the driver how much of it is free.
fn free_memory(device: &Device) -> Option<u64> {
    let read = |field| device.latest(field).ok()?.value.number();
    let taken = read(catalog::MEMORY_USED)? + read(catalog::MEMORY_RESERVED).unwrap_or_default();
    Some((read(catalog::MEMORY_TOTAL)? - taken) as u64)
}
