//! A compute worker with its device open, and with limits on the memory that it may take.

use super::DeviceAccess;
use super::worker::ClaimedWorker;
use accelmon_core::catalog;
use accelmon_core::store::Device;
use accelmon_protocols::compute::ErrorKind::Failed;
use accelmon_protocols::compute::{Capabilities, Opening, Reply, Request, Result, Route};

pub struct ComputeSession {
    pub worker: ClaimedWorker,
    pub capabilities: Capabilities,
}

impl ComputeSession {
    pub(crate) async fn open(access: &DeviceAccess, device: &Device, force: bool) -> Result<Self> {
        let Route { role, options } = access.compute.route(device)?;
        let host_memory = access.host_memory_share()?;
        let mut worker = ClaimedWorker::start(access, device.index, force, role).await?;
        let found: Result<Capabilities> = worker.request(Opening::of(&access.node, device, options)).await?;
        let is_integrated = found?.integrated;
        worker.guard().await?;
        // An APU's own memory is a small part of what it computes in, so it sets no limit.
        let device_memory = free_memory(device).filter(|_| !is_integrated).unwrap_or(u64::MAX);
        match worker.request::<_, Result<Reply>>(Request::Restrict { device_memory, host_memory }).await?? {
            Reply::Restricted(capabilities) => Ok(Self { worker, capabilities }),
            _ => Err(Failed.because("the worker did not take its limits")),
        }
    }
}

/// Runtimes tell how much memory there is, and only the driver how much of it is free.
fn free_memory(device: &Device) -> Option<u64> {
    let read = |field| device.latest(field).ok()?.value.number();
    let taken = read(catalog::MEMORY_USED)? + read(catalog::MEMORY_RESERVED).unwrap_or_default();
    Some((read(catalog::MEMORY_TOTAL)? - taken) as u64)
}
