//! Takes the kernel's profiler lock. rocprofiler-sdk only warns if it cannot, and goes on to give wrong counts.
#![allow(unsafe_code)]

use super::{GpuId, RoundError};
use rustix::thread::{CapabilitySet, capabilities};
use std::fs::File;
use std::io::{Error, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;

/// `AMDKFD_IOC_PROFILER`: its number in AMD's own driver, and in Linux's.
const REQUESTS: [u32; 2] = [0xc028_4b86, 0xc028_4b28];
const LOCK_COUNTERS: u32 = 0;
const VERSION: u32 = 2;

/// `kfd_ioctl_profiler_args`.
#[derive(Default)]
#[repr(C)]
struct Arguments {
    operation: u32,
    _padding: u32,
    gpu_id: u32,
    lock: u32,
    count_all_queues: u32,
    _rest: [u32; 5],
}

/// Returns the GPUs that no other profiler holds. They stay ours until this process ends.
pub fn lock(path: &Path, gpus: &[GpuId]) -> Result<(File, Vec<GpuId>), RoundError> {
    let enough = CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN;
    if !capabilities(None).is_ok_and(|sets| sets.effective.intersects(enough)) {
        return Err(RoundError::Permission("counting needs CAP_PERFMON".into()));
    }
    let explain = |error: Error| match error.kind() {
        ErrorKind::PermissionDenied => RoundError::Permission(format!("{}: {error}", path.display())),
        _ => RoundError::Error(format!("{}: {error}", path.display())),
    };
    let file = File::options().read(true).write(true).open(path).map_err(explain)?;
    let call = |request: u32, mut arguments: Arguments| {
        // SAFETY: the request carries the size of `arguments`, and the kernel touches no more.
        let status = unsafe { libc::ioctl(file.as_raw_fd(), request as _, &raw mut arguments) };
        if status == 0 { Ok(()) } else { Err(Error::last_os_error()) }
    };
    let is_known = |&request: &u32| call(request, Arguments { operation: VERSION, ..Arguments::default() }).is_ok();
    let lacking =
        || RoundError::Unsupported("this amdgpu driver has no profiler lock, and counts would be partial".into());
    let request = REQUESTS.into_iter().find(is_known).ok_or_else(lacking)?;
    let mut locked = Vec::new();
    for &gpu_id in gpus {
        let lock = Arguments { operation: LOCK_COUNTERS, gpu_id, lock: 1, count_all_queues: 1, ..Arguments::default() };
        match call(request, lock) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(explain(error)),
            // A card's partitions share one lock. Any other refusal, mostly EBUSY, costs only this GPU.
            Err(error) if error.raw_os_error() != Some(libc::EALREADY) => {}
            _ => locked.push(gpu_id),
        }
    }
    Ok((file, locked))
}
