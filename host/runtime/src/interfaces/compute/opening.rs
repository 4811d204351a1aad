//! Opens a session: claims the device, has a worker find it, and settles how much memory it may take.

use super::Session;
use crate::plugins::Shared;
use crate::sandbox::Guest;
use crate::settings::Grant;
use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, catalog, host_memory};
use accelmon_protocols::compute::ErrorKind::{Denied, Failed, Unavailable};
use accelmon_protocols::compute::{Capabilities, Opening, Reply, Request, Result, Route};

/// Pinned memory cannot be swapped or reclaimed, so tests leave most of what is available alone.
const DEFAULT_PART_OF_AVAILABLE: u64 = 4;
const MAX_DEFAULT_HOST_MEMORY: u64 = 64 << 30;

pub async fn open(guest: &mut Guest, index: u32) -> Result<Session> {
    guest.require(Grant::Compute).map_err(|why| Denied.because(why))?;
    let shared = guest.sandbox.shared.clone();
    let device = shared.node.device(DeviceIndex(index));
    let device = device.ok_or_else(|| Unavailable.because(format!("there is no device {index}")))?;
    let Route { role, options } = shared.access.compute.route(&device)?;
    let host_memory = host_memory_share(&shared)?;
    let mut worker = guest.claim(Grant::Compute, index, role).await?;

    let found: Result<Capabilities> = worker.request(Opening::of(&shared.node, &device, options)).await?;
    // An APU's own memory is a small part of what it computes in.
    let is_integrated = found?.integrated;
    worker.guard().await?;
    let device_memory = free_memory(&device).filter(|_| !is_integrated).unwrap_or(u64::MAX);
    match worker.request::<_, Result<Reply>>(Request::Restrict { device_memory, host_memory }).await?? {
        Reply::Restricted(capabilities) => Ok(Session { worker, capabilities }),
        _ => Err(Failed.because("the worker did not take its limits")),
    }
}

/// A device has one session at a time, so equal shares keep the node under its cap, across processes too.
pub fn host_memory_share(shared: &Shared) -> Result<u64> {
    let default = || Some((host_memory::available()? / DEFAULT_PART_OF_AVAILABLE).min(MAX_DEFAULT_HOST_MEMORY));
    let cap = shared.access.settings.host_memory.map(|size| size.0).or_else(default);
    let cap =
        cap.ok_or_else(|| Unavailable.because("cannot read /proc/meminfo; set host_memory under [diagnostics]"))?;
    Ok(cap / shared.node.devices().len() as u64)
}

/// Runtimes tell how much memory there is, and only the driver how much of it is free.
fn free_memory(device: &Device) -> Option<u64> {
    let read = |field| device.latest(field).ok()?.value.number();
    let taken = read(catalog::MEMORY_USED)? + read(catalog::MEMORY_RESERVED).unwrap_or_default();
    Some((read(catalog::MEMORY_TOTAL)? - taken) as u64)
}
